#include "sandbox/mount_plan.h"

#include "base/within.h"
#include "sandbox/paths.h"

namespace picket::sandbox {

wire::Mount& MountPlan::Put(const std::string& guest) {
  wire::Mount& mount = mounts_[guest];
  mount.Clear();
  mount.set_guest_path(guest);
  return mount;
}

void MountPlan::PutReadOnly(const std::string& guest, const std::string& host, Readers readers) {
  wire::Mount& mount = Put(guest);
  mount.mutable_host()->set_path(host);
  mount.mutable_host()->set_public_only(readers == Readers::kEveryone);
  mount.set_read_only(true);
}

void MountPlan::PutDirectory(const std::string& guest, mode_t mode, UserIds owner) {
  wire::Mount::Directory& directory = *Put(guest).mutable_directory();
  directory.set_mode(mode);
  directory.set_uid(owner.uid);
  directory.set_gid(owner.gid);
}

void MountPlan::PutFile(const std::string& guest, const std::string& content) {
  Put(guest).set_file(content);
}

void MountPlan::PutSymlink(const std::string& guest, const std::string& target) {
  Put(guest).set_symlink(target);
}

void MountPlan::Clear(std::string_view guest) {
  std::erase_if(mounts_, [&](const auto& entry) { return IsWithin(entry.first, guest); });
}

const wire::Mount* MountPlan::Covering(std::string_view guest) const {
  for (std::string path(guest);; path = Parent(path)) {
    if (const auto found = mounts_.find(path); found != mounts_.end()) return &found->second;
    if (path == "/") return nullptr;
  }
}

bool MountPlan::IsVacant(std::string_view guest) const {
  const wire::Mount* mount = Covering(guest);
  if (mount == nullptr) return true;
  return mount->guest_path() != guest && (mount->guest_path() == "/" || mount->has_directory());
}

}  // namespace picket::sandbox

#include "sentry/open_files.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/descriptor_room.h"
#include "base/strings.h"
#include "fs/host_file.h"

namespace picket::sentry {

OpenFiles::Key OpenFiles::KeyOf(const struct statx& info) {
  return {info.stx_ino, fs::FileId::Of(info).device, info.stx_mnt_id};
}

Result<OpenFile*> OpenFiles::Insert(int fd) {
  const struct statx info = TRY(fs::StatAt(fd));
  const Key key = KeyOf(info);
  if (files_.size() >= kMaxFiles && !files_.contains(key)) {
    AskForSweep();
    return Errno{ENFILE};
  }
  std::shared_ptr<OpenFile>& file = files_[key];
  if (!file) {
    file = std::make_shared<OpenFile>();
    // The note of a FIFO or of a removed file holds one of our descriptors until it is swept.
    pressure_ += FewAreFreeAbove(fd) ? sweep_after_ / 8 : 1;
  }
  file->sweeps_unseen = 0;
  file->id = fs::FileId::Of(info);
  return file.get();
}

Result<OpenFile*> OpenFiles::Note(int fd, fs::NodePtr node) {
  OpenFile* file = TRY(Insert(fd));
  file->node = std::move(node);
  return file;
}

Result<std::pair<OwnedFd, OpenFile*>> OpenFiles::OpenStandIn(const fs::NodePtr& node, int flags) {
  if (const auto known = stand_in_of_.find(node.get()); known != stand_in_of_.end()) {
    known->second->sweeps_unseen = 0;
    return std::pair(TRY(OpenAt(stand_ins_.get(), known->second->stand_in, flags)), known->second);
  }
  std::string name = Cat(next_stand_in_++);
  TRY(Succeeded(mkdirat(stand_ins_.get(), name.c_str(), 0400)));
  Result<OwnedFd> fd = OpenAt(stand_ins_.get(), name, flags);
  const Result<OpenFile*> file = fd.ok() ? Insert(fd->get()) : fd.error();
  if (!file.ok()) unlinkat(stand_ins_.get(), name.c_str(), AT_REMOVEDIR);
  OpenFile* made = TRY(file);
  *made = {.node = node, .stand_in = std::move(name), .id = made->id};
  stand_in_of_[node.get()] = made;
  return std::pair(std::move(fd).value(), made);
}

// The old note stays, for descriptors of the file's other names.
void OpenFiles::Renumber(const struct statx& before, const struct statx& after) {
  const std::shared_ptr<OpenFile> old = Find(before);
  if (!old) return;
  files_[KeyOf(after)] = std::make_shared<OpenFile>(
      OpenFile{.node = old->node, .id = fs::FileId::Of(after), .written = old->written});
  ++pressure_;
}

std::shared_ptr<OpenFile> OpenFiles::Find(const struct statx& info) const {
  const auto found = files_.find(KeyOf(info));
  return found == files_.end() ? nullptr : found->second;
}

std::vector<std::pair<uint64_t, fs::NodePtr>> OpenFiles::FindByInode(uint64_t inode) const {
  std::vector<std::pair<uint64_t, fs::NodePtr>> found;
  for (auto at = files_.lower_bound({inode, 0, 0});
       at != files_.end() && std::get<0>(at->first) == inode; ++at) {
    if (at->second->stand_in.empty()) found.emplace_back(std::get<1>(at->first), at->second->node);
  }
  return found;
}

bool OpenFiles::MayBeWritten(const fs::FileId& id) const {
  for (auto at = files_.lower_bound({id.inode, id.device, 0});
       at != files_.end() && std::get<0>(at->first) == id.inode; ++at) {
    if (at->second->written) return true;
  }
  return false;
}

void OpenFiles::Sweep(const absl::flat_hash_set<uint64_t>& inodes_in_use, bool in_flight) {
  if (in_flight && !WantsSweep()) return;  // Time alone must not lose those.
  const int patience = in_flight ? 32 : 2;
  std::erase_if(files_, [&](const auto& entry) {
    OpenFile& file = *entry.second;
    if (inodes_in_use.contains(std::get<0>(entry.first))) file.sweeps_unseen = -1;
    if (++file.sweeps_unseen < patience) return false;
    if (!file.stand_in.empty()) {
      unlinkat(stand_ins_.get(), file.stand_in.c_str(), AT_REMOVEDIR);
      stand_in_of_.erase(file.node.get());
    }
    return true;
  });
  pressure_ = 0;
  sweep_after_ = std::max(kLeastBetweenSweeps, inodes_in_use.size());
}

}  // namespace picket::sentry

#include "fs/host_file.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <linux/magic.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "absl/strings/str_split.h"
#include "base/event_loop.h"
#include "base/strings.h"

namespace picket::fs {
namespace {

// Whether the host lets us do what only the file's group may: then we are in that group.
bool EnjoysGroupRights(int handle, mode_t mode) {
  const int extra = static_cast<int>((mode >> 3) & ~mode & 7);
  return syscall(SYS_faccessat2, handle, "", extra, AT_EMPTY_PATH | AT_EACCESS) == 0 ||
         errno == EROFS;
}

// These hold no files: they show the host's processes and take its settings.
Result<> RefuseKernelInterface(int64_t file_system) {
  switch (file_system) {
    case BINFMTFS_MAGIC:
    case BPF_FS_MAGIC:
    case CGROUP_SUPER_MAGIC:
    case CGROUP2_SUPER_MAGIC:
    case DEBUGFS_MAGIC:
    case EFIVARFS_MAGIC:
    case NSFS_MAGIC:
    case PROC_SUPER_MAGIC:
    case SECURITYFS_MAGIC:
    case SYSFS_MAGIC:
    case TRACEFS_MAGIC:
      return Errno{EACCES};
    default:
      return Ok{};
  }
}

bool IsLocal(int64_t file_system) {
  constexpr int64_t kZfsMagic = 0x2fc12fc1;
  switch (file_system) {
    case BTRFS_SUPER_MAGIC:
    case EROFS_SUPER_MAGIC_V1:
    case EXT4_SUPER_MAGIC:
    case F2FS_SUPER_MAGIC:
    case OVERLAYFS_SUPER_MAGIC:
    case RAMFS_MAGIC:
    case SQUASHFS_MAGIC:
    case TMPFS_MAGIC:
    case XFS_SUPER_MAGIC:
    case kZfsMagic:
      return true;
    default:
      return false;
  }
}

}  // namespace

Result<struct statx> StatAt(int fd, const std::string& name) {
  struct statx info;
  TRY(Succeeded(statx(fd, name.c_str(), AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT,
                      kStatxFields, &info)));
  return info;
}

Result<std::unique_ptr<Host>> Host::Create(IdMap ids, size_t max_handles) {
  OwnedFd own_fds = TRY(OpenAt(AT_FDCWD, "self/fd", O_PATH | O_DIRECTORY));
  return std::unique_ptr<Host>(new Host(ids, max_handles, std::move(own_fds)));
}

void Host::BeginCall() {
  ++call_;
  now_ = MonotonicNow();
}

void Host::CloseHandles() {
  while (!handles_.empty()) handles_.back()->CloseHandle();
}

Result<OwnedFd> Host::Reopen(int fd, int flags) const {
  return OpenAt(own_fds_.get(), Cat(fd), flags | O_NOCTTY);
}

std::string Host::PathOf(int fd) { return Cat("self/fd/", fd); }

Result<HostFilePtr> HostFile::Adopt(Host& host, OwnedFd fd) {
  auto file = std::make_shared<HostFile>(host, nullptr, "", TRY(StatAt(fd.get())));
  file->handle_ = std::move(fd);
  file->pinned_ = true;
  TRY(file->Examine());
  return file;
}

HostFile::HostFile(Host& host, HostFilePtr parent, std::string name, const struct statx& info)
    : host_(host),
      parent_(std::move(parent)),
      name_(std::move(name)),
      info_(info),
      seen_call_(host.call_),
      seen_generation_(host.generation_),
      named_call_(host.call_),
      named_at_(host.now_),
      local_(parent_ && parent_->local_),
      layered_(parent_ && parent_->layered_) {}

Result<> HostFile::Examine() {
  const int64_t file_system = TRY(StatFs()).f_type;
  layered_ = file_system == OVERLAYFS_SUPER_MAGIC || file_system == FUSE_SUPER_MAGIC;
  local_ = IsLocal(file_system);
  return RefuseKernelInterface(file_system);
}

bool HostFile::IsSame(const struct statx& info) const {
  FileId other = FileId::Of(info);
  if (layered_) other.birth = id().birth;  // A copy is born anew.
  return other == id() && (info.stx_mode & S_IFMT) == type();
}

void HostFile::FollowCopyUp(int handle) {
  const Result<struct statx> now = StatAt(handle);
  if (!now.ok() || IsSame(*now)) return;
  if (host_.on_renumbered) host_.on_renumbered(info_, *now);
  info_ = *now;
}

HostFile::~HostFile() {
  CloseHandle();
  // Without recursion, since the guest chooses the depth.
  while (parent_.use_count() == 1) parent_ = HostFilePtr(std::move(parent_->parent_));
}

Result<HostFilePtr> HostFile::Child(std::string_view name) {
  if (name.empty() || name == "." || name == ".." || name.find('/') != std::string_view::npos) {
    return Errno{EINVAL};
  }
  std::string owned(name);
  const struct statx info = TRY(StatAt(TRY(Handle()), owned));
  auto child = std::make_shared<HostFile>(host_, shared_from_this(), std::move(owned), info);
  if (info.stx_mnt_id != info_.stx_mnt_id) TRY(child->Examine());
  return child;
}

std::string HostFile::Path() const {
  std::string path = name_;
  for (const HostFile* up = parent_.get(); up != nullptr && up->parent_; up = up->parent_.get()) {
    path = Cat(up->name_, "/", path);
  }
  return path;
}

void HostFile::MovedTo(HostFilePtr parent, std::string name) {
  parent_ = std::move(parent);
  name_ = std::move(name);
  Touch();
}

Attributes HostFile::GuestAttributes() {
  Attributes attributes = Attributes::Of(info_);
  const IdMap& ids = host_.ids_;
  if (ids.identity) return attributes;
  bool our_group = attributes.gid == ids.own_gid;
  // The caller's supplementary groups have no number here, but they still grant access.
  if (!our_group && ((attributes.mode >> 3) & ~attributes.mode & 7) != 0) {
    const Result<bool> enjoys = WithHandle(
        [&](int handle) -> Result<bool> { return EnjoysGroupRights(handle, attributes.mode); });
    our_group = enjoys.ok() && *enjoys;
  }
  attributes.uid = attributes.uid == ids.own_uid ? ids.uid : 0;
  attributes.gid = our_group ? ids.gid : 0;
  return attributes;
}

void HostFile::Observe(const struct statx& info) {
  if (!IsSame(info)) return;
  // Without birth times, a new symlink can pass for the old one whose number it took.
  if (Time::Of(info.stx_ctime) != Time::Of(info_.stx_ctime)) link_target_.clear();
  info_ = info;
  seen_call_ = host_.call_;
  seen_generation_ = host_.generation_;
}

bool HostFile::StillNamed() {
  const bool lasting = type() == S_IFDIR || type() == S_IFLNK;
  if (seen_generation_ == host_.generation_ &&
      (named_call_ == host_.call_ || (lasting && host_.now_ - named_at_ < kRecent))) {
    return true;
  }
  const Result<int> from = parent_ ? parent_->Handle() : Handle();
  const Result<struct statx> info = from.ok() ? StatAt(*from, name_) : from.error();
  if (info.Is(EMFILE) || info.Is(ENFILE) || info.Is(ENOMEM)) return true;  // No sign that it went.
  if (!info.ok() || !IsSame(*info)) return false;
  Observe(*info);
  named_call_ = host_.call_;
  named_at_ = host_.now_;
  return true;
}

bool HostFile::IsNamedNow() {
  if (named_call_ != host_.call_) Touch();
  return StillNamed();
}

void HostFile::Refresh() {
  if (seen_call_ == host_.call_) return;
  if (lent_ < 0 && !handle_.valid()) {
    Touch();
    if (!StillNamed()) info_.stx_nlink = 0;
  } else if (const auto info = StatAt(lent_ >= 0 ? lent_ : handle_.get()); info.ok()) {
    Observe(*info);
  }
}

Result<int> HostFile::Handle() {
  if (lent_ >= 0) return lent_;
  if (!handle_.valid()) {
    std::vector<HostFile*> closed;
    for (HostFile* up = parent_.get(); !up->handle_.valid(); up = up->parent_.get()) {
      closed.push_back(up);
    }
    for (; !closed.empty(); closed.pop_back()) TRY(closed.back()->OpenHandle());
    TRY(OpenHandle());
  } else if (!pinned_) {
    host_.handles_.splice(host_.handles_.begin(), host_.handles_, position_);
  }
  return handle_.get();
}

Result<> HostFile::OpenHandle() {
  OwnedFd handle = TRY(OpenAt(parent_->handle_.get(), name_, O_PATH | O_NOFOLLOW));
  const struct statx info = TRY(StatAt(handle.get()));
  if (!IsSame(info)) return Errno{ESTALE};
  Observe(info);
  handle_ = std::move(handle);
  position_ = host_.handles_.insert(host_.handles_.begin(), this);
  if (host_.handles_.size() > host_.max_handles_) host_.handles_.back()->CloseHandle();
  return Ok{};
}

void HostFile::CloseHandle() {
  if (pinned_ || !handle_.valid()) return;
  host_.handles_.erase(position_);
  handle_ = {};
}

Result<> HostFile::Pin() {
  if (pinned_) return Ok{};
  if (lent_ >= 0) {
    CloseHandle();
    handle_ = TRY(host_.Reopen(lent_, O_PATH));
  } else {
    TRY(Handle());
    host_.handles_.erase(position_);
  }
  pinned_ = true;
  return Ok{};
}

void HostFile::Lend(int fd, const struct statx& info) {
  // The mount too: the same file may be writable through another.
  if (!IsSame(info) || info.stx_mnt_id != info_.stx_mnt_id) return;
  Observe(info);
  lent_ = fd;
}

Result<OwnedFd> HostFile::Open(int flags) {
  if (host_.refuses_devices_ && parent_ && (type() == S_IFCHR || type() == S_IFBLK))
    return Errno{EACCES};
  const auto reopen = [&](int handle) { return host_.Reopen(handle, flags); };
  Result<OwnedFd> fd = (flags & (O_ACCMODE | O_TRUNC)) != 0 ? Changing(reopen) : WithHandle(reopen);
  if ((flags & O_TRUNC) != 0) Touch();
  return fd;
}

Result<> HostFile::Truncate(int64_t size) {
  const Result<> truncated = Changing(
      [size](int handle) { return Succeeded(truncate(Host::PathOf(handle).c_str(), size)); });
  Touch();
  return truncated;
}

Result<std::string> HostFile::ReadLink() {
  if (link_target_.empty()) {
    link_target_ = TRY(WithHandle([](int handle) { return ReadLinkAt(handle, ""); }));
  }
  return link_target_;
}

Result<std::vector<DirectoryEntry>> HostFile::List() { return ListDirectory(TRY(Handle())); }

Result<struct statfs> HostFile::StatFs() {
  struct statfs info {};
  TRY(WithHandle([&](int handle) { return Succeeded(fstatfs(handle, &info)); }));
  return info;
}

Result<std::vector<std::string>> HostFile::ListXattrs() {
  std::vector<std::string> names;
  if (type() != S_IFREG && type() != S_IFDIR) return names;
  const auto buffer = std::make_unique_for_overwrite<char[]>(XATTR_LIST_MAX);  // NOLINT
  const Result<ssize_t> size = WithHandle([&](int handle) {
    return Checked(listxattr(Host::PathOf(handle).c_str(), buffer.get(), XATTR_LIST_MAX));
  });
  if (size.Is(EOPNOTSUPP)) return names;
  for (const absl::string_view name :
       absl::StrSplit(absl::string_view(buffer.get(), TRY(size)), '\0')) {
    if (name.substr(0, 5) == "user.") names.emplace_back(name);
  }
  return names;
}

Result<std::string> HostFile::GetXattr(const std::string& name) {
  const auto buffer = std::make_unique_for_overwrite<char[]>(XATTR_SIZE_MAX);  // NOLINT
  const ssize_t size = TRY(WithHandle([&](int handle) {
    return Checked(
        getxattr(Host::PathOf(handle).c_str(), name.c_str(), buffer.get(), XATTR_SIZE_MAX));
  }));
  return std::string(buffer.get(), size);
}

}  // namespace picket::fs

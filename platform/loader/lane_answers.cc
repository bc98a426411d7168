// The calls that the lane answers. Any doubt, bad arguments included, is left to the sentry.

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "platform/loader/lane.h"
#include "platform/loader/lane_reader.h"
#include "platform/loader/protocol.h"
#include "platform/loader/syscall.h"

// In entry.S. They alone touch the program's memory, and return -1 if that faults.
// The size of the text, or `room` if it is no shorter.
extern "C" long CopyTextIn(char* into, long from, size_t room);
extern "C" long CopyOut(long into, const void* from, size_t size);

namespace picket::platform::loader {
namespace {

using wire::lane::Opened;
using wire::lane::Status;
using Found = LaneReader::Found;

// The caller's stack may be small. A longer path goes to the sentry.
using Text = std::array<char, 512>;

// A path argument, and where it starts.
class Path {
 public:
  Path(const Lane& lane, long directory, long address)
      : directory_(static_cast<int>(directory)),
        working_directory_(__atomic_load_n(&lane.context->directory, __ATOMIC_RELAXED)),
        size_(address == 0 ? -1 : CopyTextIn(text_.data(), address, text_.size())) {}

  bool NamesDescriptor(long flags) const {
    return size_ == 0 && (flags & AT_EMPTY_PATH) != 0 && directory_ >= 0;
  }

  Found Resolve(const LaneReader& reader, bool follow) const {
    if (working_directory_ == 0 || size_ <= 0 || size_ == static_cast<long>(text_.size()))
      return {};
    uint64_t start = working_directory_;
    if (directory_ != AT_FDCWD && text_[0] != '/') {
      struct stat real;
      const Opened* opened =
          Sys(SYS_fstat, directory_, &real, kRealFstat) == 0 ? reader.OpenedAs(real) : nullptr;
      start = opened != nullptr ? opened->directory : 0;
    }
    return reader.Resolve(start, {text_.data(), static_cast<size_t>(size_)}, follow);
  }

 private:
  Text text_;
  int directory_;
  uint64_t working_directory_;
  long size_;
};

long Checked(const LaneReader& reader, long result) {
  return reader.Undisturbed() ? result : kNoAnswer;
}

long StatusOfPath(const Lane& lane, const Path& path, bool follow, Status& out) {
  const LaneReader reader(lane);
  const Found found = path.Resolve(reader, follow);
  if (found.error != 0) return Checked(reader, found.error);
  const Status* status = reader.StatusOf(found.known->ticket);
  if (status == nullptr) return kNoAnswer;
  out = *status;
  return Checked(reader, 0);
}

// Writes pass the sentry by, so what it said of a file holds only while the kernel agrees.
long StatusOfDescriptor(const Lane& lane, long fd, Status& out) {
  struct stat real;
  if (Sys(SYS_fstat, fd, &real, kRealFstat) < 0) return kNoAnswer;
  const LaneReader reader(lane);
  const Opened* opened = reader.OpenedAs(real);
  if (opened == nullptr) return kNoAnswer;
  const wire::lane::Directory* directory = reader.DirectoryOf(opened->directory);
  const Status* status =
      reader.StatusOf(directory != nullptr ? directory->known.ticket : opened->ticket);
  if (status == nullptr) return kNoAnswer;
  out = *status;
  if (directory != nullptr) return Checked(reader, 0);
  const bool same = real.st_size == out.file.st_size && real.st_blocks == out.file.st_blocks &&
                    real.st_mtim.tv_sec == out.file.st_mtim.tv_sec &&
                    real.st_mtim.tv_nsec == out.file.st_mtim.tv_nsec;
  out.file.st_atim = real.st_atim;
  return same ? Checked(reader, 0) : kNoAnswer;
}

long StatusAt(const Lane& lane, long directory, long address, long flags, Status& out) {
  if ((flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_NO_AUTOMOUNT)) != 0) return kNoAnswer;
  const Path path(lane, directory, address);
  if (path.NamesDescriptor(flags)) return StatusOfDescriptor(lane, directory, out);
  return StatusOfPath(lane, path, (flags & AT_SYMLINK_NOFOLLOW) == 0, out);
}

template <typename T>
long Give(long result, long address, const T& value) {
  return result == 0 && CopyOut(address, &value, sizeof value) < 0 ? kNoAnswer : result;
}

long Stat(const Lane& lane, long directory, long path, long out, long flags) {
  Status status;
  return Give(StatusAt(lane, directory, path, static_cast<int>(flags), status), out, status.file);
}

long Fstat(const Lane& lane, long fd, long out) {
  Status status;
  return Give(StatusOfDescriptor(lane, fd, status), out, status.file);
}

long Statx(const Lane& lane, const Arguments& arguments) {
  const auto [directory, path, flags, mask, out, unused] = arguments;
  if ((mask & STATX__RESERVED) != 0) return kNoAnswer;
  Status status;
  const long result = StatusAt(lane, directory, path, static_cast<int>(flags), status);
  return result == 0 ? Give(0, out, ToStatx(status)) : result;
}

long Access(const Lane& lane, long directory, long address, int wanted, int flags) {
  if ((wanted & ~(R_OK | W_OK | X_OK)) != 0 || (flags & ~(AT_EACCESS | AT_SYMLINK_NOFOLLOW)) != 0) {
    return kNoAnswer;
  }
  const Path path(lane, directory, address);
  const LaneReader reader(lane);
  const Found found = path.Resolve(reader, (flags & AT_SYMLINK_NOFOLLOW) == 0);
  if (found.error != 0 || wanted == F_OK) return Checked(reader, found.error);
  const bool granted =
      reader.StatusOf(found.known->ticket) != nullptr && (wanted & ~found.known->granted) == 0;
  return granted ? Checked(reader, 0) : kNoAnswer;
}

long ReadLink(const Lane& lane, long directory, long address, long out, int room) {
  if (room <= 0) return kNoAnswer;
  const Path path(lane, directory, address);
  const LaneReader reader(lane);
  const Found found = path.Resolve(reader, false);
  if (found.error != 0) return Checked(reader, found.error);
  if (found.name == nullptr || found.name->kind != wire::lane::Kind::kSymlink) {
    return Checked(reader, -EINVAL);
  }
  std::array<char, wire::lane::kMaxTarget> target;
  const long size = std::min<long>({found.name->target_size, room, target.size()});
  __builtin_memcpy(target.data(), found.name->target().data(), size);
  return reader.Undisturbed() && CopyOut(out, target.data(), size) == 0 ? size : kNoAnswer;
}

// Only the sentry has descriptors to give, so this knows only failures.
long Open(const Lane& lane, long directory, long address, long flags) {
  if ((flags & (O_CREAT | (O_TMPFILE & ~O_DIRECTORY))) != 0) return kNoAnswer;
  const Path path(lane, directory, address);
  const LaneReader reader(lane);
  const long error = path.Resolve(reader, (flags & O_NOFOLLOW) == 0).error;
  return error == 0 ? kNoAnswer : Checked(reader, error);
}

// Knows only the end of a listing, which every reader asks for once.
long ReadDirectory(const Lane& lane, long fd) {
  const long cursor = Sys(SYS_lseek, fd, 0, SEEK_CUR);
  struct stat real;
  if (cursor <= 0 || Sys(SYS_fstat, fd, &real, kRealFstat) < 0) return kNoAnswer;
  const LaneReader reader(lane);
  const Opened* opened = reader.OpenedAs(real);
  const bool at_end = opened != nullptr && opened->end == cursor &&
                      reader.DirectoryOf(opened->directory) != nullptr;
  return at_end ? Checked(reader, 0) : kNoAnswer;
}

long Id(const int64_t& field) {
  const int64_t id = __atomic_load_n(&field, __ATOMIC_RELAXED);
  return id == wire::lane::Context::kUnknown ? kNoAnswer : id;
}

}  // namespace

long Answer(const Lane& lane, long number, const Arguments& arguments) {
  if (__atomic_load_n(&lane.context->closed, __ATOMIC_RELAXED) != 0) return kNoAnswer;
  const auto [a, b, c, d, e, f] = arguments;
  switch (number) {
    case SYS_stat:
      return Stat(lane, AT_FDCWD, a, b, 0);
    case SYS_lstat:
      return Stat(lane, AT_FDCWD, a, b, AT_SYMLINK_NOFOLLOW);
    case SYS_newfstatat:
      return Stat(lane, a, b, c, d);
    case SYS_fstat:
      return Fstat(lane, a, b);
    case SYS_statx:
      return Statx(lane, arguments);
    case SYS_access:
      return Access(lane, AT_FDCWD, a, b, 0);
    case SYS_faccessat:
      return Access(lane, a, b, c, 0);
    case SYS_faccessat2:
      return Access(lane, a, b, c, d);
    case SYS_readlink:
      return ReadLink(lane, AT_FDCWD, a, b, c);
    case SYS_readlinkat:
      return ReadLink(lane, a, b, c, d);
    case SYS_open:
      return Open(lane, AT_FDCWD, a, b);
    case SYS_openat:
      return Open(lane, a, b, c);
    case SYS_getdents64:
      return ReadDirectory(lane, a);
    case SYS_getuid:
      return Id(lane.context->uid);
    case SYS_geteuid:
      return Id(lane.context->euid);
    case SYS_getgid:
      return Id(lane.context->gid);
    case SYS_getegid:
      return Id(lane.context->egid);
    default:
      return kNoAnswer;
  }
}

}  // namespace picket::platform::loader

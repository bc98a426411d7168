// Extended attributes.

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>

#include "fs/operations.h"
#include "sentry/calls/calls.h"
#include "sentry/calls/paths.h"

namespace picket::sentry {
namespace {

Result<Target> Find(Task& task, GuestFd fd) { return OpenTargetOf(task, fd); }
Result<Target> Find(Task& task, Followed path) { return Resolve(task, kWorkingDirectory, path); }
Result<Target> Find(Task& task, NotFollowed path) {
  return Resolve(task, kWorkingDirectory, path, {AT_SYMLINK_NOFOLLOW});
}

Result<std::string> CopyName(Task& task, GuestString name) {
  Result<std::string> copy = task.memory().ReadString(name.address, XATTR_NAME_MAX + 1);
  if (copy.Is(ENAMETOOLONG) || (copy.ok() && copy->empty())) return Errno{ERANGE};
  return copy;
}

// A size of zero asks how much room is needed.
Result<int64_t> CopyOut(Task& task, const std::string& bytes, GuestBuffer out, size_t size) {
  if (size != 0) {
    if (size < bytes.size()) return Errno{ERANGE};
    TRY(task.memory().WriteExact(out.address, std::as_bytes(std::span(bytes))));
  }
  return static_cast<int64_t>(bytes.size());
}

}  // namespace

template <typename File>
Result<int64_t> SysGetxattr(Task& task, File file, GuestString name, GuestBuffer out, size_t size) {
  const std::string key = TRY(CopyName(task, name));
  return CopyOut(task, TRY(fs::GetXattr(task.caller(), *TRY(Find(task, file)), key)), out, size);
}

template <typename File>
Result<int64_t> SysListxattr(Task& task, File file, GuestBuffer out, size_t size) {
  const Target target = TRY(Find(task, file));
  std::string list;
  for (const std::string& name : TRY(target->ListXattrs())) list.append(name).push_back('\0');
  return CopyOut(task, list, out, size);
}

template <typename File>
Result<> SysSetxattr(Task& task, File file, GuestString name, GuestBuffer value, size_t size,
                     int flags) {
  if ((flags & ~(XATTR_CREATE | XATTR_REPLACE)) != 0) return Errno{EINVAL};
  const std::string key = TRY(CopyName(task, name));
  if (size > XATTR_SIZE_MAX) return Errno{E2BIG};
  std::string bytes(size, '\0');
  TRY(task.memory().ReadExact(value.address, std::as_writable_bytes(std::span(bytes))));
  return fs::SetXattr(task.caller(), *TRY(Find(task, file)), key,
                      std::make_optional(std::move(bytes)), flags);
}

template <typename File>
Result<> SysRemovexattr(Task& task, File file, GuestString name) {
  const std::string key = TRY(CopyName(task, name));
  return fs::SetXattr(task.caller(), *TRY(Find(task, file)), key, std::nullopt, 0);
}

#define PICKET_XATTR_CALLS(File)                                                       \
  template Result<int64_t> SysGetxattr(Task&, File, GuestString, GuestBuffer, size_t); \
  template Result<int64_t> SysListxattr(Task&, File, GuestBuffer, size_t);             \
  template Result<> SysSetxattr(Task&, File, GuestString, GuestBuffer, size_t, int);   \
  template Result<> SysRemovexattr(Task&, File, GuestString)

PICKET_XATTR_CALLS(Followed);
PICKET_XATTR_CALLS(NotFollowed);
PICKET_XATTR_CALLS(GuestFd);

}  // namespace picket::sentry

#include "base/host_files.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/strings.h"

namespace picket {
namespace {

Result<std::string> ReadIfRegular(const OwnedFd& handle, size_t limit) {
  struct stat info {};
  TRY(Succeeded(fstat(handle.get(), &info)));
  if (!S_ISREG(info.st_mode)) return Errno{S_ISDIR(info.st_mode) ? EISDIR : EINVAL};
  // Some of the kernel's own regular files would wait.
  const OwnedFd file =
      TRY(OpenAt(AT_FDCWD, Cat("/proc/self/fd/", handle.get()), O_RDONLY | O_NONBLOCK));
  return ReadAll(file.get(), limit);
}

}  // namespace

Result<std::string> ReadRegularFile(const std::string& path, size_t limit, int flags) {
  return ReadIfRegular(TRY(OpenAt(AT_FDCWD, path, O_PATH | flags)), limit);
}

Result<std::string> ReadRegularFileIn(const std::string& root, const std::string& path,
                                      size_t limit) {
  const OwnedFd folder = TRY(OpenAt(AT_FDCWD, root, O_PATH | O_DIRECTORY));
  const open_how how{.flags = O_PATH | O_CLOEXEC,
                     .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
  return ReadIfRegular(TRY(Own(syscall(SYS_openat2, folder.get(), path.c_str(), &how, sizeof how))),
                       limit);
}

Result<> MakeDirectories(const std::string& path, mode_t mode) {
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    if (mkdir(path.substr(0, end).c_str(), mode) < 0 && errno != EEXIST) return LastErrno();
  }
  return Ok{};
}

}  // namespace picket

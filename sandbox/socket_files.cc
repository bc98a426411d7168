#include "sandbox/socket_files.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <ranges>

#include "base/strings.h"
#include "base/within.h"
#include "sandbox/child.h"
#include "sandbox/paths.h"

namespace picket::sandbox {
namespace {

Result<OwnedFd> MakeStream() {
  return Own(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

sockaddr_un AddressOf(int handle, const std::string& descriptor_folder) {
  sockaddr_un address{.sun_family = AF_UNIX};
  Cat(descriptor_folder, handle).copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

Result<> Connect(int stream, const sockaddr_un& address) {
  return Succeeded(connect(stream, reinterpret_cast<const sockaddr*>(&address), sizeof address));
}

// For a child. The sentry has checked the file's permissions, with all of the guest's groups and
// capabilities, so they are not checked again.
Result<> ConnectAs(UserIds client, int stream, const sockaddr_un& address) {
  if (client.uid == ~uid_t{0} || client.gid == ~gid_t{0}) return Errno{EINVAL};  // "Unchanged".
  TRY(Succeeded(syscall(SYS_setgroups, 0, nullptr)));
  TRY(Succeeded(syscall(SYS_setresgid, -1, client.gid, -1)));
  TRY(Succeeded(syscall(SYS_setresuid, -1, client.uid, -1)));
  syscall(SYS_setfsuid, 0);
  return Connect(stream, address);
}

Result<OwnedFd> FindInVolume(const Volumes& volumes, const std::string& path) {
  const auto holds = [&](const std::string& folder) { return IsWithin(path, folder); };
  if (!path.starts_with('/') || path.find('\0') != path.npos || Normalize(path) != path ||
      std::ranges::none_of(volumes.allowed, holds)) {
    return Errno{EACCES};
  }
  // The innermost comes first.
  for (const auto& [folder, root] : std::views::reverse(volumes.roots)) {
    if (path == folder) return Duplicate(root.get());
    if (!holds(folder)) continue;
    const open_how how{.flags = O_PATH | O_CLOEXEC,
                       .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    return Own(syscall(SYS_openat2, root.get(), &path[folder.size() + 1], &how, sizeof how));
  }
  return Errno{ECONNREFUSED};
}

}  // namespace

Result<OwnedFd> DialSocketFile(int handle, const std::string& descriptor_folder) {
  OwnedFd stream = TRY(MakeStream());
  TRY(Connect(stream.get(), AddressOf(handle, descriptor_folder)));
  return stream;
}

Result<OwnedFd> DialInVolume(const Volumes& volumes, const std::string& path,
                             const std::string& descriptor_folder, UserIds client) {
  const OwnedFd handle = TRY(FindInVolume(volumes, path));
  OwnedFd stream = TRY(MakeStream());
  const sockaddr_un address = AddressOf(handle.get(), descriptor_folder);
  // A server would take the monitor for root.
  absl::StatusOr<Child> child = Child::Start([&] {
    const Result<> connected = ConnectAs(client, stream.get(), address);
    return connected.ok() ? 0 : static_cast<int>(connected.error());
  });
  if (!child.ok()) return Errno{ENOBUFS};
  const int status = TRY(child->Reap());
  if (status != 0) return Errno{WIFEXITED(status) ? WEXITSTATUS(status) : ECONNABORTED};
  return stream;
}

}  // namespace picket::sandbox

#include "sandbox/folder_socket.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/strings.h"
#include "sandbox/store.h"

namespace picket::sandbox {
namespace {

// By way of a descriptor, since the folder's path may be too long for an address.
Result<OwnedFd> AtSocket(int folder, const char* name,
                         int (*join)(int, const sockaddr*, socklen_t)) {
  OwnedFd end = TRY(Own(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)));
  sockaddr_un address{.sun_family = AF_UNIX};
  Cat("/proc/self/fd/", folder, "/", name).copy(address.sun_path, sizeof address.sun_path - 1);
  TRY(Succeeded(join(end.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address)));
  return end;
}

}  // namespace

Result<OwnedFd> OpenSandboxFolder(const std::string& state, const std::string& name) {
  return OpenAt(AT_FDCWD, Cat(Store::SandboxesPath(state), "/", name), O_PATH | O_DIRECTORY);
}

Result<OwnedFd> ListenInFolder(int folder, const char* name) {
  unlinkat(folder, name, 0);  // That of a run that was killed.
  OwnedFd listener = TRY(AtSocket(folder, name, bind));
  TRY(Succeeded(listen(listener.get(), SOMAXCONN)));
  return listener;
}

Result<OwnedFd> ConnectInFolder(int folder, const char* name) {
  return AtSocket(folder, name, connect);
}

}  // namespace picket::sandbox

#include "runsc-shim/shim/host.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>

#include "base/log.h"
#include "base/strings.h"
#include "base/thread.h"

namespace picket::shim {
namespace {

Result<sockaddr_un> AddressOf(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty()) return Errno{ENOENT};
  if (path.size() >= sizeof address.sun_path) return Errno{ENAMETOOLONG};
  path.copy(address.sun_path, path.size());
  return address;
}

Result<OwnedFd> StreamSocket() { return Own(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)); }

}  // namespace

Result<Pipe> MakePipe() {
  std::array<int, 2> ends{};
  TRY(Succeeded(pipe2(ends.data(), O_CLOEXEC)));
  return Pipe{OwnedFd(ends[0]), OwnedFd(ends[1])};
}

Result<> Detach(absl::AnyInvocable<void()> body) {
  pthread_detach(TRY(StartThread(std::move(body))));
  return Ok{};
}

bool AwaitReadable(int fd, absl::Duration patience) {
  pollfd wanted{.fd = fd, .events = POLLIN};
  const int milliseconds =
      patience == absl::InfiniteDuration() ? -1 : absl::ToInt64Milliseconds(patience);
  return TEMP_FAILURE_RETRY(poll(&wanted, 1, milliseconds)) > 0;
}

Result<OwnedFd> Listen(const std::string& path) {
  const sockaddr_un address = TRY(AddressOf(path));
  OwnedFd listener = TRY(StreamSocket());
  TRY(Succeeded(fchmod(listener.get(), 0600)));  // The file that bind makes takes this mode.
  TRY(Succeeded(bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address)));
  TRY(Succeeded(listen(listener.get(), SOMAXCONN)));
  return listener;
}

Result<OwnedFd> Dial(const std::string& path, absl::Duration patience) {
  const sockaddr_un address = TRY(AddressOf(path));
  OwnedFd peer = TRY(StreamSocket());
  const timeval timeout = absl::ToTimeval(patience);
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    TRY(Succeeded(setsockopt(peer.get(), SOL_SOCKET, option, &timeout, sizeof timeout)));
  }
  TRY(Succeeded(connect(peer.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address)));
  return peer;
}

Result<std::string> ReadFile(const std::string& path, size_t limit) {
  return ReadFileAt(AT_FDCWD, path, limit);
}

Result<> WriteFile(const std::string& path, std::string_view content) {
  const OwnedFd file = TRY(OpenAt(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, 0600));
  return WriteAll(file.get(), content);
}

void WarnIfFailed(const absl::Status& status) {
  if (!status.ok()) LogWarning(Cat(status.message()));
}

}  // namespace picket::shim

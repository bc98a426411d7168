#include "netstack/stand_in.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/message.h"
#include "base/plain_bytes.h"
#include "netstack/address.h"
#include "netstack/info/proc_net.h"

namespace picket::netstack::stand_in {
namespace {

const sockaddr* AsAddress(std::string_view name) {
  return reinterpret_cast<const sockaddr*>(name.data());
}

Result<std::string> AskName(int fd, int (*ask)(int, sockaddr*, socklen_t*)) {
  sockaddr_un name{};
  socklen_t size = sizeof name;
  TRY(Succeeded(ask(fd, reinterpret_cast<sockaddr*>(&name), &size)));
  return Encode(name).substr(0, size);
}

}  // namespace

Result<OwnedFd> Make(int type) { return Own(socket(AF_UNIX, type | SOCK_CLOEXEC, 0)); }

Result<Inode> InodeOf(int fd) {
  struct stat info {};
  TRY(Succeeded(fstat(fd, &info)));
  return static_cast<Inode>(info.st_ino);
}

std::string AbstractName(std::string_view text) {
  return Encode<sa_family_t>(AF_UNIX).append(1, '\0').append(text);
}

std::string NameFor(Inode inode) { return AbstractName(Encode(inode)); }

std::optional<Inode> InodeIn(std::string_view name) {
  if (name.size() != kNameSize) return std::nullopt;
  return Decode<Inode>(name.substr(kNameSize - sizeof(Inode)));
}

bool IsHeld(int type, std::string_view name) {
  const Result<OwnedFd> probe = Make(type);
  return !probe.ok() || !Bind(probe->get(), name).ok();
}

Result<> Bind(int fd, std::string_view name) {
  return Succeeded(bind(fd, AsAddress(name), name.size()));
}

Result<> Listen(int fd) { return Succeeded(listen(fd, info::kMaxBacklog)); }

Result<> Connect(int fd, std::string_view name) {
  return Succeeded(connect(fd, AsAddress(name), name.size()));
}

Result<OwnedFd> Accept(int fd, int flags) {
  while (true) {
    OwnedFd accepted = TRY(Own(accept4(fd, nullptr, nullptr, flags | SOCK_CLOEXEC)));
    if (Decode<ucred>(TRY(GetOption(accepted.get(), SO_PEERCRED))).pid == getpid()) return accepted;
  }
}

void DropStranger(int fd) {
  pollfd state{.fd = fd, .events = POLLIN};
  if (poll(&state, 1, 0) == 1) Own(accept4(fd, nullptr, nullptr, SOCK_CLOEXEC)).IgnoreError();
}

Result<std::string> Name(int fd) { return AskName(fd, getsockname); }
Result<std::string> PeerName(int fd) { return AskName(fd, getpeername); }

Result<std::string> GetOption(int fd, int name) {
  std::array<char, sizeof(timeval)> value{};
  socklen_t size = value.size();
  TRY(Succeeded(getsockopt(fd, SOL_SOCKET, name, value.data(), &size)));
  return std::string(value.data(), size);
}

Result<int> GetInt(int fd, int name) { return Decode<int>(TRY(GetOption(fd, name))); }

Result<> SetOption(int fd, int name, std::string_view value) {
  return Succeeded(setsockopt(fd, SOL_SOCKET, name, value.data(), value.size()));
}

bool HasEnded(int fd) {
  pollfd state{.fd = fd, .events = POLLRDHUP};
  return poll(&state, 1, 0) != 0;
}

Result<size_t> Send(int fd, std::string_view bytes, std::string_view name,
                    std::span<const OwnedFd> rights) {
  std::string control;
  if (!rights.empty()) {
    control = Encode(cmsghdr{CMSG_LEN(rights.size() * sizeof(int)), SOL_SOCKET, SCM_RIGHTS});
    for (const OwnedFd& right : rights) control += Encode(right.get());
  }
  iovec data{const_cast<char*>(bytes.data()), bytes.size()};
  const msghdr header{.msg_name = const_cast<char*>(name.data()),
                      .msg_namelen = static_cast<socklen_t>(name.size()),
                      .msg_iov = &data,
                      .msg_iovlen = 1,
                      .msg_control = control.data(),
                      .msg_controllen = control.size()};
  const auto limit = rights.empty() ? std::unique_lock<std::mutex>() : HoldSoftFileLimit();
  return static_cast<size_t>(TRY(Checked(sendmsg(fd, &header, MSG_DONTWAIT | MSG_NOSIGNAL))));
}

Result<Received> Receive(int fd, size_t limit, int flags, size_t control_room) {
  const auto buffer = std::make_unique_for_overwrite<char[]>(limit);
  std::string control(control_room, '\0');
  sockaddr_un sender{};
  iovec data{buffer.get(), limit};
  msghdr header{&sender, sizeof sender, &data, 1, control.data(), control.size()};
  const auto size =
      static_cast<size_t>(TRY(Checked(recvmsg(fd, &header, flags | MSG_DONTWAIT | MSG_TRUNC))));
  return Received{std::string(buffer.get(), std::min(size, limit)), size,
                  Encode(sender).substr(0, header.msg_namelen),
                  control.substr(0, header.msg_controllen)};
}

}  // namespace picket::netstack::stand_in

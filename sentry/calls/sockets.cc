// Making sockets, naming them and connecting them. See netstack/stack.h.

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/plain_bytes.h"
#include "netstack/info/ioctls.h"
#include "netstack/stack.h"
#include "platform/stopped_thread.h"
#include "sentry/calls/calls.h"
#include "sentry/kernel.h"
#include "sentry/socket_call.h"

namespace picket::sentry {
namespace {

constexpr int kTypeBits = 0xf;
constexpr int kDescriptorFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;
constexpr int kLongestOption = 64;

// A stand-in connects only once, where a TCP socket can try again. Puts a new one under the
// descriptor's number, and then makes the call again if `again`.
Outcome Renew(const SocketCall& call, bool again) {
  OwnedFd fresh = TRY(call.task().kernel().network().Renew(call.loan().caller, call.socket(),
                                                           call.Blocks() ? 0 : SOCK_NONBLOCK));
  return platform::Steer{[fresh = std::move(fresh), fd = call.guest_fd(),
                          again](platform::StoppedThread& thread) mutable -> Outcome {
    const OwnedFd given = std::move(fresh);
    const auto number = static_cast<uint64_t>(platform::Number(fd));
    const int64_t flags = TRY(thread.Run({SYS_fcntl, {number, F_GETFD}}));
    TRY(thread.Install(given.get(), (flags & FD_CLOEXEC) != 0, fd));
    return platform::Return{again ? platform::kRestartAlways : 0};
  }};
}

Result<> ListInterfaces(Task& task, GuestPtr<ifconf> argument) {
  ifconf request = TRY(task.memory().Read(argument));
  std::string entries;
  for (const ifreq& entry :
       netstack::info::InterfaceConfiguration(task.kernel().network().network())) {
    const auto needed = static_cast<int>(entries.size() + sizeof entry);
    if (request.ifc_buf == nullptr || needed <= request.ifc_len) entries += Encode(entry);
  }
  if (request.ifc_buf != nullptr) {
    TRY(task.memory().WriteBytes(reinterpret_cast<uint64_t>(request.ifc_buf), entries));
  }
  request.ifc_len = static_cast<int>(entries.size());
  return task.memory().Write(argument, request);
}

}  // namespace

Outcome SysSocket(Task& task, int family, Bits type, int protocol) {
  const auto given = static_cast<int>(type.value);
  if ((given & ~(kTypeBits | kDescriptorFlags)) != 0) return Errno{EINVAL};
  if (family < 0 || family >= AF_MAX) return Errno{EAFNOSUPPORT};
  if ((given & kTypeBits) > SOCK_PACKET) return Errno{EINVAL};
  const bool raw_ip = (given & kTypeBits) == SOCK_RAW && (family == AF_INET || family == AF_INET6);
  if (raw_ip && !task.identity().Has(CAP_NET_RAW)) return Errno{EPERM};
  return platform::GiveFd{
      TRY(task.kernel().network().Open(SocketCaller(task), {family, given & kTypeBits, protocol},
                                       given & SOCK_NONBLOCK)),
      (given & SOCK_CLOEXEC) != 0};
}

Result<> SysBind(Task& task, GuestFd fd, GuestBuffer address, int size) {
  const SocketCall call = TRY(SocketCall::Begin(task, fd));
  return call->Bind(call.loan(), TRY(CopyAddress(task, address, size)));
}

Outcome SysListen(Task& task, GuestFd fd, int backlog) {
  const SocketCall call = TRY(SocketCall::Begin(task, fd));
  const Result<> listening = call->Listen(call.loan(), backlog);
  if (listening.Is(ESTALE)) return Renew(call, true);
  TRY(listening);
  return platform::Return{0};
}

Outcome SysConnect(Task& task, GuestFd fd, GuestBuffer address, int size) {
  const SocketCall call = TRY(SocketCall::Begin(task, fd));
  const std::string name = TRY(CopyAddress(task, address, size));
  const bool blocks = call.Blocks();
  const Result<> connected = call->Connect(call.loan(), name, blocks);
  if (connected.ok()) return platform::Return{0};
  if (connected.Is(ESTALE)) return Renew(call, netstack::FamilyOf(name) != AF_UNSPEC);
  if (blocks && (connected.Is(EINPROGRESS) || connected.Is(EALREADY))) {
    return call.Wait(POLLOUT, SO_SNDTIMEO, Errno{EINPROGRESS});
  }
  if (blocks && connected.Is(EAGAIN)) return call.Wait(0, SO_SNDTIMEO, Errno{EAGAIN});
  return connected.error();
}

Outcome SysAccept4(Task& task, GuestFd fd, GuestBuffer address, GuestPtr<int> size, Bits flags) {
  const auto given = static_cast<int>(flags.value);
  if ((given & ~kDescriptorFlags) != 0) return Errno{EINVAL};
  const SocketCall call = TRY(SocketCall::Begin(task, fd));
  TRY(CheckRoomForDescriptor(task));  // Otherwise the connection would be lost.
  Result<netstack::Accepted> accepted = call->Accept(call.loan(), given & SOCK_NONBLOCK);
  if (accepted.Is(EAGAIN) && call.Blocks()) return call.Wait(POLLIN, SO_RCVTIMEO, Errno{EAGAIN});
  if (!accepted.ok()) return accepted.error();
  if (!address.null()) TRY(WriteAddress(task.memory(), accepted->peer, address, size));
  return platform::GiveFd{std::move(accepted->fd), (given & SOCK_CLOEXEC) != 0};
}

Outcome SysAccept(Task& task, GuestFd fd, GuestBuffer address, GuestPtr<int> size) {
  return SysAccept4(task, fd, address, size, {});
}

Result<> SysShutdown(Task& task, GuestFd fd, int how) {
  const SocketCall call = TRY(SocketCall::Begin(task, fd));
  if (how < SHUT_RD || how > SHUT_RDWR) return Errno{EINVAL};
  return call->Shutdown(call.loan(), how);
}

Result<> SysGetsockname(Task& task, GuestFd fd, GuestBuffer address, GuestPtr<int> size) {
  const SocketCall call = TRY(SocketCall::Begin(task, fd));
  return WriteAddress(task.memory(), TRY(call->Name(call.loan())), address, size);
}

Result<> SysGetpeername(Task& task, GuestFd fd, GuestBuffer address, GuestPtr<int> size) {
  const SocketCall call = TRY(SocketCall::Begin(task, fd));
  return WriteAddress(task.memory(), TRY(call->PeerName(call.loan())), address, size);
}

Outcome SysGetsockopt(Task& task, GuestFd fd, int level, int name, GuestBuffer value,
                      GuestPtr<int> size) {
  const SocketCall call = TRY(SocketCall::Begin(task, fd));
  if (level == SOL_SOCKET && name == SO_PEERCRED && call->family() == AF_UNIX &&
      !call->KnowsPeer()) {
    return platform::Continue{};  // Of a pair, which the guest made itself.
  }
  const int room = TRY(task.memory().Read(size));
  if (room < 0) return Errno{EINVAL};
  const std::string whole = TRY(call->GetOption(call.loan(), level, name));
  if (level == SOL_SOCKET && name == SO_PEERGROUPS && whole.size() > static_cast<size_t>(room)) {
    TRY(task.memory().Write(size, static_cast<int>(whole.size())));
    return Errno{ERANGE};
  }
  const std::string fitting = whole.substr(0, room);
  TRY(task.memory().WriteBytes(value.address, fitting));
  TRY(task.memory().Write(size, static_cast<int>(fitting.size())));
  return platform::Return{0};
}

Result<> SysSetsockopt(Task& task, GuestFd fd, int level, int name, GuestBuffer value, int size) {
  const SocketCall call = TRY(SocketCall::Begin(task, fd));
  if (size < 0) return Errno{EINVAL};
  return call->SetOption(
      call.loan(), level, name,
      TRY(task.memory().ReadBytes(value.address, std::min(size, kLongestOption))));
}

Outcome SocketIoctl(Task& task, GuestFd fd, uint32_t request, uint64_t argument) {
  const Result<SocketCall> call = SocketCall::Begin(task, fd);
  if (!call.ok()) return Errno{ENOTTY};
  if (request == SIOCATMARK && (*call)->type() == SOCK_STREAM)
    return platform::Continue{};  // It only writes an int.
  if (request == SIOCGIFCONF) {
    TRY(ListInterfaces(task, {argument}));
    return platform::Return{0};
  }
  if (!netstack::info::IsInterfaceIoctl(request)) return Errno{ENOTTY};
  const GuestPtr<ifreq> at{argument};
  const ifreq answer = TRY(netstack::info::AnswerInterfaceIoctl(
      task.kernel().network().network(), request, TRY(task.memory().Read(at))));
  TRY(task.memory().Write(at, answer));
  return platform::Return{0};
}

}  // namespace picket::sentry

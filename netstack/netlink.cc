// Netlink sockets. The stand-in is one end of a SOCK_SEQPACKET pair, and the stack plays the kernel
// at the other. It has no events to report.

#include "netstack/info/netlink.h"

#include <linux/netlink.h>
#include <sys/ioctl.h>

#include "base/plain_bytes.h"
#include "netstack/families.h"
#include "netstack/stack.h"

namespace picket::netstack {
namespace {

constexpr size_t kMaxRequest = 32 * 1024;

std::string NetlinkAddress(uint32_t port, uint32_t groups) {
  return Encode(sockaddr_nl{AF_NETLINK, 0, port, groups});
}

Result<sockaddr_nl> Parse(std::string_view address) {
  if (address.size() < sizeof(sockaddr_nl) || FamilyOf(address) != AF_NETLINK) return Errno{EINVAL};
  return Decode<sockaddr_nl>(address);
}

Result<> CheckIsKernel(std::string_view address) {
  const sockaddr_nl peer = TRY(Parse(address));
  if (peer.nl_pid != 0 || peer.nl_groups != 0) return Errno{EPERM};
  return Ok{};
}

class NetlinkSocket final : public Socket {
 public:
  using Socket::Socket;

  Result<> Start(OwnedFd end) {
    channel_ = TRY(stack().poller().Open(std::move(end), [this] { ReadRequest(); }));
    return Ok{};
  }

  // Ports are not kept apart, since no socket can send to another.
  Result<> Bind(const Loan&, std::string_view address) override {
    const sockaddr_nl wanted = TRY(Parse(address));
    if (port_ != 0 && wanted.nl_pid != port_ && wanted.nl_pid != 0) return Errno{EINVAL};
    if (port_ == 0) port_ = wanted.nl_pid;
    groups_ = wanted.nl_groups;
    EnsurePort();
    return Ok{};
  }

  Result<> Connect(const Loan&, std::string_view address, bool /*blocking*/) override {
    if (FamilyOf(address) != AF_UNSPEC) TRY(CheckIsKernel(address));
    EnsurePort();
    return Ok{};
  }

  Result<> Shutdown(const Loan&, int /*how*/) override { return Errno{EOPNOTSUPP}; }
  Result<std::string> PeerName(const Loan&) override { return NetlinkAddress(0, 0); }

  Result<std::string> Name(const Loan&) override {
    ReadRequest();
    return NetlinkAddress(port_, groups_);
  }

  Result<size_t> Send(const Loan&, const Datagram& datagram) override {
    if (!datagram.address.empty()) TRY(CheckIsKernel(datagram.address));
    if (datagram.bytes.size() > kMaxRequest) return Errno{EMSGSIZE};
    ReadRequest();
    TRY(Answer(datagram.bytes));
    return datagram.bytes.size();
  }

  Result<Datagram> Receive(const Loan& loan, size_t limit, bool peek) override {
    ReadRequest();
    if (channel_) channel_->Flush(MSG_DONTWAIT);
    stand_in::Received reply = TRY(stand_in::Receive(
        loan.fd, std::min(limit, info::kMaxNetlinkDatagram), peek ? MSG_PEEK : 0));
    Datagram datagram{std::move(reply.bytes), NetlinkAddress(0, 0), {}, {}, reply.size};
    if (Option(SOL_NETLINK, NETLINK_PKTINFO) != 0) {
      datagram.controls.push_back({SOL_NETLINK, NETLINK_PKTINFO, Encode(nl_pktinfo{})});
    }
    return datagram;
  }

  void Post(std::string_view bytes) override {
    if (channel_ && channel_->queued() == 0) channel_->Send(std::string(bytes));
  }

  Result<> SetOption(const Loan& loan, int level, int name, std::string_view value) override {
    // Listeners for device events filter them. The program never reaches the host's kernel.
    if (level == SOL_SOCKET && name == SO_ATTACH_FILTER &&
        kind().protocol == NETLINK_KOBJECT_UEVENT) {
      return Ok{};
    }
    return Socket::SetOption(loan, level, name, value);
  }

  info::SocketInfo Describe() const override {
    info::SocketInfo info = Socket::Describe();
    info.port_id = port_;
    info.groups = groups_;
    return info;
  }

 private:
  void EnsurePort() {
    if (port_ == 0) port_ = static_cast<uint32_t>(inode());
  }

  // Takes one that was written without an address.
  void ReadRequest() {
    if (!channel_) return;
    const auto request = stand_in::Receive(channel_->fd(), kMaxRequest);
    if (request.Is(EAGAIN)) return;
    if (!request.ok() || (request->size == 0 && stand_in::HasEnded(channel_->fd()))) {
      return channel_.reset();
    }
    Answer(request->bytes).IgnoreError();  // As on Linux, replies with no room are lost.
  }

  // The replies to at most one datagram wait here, beside those in the stand-in.
  Result<> Answer(std::string_view request) {
    constexpr size_t kMostQueuedInAll = 8192;
    if (!channel_ || channel_->queued() > 0 || stack().poller().queued() >= kMostQueuedInAll) {
      return Errno{ENOBUFS};
    }
    EnsurePort();
    if (kind().protocol == NETLINK_KOBJECT_UEVENT) return Ok{};
    for (std::string& reply :
         info::AnswerNetlink(kind().protocol, request, port_, stack().network(),
                             [this] { return stack().List(); })) {
      channel_->Send(std::move(reply));
    }
    return Ok{};
  }

  std::unique_ptr<Channel> channel_;
  uint32_t port_ = 0;
  uint32_t groups_ = 0;
};

}  // namespace

Result<NewSocket> MakeNetlinkSocket(Stack& stack, Socket::Kind kind, int flags, uid_t owner) {
  if (kind.type != SOCK_RAW && kind.type != SOCK_DGRAM) return Errno{ESOCKTNOSUPPORT};
  if (kind.protocol != NETLINK_ROUTE && kind.protocol != NETLINK_SOCK_DIAG &&
      kind.protocol != NETLINK_KOBJECT_UEVENT) {
    return Errno{EPROTONOSUPPORT};
  }
  SocketPair pair = TRY(MakeMessagePair());
  const int nonblocking = flags & SOCK_NONBLOCK;
  TRY(Succeeded(ioctl(pair.theirs.get(), FIONBIO, &nonblocking)));
  auto socket = std::make_shared<NetlinkSocket>(stack, kind,
                                                TRY(stand_in::InodeOf(pair.theirs.get())), owner);
  TRY(socket->Start(std::move(pair.ours)));
  return NewSocket{std::move(socket), std::move(pair.theirs)};
}

}  // namespace picket::netstack

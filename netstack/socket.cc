// What all sockets share: their names in the kernel, and their options.

#include "netstack/socket.h"

#include <linux/netlink.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/plain_bytes.h"
#include "netstack/stack.h"

namespace picket::netstack {
namespace {

// An integer option that the stack keeps. Most tune a wire that is not there, and have no effect.
struct KeptOption {
  int level;
  int name;
  int initial = 0;
  bool is_flag = true;
  int least = INT_MIN;
  int most = INT_MAX;
};

constexpr KeptOption Number(int level, int name, int initial, int least, int most = INT_MAX) {
  return {level, name, initial, false, least, most};
}

constexpr auto kKeptOptions = std::to_array<KeptOption>({
    {SOL_SOCKET, SO_REUSEADDR},
    {SOL_SOCKET, SO_REUSEPORT},
    {SOL_SOCKET, SO_KEEPALIVE},
    {SOL_SOCKET, SO_BROADCAST},
    {SOL_SOCKET, SO_DONTROUTE},
    {SOL_SOCKET, SO_NO_CHECK},
    Number(SOL_SOCKET, SO_PRIORITY, 0, 0, 6),
    Number(SOL_SOCKET, SO_INCOMING_CPU, -1, INT_MIN),
    {SOL_TCP, TCP_NODELAY},
    {SOL_TCP, TCP_CORK},
    {SOL_TCP, TCP_QUICKACK, 1},
    Number(SOL_TCP, TCP_KEEPIDLE, 7200, 1, 32767),
    Number(SOL_TCP, TCP_KEEPINTVL, 75, 1, 32767),
    Number(SOL_TCP, TCP_KEEPCNT, 9, 1, 127),
    Number(SOL_TCP, TCP_SYNCNT, 6, 1, 127),
    Number(SOL_TCP, TCP_MAXSEG, 536, 0, 32767),
    Number(SOL_TCP, TCP_LINGER2, 60, INT_MIN),
    Number(SOL_TCP, TCP_DEFER_ACCEPT, 0, INT_MIN),
    Number(SOL_TCP, TCP_WINDOW_CLAMP, 0, INT_MIN),
    Number(SOL_TCP, TCP_USER_TIMEOUT, 0, 0),
    Number(SOL_TCP, TCP_FASTOPEN, 0, 0),
    Number(SOL_TCP, TCP_NOTSENT_LOWAT, 0, INT_MIN),
    {SOL_IP, IP_PKTINFO},
    {SOL_IP, IP_RECVTTL},
    {SOL_IP, IP_RECVTOS},
    {SOL_IP, IP_RECVORIGDSTADDR},
    {SOL_IP, IP_RECVERR},
    {SOL_IP, IP_FREEBIND},
    {SOL_IP, IP_BIND_ADDRESS_NO_PORT},
    {SOL_IP, IP_MULTICAST_LOOP, 1},
    {SOL_IP, IP_MULTICAST_ALL, 1},
    Number(SOL_IP, IP_TOS, 0, INT_MIN),
    Number(SOL_IP, IP_TTL, 64, -1, 255),
    Number(SOL_IP, IP_MULTICAST_TTL, 1, -1, 255),
    Number(SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_WANT, 0, IP_PMTUDISC_OMIT),
    {SOL_IPV6, IPV6_V6ONLY},
    {SOL_IPV6, IPV6_RECVPKTINFO},
    {SOL_IPV6, IPV6_RECVHOPLIMIT},
    {SOL_IPV6, IPV6_RECVTCLASS},
    {SOL_IPV6, IPV6_RECVERR},
    {SOL_IPV6, IPV6_DONTFRAG},
    {SOL_IPV6, IPV6_MULTICAST_LOOP, 1},
    Number(SOL_IPV6, IPV6_TCLASS, 0, -1, 255),
    Number(SOL_IPV6, IPV6_UNICAST_HOPS, 64, -1, 255),
    Number(SOL_IPV6, IPV6_MULTICAST_HOPS, 1, -1, 255),
    Number(SOL_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_WANT, 0, IPV6_PMTUDISC_OMIT),
    {SOL_NETLINK, NETLINK_EXT_ACK},
    {SOL_NETLINK, NETLINK_CAP_ACK},
    {SOL_NETLINK, NETLINK_GET_STRICT_CHK},
    {SOL_NETLINK, NETLINK_NO_ENOBUFS},
    {SOL_NETLINK, NETLINK_PKTINFO},
    {SOL_NETLINK, NETLINK_ADD_MEMBERSHIP},
    {SOL_NETLINK, NETLINK_DROP_MEMBERSHIP},
});

// Linux's bounds on what SO_SNDBUF is set to, which it then doubles.
constexpr unsigned kLeastSendBuffer = 2304;
constexpr unsigned kMostSendBuffer = 4 * 1024 * 1024;
constexpr size_t kCongestionNameSize = 16;

bool IsIp(int family) { return family == AF_INET || family == AF_INET6; }

bool HasLevel(const Socket::Kind& kind, int level) {
  const bool ip = IsIp(kind.family);
  return level == SOL_SOCKET || (level == SOL_IP && ip) ||
         (level == SOL_TCP && ip && kind.type == SOCK_STREAM) ||
         (level == SOL_IPV6 && kind.family == AF_INET6) ||
         (level == SOL_NETLINK && kind.family == AF_NETLINK);
}

bool IsStandInOption(int level, int name) {
  return level == SOL_SOCKET && std::ranges::count(kStandInOptions, name) > 0;
}

Result<KeptOption> FindKept(int level, int name) {
  for (const KeptOption& option : kKeptOptions) {
    if (option.level == level && option.name == name) return option;
  }
  return Errno{ENOPROTOOPT};
}

Result<int> Judge(const KeptOption& option, std::string_view value) {
  if (value.size() < sizeof(int)) {
    if (option.level != SOL_IP) return Errno{EINVAL};
    value = value.substr(0, 1);  // IP's options may be one byte.
  }
  const int number = Decode<int>(value);
  if (number < option.least || number > option.most) return Errno{EINVAL};
  if (option.is_flag) return number != 0 ? 1 : 0;
  return number == -1 && option.least == -1 ? option.initial : number;
}

std::string CongestionName(std::string_view value) {
  std::string name(value.substr(0, value.find('\0')));
  name.resize(kCongestionNameSize);
  return name;
}

Result<std::string> PathMtu(Socket& socket, const Loan& loan) {
  const Endpoint peer = TRY(ParseEndpoint(socket.family(), TRY(socket.PeerName(loan))));
  const info::Network& network = socket.stack().network();
  const info::Route* route = network.RouteTo(peer.address);
  const bool local = network.Owner(peer.address) != nullptr;
  if (!local && route == nullptr) return Errno{ENOTCONN};
  const auto* device = network.FindByIndex(local ? info::kLoopbackIndex : route->interface);
  if (device == nullptr) return Errno{ENOTCONN};
  const uint32_t most = peer.address.family == AF_INET ? UINT16_MAX : UINT32_MAX;
  return Encode(std::min(device->mtu, most));
}

}  // namespace

bool Socket::IsOpen() {
  closed_ = closed_ || !stand_in::IsHeld(type(), stand_in::NameFor(inode_));
  return !closed_;
}

Result<> Socket::NameStandIn(int fd) {
  if (!named_) TRY(stand_in::Bind(fd, stand_in::NameFor(inode_)));
  named_ = true;
  return Ok{};
}

info::SocketInfo Socket::Describe() const {
  return {.family = family(),
          .type = type(),
          .inode = static_cast<uint64_t>(inode_),
          .uid = owner_,
          .protocol = kind_.protocol};
}

int Socket::Option(int level, int name) const {
  const auto found = options_.find({level, name});
  return found == options_.end() ? 0 : Decode<int>(found->second);
}

void Socket::PassOptions(Socket& heir, const Loan& loan) const {
  for (const auto& [key, value] : options_) {
    heir.SetOption(loan, key.first, key.second, value).IgnoreError();  // It was taken once.
  }
}

Result<std::string> Socket::GetOption(const Loan& loan, int level, int name) {
  if (!HasLevel(kind_, level)) return Errno{family() == AF_INET6 ? ENOPROTOOPT : EOPNOTSUPP};
  const auto set = options_.find({level, name});
  if (set != options_.end() && IsIp(family()) && level == SOL_SOCKET && name == SO_SNDBUF) {
    return Encode(2 * std::clamp(Decode<unsigned>(set->second), kLeastSendBuffer, kMostSendBuffer));
  }
  if (IsStandInOption(level, name)) return stand_in::GetOption(loan.fd, name);
  if (set != options_.end()) return set->second;
  if (level == SOL_TCP && name == TCP_CONGESTION) return CongestionName("cubic");
  if (level == SOL_IP && name == IP_OPTIONS) return std::string();
  if ((level == SOL_IP && name == IP_MTU) || (level == SOL_IPV6 && name == IPV6_MTU)) {
    return PathMtu(*this, loan);
  }
  switch (level == SOL_SOCKET ? name : 0) {
    case SO_DOMAIN:
      return Encode(family());
    case SO_TYPE:
      return Encode(type());
    case SO_PROTOCOL:
      return Encode(kind_.protocol);
    case SO_ACCEPTCONN:
      return Encode<int>(Describe().state == info::SocketState::kListen ? 1 : 0);
    case SO_ERROR:
      return Encode(TRY(TakeError(loan.fd)));
    case SO_PEERCRED:
      return Encode(ucred{0, ~uid_t{0}, ~gid_t{0}});
    case SO_INCOMING_NAPI_ID:
    case SO_MARK:
      return Encode(0);
    case SO_BINDTODEVICE:
      return std::string();
    default:
      return Encode(TRY(FindKept(level, name)).initial);
  }
}

Result<> Socket::SetOption(const Loan& loan, int level, int name, std::string_view value) {
  if (!HasLevel(kind_, level)) return Errno{family() == AF_UNIX ? EOPNOTSUPP : ENOPROTOOPT};
  if (IsStandInOption(level, name)) {
    if (value.size() < sizeof(int)) return Errno{EINVAL};
    // The first would only make the kernel name the stand-in. The second would shrink a buffer
    // that has to hold more than an IP socket's does.
    const bool only_kept =
        (name == SO_PASSCRED && family() != AF_UNIX) || (name == SO_SNDBUF && IsIp(family()));
    if (!only_kept) TRY(stand_in::SetOption(loan.fd, name, value));
    options_[{level, name}] = value;
    return Ok{};
  }
  if (level == SOL_IP && name == IP_OPTIONS && value.empty()) return Ok{};
  if (level == SOL_TCP && name == TCP_CONGESTION) {
    const std::string chosen = CongestionName(value);
    if (chosen != CongestionName("cubic") && chosen != CongestionName("reno")) return Errno{ENOENT};
    options_[{level, name}] = chosen;
    return Ok{};
  }
  switch (level == SOL_SOCKET ? name : 0) {
    case SO_RCVBUFFORCE:
    case SO_SNDBUFFORCE:
    case SO_MARK:
      return Errno{EPERM};
    case SO_BINDTODEVICE: {
      const std::string device(value.substr(0, std::min<size_t>(value.find('\0'), IFNAMSIZ - 1)));
      if (!device.empty() && stack_.network().FindByName(device) == nullptr) return Errno{ENODEV};
      options_[{level, name}] = device.empty() ? device : device + '\0';
      return Ok{};
    }
    default:
      options_[{level, name}] = Encode(TRY(Judge(TRY(FindKept(level, name)), value)));
      return Ok{};
  }
}

}  // namespace picket::netstack

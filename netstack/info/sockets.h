// What `ss` and /proc/net may learn of the sandbox's sockets: a copy, taken at one moment.
#pragma once

#include <netinet/in.h>
#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "netstack/info/interfaces.h"

namespace picket::netstack::info {

// Linux's numbers, which it uses for every family: a socket that neither listens nor has a peer is
// kClosed.
enum class SocketState : uint8_t {
  kEstablished = 1,
  kSynSent = 2,
  kFinWait2 = 5,
  kClosed = 7,
  kCloseWait = 8,
  kListen = 10,
};

struct Endpoint {
  Address address;    // Only its bytes are read, as an address of the socket's family.
  uint16_t port = 0;  // In host order.
};

// Whether a datagram socket is one for `ping`.
inline bool IsEcho(int family, int protocol) {
  return (family == AF_INET && protocol == IPPROTO_ICMP) ||
         (family == AF_INET6 && protocol == IPPROTO_ICMPV6);
}

struct SocketInfo {
  int family = AF_INET;    // AF_INET, AF_INET6, AF_UNIX or AF_NETLINK.
  int type = SOCK_STREAM;  // For IP, this also tells TCP from UDP.
  SocketState state = SocketState::kClosed;
  uint64_t inode = 0;  // As in /proc/PID/fd: it is how programs find the owner.
  uid_t uid = 0;
  // Bytes. For a listener: the connections that wait, and its backlog.
  uint32_t receive_queue = 0;
  uint32_t send_queue = 0;

  // IP.
  Endpoint local;
  Endpoint remote;
  bool v6_only = false;

  // Unix.
  std::string path;  // An abstract name starts with a zero byte.
  uint64_t peer_inode = 0;

  // Netlink.
  int protocol = 0;
  uint32_t port_id = 0;
  uint32_t groups = 0;

  // Linux lists a UDP socket once it has a port, and a TCP socket once it listens or connects.
  bool IsListedAs(int ip_family, int ip_type) const {
    return family == ip_family && type == ip_type && !IsEcho(family, protocol) &&
           (type == SOCK_STREAM ? state != SocketState::kClosed : local.port != 0);
  }
};

// Takes the copy. Called only when an answer needs it, at most once for each.
using SocketLister = std::function<std::vector<SocketInfo>()>;

}  // namespace picket::netstack::info

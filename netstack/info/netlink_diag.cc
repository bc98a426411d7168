// NETLINK_SOCK_DIAG, for IP and Unix sockets. For what is refused here, `ss` reads /proc/net.

#include <netinet/in.h>
#include <sys/un.h>

#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>

#include "netstack/info/netlink_message.h"

namespace picket::netstack::info {
namespace {

bool HasStateIn(const SocketInfo& socket, uint32_t states) {
  return (states & (1U << static_cast<unsigned>(socket.state))) != 0;
}

inet_diag_sockid IdOf(const SocketInfo& socket) {
  inet_diag_sockid id{.idiag_sport = htons(socket.local.port),
                      .idiag_dport = htons(socket.remote.port),
                      .idiag_cookie = {static_cast<uint32_t>(socket.inode), 0}};
  const size_t size = Address{socket.family}.size();
  std::memcpy(id.idiag_src, socket.local.address.bytes.data(), size);
  std::memcpy(id.idiag_dst, socket.remote.address.bytes.data(), size);
  return id;
}

Message InetMessage(const SocketInfo& socket) {
  Message message(SOCK_DIAG_BY_FAMILY,
                  inet_diag_msg{.idiag_family = static_cast<uint8_t>(socket.family),
                                .idiag_state = static_cast<uint8_t>(socket.state),
                                .id = IdOf(socket),
                                .idiag_rqueue = socket.receive_queue,
                                .idiag_wqueue = socket.send_queue,
                                .idiag_uid = socket.uid,
                                .idiag_inode = static_cast<uint32_t>(socket.inode)});
  if (socket.family == AF_INET6 &&
      (socket.state == SocketState::kListen || socket.state == SocketState::kClosed)) {
    message.AddBytes(INET_DIAG_SKV6ONLY, BytesOf(static_cast<uint8_t>(socket.v6_only)));
  }
  return message;
}

bool IsInDump(const SocketInfo& socket, const inet_diag_req_v2& query) {
  const auto fits = [](uint16_t asked, uint16_t port) {
    return asked == 0 || asked == htons(port);
  };
  return HasStateIn(socket, query.idiag_states) && fits(query.id.idiag_sport, socket.local.port) &&
         fits(query.id.idiag_dport, socket.remote.port);
}

bool HasEndpoints(const SocketInfo& socket, const inet_diag_sockid& asked) {
  const inet_diag_sockid id = IdOf(socket);
  return std::memcmp(&id, &asked, offsetof(inet_diag_sockid, idiag_if)) == 0;
}

Result<Messages> AnswerInet(const Request& request, const SocketLister& sockets) {
  const auto query = TRY(Read<inet_diag_req_v2>(request.payload));
  const uint8_t protocol = query.sdiag_protocol;
  if (protocol != IPPROTO_TCP && protocol != IPPROTO_UDP) return Errno{ENOENT};
  // A filter program is not run, and to pass over it would list the wrong sockets. The protocol
  // attribute names one that does not fit in a byte, such as MPTCP.
  if (request.Attribute(sizeof query, INET_DIAG_REQ_BYTECODE)) return Errno{EOPNOTSUPP};
  if (request.Attribute(sizeof query, INET_DIAG_REQ_PROTOCOL)) return Errno{ENOENT};
  const int type = protocol == IPPROTO_TCP ? SOCK_STREAM : SOCK_DGRAM;
  Messages messages;
  for (const SocketInfo& socket : sockets()) {
    if (!socket.IsListedAs(query.sdiag_family, type)) continue;
    if (request.IsDump()) {
      if (IsInDump(socket, query)) messages.push_back(InetMessage(socket));
    } else if (HasEndpoints(socket, query.id)) {
      return Messages{InetMessage(socket)};
    }
  }
  if (!request.IsDump()) return Errno{ENOENT};
  return messages;
}

Message UnixMessage(const SocketInfo& socket, uint32_t show) {
  const auto inode = static_cast<uint32_t>(socket.inode);
  Message message(SOCK_DIAG_BY_FAMILY,
                  unix_diag_msg{.udiag_family = AF_UNIX,
                                .udiag_type = static_cast<uint8_t>(socket.type),
                                .udiag_state = static_cast<uint8_t>(socket.state),
                                .udiag_ino = inode,
                                .udiag_cookie = {inode, 0}});
  if ((show & UDIAG_SHOW_NAME) != 0 && !socket.path.empty()) {
    const std::string name = socket.path[0] == '\0' ? socket.path : socket.path + '\0';
    message.AddBytes(UNIX_DIAG_NAME, name.substr(0, sizeof(sockaddr_un::sun_path)));
  }
  if ((show & UDIAG_SHOW_PEER) != 0 && socket.peer_inode != 0) {
    message.AddNumber(UNIX_DIAG_PEER, socket.peer_inode);
  }
  if ((show & UDIAG_SHOW_RQLEN) != 0) {
    message.AddBytes(UNIX_DIAG_RQLEN,
                     BytesOf(unix_diag_rqlen{socket.receive_queue, socket.send_queue}));
  }
  if ((show & UDIAG_SHOW_UID) != 0) message.AddNumber(UNIX_DIAG_UID, socket.uid);
  return message;
}

Result<Messages> AnswerUnix(const Request& request, const SocketLister& sockets) {
  const auto query = TRY(Read<unix_diag_req>(request.payload));
  if (!request.IsDump() && query.udiag_ino == 0) return Errno{EINVAL};
  Messages messages;
  for (const SocketInfo& socket : sockets()) {
    if (socket.family != AF_UNIX) continue;
    if (request.IsDump() ? HasStateIn(socket, query.udiag_states)
                         : socket.inode == query.udiag_ino) {
      messages.push_back(UnixMessage(socket, query.udiag_show));
    }
  }
  if (!request.IsDump() && messages.empty()) return Errno{ENOENT};
  return messages;
}

}  // namespace

Result<Messages> AnswerSockDiag(const Request& request, const SocketLister& sockets) {
  if (request.header.nlmsg_type == SOCK_DESTROY) return Errno{EPERM};
  if (request.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) return Errno{EOPNOTSUPP};
  const uint8_t family = TRY(Read<sock_diag_req>(request.payload)).sdiag_family;
  if (family == AF_INET || family == AF_INET6) return AnswerInet(request, sockets);
  if (family == AF_UNIX) return AnswerUnix(request, sockets);
  return Errno{ENOENT};
}

}  // namespace picket::netstack::info

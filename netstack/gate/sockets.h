// The few socket calls that the gate's parts share. None blocks, whatever the socket's own flags,
// which the sentry could change.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "base/plain_bytes.h"
#include "base/result.h"
#include "netstack/packet/types.h"
#include "policy/address.h"

namespace picket::gate {

using packet::Endpoint;

inline bool IsLoopback(const policy::IpAddress& address) {
  return policy::Classify(address).space == policy::AddressSpace::kLoopback;
}

union SocketAddress {
  sockaddr_in6 v6;
  sockaddr_in v4;
  sockaddr any;
};

// From an in_addr or an in6_addr.
template <typename T>
policy::IpAddress AddressIn(const T& field) {
  return policy::IpAddress::FromBytes(Encode(field)).value_or(policy::IpAddress());
}
// For a socket of `family`.
SocketAddress AddressFor(int family, const Endpoint& endpoint);
Endpoint EndpointIn(const SocketAddress& address);
Result<Endpoint> LocalEndpoint(int socket);

inline int EchoProtocol(int family) {
  return family == AF_INET ? int{IPPROTO_ICMP} : IPPROTO_ICMPV6;
}

// `type` is SOCK_STREAM or SOCK_DGRAM. A stream's connect may still be in progress. It is made on
// `bound`, if that is given.
Result<OwnedFd> StartConnect(const Endpoint& endpoint, int type, OwnedFd bound = {});
// EINPROGRESS until it is known.
Result<> ConnectOutcome(int socket);

struct Accepted {
  OwnedFd socket;
  Endpoint peer;
};
Result<Accepted> Accept(int listener);

Result<size_t> Send(int socket, std::string_view bytes);
// The kernel closes any descriptors that came with the bytes.
Result<std::string_view> Receive(int socket, std::span<char> buffer, int flags = 0);

Result<int> SocketOption(int socket, int option);
Result<> SetFlag(int socket, int level, int option, bool on);
// Whether the peer will send no more.
bool HasHungUp(int socket);
// Makes the close of a TCP socket a reset.
void ResetOnClose(int socket);

}  // namespace picket::gate

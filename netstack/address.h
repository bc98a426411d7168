// IP endpoints, and their form as socket addresses.
//
// Inside the stack an IPv4 address is always AF_INET. It is mapped only on its way to an IPv6
// socket.
#pragma once

#include <cstring>
#include <string>
#include <string_view>

#include "base/plain_bytes.h"
#include "base/result.h"
#include "netstack/info/sockets.h"

namespace picket::netstack {

using info::Address;
using info::Endpoint;

inline int FamilyOf(std::string_view socket_address) { return Decode<sa_family_t>(socket_address); }
inline bool Same(const Endpoint& a, const Endpoint& b) {
  return a.address == b.address && a.port == b.port;
}

// From 4 or 16 bytes in network order, and back.
Address AddressOf(std::string_view bytes);
std::string RawBytes(const Address& address);
// As a socket of `family` sees it.
Address SeenAs(int family, const Address& address);
Address Loopback(int family);
bool IsLoopback(const Address& address);
std::string TextOf(const Address& address);

// Reads a sockaddr_in or a sockaddr_in6, by `family`, whichever family it claims. EINVAL if short.
Result<Endpoint> ParseEndpoint(int family, std::string_view socket_address);
std::string SocketAddress(int family, const Endpoint& endpoint);

}  // namespace picket::netstack

#include "netstack/address.h"

#include <arpa/inet.h>

#include <array>
#include <cstddef>

#include "base/plain_bytes.h"

namespace picket::netstack {
namespace {

constexpr std::string_view kMappedPrefix("\0\0\0\0\0\0\0\0\0\0\xff\xff", 12);

}  // namespace

Address AddressOf(std::string_view bytes) {
  if (bytes.starts_with(kMappedPrefix)) bytes.remove_prefix(kMappedPrefix.size());
  return {bytes.size() == 4 ? AF_INET : AF_INET6, Decode<std::array<uint8_t, 16>>(bytes)};
}

std::string RawBytes(const Address& address) {
  return Encode(address.bytes).substr(0, address.size());
}

Address SeenAs(int family, const Address& address) {
  if (family == AF_INET || address.family == AF_INET6) return address;
  return {AF_INET6,
          Decode<std::array<uint8_t, 16>>(std::string(kMappedPrefix) + RawBytes(address))};
}

Address Loopback(int family) { return family == AF_INET ? info::kLoopback4 : info::kLoopback6; }

bool IsLoopback(const Address& address) {
  return address.family == AF_INET ? address.bytes[0] == IN_LOOPBACKNET
                                   : address == info::kLoopback6;
}

std::string TextOf(const Address& address) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(address.family, address.bytes.data(), text.data(), text.size());
  return text.data();
}

Result<Endpoint> ParseEndpoint(int family, std::string_view socket_address) {
  if (family == AF_INET) {
    if (socket_address.size() < sizeof(sockaddr_in)) return Errno{EINVAL};
    const auto given = Decode<sockaddr_in>(socket_address);
    return Endpoint{AddressOf(Encode(given.sin_addr)), ntohs(given.sin_port)};
  }
  if (socket_address.size() < offsetof(sockaddr_in6, sin6_scope_id)) return Errno{EINVAL};
  const auto given = Decode<sockaddr_in6>(socket_address);
  return Endpoint{AddressOf(Encode(given.sin6_addr)), ntohs(given.sin6_port)};
}

std::string SocketAddress(int family, const Endpoint& endpoint) {
  const std::string address = RawBytes(SeenAs(family, endpoint.address));
  if (family == AF_INET) {
    return Encode(sockaddr_in{AF_INET, htons(endpoint.port), Decode<in_addr>(address)});
  }
  return Encode(sockaddr_in6{AF_INET6, htons(endpoint.port), 0, Decode<in6_addr>(address)});
}

}  // namespace picket::netstack

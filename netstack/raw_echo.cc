#include "netstack/raw_echo.h"

#include <netinet/ip.h>
#include <netinet/ip_icmp.h>

#include "base/plain_bytes.h"

namespace picket::netstack {
namespace {

// The Internet checksum, which works alike in either byte order.
uint16_t ChecksumOfWords(std::string_view bytes) {
  uint32_t sum = 0;
  for (size_t at = 0; at < bytes.size(); at += 2) sum += Decode<uint16_t>(bytes.substr(at));
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
  return ~sum;
}

}  // namespace

Result<> RawEcho::NoteSent(int family, std::string_view message) {
  const auto head = Decode<icmphdr>(message);
  const int request = family == AF_INET ? ICMP_ECHO : ICMP6_ECHO_REQUEST;
  if (message.size() < sizeof head || head.type != request || head.code != 0) return Errno{EINVAL};
  identifier_ = head.un.echo.id;
  return Ok{};
}

std::string RawEcho::Present(const info::Address& from, const info::Address& to, int hops,
                             std::string_view reply) const {
  auto head = Decode<icmphdr>(reply);
  if (reply.size() < sizeof head || ICMP6_FILTER_WILLBLOCK(head.type, &filter_)) return {};
  // RFC 1624.
  head.checksum = ChecksumOfWords(
      Encode(std::array<uint16_t, 3>{static_cast<uint16_t>(~head.checksum),
                                     static_cast<uint16_t>(~head.un.echo.id), identifier_}));
  head.un.echo.id = identifier_;
  std::string message = Encode(head).append(reply.substr(sizeof head));
  if (from.family != AF_INET) return message;

  iphdr header{.ihl = sizeof(iphdr) / 4,
               .version = IPVERSION,
               .tot_len = htons(sizeof(iphdr) + message.size()),
               .ttl = static_cast<uint8_t>(hops),
               .protocol = IPPROTO_ICMP,
               .saddr = Decode<uint32_t>(Encode(from.bytes)),
               .daddr = Decode<uint32_t>(Encode(to.bytes))};
  header.check = ChecksumOfWords(Encode(header));
  return Encode(header) + message;
}

Result<> RawEcho::SetOption(int family, int level, int name, std::string_view value) {
  if (family == AF_INET6 && level == IPPROTO_ICMPV6 && name == ICMP6_FILTER) {
    filter_ = Decode<icmp6_filter>(value);
  } else if (family == AF_INET6 && level == SOL_IPV6 && name == IPV6_2292HOPLIMIT) {
    wants_old_hops_ = Decode<int>(value) != 0;
  } else {
    return Errno{ENOPROTOOPT};
  }
  return Ok{};
}

}  // namespace picket::netstack

// IP addresses, blocks of them, and host names. Pure.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace picket::policy {

// An IPv4 address is held in its IPv4-mapped form, so ::ffff:a.b.c.d and a.b.c.d are one value and
// no rule can tell them apart.
class IpAddress {
 public:
  using Bytes = std::array<uint8_t, 16>;

  IpAddress() = default;  // "::".
  explicit IpAddress(const Bytes& bytes) : bytes_(bytes) {}

  // Four decimal numbers, or IPv6 without brackets or a zone.
  static std::optional<IpAddress> Parse(std::string_view text);
  // 4 or 16 bytes in network order.
  static std::optional<IpAddress> FromBytes(std::string_view bytes);

  bool is_v4() const;
  const Bytes& v6_bytes() const { return bytes_; }
  // 4 bytes if is_v4(), else 16, in network order.
  std::string ToBytes() const;
  std::string ToString() const;

  auto operator<=>(const IpAddress&) const = default;

 private:
  Bytes bytes_{};
};

struct Cidr {
  // ADDRESS or ADDRESS/BITS. Bits of the address beyond the prefix are ignored.
  static std::optional<Cidr> Parse(std::string_view text);

  // An IPv6 block holds no IPv4 address.
  bool Contains(const IpAddress& address) const;
  std::string ToString() const;

  IpAddress base;
  int bits = 128;  // Of the IPv6 form.
};

enum class AddressSpace {
  kPublic,
  kLoopback,
  kLinkLocal,
  kPrivate,
  kReserved,  // Unspecified, multicast, documentation, tunnels, cloud metadata and the unassigned.
};

struct AddressClass {
  AddressSpace space = AddressSpace::kPublic;
  // The length, as in Cidr, of the special block that holds the address. 0 if it is public.
  int bits = 0;
};

AddressClass Classify(const IpAddress& address);
std::string_view NameOf(AddressSpace space);

// The IPv4 address that a NAT64 gateway would reach for `address`, else `address` itself.
IpAddress BehindNat64(const IpAddress& address);

// In lower case and without a final dot. Nothing if `text` is not a host name, or if some resolver
// would read it as an address ("127.1", "0x7f000001").
std::optional<std::string> NormalName(std::string_view text);

// "example.com:443", "[::1]:443"; the host alone if `port` is 0.
std::string JoinHostPort(std::string_view host, uint16_t port);

}  // namespace picket::policy

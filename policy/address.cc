#include "policy/address.h"

#include <arpa/inet.h>

#include <algorithm>
#include <charconv>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/strings.h"

namespace picket::policy {
namespace {

constexpr IpAddress::Bytes kMapped = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
constexpr IpAddress::Bytes kNat64 = {0, 0x64, 0xff, 0x9b};
constexpr int kV4Offset = 12;
constexpr int kV4OffsetBits = kV4Offset * 8;

struct SpecialBlock {
  Cidr block;
  AddressSpace space;
};

// The first match counts. From IANA's special-purpose address registries.
std::vector<SpecialBlock> MakeSpecialBlocks() {
  using enum AddressSpace;
  constexpr std::pair<std::string_view, AddressSpace> kBlocks[] = {
      // Cloud metadata services that lie outside link-local space.
      {"100.100.100.200", kReserved},
      {"168.63.129.16", kReserved},
      {"fd00:ec2::254", kReserved},

      {"127.0.0.0/8", kLoopback},
      {"::1", kLoopback},
      {"169.254.0.0/16", kLinkLocal},
      {"fe80::/10", kLinkLocal},
      {"10.0.0.0/8", kPrivate},
      {"100.64.0.0/10", kPrivate},
      {"172.16.0.0/12", kPrivate},
      {"192.168.0.0/16", kPrivate},
      {"198.18.0.0/15", kPrivate},
      {"fc00::/7", kPrivate},
      {"0.0.0.0/8", kReserved},
      {"192.0.0.0/24", kReserved},
      {"192.0.2.0/24", kReserved},
      {"192.88.99.0/24", kReserved},
      {"198.51.100.0/24", kReserved},
      {"203.0.113.0/24", kReserved},
      {"224.0.0.0/3", kReserved},
      {"2001::/23", kReserved},
      {"2001:db8::/32", kReserved},
      {"2002::/16", kReserved},
      {"3fff::/20", kReserved},
      // All but 2000::/3.
      {"::/3", kReserved},
      {"4000::/2", kReserved},
      {"8000::/1", kReserved},
  };
  std::vector<SpecialBlock> blocks;
  for (const auto& [text, space] : kBlocks) {
    if (const std::optional<Cidr> block = Cidr::Parse(text)) blocks.push_back({*block, space});
  }
  return blocks;
}

bool StartsWith(const IpAddress::Bytes& bytes, const IpAddress::Bytes& prefix) {
  return std::equal(bytes.begin(), bytes.begin() + kV4Offset, prefix.begin());
}

IpAddress Masked(const IpAddress& address, int bits) {
  IpAddress::Bytes bytes = address.v6_bytes();
  for (uint8_t& byte : bytes) {
    byte &= 0xff00 >> std::clamp(bits, 0, 8);
    bits -= 8;
  }
  return IpAddress(bytes);
}

bool IsLabel(std::string_view label) {
  return !label.empty() && label.size() <= 63 && std::ranges::all_of(label, [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_';
  });
}

bool IsNumber(std::string_view label) {
  if (label.starts_with("0x")) return std::ranges::all_of(label.substr(2), absl::ascii_isxdigit);
  return std::ranges::all_of(label, absl::ascii_isdigit);
}

}  // namespace

std::optional<IpAddress> IpAddress::Parse(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) return std::nullopt;
  const std::string terminated(text);
  Bytes bytes = kMapped;
  if (inet_pton(AF_INET, terminated.c_str(), &bytes[kV4Offset]) == 1 ||
      inet_pton(AF_INET6, terminated.c_str(), bytes.data()) == 1) {
    return IpAddress(bytes);
  }
  return std::nullopt;
}

std::optional<IpAddress> IpAddress::FromBytes(std::string_view bytes) {
  if (bytes.size() != 4 && bytes.size() != 16) return std::nullopt;
  Bytes whole = kMapped;
  std::ranges::copy_backward(bytes, whole.end());
  return IpAddress(whole);
}

bool IpAddress::is_v4() const { return StartsWith(bytes_, kMapped); }

std::string IpAddress::ToBytes() const {
  return {bytes_.begin() + (is_v4() ? kV4Offset : 0), bytes_.end()};
}

std::string IpAddress::ToString() const {
  char text[INET6_ADDRSTRLEN] = {};
  inet_ntop(is_v4() ? AF_INET : AF_INET6, &bytes_[is_v4() ? kV4Offset : 0], text, sizeof text);
  return text;
}

std::optional<Cidr> Cidr::Parse(std::string_view text) {
  const size_t slash = text.find('/');
  const std::optional<IpAddress> address = IpAddress::Parse(text.substr(0, slash));
  if (!address) return std::nullopt;
  if (slash == std::string_view::npos) return Cidr{*address};

  uint8_t length = 0;
  const auto [end, error] = std::from_chars(text.begin() + slash + 1, text.end(), length);
  const int bits = length + (text.find(':') == std::string_view::npos ? kV4OffsetBits : 0);
  if (error != std::errc() || end != text.end() || bits > 128) return std::nullopt;
  return Cidr{Masked(*address, bits), bits};
}

bool Cidr::Contains(const IpAddress& address) const {
  return address.is_v4() == base.is_v4() && Masked(address, bits) == base;
}

std::string Cidr::ToString() const {
  if (bits == 128) return base.ToString();
  return Cat(base.ToString(), "/", bits - (base.is_v4() ? kV4OffsetBits : 0));
}

IpAddress BehindNat64(const IpAddress& address) {
  IpAddress::Bytes bytes = address.v6_bytes();
  if (StartsWith(bytes, kNat64)) std::copy_n(kMapped.begin(), kV4Offset, bytes.begin());
  return IpAddress(bytes);
}

AddressClass Classify(const IpAddress& address) {
  static const std::vector<SpecialBlock> kSpecial = MakeSpecialBlocks();
  const IpAddress reached = BehindNat64(address);
  for (const auto& [block, space] : kSpecial) {
    if (block.Contains(reached)) return {space, block.bits};
  }
  return {};
}

std::string_view NameOf(AddressSpace space) {
  constexpr std::string_view kNames[] = {"public", "loopback", "link-local", "private", "reserved"};
  return kNames[static_cast<int>(space)];
}

std::optional<std::string> NormalName(std::string_view text) {
  if (text.ends_with('.')) text.remove_suffix(1);
  if (text.size() > 253) return std::nullopt;
  std::string name = absl::AsciiStrToLower(Absl(text));
  const std::vector<std::string> labels = absl::StrSplit(name, '.');
  if (!std::ranges::all_of(labels, IsLabel) || IsNumber(labels.back())) return std::nullopt;
  return name;
}

std::string JoinHostPort(std::string_view host, uint16_t port) {
  if (port == 0) return std::string(host);
  if (host.find(':') == std::string_view::npos) return Cat(host, ":", port);
  return Cat("[", host, "]:", port);
}

}  // namespace picket::policy

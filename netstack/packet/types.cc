#include "netstack/packet/types.h"

// The calls that replace these would start all of OpenSSL, which takes milliseconds.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

#include <algorithm>
#include <cstring>

namespace picket::packet {

bool Interface::Has(const IpAddress& address) const {
  return std::ranges::find(addresses, address) != addresses.end();
}

size_t Frame::size() const {
  size_t size = head.size();
  for (const std::string_view piece : tail) size += piece.size();
  return size;
}

void Frame::Prepend(std::string_view header) {
  head.insert(0, header);
  if (offload) offload->start += header.size();
}

void Frame::Flatten() {
  for (const std::string_view piece : tail) head += piece;
  tail.clear();
}

uint64_t Context::Keyed(std::string_view input) const {
  SHA256_CTX state;
  std::array<uint8_t, SHA256_DIGEST_LENGTH> digest{};
  SHA256_Init(&state);
  SHA256_Update(&state, secret.data(), secret.size());
  SHA256_Update(&state, input.data(), input.size());
  SHA256_Final(digest.data(), &state);
  uint64_t number = 0;
  memcpy(&number, digest.data(), sizeof number);
  return number;
}

uint64_t Context::Random() {
  ++draws;
  return Keyed({reinterpret_cast<const char*>(&draws), sizeof draws});
}

bool IsUnspecified(const IpAddress& address) {
  return address.ToBytes().find_first_not_of('\0') == std::string::npos;
}

bool IsUnicast(const IpAddress& address) {
  constexpr IpAddress::Bytes kLoopback6 = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
  const IpAddress::Bytes& bytes = address.v6_bytes();
  if (!address.is_v4()) return bytes[0] != 0xff && bytes != kLoopback6 && address != IpAddress();
  // Linux takes the rest of 240.0.0.0/4 for ordinary addresses, and clusters use them.
  const uint8_t first = bytes[12];
  const bool broadcast = (first & bytes[13] & bytes[14] & bytes[15]) == 0xff;
  return first != 0 && first != 127 && (first & 0xf0) != 224 && !broadcast;
}

}  // namespace picket::packet

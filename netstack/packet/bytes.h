// The fields of headers, in network order. The caller has checked the length.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "netstack/packet/types.h"

namespace picket::packet {

inline uint8_t Get8(std::string_view bytes, size_t at) { return static_cast<uint8_t>(bytes[at]); }
inline uint16_t Get16(std::string_view bytes, size_t at) {
  return Get8(bytes, at) << 8 | Get8(bytes, at + 1);
}
inline uint32_t Get32(std::string_view bytes, size_t at) {
  return uint32_t{Get16(bytes, at)} << 16 | Get16(bytes, at + 2);
}
inline Mac GetMac(std::string_view bytes, size_t at) {
  Mac mac{};
  for (size_t i = 0; i < mac.size(); ++i) mac[i] = Get8(bytes, at + i);
  return mac;
}
inline IpAddress GetAddress(std::string_view bytes, size_t at, size_t size) {
  return *IpAddress::FromBytes(bytes.substr(at, size));
}

inline void Put8(std::string& bytes, uint8_t value) { bytes += static_cast<char>(value); }
inline void Put16(std::string& bytes, uint16_t value) {
  Put8(bytes, value >> 8);
  Put8(bytes, value);
}
inline void Put32(std::string& bytes, uint32_t value) {
  Put16(bytes, value >> 16);
  Put16(bytes, value);
}
inline void PutMac(std::string& bytes, const Mac& mac) { bytes.append(mac.begin(), mac.end()); }

inline void Set16(std::string& bytes, size_t at, uint16_t value) {
  bytes[at] = static_cast<char>(value >> 8);
  bytes[at + 1] = static_cast<char>(value);
}

// 4 bytes or 16.
inline std::string_view BytesOf(const IpAddress& address) {
  const std::string_view all(reinterpret_cast<const char*>(address.v6_bytes().data()), 16);
  return address.is_v4() ? all.substr(12) : all;
}

}  // namespace picket::packet

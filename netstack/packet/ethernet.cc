#include "netstack/packet/ethernet.h"

#include "netstack/packet/bytes.h"

namespace picket::packet {

std::optional<EthernetFrame> ParseEthernet(std::string_view bytes) {
  if (bytes.size() < kEthernetHeaderSize) return std::nullopt;
  return EthernetFrame{GetMac(bytes, 0), GetMac(bytes, 6), EtherType{Get16(bytes, 12)},
                       bytes.substr(kEthernetHeaderSize)};
}

std::string EthernetHeader(const Mac& destination, const Mac& source, EtherType type) {
  std::string header;
  PutMac(header, destination);
  PutMac(header, source);
  Put16(header, static_cast<uint16_t>(type));
  return header;
}

}  // namespace picket::packet

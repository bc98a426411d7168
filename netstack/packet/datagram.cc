#include "netstack/packet/datagram.h"

#include <bit>
#include <cstring>

#include "netstack/packet/bytes.h"

namespace picket::packet {
namespace {

uint16_t Folded(uint64_t sum) {
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
  return sum;
}

uint16_t SumOfPayload(const Envelope& envelope, std::string_view payload) {
  return Sum(payload, envelope.protocol == kIcmp ? 0 : PseudoHeaderSum(envelope, payload.size()));
}

}  // namespace

uint16_t Sum(std::string_view bytes, uint16_t start) {
  // The sum of swapped words is the swapped sum.
  static_assert(std::endian::native == std::endian::little);
  uint64_t sum = 0;
  uint32_t word = 0;
  const size_t whole = bytes.size() - bytes.size() % sizeof word;
  for (size_t at = 0; at < whole; at += sizeof word) {
    memcpy(&word, bytes.data() + at, sizeof word);
    sum += word;
  }
  word = 0;
  bytes.copy(reinterpret_cast<char*>(&word), sizeof word, whole);
  return Folded(uint64_t{std::rotl(Folded(sum + word), 8)} + start);
}

uint16_t PseudoHeaderSum(const Envelope& envelope, size_t size) {
  return Sum(BytesOf(envelope.source),
             Sum(BytesOf(envelope.destination), Folded(size + envelope.protocol)));
}

bool HasRightChecksum(const Datagram& datagram) {
  return datagram.treatment.checksum_verified ||
         SumOfPayload(datagram, datagram.payload) == kRightSum;
}

void SetChecksum(const Envelope& envelope, std::string& payload, size_t at) {
  const uint16_t checksum = ~SumOfPayload(envelope, payload);
  // To UDP, zero means that there is none.
  Set16(payload, at, checksum == 0 && envelope.protocol == kUdp ? 0xffff : checksum);
}

}  // namespace picket::packet

#include "netstack/packet/icmp.h"

#include <algorithm>

#include "netstack/packet/bytes.h"
#include "netstack/packet/ipv4.h"
#include "netstack/packet/ipv6.h"

namespace picket::packet {
namespace {

constexpr size_t kIcmpHeaderSize = 8;
constexpr size_t kIcmpChecksumAt = 2;
constexpr size_t kIdentifierAt = 4;
constexpr size_t kLeastQuoted = 8;
// Linux's: 1,000 a second, and 50 at once.
constexpr Duration kErrorGap = std::chrono::milliseconds(1);
constexpr int kErrorBurst = 50;

// What differs between the versions. Each pair is a type and a code.
struct Dialect {
  uint16_t request;
  uint16_t reply;
  uint16_t no_port;
  size_t most_quoted;
};
constexpr Dialect kDialect4{0x0800, 0x0000, 0x0303, 576 - kIpv4HeaderSize - kIcmpHeaderSize};
constexpr Dialect kDialect6{0x8000, 0x8100, 0x0104, 1280 - kIpv6HeaderSize - kIcmpHeaderSize};

const Dialect& DialectOf(const Envelope& envelope) { return envelope.v4() ? kDialect4 : kDialect6; }

// These give the errno that Linux does, or 0.
int ErrorOf4(uint8_t type, uint8_t code) {
  constexpr std::array kUnreachable = {ENETUNREACH, EHOSTUNREACH, ENOPROTOOPT,  ECONNREFUSED,
                                       EMSGSIZE,    EOPNOTSUPP,   ENETUNREACH,  EHOSTDOWN,
                                       ENONET,      ENETUNREACH,  EHOSTUNREACH, ENETUNREACH};
  if (type == 3) return code < kUnreachable.size() ? kUnreachable[code] : EHOSTUNREACH;
  if (type == 11) return code == 0 ? EHOSTUNREACH : 0;
  return type == 12 ? EPROTO : 0;
}

int ErrorOf6(uint8_t type, uint8_t code) {
  constexpr std::array kUnreachable = {ENETUNREACH,  EACCES, EHOSTUNREACH, EHOSTUNREACH,
                                       ECONNREFUSED, EACCES, EACCES};
  if (type == 1) return code < kUnreachable.size() ? kUnreachable[code] : EPROTO;
  if (type == 2) return EMSGSIZE;
  if (type == 3) return code == 0 ? EHOSTUNREACH : 0;
  return type == 4 ? EPROTO : 0;
}

}  // namespace

std::optional<Complaint> ComplaintAbout(std::string_view bytes, bool v4, int error) {
  const std::optional<Datagram> quoted = (v4 ? ParseIpv4 : ParseIpv6)(bytes, Extent::kQuoted);
  if (!quoted || quoted->payload.size() < kLeastQuoted) return std::nullopt;
  if (quoted->fragment && quoted->fragment->offset != 0) return std::nullopt;
  return Complaint{*quoted, error};
}

std::optional<Complaint> ParseComplaint(const Datagram& datagram) {
  const std::string_view bytes = datagram.payload;
  if (bytes.size() < kIcmpHeaderSize) return std::nullopt;
  const int error = (datagram.v4() ? ErrorOf4 : ErrorOf6)(Get8(bytes, 0), Get8(bytes, 1));
  if (error == 0 || !HasRightChecksum(datagram)) return std::nullopt;
  std::optional<Complaint> complaint =
      ComplaintAbout(bytes.substr(kIcmpHeaderSize), datagram.v4(), error);
  if (!complaint || complaint->quoted.source != datagram.destination) return std::nullopt;
  if (error == EMSGSIZE) complaint->mtu = datagram.v4() ? Get16(bytes, 6) : Get32(bytes, 4);
  return complaint;
}

void Icmp::OnEcho(const Datagram& datagram) {
  const std::string_view bytes = datagram.payload;
  if (bytes.size() < kIcmpHeaderSize || !HasRightChecksum(datagram)) return;
  const Dialect& dialect = DialectOf(datagram);
  if (Get16(bytes, 0) == dialect.request) {
    std::string reply(bytes);
    Set16(reply, 0, dialect.reply);
    return Answer(datagram, std::move(reply));
  }
  if (Get16(bytes, 0) != dialect.reply) return;
  const Endpoint peer{datagram.source};
  const Binding* binding = ports().Find({datagram.destination, Get16(bytes, kIdentifierAt)}, peer);
  if (binding != nullptr) binding->receiver({peer, datagram.destination, datagram.hops, bytes});
}

void Icmp::OnComplaint(const Complaint& complaint) {
  const std::string_view bytes = complaint.quoted.payload;
  if (Get16(bytes, 0) != DialectOf(complaint.quoted).request) return;
  PassOn(complaint, Get16(bytes, kIdentifierAt), 0);
}

void Icmp::RefusePort(const Datagram& datagram) {
  if (datagram.whole.empty() || errors_paid_until_ >= context_.now + kErrorBurst * kErrorGap)
    return;
  errors_paid_until_ = std::max(errors_paid_until_, context_.now) + kErrorGap;
  std::string message(kIcmpHeaderSize, '\0');
  Set16(message, 0, DialectOf(datagram).no_port);
  message += datagram.whole.substr(0, DialectOf(datagram).most_quoted);
  Answer(datagram, std::move(message));
}

void Icmp::Answer(const Datagram& datagram, std::string message) {
  const Envelope back{datagram.destination, datagram.source, IcmpFor(datagram.source)};
  Set16(message, kIcmpChecksumAt, 0);
  SetChecksum(back, message, kIcmpChecksumAt);
  output().Send(back, {std::move(message)}).IgnoreError();
}

Result<std::string> Icmp::Wrap(Envelope& envelope, uint16_t port, uint16_t /*peer_port*/,
                               std::string_view bytes) {
  if (bytes.size() < kIcmpHeaderSize || Get16(bytes, 0) != DialectOf(envelope).request) {
    return Errno{EINVAL};
  }
  envelope.protocol = IcmpFor(envelope.source);
  std::string message(bytes);
  Set16(message, kIdentifierAt, port);
  Set16(message, kIcmpChecksumAt, 0);
  SetChecksum(envelope, message, kIcmpChecksumAt);
  return message;
}

}  // namespace picket::packet

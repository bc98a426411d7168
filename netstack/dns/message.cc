// RFC 1035, with EDNS from RFC 6891. A query has one question and no use for compression, so no
// pointer is ever followed.
#include "netstack/dns/message.h"

#include <algorithm>

#include "absl/strings/ascii.h"

namespace picket::netstack::dns {
namespace {

constexpr size_t kHeaderSize = 12;
constexpr size_t kOptRecordSize = 11;
constexpr size_t kPlainLimit = 512;
constexpr size_t kMaxLabel = 63;
constexpr size_t kMaxEncodedName = 255;

constexpr uint16_t kReply = 0x8000;
constexpr uint16_t kOpcode = 0x7800;
constexpr uint16_t kRecursionDesired = 0x0100;
constexpr uint16_t kRecursionAvailable = 0x0080;
constexpr uint16_t kCheckingDisabled = 0x0010;

constexpr uint16_t kTypeOpt = 41;
constexpr uint16_t kClassInternet = 1;
constexpr uint16_t kPointerToQuestion = 0xc000 | kHeaderSize;

// Reading past the end yields zeros, and is remembered.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  std::string_view Take(size_t count) {
    overran_ |= count > rest_.size();
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  uint8_t Byte() {
    const std::string_view taken = Take(1);
    return taken.empty() ? 0 : static_cast<uint8_t>(taken[0]);
  }
  uint16_t Short() {
    const uint8_t high = Byte();
    return (high << 8) | Byte();
  }

  std::string_view rest() const { return rest_; }
  bool overran() const { return overran_; }

 private:
  std::string_view rest_;
  bool overran_ = false;
};

bool IsHostCharacter(char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; }

// Reads the question. A name that no host can have (one with a dot or a zero inside a label, say)
// does not exist: as text it could pass for another.
Rcode ReadQuestion(Reader& reader, Query& query) {
  const std::string_view start = reader.rest();
  bool host_name = true;
  while (const size_t length = reader.Byte()) {
    if (length > kMaxLabel) return Rcode::kFormatError;
    const std::string_view label = reader.Take(length);
    if (start.size() - reader.rest().size() >= kMaxEncodedName) return Rcode::kFormatError;
    host_name = host_name && std::ranges::all_of(label, IsHostCharacter);
    if (!query.name.empty()) query.name += '.';
    query.name += label;
  }
  query.type = reader.Short();
  const uint16_t record_class = reader.Short();
  if (reader.overran()) return Rcode::kFormatError;
  query.question = start.substr(0, start.size() - reader.rest().size());
  absl::AsciiStrToLower(&query.name);
  if (record_class != kClassInternet) return Rcode::kRefused;
  return host_name && !query.name.empty() ? Rcode::kNoError : Rcode::kNoSuchName;
}

Rcode ReadOptRecord(Reader& reader, Query& query) {
  if (reader.Byte() != 0 || reader.Short() != kTypeOpt) return Rcode::kFormatError;
  const uint16_t size = reader.Short();
  reader.Byte();  // The upper bits of a reply's code.
  const uint8_t version = reader.Byte();
  reader.Short();               // Flags.
  reader.Take(reader.Short());  // Options.
  if (reader.overran()) return Rcode::kFormatError;
  query.edns_size = size;
  return version == 0 ? Rcode::kNoError : Rcode::kBadVersion;
}

Rcode ReadBody(Reader& reader, Query& query) {
  if ((query.flags & kOpcode) != 0) return Rcode::kNotImplemented;
  const uint16_t questions = reader.Short();
  const uint16_t answers = reader.Short();
  const uint16_t authorities = reader.Short();
  const uint16_t additions = reader.Short();
  if (questions != 1 || answers != 0 || authorities != 0 || additions > 1) {
    return Rcode::kFormatError;
  }
  const Rcode question = ReadQuestion(reader, query);
  if (question == Rcode::kFormatError || additions == 0) return question;
  const Rcode extension = ReadOptRecord(reader, query);
  return extension == Rcode::kNoError ? question : extension;
}

void PutShort(std::string& bytes, uint16_t value) {
  bytes += static_cast<char>(value >> 8);
  bytes += static_cast<char>(value);
}

std::string AddressRecord(uint16_t type, const info::Address& address, uint32_t ttl_seconds) {
  std::string record;
  PutShort(record, kPointerToQuestion);
  PutShort(record, type);
  PutShort(record, kClassInternet);
  PutShort(record, ttl_seconds >> 16);
  PutShort(record, ttl_seconds);
  PutShort(record, address.size());
  record.append(address.bytes.begin(), address.bytes.begin() + address.size());
  return record;
}

std::string BuildReply(const Query& query, Rcode code, uint16_t count, std::string_view records) {
  const auto number = static_cast<uint16_t>(code);
  const uint16_t echoed = query.flags & (kOpcode | kRecursionDesired | kCheckingDisabled);
  std::string reply;
  PutShort(reply, query.id);
  PutShort(reply, kReply | kRecursionAvailable | echoed | (number & 0xf));
  PutShort(reply, query.question.empty() ? 0 : 1);
  PutShort(reply, count);
  PutShort(reply, 0);
  PutShort(reply, query.edns_size ? 1 : 0);
  reply += query.question;
  reply += records;
  if (query.edns_size) {
    reply += '\0';
    PutShort(reply, kTypeOpt);
    PutShort(reply, kMaxMessage);
    PutShort(reply, (number >> 4) << 8);  // And version 0.
    PutShort(reply, 0);                   // No flags.
    PutShort(reply, 0);                   // No options.
  }
  return reply;
}

}  // namespace

std::optional<Query> ParseQuery(std::string_view message) {
  if (message.size() < kHeaderSize) return std::nullopt;
  Reader reader(message);
  Query query;
  query.id = reader.Short();
  query.flags = reader.Short();
  if ((query.flags & kReply) != 0) return std::nullopt;
  query.fault = ReadBody(reader, query);
  if (query.fault != Rcode::kNoError) query.name.clear();
  return query;
}

// What does not fit is left out, and the reply is not marked as cut: any of a name's addresses
// serves, and eight fit beside the longest name.
std::string BuildAnswer(const Query& query, std::span<const info::Address> addresses,
                        uint32_t ttl_seconds) {
  const size_t limit = std::clamp<size_t>(query.edns_size.value_or(0), kPlainLimit, kMaxMessage);
  const size_t room = limit - kHeaderSize - query.question.size() - kOptRecordSize;
  std::string records;
  uint16_t count = 0;
  for (const info::Address& address : addresses) {
    if (query.type != (address.family == AF_INET ? kTypeA : kTypeAaaa)) continue;
    const std::string record = AddressRecord(query.type, address, ttl_seconds);
    if (records.size() + record.size() > room) break;
    records += record;
    ++count;
  }
  return BuildReply(query, Rcode::kNoError, count, records);
}

std::string BuildError(const Query& query, Rcode code) { return BuildReply(query, code, 0, {}); }

}  // namespace picket::netstack::dns

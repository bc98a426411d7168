#include "netstack/gate/tls_watcher.h"

#include <optional>
#include <utility>

#include "base/status.h"
#include "policy/address.h"

namespace picket::gate {
namespace {

constexpr size_t kRecordHeader = 5;
constexpr size_t kMessageHeader = 4;
constexpr size_t kVersionAndRandom = 2 + 32;
constexpr size_t kMaxHeld = size_t{32} * 1024;

constexpr char kChangeCipherSpec = 20;
constexpr char kHandshake = 22;
constexpr char kApplicationData = 23;
constexpr char kClientHello = 1;

constexpr size_t kServerName = 0;
constexpr size_t kEncryptedHello = 0xfe0d;
constexpr size_t kEncryptedServerName = 0xffce;  // Its forerunner.

// The "random" of a ServerHello that is a HelloRetryRequest (RFC 8446, 4.1.3).
constexpr std::string_view kRetryRandom =
    "\xcf\x21\xad\x74\xe5\x9a\x61\x11\xbe\x1d\x8c\x02\x1e\x65\xb8\x91"
    "\xc2\xa2\x11\x16\x7a\xbb\x8c\x5e\x07\x9e\x09\xe2\xc8\xa8\x33\x9c";

size_t BigEndian(std::string_view bytes) {
  size_t value = 0;
  for (const char byte : bytes) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

absl::Status Malformed() { return Refusal("the TLS ClientHello is malformed"); }

absl::StatusOr<std::string_view> TakeFixed(std::string_view& bytes, size_t size) {
  if (bytes.size() < size) return Malformed();
  return TakeFront(bytes, size);
}

// A field that follows its length, which is `width` bytes wide.
absl::StatusOr<std::string_view> TakeSized(std::string_view& bytes, size_t width) {
  const size_t size = BigEndian(TRY_STATUS(TakeFixed(bytes, width)));
  return TakeFixed(bytes, size);
}

// Servers differ on which of several names counts, so there must be just one.
absl::StatusOr<std::string_view> OnlyName(std::string_view extension) {
  std::string_view list = TRY_STATUS(TakeSized(extension, 2));
  const size_t type = BigEndian(TRY_STATUS(TakeFixed(list, 1)));
  const std::string_view name = TRY_STATUS(TakeSized(list, 2));
  if (type != 0 || !list.empty() || !extension.empty()) return Malformed();
  return name;
}

absl::StatusOr<std::string_view> ServerName(std::string_view hello) {
  TRY_STATUS(TakeFixed(hello, kMessageHeader + kVersionAndRandom));
  TRY_STATUS(TakeSized(hello, 1));  // Session.
  TRY_STATUS(TakeSized(hello, 2));  // Ciphers.
  TRY_STATUS(TakeSized(hello, 1));  // Compression.
  std::string_view extensions;
  if (!hello.empty()) extensions = TRY_STATUS(TakeSized(hello, 2));
  if (!hello.empty()) return Malformed();

  std::optional<std::string_view> name;
  while (!extensions.empty()) {
    const size_t type = BigEndian(TRY_STATUS(TakeFixed(extensions, 2)));
    const std::string_view extension = TRY_STATUS(TakeSized(extensions, 2));
    if (type == kEncryptedHello || type == kEncryptedServerName) {
      return Refusal("the TLS ClientHello is encrypted (ECH), which hides the server's name");
    }
    if (type != kServerName) continue;
    if (name) return Malformed();
    name = TRY_STATUS(OnlyName(extension));
  }
  if (!name) return Refusal("the TLS ClientHello names no server (SNI)");
  return *name;
}

}  // namespace

absl::Status TlsWatcher::FromGuest(std::string_view bytes, std::string& cleared) {
  while (!bytes.empty()) {
    if (state_ == State::kAccepted) {
      cleared.append(std::exchange(header_, {})).append(bytes);
      break;
    }
    if (record_left_ == 0) {
      header_ += TakeFront(bytes, kRecordHeader - header_.size());
      if (header_.size() == kRecordHeader) TRY_STATUS(BeginRecord(cleared));
      continue;
    }
    const std::string_view part = TakeFront(bytes, record_left_);
    record_left_ -= part.size();
    if (held_.empty()) {
      cleared += part;
      continue;
    }
    held_ += part;
    hello_ += part;
    if (record_left_ == 0) TRY_STATUS(EndHelloRecord(cleared));
  }
  return absl::OkStatus();
}

absl::Status TlsWatcher::BeginRecord(std::string& cleared) {
  const std::string header = std::exchange(header_, {});
  record_left_ = BigEndian(std::string_view{header}.substr(3));
  if (header[0] == kHandshake) {
    if (state_ == State::kAwaitingServer) {
      return Refusal("a TLS handshake record was sent before the server had answered");
    }
    held_ += header;
    if (held_.size() + record_left_ > kMaxHeld) return Refusal("the TLS ClientHello is too long");
    return record_left_ == 0 ? Malformed() : absl::OkStatus();
  }
  // Early data, an alert or a ChangeCipherSpec may follow a hello.
  const bool known = header[0] >= kChangeCipherSpec && header[0] <= kApplicationData;
  if (!known || state_ == State::kFirstHello || !held_.empty()) return Malformed();
  cleared += header;
  return absl::OkStatus();
}

absl::Status TlsWatcher::EndHelloRecord(std::string& cleared) {
  if (hello_[0] != kClientHello) return Malformed();
  if (hello_.size() < kMessageHeader) return absl::OkStatus();
  const size_t size = kMessageHeader + BigEndian(std::string_view{hello_}.substr(1, 3));
  if (hello_.size() < size) return absl::OkStatus();
  if (hello_.size() > size) return Malformed();

  const std::string hello = std::exchange(hello_, {});
  const std::string_view name = TRY_STATUS(ServerName(hello));
  if (policy::NormalName(name) != name_) {
    return Refusal("the TLS server name (SNI) is ", name, ", not ", name_);
  }
  cleared += std::exchange(held_, {});
  // A server may ask for a retry only once.
  state_ = state_ == State::kSecondHello ? State::kAccepted : State::kAwaitingServer;
  return absl::OkStatus();
}

void TlsWatcher::FromServer(std::string_view bytes) {
  if (state_ != State::kAwaitingServer) return;
  constexpr size_t kEnough = kRecordHeader + kMessageHeader + kVersionAndRandom;
  server_start_ += bytes.substr(0, kEnough - server_start_.size());
  if (server_start_.size() < kEnough) return;
  state_ = server_start_.ends_with(kRetryRandom) ? State::kSecondHello : State::kAccepted;
}

}  // namespace picket::gate

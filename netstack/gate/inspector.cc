#include "netstack/gate/inspector.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/status.h"
#include "netstack/gate/http_watcher.h"
#include "netstack/gate/tls_watcher.h"

namespace picket::gate {
namespace {

constexpr size_t kMaxStart = size_t{16} * 1024;
constexpr size_t kNone = std::string_view::npos;
constexpr std::string_view kBlank = " \t\r\n\v\f";
constexpr std::string_view kVersion = " HTTP";  // After any blank, and before a slash.

bool IsRecordType(char byte) { return byte >= 20 && byte <= 24; }

// Some servers ignore a record's version, so a ClientHello or an alert counts with any.
bool LooksLikeTls(std::string_view start) {
  if (start.size() < 2 || !IsRecordType(start[0])) return false;
  return start[1] == 3 || (start.size() > 5 && start[0] == 22 && start[5] == 1) ||
         (start.size() > 4 && start[0] == 21 && start[3] == 0 && start[4] == 2);
}

// It has a version, or its second word is a URL.
bool LooksLikeRequest(std::string_view line) {
  for (size_t slash = line.find('/', kVersion.size()); slash != kNone;
       slash = line.find('/', slash + 1)) {
    const std::string_view before = line.substr(slash - kVersion.size(), kVersion.size());
    if (absl::ascii_isspace(before[0]) &&
        absl::EqualsIgnoreCase(Absl(before.substr(1)), Absl(kVersion.substr(1)))) {
      return true;
    }
  }
  line = line.substr(0, kMaxStart);
  TakeFront(line, line.find_first_of(kBlank));
  TakeFront(line, line.find_first_not_of(kBlank));
  return absl::StartsWithIgnoreCase(Absl(line), "http://") ||
         absl::StartsWithIgnoreCase(Absl(line), "https://");
}

}  // namespace

absl::Status Inspector::FromGuest(std::string_view bytes, std::string& cleared) {
  if (watcher_) return Watch(bytes, cleared);
  if (unwatched_) {
    cleared += bytes;
    return absl::OkStatus();
  }
  start_ += bytes;
  return Choose(cleared);
}

absl::Status Inspector::Choose(std::string& cleared) {
  std::string_view line = start_;
  if (!start_lost_) TakeFront(line, line.find_first_not_of(kBlank));
  const size_t end = line.find('\n');
  line = line.substr(0, end);
  const bool binary = !start_lost_ && !line.empty() && !absl::ascii_isgraph(line[0]);

  if (!start_lost_ && LooksLikeTls(start_)) {
    watcher_ = std::make_unique<TlsWatcher>(destination_.name);
  } else if (!binary && LooksLikeRequest(line)) {
    if (start_lost_) return Refusal("the HTTP request's first line is too long");
    watcher_ = std::make_unique<HttpWatcher>(destination_);
  }
  if (watcher_) return Watch(std::exchange(start_, {}), cleared);

  // It takes six bytes to tell what begins with a record type from TLS.
  const bool decided =
      (binary || end != kNone) && (start_lost_ || start_.size() > 5 || !IsRecordType(start_[0]));
  if (IsWebPort(destination_.port)) {
    if (!decided && start_.size() <= kMaxStart) return absl::OkStatus();
    if (!decided || !start_.starts_with("SSH-")) {
      return Refusal("only TLS, HTTP/1 and SSH may go to port ", destination_.port, " by name");
    }
  }
  cleared.append(start_, sent_early_);
  unwatched_ = decided;
  if (!decided && start_.size() > kMaxStart) {
    if (line.empty()) return Refusal("the connection begins with too many blank lines");
    start_lost_ = true;
    start_ = start_.substr(start_.size() - kVersion.size());
  }
  sent_early_ = start_.size();
  return absl::OkStatus();
}

absl::Status Inspector::Watch(std::string_view bytes, std::string& cleared) {
  const size_t before = cleared.size();
  TRY_STATUS(watcher_->FromGuest(bytes, cleared));
  const size_t repeated = std::min(sent_early_, cleared.size() - before);
  cleared.erase(before, repeated);
  sent_early_ -= repeated;
  return absl::OkStatus();
}

void Inspector::FromServer(std::string_view bytes) {
  if (watcher_) watcher_->FromServer(bytes);
}

bool IsWebPort(uint16_t port) { return port == 80 || port == 443 || port == 8080 || port == 8443; }

bool OpensSecureSession(std::string_view datagram) {
  // A QUIC client's first datagram has a long header and is padded to this size (RFC 9000, 14.1).
  constexpr size_t kLeastQuic = 1200;
  constexpr std::string_view kVersion1("\0\0\0\1", 4);
  if (datagram.size() >= kLeastQuic && (datagram[0] & 0x80) != 0) {
    const std::string_view version = datagram.substr(1, 4);
    const bool draft = version.starts_with(std::string_view("\xff\0\0", 3));
    return version == kVersion1 || version == "\x6b\x33\x43\xcf" || draft;
  }
  return datagram.starts_with("\x16\xfe\xff") || datagram.starts_with("\x16\xfe\xfd");
}

}  // namespace picket::gate

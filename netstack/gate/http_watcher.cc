#include "netstack/gate/http_watcher.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "policy/address.h"

namespace picket::gate {
namespace {

constexpr size_t kMaxHead = size_t{64} * 1024;
constexpr std::string_view kLineEnd = "\r\n";
constexpr std::string_view kSwitching = "HTTP/1.1 101";

absl::Status Malformed(std::string_view what) {
  return Refusal("the HTTP request has a malformed ", what);
}

bool IsToken(std::string_view text) {
  constexpr std::string_view kMarks = "!#$%&'*+-.^_`|~";
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return absl::ascii_isalnum(c) || kMarks.find(c) != std::string_view::npos;
  });
}

bool IsControl(char c) { return absl::ascii_iscntrl(c) && c != '\t'; }

std::string Lower(std::string_view text) { return absl::AsciiStrToLower(Absl(text)); }

// Digits only, and too few of them to overflow in any server.
std::optional<uint64_t> ParseLength(std::string_view text, int base) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
  if (error != std::errc() || end != text.end() || value >> 48 != 0) return std::nullopt;
  return value;
}

// Removes and returns what comes before the first `separator`, and removes that too.
std::string_view TakeUntil(std::string_view& text, char separator) {
  const std::string_view front = TakeFront(text, text.find(separator));
  TakeFront(text, 1);
  return front;
}

}  // namespace

absl::Status HttpWatcher::FromGuest(std::string_view bytes, std::string& cleared) {
  if (switched_) {
    cleared.append(std::exchange(held_, {})).append(std::exchange(line_, {})).append(bytes);
    return absl::OkStatus();
  }
  while (!bytes.empty()) {
    if (body_left_ > 0) {
      const std::string_view part = TakeFront(bytes, body_left_);
      body_left_ -= part.size();
      cleared += part;
      continue;
    }
    line_ += TakeFront(bytes, std::min(bytes.find('\n'), kMaxHead) + 1);
    if (held_.size() + line_.size() > kMaxHead)
      return Refusal("the HTTP request's head is too long");
    if (!line_.ends_with('\n')) continue;
    const std::string line = std::exchange(line_, {});
    if (!line.ends_with(kLineEnd)) return Malformed("line end");
    TRY_STATUS(OnLine(std::string_view(line).substr(0, line.size() - kLineEnd.size())));
    if (expect_ != Expect::kHeader) cleared += std::exchange(held_, {});
  }
  return absl::OkStatus();
}

absl::Status HttpWatcher::OnLine(std::string_view line) {
  if (std::ranges::any_of(line, IsControl)) return Malformed("line");
  const bool in_fields = expect_ == Expect::kHeader || expect_ == Expect::kTrailer;
  if (in_fields && !line.empty()) return OnField(line);
  held_.append(line).append(kLineEnd);
  switch (expect_) {
    case Expect::kRequestLine:
      return line.empty() ? absl::OkStatus() : OnRequestLine(line);
    case Expect::kHeader:
      return EndHead();
    case Expect::kChunkSize:
      return OnChunkSize(line);
    case Expect::kChunkEnd:
      expect_ = Expect::kChunkSize;
      return line.empty() ? absl::OkStatus() : Malformed("chunk");
    case Expect::kTrailer:
      expect_ = Expect::kRequestLine;
      break;
  }
  return absl::OkStatus();
}

absl::Status HttpWatcher::OnRequestLine(std::string_view line) {
  const std::string_view method = TakeUntil(line, ' ');
  const std::string target = Lower(TakeUntil(line, ' '));
  if (line == "HTTP/2.0") return Refusal("HTTP/2 without TLS hides the host that it is for");
  if (Lower(method) == "connect") return Refusal("an HTTP CONNECT would lead to another host");
  if (!IsToken(method) || target.find('\t') != std::string::npos ||
      (line != "HTTP/1.1" && line != "HTTP/1.0")) {
    return Malformed("first line");
  }
  request_ = {.is_1_0 = line == "HTTP/1.0"};
  expect_ = Expect::kHeader;
  if (target.starts_with('/') || target == "*") return absl::OkStatus();

  constexpr std::string_view kScheme = "http://";
  if (!target.starts_with(kScheme)) return Malformed("target");
  const std::string_view rest = std::string_view{target}.substr(kScheme.size());
  return CheckAuthority(rest.substr(0, rest.find('/')));
}

absl::Status HttpWatcher::OnField(std::string_view line) {
  std::string_view rest = line;
  const std::string name = Lower(TakeUntil(rest, ':'));
  if (!IsToken(name) || name.size() == line.size()) return Malformed("header");
  const std::string value = absl::AsciiStrToLower(absl::StripAsciiWhitespace(Absl(rest)));

  if (name == "host") {
    if (std::exchange(request_.has_host, true)) return Refusal("the HTTP request has two Hosts");
    TRY_STATUS(CheckAuthority(value));
  } else if (name == "content-length" || name == "transfer-encoding") {
    if (request_.has_length || request_.chunked) return Refusal("the HTTP request has two lengths");
    const std::optional<uint64_t> length = ParseLength(value, 10);
    request_.has_length = name == "content-length" && length;
    request_.chunked = name == "transfer-encoding" && value == "chunked" && !request_.is_1_0;
    if (!request_.has_length && !request_.chunked) return Malformed(name);
    request_.length = length.value_or(0);
  } else if (name == "upgrade") {
    if (value != "websocket" || !first_request_) return absl::OkStatus();
    request_.websocket = true;
  }
  held_.append(line).append(kLineEnd);
  return absl::OkStatus();
}

absl::Status HttpWatcher::EndHead() {
  if (!request_.has_host) return Refusal("the HTTP request has no Host");
  if (request_.websocket) awaiting_switch_ = true;
  first_request_ = false;
  body_left_ = request_.length;
  expect_ = request_.chunked ? Expect::kChunkSize : Expect::kRequestLine;
  return absl::OkStatus();
}

absl::Status HttpWatcher::OnChunkSize(std::string_view line) {
  const std::optional<uint64_t> size = ParseLength(TakeUntil(line, ';'), 16);
  // Some servers let a quoted extension run past the end of its line.
  if (!size || line.find('"') != std::string_view::npos) return Malformed("chunk");
  body_left_ = *size;
  expect_ = *size == 0 ? Expect::kTrailer : Expect::kChunkEnd;
  return absl::OkStatus();
}

absl::Status HttpWatcher::CheckAuthority(std::string_view authority) const {
  std::string_view port = authority;
  const std::string_view name = TakeUntil(port, ':');
  if (policy::NormalName(name) == destination_.name &&
      (port.empty() || ParseLength(port, 10) == destination_.port)) {
    return absl::OkStatus();
  }
  return Refusal("the HTTP request is for ", authority, ", not ",
                 policy::JoinHostPort(destination_.name, destination_.port));
}

void HttpWatcher::FromServer(std::string_view bytes) {
  if (!awaiting_switch_) return;
  server_start_ += bytes.substr(0, kSwitching.size() - server_start_.size());
  switched_ = server_start_ == kSwitching;
}

}  // namespace picket::gate

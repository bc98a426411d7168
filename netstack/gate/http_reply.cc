#include "netstack/gate/http_reply.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/status.h"
#include "netstack/gate/watcher.h"

namespace picket::gate {
namespace {

constexpr size_t kMaxReplyHead = size_t{128} * 1024;

// The server's own words are never quoted: they may hold a secret.
absl::Status Unreadable(std::string_view problem) {
  return absl::DataLossError(Cat("the server's reply ", problem));
}

std::optional<uint64_t> ParseNumber(std::string_view text, int base) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

bool IsBlank(std::string_view line) { return line == "\n" || line == "\r\n"; }

bool EndsWithBlankLine(std::string_view text) {
  return IsBlank(text) || text.ends_with("\n\n") || text.ends_with("\n\r\n");
}

void AppendChunk(std::string_view data, std::string& out) {
  if (!data.empty()) out += Cat(absl::Hex(data.size()), "\r\n", data, "\r\n");
}

}  // namespace

absl::Status HttpReply::Feed(std::string_view& bytes, std::string& out) {
  while (!bytes.empty() && !finished()) {
    if (expect_ == Expect::kBody || expect_ == Expect::kRest || expect_ == Expect::kChunk) {
      OnData(bytes, out);
      continue;
    }
    text_ += TakeFront(bytes, std::min(bytes.find('\n'), kMaxReplyHead) + 1);
    if (text_.size() > kMaxReplyHead) return Unreadable("has a head or a line that is too long");
    if (text_.ends_with('\n')) TRY_STATUS(OnLine(out));
  }
  return absl::OkStatus();
}

void HttpReply::End(std::string& out) {
  if (expect_ != Expect::kRest) return;
  out += body_.Finish();
  expect_ = Expect::kNothing;
}

void HttpReply::OnData(std::string_view& bytes, std::string& out) {
  if (expect_ == Expect::kRest) {
    out += body_.Feed(std::exchange(bytes, {}));
    return;
  }
  const std::string_view data = TakeFront(bytes, left_);
  left_ -= data.size();
  if (expect_ == Expect::kChunk) {
    AppendChunk(body_.Feed(data), out);
    if (left_ == 0) expect_ = Expect::kChunkEnd;
    return;
  }
  out += body_.Feed(data);
  if (left_ > 0) return;
  out += body_.Finish();
  expect_ = Expect::kNothing;
}

absl::Status HttpReply::OnLine(std::string& out) {
  const bool in_fields = expect_ == Expect::kHead || expect_ == Expect::kTrailer;
  if (in_fields && !EndsWithBlankLine(text_)) return absl::OkStatus();
  const std::string text = std::exchange(text_, {});
  if (expect_ == Expect::kHead) return IsBlank(text) ? absl::OkStatus() : OnHead(text, out);
  if (expect_ == Expect::kChunkSize) return OnChunkSize(text, out);
  if (expect_ == Expect::kTrailer) {
    out += Masked(text);
    expect_ = Expect::kNothing;
    return absl::OkStatus();
  }
  expect_ = Expect::kChunkSize;
  return IsBlank(text) ? absl::OkStatus() : Unreadable("has a malformed chunk");
}

absl::Status HttpReply::OnHead(std::string_view text, std::string& out) {
  std::optional<HttpHead> head = HttpHead::Parse(text);
  constexpr size_t kStatusAt = std::string_view("HTTP/1.1 ").size();
  if (!head || !text.starts_with("HTTP/1.") || text.size() < kStatusAt + 3) {
    return Unreadable("is not HTTP/1");
  }
  const uint64_t status = ParseNumber(text.substr(kStatusAt, 3), 10).value_or(0);
  if (status < 100) return Unreadable("is not HTTP/1");
  if (status == 101) return Unreadable("switches to another protocol");
  if (status >= 200) {
    const bool bodiless = options_.for_head || status == 204 || status == 304;
    expect_ = bodiless ? Expect::kNothing : TRY_STATUS(ReadFraming(*head));
    if (expect_ == Expect::kChunkSize) head->Remove("Content-Length");
    options_.last |= expect_ == Expect::kRest || head->HasItem("Connection", "close");
    if (options_.last) head->Set("Connection", "close");
    // It would send the guest to HTTP/3, which is refused.
    head->Remove("Alt-Svc");
  }
  out += Masked(head->ToString());
  return absl::OkStatus();
}

absl::StatusOr<HttpReply::Expect> HttpReply::ReadFraming(const HttpHead& head) {
  const std::vector<std::string> codings = head.Items("Transfer-Encoding");
  const std::vector<std::string> lengths = head.Items("Content-Length");
  Expect body = Expect::kRest;
  if (!codings.empty()) {
    if (codings.size() > 1 || codings[0] != "chunked") return Unreadable("has an unknown coding");
    body = Expect::kChunkSize;
  } else if (!lengths.empty()) {
    const std::optional<uint64_t> length = ParseNumber(lengths[0], 10);
    if (!length || std::ranges::count(lengths, lengths[0]) != std::ssize(lengths)) {
      return Unreadable("has a malformed length");
    }
    if (*length == 0) return Expect::kNothing;
    left_ = *length;
    body = Expect::kBody;
  }
  const auto is_plain = [](const std::string& coding) { return coding == "identity"; };
  if (!masker_.empty() && !std::ranges::all_of(head.Items("Content-Encoding"), is_plain)) {
    return Unreadable("is compressed, so a secret in it could not be masked");
  }
  return body;
}

absl::Status HttpReply::OnChunkSize(std::string_view line, std::string& out) {
  const std::optional<uint64_t> size =
      ParseNumber(line.substr(0, line.find_first_of("; \t\r\n")), 16);
  if (!size) return Unreadable("has a malformed chunk");
  left_ = *size;
  expect_ = left_ > 0 ? Expect::kChunk : Expect::kTrailer;
  if (left_ > 0) return absl::OkStatus();
  AppendChunk(body_.Finish(), out);
  out += "0\r\n";
  return absl::OkStatus();
}

std::string HttpReply::Masked(std::string_view text) const {
  policy::MaskingStream stream(masker_, policy::MaskingStream::Style::kStars);
  const std::string front = stream.Feed(text);
  return front + stream.Finish();
}

}  // namespace picket::gate

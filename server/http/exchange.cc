#include "server/http/exchange.h"

#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/strings.h"
#include "policy/limits.h"
#include "sandbox/url.h"

namespace picket::server {
namespace {

// A body must come at least this fast, on the whole, once its client's patience is used up.
constexpr uint64_t kSlowestBytesPerSecond = 4096;

absl::Status BodyTooLarge(uint64_t limit) {
  return absl::OutOfRangeError("the request's body is larger than the limit of " +
                               policy::FormatBytes(limit));
}

}  // namespace

Query ParseQuery(std::string_view text) {
  Query query;
  const std::string spaced = absl::StrReplaceAll(Absl(text), {{"+", " "}});
  for (const absl::string_view pair : absl::StrSplit(spaced, '&', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(pair, absl::MaxSplits('=', 1));
    query.emplace(sandbox::PercentDecoded(parts.first), sandbox::PercentDecoded(parts.second));
  }
  return query;
}

int HttpStatusOf(const absl::Status& status) {
  using enum absl::StatusCode;
  // It may have come from another program, as words alone.
  for (const int error : {ENOSPC, EDQUOT}) {
    const bool is_ours =
        absl::IsResourceExhausted(status) || absl::IsUnknown(status) || absl::IsInternal(status);
    if (is_ours && absl::EndsWith(status.message(), strerrordesc_np(error))) return 507;
  }
  static const std::map<absl::StatusCode, int> kCodes = {
      {kInvalidArgument, 400},    {kUnauthenticated, 401},  {kPermissionDenied, 403},
      {kNotFound, 404},           {kDeadlineExceeded, 408}, {kAlreadyExists, 409},
      {kFailedPrecondition, 409}, {kAborted, 409},          {kOutOfRange, 413},
      {kResourceExhausted, 429},  {kUnimplemented, 501},    {kUnavailable, 502}};
  const auto found = kCodes.find(status.code());
  return found == kCodes.end() ? 500 : found->second;
}

absl::Status Exchange::Advance(Clock::time_point deadline) {
  const size_t used = unread_.empty() ? 0 : TRY_STATUS(parser_.Put(unread_));
  unread_.erase(0, used);
  if (used > 0) return absl::OkStatus();
  if (unread_.size() > RequestParser::kMaxHead)
    return absl::InvalidArgumentError("a line of the request is too long");
  const std::string_view more = TRY_STATUS(connection_.Read(deadline));
  unread_ += more;
  return more.empty() ? absl::CancelledError("the client has gone") : absl::OkStatus();
}

absl::Status Exchange::ReadHead() {
  const Clock::time_point deadline = Clock::now() + patience_;
  while (!parser_.has_head()) TRY_STATUS(Advance(deadline));
  const size_t mark = head().target.find('?');
  path_ = head().target.substr(0, mark);
  if (mark != std::string::npos) query_ = ParseQuery(head().target.substr(mark + 1));
  return absl::OkStatus();
}

std::string Exchange::Parameter(std::string_view name) const {
  const auto found = query_.find(name);
  return found == query_.end() ? "" : found->second;
}

absl::StatusOr<transfer::Source> Exchange::Body(uint64_t limit) {
  if (head().length > limit) return BodyTooLarge(limit);
  if (absl::EqualsIgnoreCase(head().Header("expect"), "100-continue")) {
    TRY_STATUS(connection_.Write("HTTP/1.1 100 Continue\r\n\r\n", patience_));
  }
  // Only the time spent waiting for the client counts against it.
  return [this, limit, total = uint64_t{0},
          waited = Clock::duration()]() mutable -> absl::StatusOr<std::string_view> {
    const Clock::time_point start = Clock::now();
    const Clock::duration allowed =
        patience_ + std::chrono::seconds(total / kSlowestBytesPerSecond) - waited;
    while ((piece_ = parser_.TakeBody()).empty() && !parser_.done()) {
      TRY_STATUS(Advance(start + std::min(patience_, allowed)));
    }
    waited += Clock::now() - start;
    total += piece_.size();
    if (total > limit) return BodyTooLarge(limit);
    return piece_;
  };
}

absl::StatusOr<std::string> Exchange::WholeBody(uint64_t limit) {
  std::string body;
  TRY_STATUS(transfer::Copy(TRY_STATUS(Body(limit)), [&body](std::string_view piece) {
    body += piece;
    return absl::OkStatus();
  }));
  return body;
}

void Exchange::AddHeader(std::string_view name, std::string_view value) {
  headers_ += Cat(name, ": ", value, "\r\n");
}

std::string Exchange::Head(int status, std::string_view type, std::optional<uint64_t> length) {
  status_ = status;
  chunked_ = !length;
  if (!type.empty()) AddHeader("Content-Type", type);
  if (chunked_) AddHeader("Transfer-Encoding", "chunked");
  if (length && status != 204) AddHeader("Content-Length", Cat(*length));
  if (!parser_.done() || !head().keep_alive) AddHeader("Connection", "close");
  AddHeader("X-Content-Type-Options", "nosniff");
  return Cat("HTTP/1.1 ", status, status < 400 ? " OK" : " Error", "\r\n", headers_, "\r\n");
}

absl::Status Exchange::Respond(int status, std::string_view type, std::string_view body) {
  const std::string start = Head(status, type, body.size());
  TRY_STATUS(connection_.Write(head().method == "HEAD" ? start : Cat(start, body), patience_));
  return End();
}

absl::Status Exchange::Begin(int status, std::string_view type, std::optional<uint64_t> length) {
  return connection_.Write(Head(status, type, length), patience_);
}

absl::Status Exchange::Send(std::string_view piece) {
  if (!chunked_ || piece.empty()) return connection_.Write(piece, patience_);
  return connection_.Write(Cat(absl::Hex(piece.size()), "\r\n", piece, "\r\n"), patience_);
}

absl::Status Exchange::End() {
  if (chunked_) TRY_STATUS(connection_.Write("0\r\n\r\n", patience_));
  ended_ = true;
  return absl::OkStatus();
}

std::string Exchange::Hijack(int status) {
  status_ = status;
  return std::exchange(unread_, {});
}

}  // namespace picket::server

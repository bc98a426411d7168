// One request and its answer.
#pragma once

#include <atomic>
#include <map>
#include <string>
#include <vector>

#include "server/http/connection.h"
#include "server/http/parser.h"
#include "transfer/entries.h"

namespace picket::server {

using Query = std::map<std::string, std::string, std::less<>>;

Query ParseQuery(std::string_view text);

// The HTTP status that stands for it.
int HttpStatusOf(const absl::Status& status);

class Exchange {
 public:
  // `unread` is what the connection has given and no request has used. A client has `patience` for
  // its head, and for each piece of a body.
  Exchange(Connection& connection, std::string& unread, Clock::duration patience,
           std::atomic<bool>& is_protected)
      : connection_(connection), unread_(unread), patience_(patience), protected_(is_protected) {}

  absl::Status ReadHead();
  const RequestHead& head() const { return parser_.head(); }
  const std::string& path() const { return path_; }
  std::string Parameter(std::string_view name) const;  // Empty if there is none.

  // An error at once, if the client has said that it is larger than `limit`.
  absl::StatusOr<transfer::Source> Body(uint64_t limit);
  absl::StatusOr<std::string> WholeBody(uint64_t limit);

  // Before the answer begins.
  void AddHeader(std::string_view name, std::string_view value);
  absl::Status Respond(int status, std::string_view type = {}, std::string_view body = {});
  // For a long answer. Without a `length` it goes in chunks.
  absl::Status Begin(int status, std::string_view type, std::optional<uint64_t> length = {});
  absl::Status Send(std::string_view piece);
  absl::Status End();
  // For one who takes over the connection. Returns what has been read beyond the request.
  std::string Hijack(int status);

  Connection& connection() const { return connection_; }
  Clock::duration patience() const { return patience_; }
  // Says that a quota covers the request, so that its connection need not give way to others.
  void Protect() { protected_ = true; }
  int status() const { return status_; }  // 0 until the answer has begun.
  bool may_continue() const { return ended_ && parser_.done() && head().keep_alive; }

 private:
  // Parses more, reading if need be.
  absl::Status Advance(Clock::time_point deadline);
  std::string Head(int status, std::string_view type, std::optional<uint64_t> length);

  Connection& connection_;
  std::string& unread_;
  const Clock::duration patience_;
  std::atomic<bool>& protected_;
  RequestParser parser_;
  std::string path_;
  Query query_;
  std::string piece_;
  std::string headers_;
  int status_ = 0;
  bool chunked_ = false;
  bool ended_ = false;
};

}  // namespace picket::server

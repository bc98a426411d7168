// The Connect protocol with JSON, in which E2B's clients make their calls on a sandbox.
#pragma once

#include "server/routes.h"

namespace picket::server {

bool IsConnectCall(const Exchange& http);
Json ConnectError(const absl::Status& status);

absl::StatusOr<Json> ReadCall(const Request& request);
// The client's deadline for the whole call.
std::optional<std::chrono::milliseconds> TimeoutOf(const Request& request);

// The answer to a call that streams.
class Stream {
 public:
  explicit Stream(const Request& request);

  absl::Status Send(const Json& message);
  // Until `fd` is readable, sending `keep_alive` now and then. An error if the client has gone, or
  // its deadline has passed.
  absl::Status Await(int fd, const Json& keep_alive);
  // An error goes to the client in the last frame.
  absl::Status End(const absl::Status& status);

 private:
  absl::Status SendFrame(char flags, const Json& message);

  Exchange& http_;
  Clock::time_point deadline_ = Clock::time_point::max();
};

}  // namespace picket::server

// ttrpc, containerd's protocol for calls over a stream socket, without its streaming calls.
//
// A frame is a header of ten bytes (length and stream, big-endian; type; flags) and a Protobuf
// body. The caller gives each request a new odd stream, and responses come back in any order.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "base/result.h"

namespace picket::shim {

inline constexpr uint32_t kMaxFrameBody = 4 << 20;

struct Frame {
  static constexpr uint8_t kRequest = 1;
  static constexpr uint8_t kResponse = 2;

  uint32_t stream = 0;
  uint8_t type = 0;
  std::string body;
  bool too_large = false;  // Its body was skipped.
};

// EPIPE if the stream ends first.
Result<Frame> ReadFrame(int socket);
Result<> WriteFrame(int socket, const Frame& frame);

// A response's payload, or its error.
using Answer = absl::StatusOr<std::string>;

// Answers one call, from any thread and at any time. Does nothing if the caller has gone.
using Reply = std::function<void(const Answer&)>;

struct Call {
  std::string service;
  std::string method;
  std::string payload;
};

// Runs on a thread of its own for each call, so it may block.
using Handler = std::function<void(const Call&, const Reply&)>;

// Returns when the peer goes. A bad frame gets an error, and the connection goes on.
void ServeConnection(OwnedFd socket, const Handler& handler);

// Serves each peer that runs as our own user. Never returns.
[[noreturn]] void Serve(int listener, const Handler& handler);

// Makes a call on a connection that has no other in progress. An errno means that the connection
// is of no more use.
Result<Answer> CallPeer(int socket, uint32_t stream, const Call& call);

}  // namespace picket::shim

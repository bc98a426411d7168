// A client's socket, with or without TLS. Nothing waits past a deadline.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/fd.h"

struct ssl_st;
struct ssl_ctx_st;

namespace picket::server {

using Clock = std::chrono::steady_clock;
using TlsContext = std::shared_ptr<ssl_ctx_st>;

absl::StatusOr<TlsContext> LoadTls(const std::string& certificate_file,
                                   const std::string& key_file);

// A missed deadline is kDeadlineExceeded, and a client that has gone kCancelled.
class Connection {
 public:
  // `socket` does not block. `tls` may be null.
  Connection(OwnedFd socket, const TlsContext& tls);

  int fd() const { return socket_.get(); }
  // Whether Read has something that poll would not show.
  bool has_buffered() const;

  // Empty at the end. Good until the next call.
  absl::StatusOr<std::string_view> Read(Clock::time_point deadline);
  // `patience` is for each piece.
  absl::Status Write(std::string_view bytes, Clock::duration patience);
  // Reads and drops for a moment, or the kernel would reset the connection before our last answer
  // has been read.
  void Linger();

 private:
  // After a read or write that gave `result`. `events` are what it needs without TLS.
  absl::Status Await(int result, short events, Clock::time_point deadline) const;

  OwnedFd socket_;
  std::shared_ptr<ssl_st> tls_;
  std::string buffer_;
};

}  // namespace picket::server

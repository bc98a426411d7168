// `picket start` and `picket mcp`, and the sandboxes that other commands bring up for a moment.
#pragma once

#include <sys/types.h>

#include <string>

#include "cli/run.h"
#include "sandbox/resident/link.h"
#include "sandbox/store.h"

namespace picket::cli {

struct StartOptions {
  RunOptions run;
};
struct McpOptions {
  RunOptions run;
};

absl::StatusOr<int> Execute(const StartOptions& options);
absl::StatusOr<int> Execute(const McpOptions& options);

// A sandbox that is up for as long as this lives. If it was stopped, it is started as its last run
// was, but without shares or a network, and stops when we do.
class Visit {
 public:
  static absl::StatusOr<Visit> Begin(const sandbox::Store& store, const std::string& name);
  Visit(Visit&& from) noexcept
      : address_(std::move(from.address_)),
        monitor_(std::exchange(from.monitor_, 0)),
        turn_(std::move(from.turn_)) {}
  ~Visit();

  const sandbox::Address& address() const { return address_; }

 private:
  friend absl::StatusOr<int> Execute(const McpOptions& options);
  Visit(sandbox::Address address, pid_t monitor, OwnedFd turn = {})
      : address_(std::move(address)), monitor_(monitor), turn_(std::move(turn)) {}

  sandbox::Address address_;
  pid_t monitor_;  // If we started it.
  OwnedFd turn_;   // Then other visitors wait for this lock.
};

}  // namespace picket::cli

// How a run ended.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace picket::sandbox {

struct CallStats {
  std::string name;  // From the sentry: print it through Printable.
  uint64_t calls = 0;
  uint64_t errors = 0;
  uint64_t nanoseconds = 0;
};

struct Outcome {
  enum class Kind {
    kExited,    // `code` is the command's exit status.
    kSignaled,  // `code` is the signal.
    kTimedOut,
    kNotExecutable,  // This and the two below have a `message`.
    kNotFound,
    kFailed,
  };

  Kind kind = Kind::kFailed;
  int code = 0;
  std::string message;  // May be from the sentry: print it through Printable.
  std::vector<CallStats> stats;
  // The timeout or a signal ended the run, so nothing more should wait for a stalled reader.
  bool hurried = false;
};

// What `picket run` exits with.
int ExitStatus(const Outcome& outcome);

}  // namespace picket::sandbox

#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/result.h"
#include "platform/call.h"

namespace picket::platform {

// Lays out the argument vector of an exec in the guest. For the tracer thread only.
//
// The vector goes into a slot of the loader's scratch area. Slots are handed out sandbox-wide,
// because vfork children share their parent's memory. A vector too long for one gets a mapping.
class ExecArguments {
 public:
  struct Prepared {
    Call call;                    // The execve of the loader.
    std::shared_ptr<void> lease;  // Hold it until the kernel has read the vector.
    std::optional<Call> undo;     // Run it if the exec fails.
  };

  ExecArguments();

  Result<Prepared> Prepare(StoppedThread& thread, uint64_t loader, const ExecLoader& exec);

 private:
  std::vector<size_t> free_slots_;
};

}  // namespace picket::platform

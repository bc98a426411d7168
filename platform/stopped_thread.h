// Making a stopped guest thread act for the sentry.
#pragma once

#include <cstdint>
#include <optional>

#include "base/result.h"
#include "platform/abi.h"
#include "platform/call.h"
#include "platform/stop_queue.h"

namespace picket::platform {

// A thread in a ptrace stop. For the tracer thread only.
//
// The thread acts with every signal blocked, through the loader's code, and is left as it was. That
// code is the guest's to overwrite, so each call is checked before it runs; a thread that strays is
// killed. All methods fail with ESRCH once the thread is dying.
class StoppedThread {
 public:
  StoppedThread(const ThreadInfo& info, StopQueue& stops, const Registers& saved, bool at_entry)
      : info_(info), stops_(&stops), saved_(saved), at_entry_(at_entry) {}

  Tid tid() const { return info_.tid; }
  // See Registers::FreeStack.
  uint64_t FreeStack(uint64_t size) const { return saved_.FreeStack(size); }

  // Runs a call that does not block. It must be one that the filter allows or traces.
  Result<int64_t> Run(const Call& call);
  // Gives the thread a copy of `fd`: as its lowest free number, or in place of `target`.
  Result<int64_t> Install(int fd, bool close_on_exec, std::optional<GuestFd> target = {});

 private:
  friend class Tracer;

  // Leaves the thread at the entry of `call`, with its own signal mask.
  Result<> Enter(const Call& call);
  // Writes `registers` and the thread's own signal mask back.
  Result<> Restore(const Registers& registers);
  // The same, for registers that are in the middle of a call, which must not be entered again.
  Result<> Leave(const Registers& registers);

  Result<> Divert(const Registers& registers);
  Result<> StepToEntry(const Call& call);
  // Resumes with `request` until the next system call stop or seccomp stop.
  Result<Stop> Step(int request);
  Errno Kill();

  ThreadInfo info_;
  StopQueue* stops_;
  Registers saved_;
  bool at_entry_;  // In the seccomp stop of its own call.
  std::optional<uint64_t> saved_mask_;
  bool passed_group_stop_ = false;
  bool debugged_ = false;
  bool owes_stop_ = false;
  bool lost_ = false;
};

}  // namespace picket::platform

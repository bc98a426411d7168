// The guest's first process, and the wall round it.
//
// It is process 1 of a PID namespace nested in the sentry's. Its user namespace is nested too, and
// owns no other namespace, so it has no power over any; it drops its capabilities even there. It
// shares the sentry's mount namespace, which holds only the loader, and its network namespace,
// which has no interface that is up. Under Landlock it has none of these: see landlock_walls.h.
//
// A container, or a sandbox that stays up, also has a spawner: a process within the same wall,
// whose children are born into the guest's PID namespace while it stays outside, where no guest can
// see or signal it.
#pragma once

#include <array>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/fd.h"
#include "platform/filter.h"
#include "platform/platform.h"
#include "wire/control.pb.h"

namespace picket::sandbox {

struct GuestStart {
  const wire::Spec& spec;
  const platform::FilterProgram& filter;
  std::array<int, 3> streams = {-1, -1, -1};  // A container's processes start with none.
};

// For a sentry that is still single-threaded and unconfined.
class GuestProcess {
 public:
  // Forks it. The host's /proc must still be mounted, or the kernel gives it no procfs.
  static absl::StatusOr<GuestProcess> Start(const GuestStart& start, int sentry_proc);

  // Forks the spawner of `init`, which has not been run to its loader yet.
  static absl::StatusOr<GuestProcess> StartSpawner(const GuestStart& start,
                                                   const GuestProcess& init);

  platform::Tid tid() const { return tid_; }
  OwnedFd TakeProc() { return std::move(proc_); }
  // The spawner's descriptor 0 is its other end.
  OwnedFd TakeChannel() { return std::move(channel_); }

  // Once the root is empty: lets it go on, as far as the loader's first instruction.
  absl::Status Proceed(platform::Platform& platform);
  absl::Status AwaitLoader(platform::Platform& platform);

 private:
  GuestProcess(platform::Tid tid, OwnedFd channel) : tid_(tid), channel_(std::move(channel)) {}

  // Runs `child` in a new process, and returns once that has sent its first message.
  static absl::StatusOr<GuestProcess> Fork(unsigned long flags,
                                           absl::FunctionRef<absl::Status(int channel)> child);

  platform::Tid tid_;
  OwnedFd channel_;
  OwnedFd proc_;
};

}  // namespace picket::sandbox

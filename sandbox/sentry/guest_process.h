// The guest's first process, and the wall round it.
//
// It is process 1 of a PID namespace nested in the sentry's. Its user namespace is nested too, and
// owns no other namespace, so it has no power over any; it drops its capabilities even there. It
// shares the sentry's mount namespace, which holds only the loader, and its network namespace,
// which has no interface that is up.
#pragma once

#include <array>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "platform/filter.h"
#include "platform/platform.h"
#include "wire/control.pb.h"

namespace picket::sandbox {

struct GuestStart {
  const wire::Spec& spec;
  const platform::FilterProgram& filter;
  std::array<int, 3> streams;
};

// For a sentry that is still single-threaded and unconfined.
class GuestProcess {
 public:
  // Forks it. The host's /proc must still be mounted, or the kernel gives it no procfs.
  static absl::StatusOr<GuestProcess> Start(const GuestStart& start, int sentry_proc);

  platform::Tid tid() const { return tid_; }
  OwnedFd TakeProc() { return std::move(proc_); }

  // Once the root is empty: lets it go on as far as the loader's first instruction.
  absl::Status RunToLoader(platform::Platform& platform);

 private:
  GuestProcess(platform::Tid tid, OwnedFd channel) : tid_(tid), channel_(std::move(channel)) {}

  platform::Tid tid_;
  OwnedFd channel_;
  OwnedFd proc_;
};

}  // namespace picket::sandbox

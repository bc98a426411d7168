// A container's monitor: the process that engines know as the container. It exits with the first
// process's status, and as process 1 of a PID namespace it takes the gate, the sentry and the guest
// with it however it ends.
//
// It is made in steps, between which `create` does its part. Until Commit, it ends if `create`
// does.
#pragma once

#include <sys/types.h>

#include <optional>

#include "absl/status/statusor.h"
#include "policy/reader.h"
#include "runsc-shim/log.h"
#include "runsc-shim/state.h"
#include "sandbox/uplink/choice.h"

namespace picket::oci {

// The status with which a monitor exits if Picket itself fails.
inline constexpr int kExitPicketFailed = 125;

struct MonitorPlan {
  Container& container;  // Locked.
  const Bundle& bundle;
  const std::optional<policy::Policy>& policy;
  sandbox::Cgroup& cgroup;
  const EngineLog& log;
  std::optional<sandbox::UplinkChoice> uplink;
  int preserved_descriptors = 0;
};

class Monitor {
 public:
  // Returns once it is in its cgroup and namespaces. It is our child until we exit, and then that
  // of the nearest subreaper. AlreadyExists if the cgroup is another's. We must have one thread.
  static absl::StatusOr<Monitor> Start(const MonitorPlan& plan);

  pid_t pid() const { return pid_; }
  // Returns once the first process is ready to start, with its terminal's master if it has one.
  absl::StatusOr<OwnedFd> BuildSandbox();
  void Commit();

 private:
  Monitor(pid_t pid, OwnedFd channel) : pid_(pid), channel_(std::move(channel)) {}

  pid_t pid_;
  OwnedFd channel_;
};

}  // namespace picket::oci

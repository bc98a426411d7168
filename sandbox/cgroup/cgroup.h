// A sandbox's control group, on v1 or v2, made directly or through systemd.
#pragma once

#include <sys/types.h>

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sandbox/cgroup/hierarchy.h"
#include "sandbox/cgroup/resources.h"

namespace picket::wire {
class Spec;
}

namespace picket::sandbox {

struct CgroupPlace {
  // As OCI's `cgroupsPath`: absolute, relative to the caller's cgroup, or for systemd
  // "SLICE:PREFIX:NAME". If it is empty, `name` is used.
  std::string path;
  std::string name;
  bool systemd = false;
};

// Names a cgroup, which need not exist. Destroying this object leaves the cgroup alone.
//
// Hierarchies that this user may not write to are left out, so it may have none. Whatever needs one
// of those then fails.
class Cgroup {
 public:
  // Changes nothing on the host.
  static absl::StatusOr<std::unique_ptr<Cgroup>> Locate(const CgroupPlace& place);
  // From Save's text, in any process. That text is stored, so every later release must take it.
  static absl::StatusOr<std::unique_ptr<Cgroup>> Restore(const std::string& saved);
  virtual ~Cgroup() = default;

  virtual std::string Save() const = 0;

  // Makes it, sets the limits and moves `pid` in. One that is in use already is an AlreadyExists
  // error, after which Destroy must not be called. A `pid` of 0 is the caller, which must have one
  // thread; on v1 that saves a wait for the kernel of several milliseconds.
  virtual absl::Status Create(pid_t pid, const Resources& resources) = 0;
  virtual absl::Status Update(const Resources& resources) = 0;
  // Returns once all its tasks are frozen, or thawed.
  virtual absl::Status Freeze(bool frozen) = 0;
  virtual bool IsFrozen() const = 0;
  // Tells the sentry where to read the limits that it shows the guest.
  virtual void Describe(wire::Spec& spec) const = 0;
  // Removes it, and what Create made above it. Its processes must be dead or dying. Succeeds if it
  // was never made, or only in part.
  virtual absl::Status Destroy() = 0;

  virtual const std::vector<CgroupDirectory>& directories() const = 0;
  // Picket's own too, as the caller's PID namespace numbers them.
  absl::StatusOr<std::vector<pid_t>> Processes() const;
  // How many processes the kernel has killed in it for want of memory.
  int64_t OutOfMemoryKills() const;
};

}  // namespace picket::sandbox

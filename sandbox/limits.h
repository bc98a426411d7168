// Enforces `picket run`'s limits on memory, CPU time and tasks.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "policy/limits.h"
#include "sandbox/cgroup/cgroup.h"

namespace picket::sandbox {

// While it lives, this process and the children that it starts are in a cgroup of their own, if the
// limits need one. Make it while there is one thread, and destroy it when no child is left.
class RunLimits {
 public:
  // Touches nothing if there is no limit. Refuses one that it cannot enforce.
  // Without `own_user`, the guest is counted with all the caller's processes, so `pids` needs a
  // cgroup.
  static absl::StatusOr<std::unique_ptr<RunLimits>> Impose(const policy::Limits& limits,
                                                           bool own_user = true);
  RunLimits(const RunLimits&) = delete;
  RunLimits& operator=(const RunLimits&) = delete;
  ~RunLimits();

  void Describe(wire::Spec& spec) const;
  int64_t OutOfMemoryKills() const { return cgroup_ ? cgroup_->OutOfMemoryKills() : 0; }
  // For people: "cgroup v2, through systemd".
  std::string Means() const;

 private:
  RunLimits() = default;

  absl::Status Enter(const Resources& resources);
  absl::Status EnterDirectly(const std::vector<Hierarchy>& hierarchies, const std::string& name,
                             const Resources& resources);

  int64_t tasks_ = 0;  // If the sentry is to limit them.
  std::unique_ptr<Cgroup> cgroup_;
  bool systemd_ = false;
  // Our v2 cgroup, if it held only us, and so could become the new one's parent.
  std::string vacated_;
};

// What to do on this host to get a cgroup.
std::string CgroupRemedy();

}  // namespace picket::sandbox

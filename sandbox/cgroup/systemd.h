// A cgroup that is a transient scope of systemd's.
//
// Limits are written to the files as ever. Those that systemd would overwrite at its next reload
// are made properties of the unit too.
#pragma once

#include "sandbox/cgroup/direct.h"
#include "sandbox/cgroup/service_manager.h"
#include "sandbox/cgroup/settings.h"

namespace picket::sandbox {

struct Scope {
  bool user = false;  // It is the user's manager's.
  std::string slice;
  std::string unit;

  // Takes "SLICE:PREFIX:NAME".
  static absl::StatusOr<Scope> Parse(const std::string& text, bool user);
  // From the manager's own: "/a.slice/a-b.slice/unit.scope".
  std::string CgroupPath() const;
};

class SystemdCgroup final : public DirectCgroup {
 public:
  static absl::StatusOr<std::unique_ptr<Cgroup>> Locate(const CgroupPlace& place);
  SystemdCgroup(Scope scope, std::vector<CgroupDirectory> directories)
      : DirectCgroup(std::move(directories)), scope_(std::move(scope)) {}

  std::string Save() const override;
  absl::Status Create(pid_t pid, const Resources& resources) override;
  absl::Status Update(const Resources& resources) override;
  absl::Status Destroy() override;

 private:
  Scope scope_;
};

UnitProperties PropertiesFor(const std::vector<Setting>& settings);

}  // namespace picket::sandbox

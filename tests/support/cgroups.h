// The host's cgroups, for tests of limits. They are taken to be mounted in the usual places.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "tests/support/process.h"

namespace picket::test {

bool HostHasCgroupV2();

// The directory of a process's cgroup that has `controller`. `process` is a number or "self".
std::string CgroupOf(const std::string& process, const std::string& controller);

// Why the tests cannot make cgroups with limits here, if they cannot.
std::optional<std::string> CgroupObstacle();

// A cgroup near our own that is handed over to a user, as an administrator would.
class DelegatedCgroup {
 public:
  explicit DelegatedCgroup(uid_t user);
  DelegatedCgroup(const DelegatedCgroup&) = delete;
  DelegatedCgroup& operator=(const DelegatedCgroup&) = delete;
  ~DelegatedCgroup();

  // The same command, started within it.
  Command Within(Command command) const;
  // The cgroups that have been made in it.
  std::vector<std::string> Children() const;

 private:
  std::vector<std::string> tops_;  // One for each hierarchy.
};

}  // namespace picket::test

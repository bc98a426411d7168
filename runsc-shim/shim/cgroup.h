// A process's cgroup, as the shim sees it: picket-oci makes and changes it, and the shim only
// reads.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "base/result.h"

namespace picket::shim {

using Counters = std::map<std::string, uint64_t, std::less<>>;

class CgroupFiles {
 public:
  static absl::StatusOr<CgroupFiles> Of(pid_t pid);
  // From the texts of /proc/PID/cgroup and /proc/self/mountinfo.
  static CgroupFiles Locate(std::string_view memberships, std::string_view mounts);

  // On a host that has both versions, containerd expects the first.
  bool is_v2() const { return folders_.size() == 1 && folders_.contains(""); }
  bool Exists() const;

  // A `file` is a name such as "memory.stat". One that is missing reads as empty, or as 0.
  std::string Path(std::string_view file) const;
  std::string Text(std::string_view file) const;
  uint64_t Number(std::string_view file) const;  // "max" is the largest.
  Counters Table(std::string_view file) const;   // Lines of a name and a number.

 private:
  std::map<std::string, std::string, std::less<>> folders_;  // By controller; "" for version 2.
};

// Moves the shim into an existing cgroup, given from the root.
absl::Status JoinCgroup(const std::string& path);

// Tells when a cgroup runs out of memory.
class OomWatch {
 public:
  static Result<OomWatch> Start(const CgroupFiles& cgroup);

  // What to poll, and for what.
  int fd() const { return fd_.get(); }
  short events() const;
  // Whether it has run out since the last call. Never blocks.
  bool Take();

 private:
  CgroupFiles cgroup_;
  OwnedFd fd_;
  uint64_t kills_ = 0;
};

}  // namespace picket::shim

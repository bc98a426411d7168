// The cgroup file systems that are mounted, and a cgroup's directory in each.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/result.h"

namespace picket::sandbox {

struct Hierarchy {
  bool unified = false;     // It is v2.
  std::string controllers;  // "cpu,cpuacct". For v2, those of the mount's top.
  std::string mount;
  // This process's cgroup from `mount`: empty, or "/a/b". Unset if it is not beneath it.
  std::optional<std::string> own;

  bool Has(std::string_view controller) const;
};

// Each once, and v2 last.
absl::StatusOr<std::vector<Hierarchy>> FindHierarchies();
// The same from the texts of /proc/self, without v2's controllers.
std::vector<Hierarchy> ParseHierarchies(const std::string& mountinfo, const std::string& cgroups);

struct CgroupDirectory {
  Hierarchy hierarchy;
  std::string base;  // The deepest part of `path` that is not ours to remove.
  std::string path;

  // Without the last newline.
  Result<std::string> Read(std::string_view file) const;
  Result<> Write(std::string_view file, std::string_view value) const;
  // A file of one number, with "max" as -1; or the number after `key` in one of many.
  std::optional<int64_t> Number(std::string_view file, std::string_view key = {}) const;
};

Result<std::string> ReadCgroupFile(const std::string& path);
Result<> WriteCgroupFile(const std::string& path, std::string_view value);

// The one with `controller`, or null. "cgroup" stands for v2's own files.
const CgroupDirectory* FindController(const std::vector<CgroupDirectory>& directories,
                                      std::string_view controller);

}  // namespace picket::sandbox

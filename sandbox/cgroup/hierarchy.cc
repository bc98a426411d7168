#include "sandbox/cgroup/hierarchy.h"

#include <fcntl.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/cgroup_mounts.h"
#include "base/fd.h"
#include "base/status.h"
#include "base/strings.h"
#include "base/within.h"

namespace picket::sandbox {
namespace {

constexpr size_t kMaxCgroupFile = size_t{64} << 20;

std::optional<std::string> Beneath(const std::string& root, const std::string& cgroup) {
  if (!IsWithin(cgroup, root)) return std::nullopt;
  const std::string rest = cgroup.substr(root.size());
  if (IsWithin(rest, "/..")) return std::nullopt;
  return rest == "/" ? "" : rest;
}

}  // namespace

bool Hierarchy::Has(std::string_view controller) const {
  return Cat(",", controllers, ",").find(Cat(",", controller, ",")) != std::string::npos;
}

std::vector<Hierarchy> ParseHierarchies(const std::string& mountinfo, const std::string& cgroups) {
  std::vector<CgroupMount> mounts = CgroupMountsIn(mountinfo);
  // Other places may hold a container's view of the same hierarchy.
  std::ranges::stable_partition(
      mounts, [](const CgroupMount& mount) { return IsWithin(mount.point, "/sys/fs/cgroup"); });
  std::vector<Hierarchy> found;
  for (const absl::string_view line : absl::StrSplit(cgroups, '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() < 3) continue;
    const auto mount = std::ranges::find_if(mounts, [&](const CgroupMount& candidate) {
      return candidate.Serves(fields[1].substr(0, fields[1].find(',')));
    });
    if (mount == mounts.end()) continue;
    found.push_back({mount->unified, fields[1], mount->point, Beneath(mount->root, fields[2])});
  }
  std::ranges::stable_partition(found, [](const Hierarchy& one) { return !one.unified; });
  return found;
}

absl::StatusOr<std::vector<Hierarchy>> FindHierarchies() {
  const Result<std::string> cgroups = ReadCgroupFile("/proc/self/cgroup");
  const std::string mountinfo = TRY_STATUS(ReadMountTable());
  std::vector<Hierarchy> found = ParseHierarchies(mountinfo, cgroups.ok() ? *cgroups : "");
  if (found.empty() || !found.back().unified) return found;
  Result<std::string> controllers = ReadCgroupFile(found.back().mount + "/cgroup.controllers");
  if (controllers.ok()) {
    std::ranges::replace(*controllers, ' ', ',');
    found.back().controllers = *controllers;
  } else {
    found.pop_back();  // Something is mounted over it.
  }
  return found;
}

Result<std::string> ReadCgroupFile(const std::string& path) {
  std::string text = TRY(ReadFileAt(AT_FDCWD, path, kMaxCgroupFile));
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

Result<> WriteCgroupFile(const std::string& path, std::string_view value) {
  return WriteAll(TRY(OpenAt(AT_FDCWD, path, O_WRONLY)).get(), value);
}

Result<std::string> CgroupDirectory::Read(std::string_view file) const {
  return ReadCgroupFile(Cat(path, "/", file));
}

Result<> CgroupDirectory::Write(std::string_view file, std::string_view value) const {
  return WriteCgroupFile(Cat(path, "/", file), value);
}

std::optional<int64_t> CgroupDirectory::Number(std::string_view file, std::string_view key) const {
  const Result<std::string> text = Read(file);
  if (!text.ok()) return std::nullopt;
  const std::string prefix = key.empty() ? "" : Cat(key, " ");
  for (absl::string_view line : absl::StrSplit(*text, '\n')) {
    if (!absl::ConsumePrefix(&line, prefix)) continue;
    line = line.substr(0, line.find(' '));
    if (line == "max") return -1;
    if (int64_t number = 0; absl::SimpleAtoi(line, &number)) return number;
  }
  return std::nullopt;
}

const CgroupDirectory* FindController(const std::vector<CgroupDirectory>& directories,
                                      std::string_view controller) {
  for (const CgroupDirectory& directory : directories) {
    const Hierarchy& hierarchy = directory.hierarchy;
    if (hierarchy.Has(controller)) return &directory;
    if (hierarchy.unified && controller == "cgroup") return &directory;
    if (controller == "io" && hierarchy.Has("blkio")) return &directory;
  }
  return nullptr;
}

}  // namespace picket::sandbox

#include "sandbox/cgroup/cgroup.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/strings.h"
#include "sandbox/cgroup/systemd.h"

namespace picket::sandbox {
namespace {

// As "/a/b".
absl::StatusOr<std::string> CleanPath(const std::string& path) {
  std::string clean;
  bool valid = path.find_first_of(std::string_view("\t\n\0", 3)) == std::string::npos;
  for (const absl::string_view name : absl::StrSplit(path, '/', absl::SkipEmpty())) {
    valid = valid && name != "..";
    if (name != ".") clean += Cat("/", name);
  }
  if (valid && !clean.empty()) return clean;
  return absl::InvalidArgumentError(
      Cat("linux.cgroupsPath: '", path, "' must name a cgroup below the top, without '..'"));
}

// On v2 a cgroup with processes has no controllers to give its children, so ours goes beside it.
std::optional<std::string> StartOfRelativePaths(const Hierarchy& hierarchy) {
  if (!hierarchy.own || !hierarchy.unified || hierarchy.own->empty()) return hierarchy.own;
  return hierarchy.own->substr(0, hierarchy.own->rfind('/'));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Cgroup>> Cgroup::Locate(const CgroupPlace& place) {
  if (place.systemd) return SystemdCgroup::Locate(place);
  const std::string path = TRY_STATUS(CleanPath(place.path.empty() ? place.name : place.path));
  std::vector<CgroupDirectory> directories;
  for (const Hierarchy& hierarchy : TRY_STATUS(FindHierarchies())) {
    const std::optional<std::string> start =
        place.path.starts_with('/') ? "" : StartOfRelativePaths(hierarchy);
    if (!start) continue;
    CgroupDirectory directory = DirectoryIn(hierarchy, *start + path);
    if (MayCreate(directory)) directories.push_back(std::move(directory));
  }
  return std::make_unique<DirectCgroup>(std::move(directories));
}

absl::StatusOr<std::unique_ptr<Cgroup>> Cgroup::Restore(const std::string& saved) {
  absl::Status malformed =
      absl::DataLossError("the record of the cgroup is damaged, or from a later release");
  const std::vector<std::string> lines = absl::StrSplit(saved, '\n', absl::SkipEmpty());
  if (lines.empty() || lines[0] != kSavedCgroupVersion) return malformed;
  std::vector<CgroupDirectory> directories;
  std::optional<Scope> scope;
  for (size_t i = 1; i < lines.size(); ++i) {
    const std::vector<std::string> fields = absl::StrSplit(lines[i], '\t');
    if (fields.size() == 5 && (fields[0] == "v1" || fields[0] == "v2")) {
      directories.push_back({{fields[0] == "v2", fields[1], fields[2]}, fields[3], fields[4]});
    } else if (fields.size() == 4 && fields[0] == "scope") {
      scope = {fields[1] == "user", fields[2], fields[3]};
    } else {
      return malformed;
    }
  }
  if (scope) return std::make_unique<SystemdCgroup>(*std::move(scope), std::move(directories));
  return std::make_unique<DirectCgroup>(std::move(directories));
}

absl::StatusOr<std::vector<pid_t>> Cgroup::Processes() const {
  if (directories().empty()) return absl::FailedPreconditionError("the container has no cgroup");
  const CgroupDirectory& directory = directories().front();
  const std::string text = TRY_STATUS(Explain(directory.Read("cgroup.procs"), directory.path));
  std::vector<pid_t> processes;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    if (pid_t pid = 0; absl::SimpleAtoi(line, &pid) && pid > 0) processes.push_back(pid);
  }
  return processes;
}

int64_t Cgroup::OutOfMemoryKills() const {
  const CgroupDirectory* memory = FindController(directories(), "memory");
  if (memory == nullptr) return 0;
  const char* file = memory->hierarchy.unified ? "memory.events" : "memory.oom_control";
  return memory->Number(file, "oom_kill").value_or(0);
}

}  // namespace picket::sandbox

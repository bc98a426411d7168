#include "base/cgroup_mounts.h"

#include <fcntl.h>

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "base/fd.h"
#include "base/status.h"
#include "base/strings.h"

namespace picket {
namespace {

constexpr size_t kMaxMountTable = size_t{64} << 20;

std::string UnescapePath(absl::string_view field) {
  std::string text;
  return absl::CUnescape(field, &text) ? text : std::string(field);
}

}  // namespace

bool CgroupMount::Serves(std::string_view controller) const {
  return unified ? controller.empty() : std::ranges::count(options, controller) != 0;
}

absl::StatusOr<std::string> ReadMountTable() {
  return Explain(ReadFileAt(AT_FDCWD, "/proc/self/mountinfo", kMaxMountTable),
                 "cannot read /proc/self/mountinfo");
}

std::vector<CgroupMount> CgroupMountsIn(std::string_view table) {
  std::vector<CgroupMount> mounts;
  for (const absl::string_view line : absl::StrSplit(Absl(table), '\n')) {
    const size_t dash = line.find(" - ");
    if (dash == absl::string_view::npos) continue;
    const std::vector<absl::string_view> place = absl::StrSplit(line.substr(0, dash), ' ');
    const std::vector<absl::string_view> kind = absl::StrSplit(line.substr(dash + 3), ' ');
    if (place.size() < 5 || kind.size() < 3) continue;
    if (kind[0] != "cgroup" && kind[0] != "cgroup2") continue;
    mounts.push_back({.unified = kind[0] == "cgroup2",
                      .options = absl::StrSplit(kind[2], ','),
                      .point = UnescapePath(place[4]),
                      .root = place[3] == "/" ? "" : UnescapePath(place[3])});
  }
  std::ranges::reverse(mounts);
  return mounts;
}

}  // namespace picket

#include "sandbox/id_maps.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/fd.h"
#include "base/status.h"
#include "base/strings.h"

namespace picket::sandbox {
namespace {

// The first lies just above the ranges that accounts and containers are given, and below 2^31,
// which some programs take for negative. The second is nobody.
constexpr std::array<uint32_t, 2> kSpareIds = {1879048192, 65534};
constexpr size_t kMaxMap = 65536;

struct Range {
  uint64_t first = 0;
  uint64_t count = 0;
};

// The ids that exist inside a namespace with this map.
std::vector<Range> Ranges(std::string_view map) {
  const std::vector<absl::string_view> fields =
      absl::StrSplit(Absl(map), absl::ByAnyChar(" \n"), absl::SkipEmpty());
  std::vector<Range> ranges;
  for (size_t i = 0; i + 2 < fields.size(); i += 3) {
    Range range;
    if (absl::SimpleAtoi(fields[i], &range.first) &&
        absl::SimpleAtoi(fields[i + 2], &range.count)) {
      ranges.push_back(range);
    }
  }
  return ranges;
}

bool HasId(const std::vector<Range>& ranges, uint32_t id) {
  return std::ranges::any_of(ranges, [id](const Range& range) {
    return id >= range.first && id - range.first < range.count;
  });
}

std::optional<uint32_t> SpareId(const std::vector<Range>& ranges) {
  for (const uint32_t id : kSpareIds) {
    if (HasId(ranges, id)) return id;
  }
  return std::nullopt;
}

std::string ToThemselves(const std::vector<Range>& ranges) {
  std::string map;
  for (const Range& range : ranges)
    map += Cat(range.first, " ", range.first, " ", range.count, "\n");
  return map;
}

absl::StatusOr<std::string> ReadOwnMap(const std::string& path) {
  return Explain(ReadFileAt(AT_FDCWD, path, kMaxMap),
                 Cat("Picket needs /proc mounted and a kernel with CONFIG_USER_NS: ", path));
}

}  // namespace

IdMaps ChooseIdMaps(UserIds caller, std::string_view own_uid_map, std::string_view own_gid_map) {
  const std::vector<Range> users = Ranges(own_uid_map);
  const std::vector<Range> groups = Ranges(own_gid_map);
  const std::optional<uint32_t> uid = SpareId(users);
  const std::optional<uint32_t> gid = SpareId(groups);
  if (caller.uid != 0 || !uid || !gid) {
    return {.uid_map = Cat("0 ", caller.uid, " 1\n"), .gid_map = Cat("0 ", caller.gid, " 1\n")};
  }
  return {.privileged = true,
          .guest = {*uid, *gid},
          .uid_map = ToThemselves(users),
          .gid_map = ToThemselves(groups)};
}

absl::StatusOr<IdMaps> CurrentIdMaps(uint32_t guest_id) {
  const std::string users = TRY_STATUS(ReadOwnMap("/proc/self/uid_map"));
  const std::string groups = TRY_STATUS(ReadOwnMap("/proc/self/gid_map"));
  IdMaps maps = ChooseIdMaps({geteuid(), getegid()}, users, groups);
  if (guest_id == 0) return maps;
  if (!maps.privileged || !HasId(Ranges(users), guest_id) || !HasId(Ranges(groups), guest_id)) {
    return absl::FailedPreconditionError(Cat("cannot run the guest as the host's user ", guest_id,
                                             ": that takes root, in a namespace that has the id"));
  }
  maps.guest = {guest_id, guest_id};
  return maps;
}

}  // namespace picket::sandbox

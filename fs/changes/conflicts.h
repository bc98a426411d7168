// Whether the host's file at a path is still the one that the guest replaced or removed.
#pragma once

#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "fs/changes/changes.h"

namespace picket::fs::changes {

// As the change time of a base: do not compare it. Removing one hard link changes it for the rest.
inline constexpr Time kAnyChangeTime{};

// The same file, with the same mode, size and modification time.
bool SameButForChangeTime(const Stamp& a, const Stamp& b);

// Borrows the layer, which must not change meanwhile.
class ConflictJudge {
 public:
  explicit ConflictJudge(const Layer& layer);

  // Whether the guest has removed, replaced or moved what the host had at `path`.
  bool GuestDisplaced(std::string_view path) const;
  // No state that an interrupted `apply` leaves behind is a conflict.
  Conflict Judge(const Change& change) const;

 private:
  bool MovedWithDirectory(std::string_view path) const;
  static Conflict JudgeDirectoryMode(const Change& change, const Stamp* base);
  bool IsVersion(const HostFile& file, const Stamp& base) const;

  const Layer& layer_;
  absl::flat_hash_map<std::string_view, const LayerInode*> merged_;  // By origin.
};

}  // namespace picket::fs::changes

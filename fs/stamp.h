// Telling host files, and versions of one file, apart.
#pragma once

#include <sys/stat.h>

#include <compare>
#include <cstdint>
#include <utility>

namespace picket::fs {

struct Time {
  int64_t seconds = 0;
  uint32_t nanoseconds = 0;

  static Time Now();
  static Time Of(const statx_timestamp& time) { return {time.tv_sec, time.tv_nsec}; }
  // NOLINTNEXTLINE(modernize-use-nullptr): it mistakes the 0 in the generated code.
  friend auto operator<=>(const Time&, const Time&) = default;
};

// One file. The birth time (zero where the host keeps none) tells a reused inode number apart.
struct FileId {
  uint64_t device = 0;
  uint64_t inode = 0;
  Time birth;

  static FileId Of(const struct statx& info);
  friend bool operator==(const FileId&, const FileId&) = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const FileId& id) {
    return Hash::combine(std::move(hash), id.device, id.inode);
  }
};

// One version of a file. The default value matches no file.
struct Stamp {
  FileId id;
  uint32_t mode = 0;
  uint64_t size = 0;
  Time modified;
  Time changed;

  static Stamp Of(const struct statx& info);
  friend bool operator==(const Stamp&, const Stamp&) = default;
};

// What to ask of statx for the above.
inline constexpr unsigned kStatxFields = STATX_BASIC_STATS | STATX_BTIME | STATX_MNT_ID;

}  // namespace picket::fs

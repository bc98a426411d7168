// The fast lane's memory: the sentry writes it, and every guest process maps it read-only.
// Freestanding.
//
// It holds answers that the sentry gave a moment ago, so that the loader can give them again
// without a trap. It grants nothing: whatever is missing or old is asked of the sentry.
//
// Nothing watches the host. What was seen there counts for kLease, by the reader's own clock, so
// the bound holds on a sentry that is busy or frozen. What the guest changes is withdrawn first.
//
// `sequence` is odd during a write. A reader may meet torn data before it notices, so it takes
// every index modulo its table's size and bounds every loop.
#pragma once

#include <sys/stat.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace picket::wire::lane {

// Of CLOCK_MONOTONIC.
using Nanoseconds = int64_t;
inline constexpr Nanoseconds kLease = 8'000'000;

// Names one Status for as long as that stands. 0 names none.
using Ticket = uint64_t;

struct Status {
  Ticket ticket;
  Nanoseconds checked_at;
  struct stat file;
  // The rest of what statx gives.
  int64_t born_seconds;
  uint32_t born_nanoseconds;
  int32_t mount_id;
  uint64_t mount_root;
};

// What is known of a file beyond its name and type.
struct Knowledge {
  Ticket ticket;
  uint64_t granted;  // The R_OK, W_OK and X_OK that `access` has allowed under this ticket.
};

// One that the guest may search.
struct Directory {
  uint64_t serial;  // 0 if the slot is free.
  uint64_t parent;
  uint64_t edition;  // Its Names have this, and a new one disowns them all.
  Nanoseconds checked_at;
  Knowledge known;
  uint64_t complete;  // An ASCII name that has no Name does not exist.
};

enum class Kind : uint8_t { kMissing, kDirectory, kSymlink, kOther };

// Followed by the name, then a symlink's target.
struct Name {
  uint64_t edition;
  uint64_t serial;  // Of a directory.
  Knowledge known;  // Of anything else.
  uint32_t next;    // In its bucket: an index into Memory::names, or 0.
  uint16_t target_size;
  uint8_t name_size;
  Kind kind;

  std::string_view name() const { return {reinterpret_cast<const char*>(this + 1), name_size}; }
  std::string_view target() const { return {name().data() + name_size, target_size}; }
};

// What a descriptor stands for, by the numbers that the kernel's own fstat gives it.
struct Opened {
  uint64_t device;
  uint64_t inode;
  Ticket ticket;       // Of a regular file.
  uint64_t directory;  // Of a stand-in: the serial.
  int64_t end;         // Of a stand-in: the cursor after its listing, or 0.
};

// Where a C library makes the calls that the lane answers: see platform/loader/sites.h.
struct Library {
  static constexpr size_t kMaxSites = 58;

  uint64_t device;
  uint64_t inode;
  int64_t size;
  std::array<uint32_t, kMaxSites> sites;  // Offsets in the file; 0 after the last.
};

inline constexpr size_t kMaxTarget = 255;
inline constexpr size_t kDirectories = 2048;
inline constexpr size_t kStatuses = 2048;
inline constexpr size_t kBuckets = 8192;
inline constexpr size_t kNameUnits = 32768;

struct Memory {
  uint64_t sequence;
  Nanoseconds not_before;  // Nothing that was checked earlier counts.
  uint64_t root;           // Its serial.
  uint64_t clock_offset;   // Of clock_gettime in the vDSO.
  std::array<Library, 4> libraries;
  std::array<Opened, 128> opened;
  std::array<Directory, kDirectories> directories;  // By serial.
  std::array<uint32_t, kBuckets> buckets;
  std::array<Status, kStatuses> statuses;  // By ticket.
  // A Name's texts fill the units after it. The spare ones keep a torn Name's within the memory.
  std::array<Name, kNameUnits + 2 * kMaxTarget / sizeof(Name) + 1> names;
};

// Padding would carry the sentry's own memory to the guest.
static_assert(std::has_unique_object_representations_v<Memory>);

// What the sentry tells one address space, in that space's own memory. Each field stands alone.
struct Context {
  static constexpr int64_t kUnknown = -1;

  uint64_t directory;      // The working directory's serial. With 0, no path is answered.
  Nanoseconds not_before;  // When its program was executed.
  int64_t uid, euid, gid, egid;
  uint64_t closed;  // Nothing at all is answered.

  friend bool operator==(const Context&, const Context&) = default;
};

inline size_t BucketOf(uint64_t edition, std::string_view name) {
  uint64_t hash = edition;
  for (const char letter : name) hash = hash * 33 + static_cast<unsigned char>(letter);
  return ((hash ^ edition << 32) * 0x9e3779b97f4a7c15 >> 40) % kBuckets;
}

// The index of a name, or 0. A bucket that the guest has crowded only makes it miss, so `sure`
// says whether all of it was seen.
inline uint32_t FindName(const Memory& memory, uint64_t edition, std::string_view name,
                         bool& sure) {
  constexpr int kMaxSteps = 32;
  uint32_t at = memory.buckets[BucketOf(edition, name)] % kNameUnits;
  for (int step = 0; at != 0 && step < kMaxSteps; ++step) {
    const Name& entry = memory.names[at];
    if (entry.edition == edition && entry.name_size == name.size()) {
      size_t same = 0;
      while (same < name.size() && entry.name().data()[same] == name[same]) ++same;
      if (same == name.size()) return at;
    }
    at = entry.next % kNameUnits;
  }
  sure = at == 0;
  return 0;
}

inline struct statx ToStatx(const Status& status) {
  const struct stat& file = status.file;
  const auto stamp = [](const timespec& time) {
    return statx_timestamp{time.tv_sec, static_cast<uint32_t>(time.tv_nsec)};
  };
  const auto high = [](uint64_t device) { return static_cast<uint32_t>(device >> 8 & 0xfff); };
  const auto low = [](uint64_t device) {
    return static_cast<uint32_t>((device & 0xff) | (device >> 12 & 0xfff00));
  };
  const bool has_birth = status.born_seconds != 0 || status.born_nanoseconds != 0;
  struct statx info {};
  info.stx_mask = STATX_BASIC_STATS | STATX_MNT_ID | (has_birth ? STATX_BTIME : 0);
  info.stx_blksize = file.st_blksize;
  info.stx_attributes_mask = STATX_ATTR_MOUNT_ROOT;
  info.stx_attributes = status.mount_root != 0 ? STATX_ATTR_MOUNT_ROOT : 0;
  info.stx_nlink = file.st_nlink;
  info.stx_uid = file.st_uid;
  info.stx_gid = file.st_gid;
  info.stx_mode = file.st_mode;
  info.stx_ino = file.st_ino;
  info.stx_size = file.st_size;
  info.stx_blocks = file.st_blocks;
  info.stx_atime = stamp(file.st_atim);
  info.stx_btime = {status.born_seconds, status.born_nanoseconds};
  info.stx_ctime = stamp(file.st_ctim);
  info.stx_mtime = stamp(file.st_mtim);
  info.stx_rdev_major = high(file.st_rdev);
  info.stx_rdev_minor = low(file.st_rdev);
  info.stx_dev_major = high(file.st_dev);
  info.stx_dev_minor = low(file.st_dev);
  info.stx_mnt_id = status.mount_id;
  return info;
}

}  // namespace picket::wire::lane

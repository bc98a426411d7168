// A file's metadata, and who may do what with it.
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include <cstdint>
#include <ctime>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "fs/stamp.h"

namespace picket::fs {

// A file in the guest's eyes: its device and inode numbers.
using FileKey = std::pair<uint64_t, uint64_t>;

// As the guest sees them.
struct Attributes {
  mode_t mode = 0;
  uid_t uid = 0;
  gid_t gid = 0;
  uint32_t links = 1;
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t special_device = 0;
  uint64_t size = 0;
  uint64_t blocks = 0;
  uint32_t block_size = 4096;
  Time accessed;
  Time modified;
  Time changed;
  Time born;        // Zero if unknown.
  std::string acl;  // Empty if the mode says all. See fs/acl.h.

  // With the host's own owner.
  static Attributes Of(const struct statx& info);
  FileKey key() const { return {device, inode}; }
};

struct AttributeChange {
  std::optional<mode_t> mode;  // Permissions only.
  std::optional<uid_t> uid;
  std::optional<gid_t> gid;
  timespec accessed{0, UTIME_OMIT};
  timespec modified{0, UTIME_OMIT};

  bool sets_times() const {
    return accessed.tv_nsec != UTIME_OMIT || modified.tv_nsec != UTIME_OMIT;
  }
};

// Who is asking. These are the sentry's own users: the host sees none of them.
struct Credentials {
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;  // Sorted.
  uint64_t capabilities = 0;

  bool Has(int capability) const { return (capabilities >> capability & 1) != 0; }
  bool InGroup(gid_t group) const;
  // Owns the file, or may act as if.
  bool Controls(const Attributes& file) const;
  // `access` is a mask of R_OK, W_OK and X_OK.
  bool Permits(const Attributes& file, int access) const;

  friend bool operator==(const Credentials&, const Credentials&) = default;
};

}  // namespace picket::fs

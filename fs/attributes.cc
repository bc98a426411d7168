#include "fs/attributes.h"

#include <linux/capability.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>

#include "fs/acl.h"

namespace picket::fs {

Attributes Attributes::Of(const struct statx& info) {
  const FileId id = FileId::Of(info);
  return {.mode = info.stx_mode,
          .uid = info.stx_uid,
          .gid = info.stx_gid,
          .links = info.stx_nlink,
          .device = id.device,
          .inode = id.inode,
          .special_device = makedev(info.stx_rdev_major, info.stx_rdev_minor),
          .size = info.stx_size,
          .blocks = info.stx_blocks,
          .block_size = info.stx_blksize,
          .accessed = Time::Of(info.stx_atime),
          .modified = Time::Of(info.stx_mtime),
          .changed = Time::Of(info.stx_ctime),
          .born = id.birth};
}

bool Credentials::InGroup(gid_t group) const {
  return group == gid || std::ranges::binary_search(groups, group);
}

bool Credentials::Controls(const Attributes& file) const {
  return uid == file.uid || Has(CAP_FOWNER);
}

bool Credentials::Permits(const Attributes& file, int access) const {
  const int shift = uid == file.uid ? 6 : (InGroup(file.gid) ? 3 : 0);
  const bool by_list = uid != file.uid && !file.acl.empty() && (file.mode & S_IRWXG) != 0;
  if (by_list ? AclPermits(*this, file, access) : (access & ~(file.mode >> shift) & 7) == 0)
    return true;
  if (S_ISDIR(file.mode)) {
    return Has(CAP_DAC_OVERRIDE) || ((access & W_OK) == 0 && Has(CAP_DAC_READ_SEARCH));
  }
  if (access == R_OK && Has(CAP_DAC_READ_SEARCH)) return true;
  return Has(CAP_DAC_OVERRIDE) && ((access & X_OK) == 0 || (file.mode & 0111) != 0);
}

}  // namespace picket::fs

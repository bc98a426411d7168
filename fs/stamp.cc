#include "fs/stamp.h"

#include <sys/sysmacros.h>

#include <ctime>

namespace picket::fs {

Time Time::Now() {
  timespec now{};
  // The clock that the kernel stamps files with: a finer one would run ahead of them.
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return {now.tv_sec, static_cast<uint32_t>(now.tv_nsec)};
}

FileId FileId::Of(const struct statx& info) {
  const bool has_birth = (info.stx_mask & STATX_BTIME) != 0;
  return {makedev(info.stx_dev_major, info.stx_dev_minor), info.stx_ino,
          has_birth ? Time::Of(info.stx_btime) : Time{}};
}

Stamp Stamp::Of(const struct statx& info) {
  return {FileId::Of(info), info.stx_mode, info.stx_size, Time::Of(info.stx_mtime),
          Time::Of(info.stx_ctime)};
}

}  // namespace picket::fs

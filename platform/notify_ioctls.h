// What Linux 6.6 added to <linux/seccomp.h>.
#pragma once

#include <linux/seccomp.h>
#include <sys/ioctl.h>

namespace picket::platform {

inline constexpr unsigned long kNotifySetFlags = SECCOMP_IOW(4, __u64);
inline constexpr unsigned long kNotifySyncWakeUp = 1;

}  // namespace picket::platform

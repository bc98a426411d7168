// Users and capabilities for probes.
#pragma once

#include <linux/capability.h>
#include <sys/types.h>

#include <cstdint>
#include <vector>

namespace picket::probes {

inline constexpr uid_t kAlice = 1201;
inline constexpr uid_t kBob = 1202;
inline constexpr gid_t kStaff = 1301;
inline constexpr gid_t kGuests = 1302;

constexpr uint64_t Bit(int capability) { return uint64_t{1} << capability; }

// All that a probe has when started by root: no more than root has in a sandbox.
inline constexpr uint64_t kRootCapabilities =
    Bit(CAP_CHOWN) | Bit(CAP_DAC_OVERRIDE) | Bit(CAP_FOWNER) | Bit(CAP_FSETID) | Bit(CAP_KILL) |
    Bit(CAP_SETGID) | Bit(CAP_SETUID) | Bit(CAP_SETPCAP) | Bit(CAP_SYS_CHROOT);

long SetCapabilities(uint64_t effective, uint64_t permitted, uint64_t inheritable);

// Leaves root with kRootCapabilities, also after exec, and no supplementary groups.
void LimitRoot();

// Gives up root for good.
void Become(uid_t user, gid_t group, const std::vector<gid_t>& groups = {});

}  // namespace picket::probes

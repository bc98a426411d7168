#include "tests/probes/harness/identity.h"

#include <grp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/probes/harness/probe.h"

namespace picket::probes {

long SetCapabilities(uint64_t effective, uint64_t permitted, uint64_t inheritable) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  __user_cap_data_struct halves[2];
  for (int half = 0; half < 2; ++half) {
    halves[half] = {.effective = static_cast<uint32_t>(effective >> (32 * half)),
                    .permitted = static_cast<uint32_t>(permitted >> (32 * half)),
                    .inheritable = static_cast<uint32_t>(inheritable >> (32 * half))};
  }
  return syscall(SYS_capset, &header, halves);
}

void LimitRoot() {
  MUST(setgroups(0, nullptr));
  for (int capability = 0; capability < 64; ++capability) {
    if ((kRootCapabilities & Bit(capability)) == 0 && prctl(PR_CAPBSET_READ, capability) == 1) {
      MUST(prctl(PR_CAPBSET_DROP, capability));
    }
  }
  MUST(SetCapabilities(kRootCapabilities, kRootCapabilities, 0));
}

void Become(uid_t user, gid_t group, const std::vector<gid_t>& groups) {
  MUST(setgroups(groups.size(), groups.data()));
  MUST(setresgid(group, group, group));
  MUST(setresuid(user, user, user));
}

}  // namespace picket::probes

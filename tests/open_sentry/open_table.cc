// A table that is wrong about every call, for tests of the wall behind it. Unmarked calls are
// served as ever, so that an ordinary program can start and then make the marked ones.
#include "tests/open_sentry/open_table.h"

#include <linux/filter.h>
#include <linux/seccomp.h>

#include <cstddef>
#include <span>
#include <vector>

namespace picket::test {

// sandbox::CompiledGuestFilter, and what is called in its place.
std::span<const sock_filter> RealFilter(const void* trapping) asm(
    "__real__ZN6picket7sandbox19CompiledGuestFilterERKNS_6sentry8TrappingE");
std::span<const sock_filter> OpenFilter(const void* trapping) asm(
    "__wrap__ZN6picket7sandbox19CompiledGuestFilterERKNS_6sentry8TrappingE");

std::span<const sock_filter> OpenFilter(const void* trapping) {
  static std::vector<sock_filter> program;
  program = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[5])),
             BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, kLetThrough, 0, 1),
             BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const std::span<const sock_filter> real = RealFilter(trapping);
  program.insert(program.end(), real.begin(), real.end());
  return program;
}

}  // namespace picket::test

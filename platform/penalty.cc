#include "platform/penalty.h"

#include <sys/ptrace.h>

#include <csignal>

namespace picket::platform {

Result<> MendTrap(Tid tid) {
  constexpr int kFromSeccomp = 1;  // SYS_SECCOMP.
  siginfo_t info{};
  TRY(Succeeded(ptrace(PTRACE_GETSIGINFO, HostPid(tid), nullptr, &info)));
  if (info.si_code != kFromSeccomp || info.si_syscall < kFirstTrapCall) return Ok{};
  Registers registers = TRY(Registers::Read(tid));
  info.si_syscall -= kFirstTrapCall;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it is the guest's.
  info.si_call_addr = reinterpret_cast<void*>(registers.instruction_pointer());
  registers.SetResult(info.si_syscall);
  TRY(registers.Write(tid));
  return Succeeded(ptrace(PTRACE_SETSIGINFO, HostPid(tid), nullptr, &info));
}

}  // namespace picket::platform

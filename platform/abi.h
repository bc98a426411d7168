// All that the platform knows of x86-64: its registers and its system call convention.
#pragma once

#include <elf.h>
#include <linux/audit.h>
#include <sys/user.h>

#include <cstdint>

#include "base/result.h"
#include "platform/call.h"

namespace picket::platform {

inline constexpr uint64_t kPageSize = 4096;
inline constexpr uint64_t kAddressSpaceEnd = uint64_t{1} << 47;
inline constexpr uint16_t kElfMachine = EM_X86_64;
inline constexpr const char* kMachineName = "x86_64";
inline constexpr uint32_t kAuditArchitecture = AUDIT_ARCH_X86_64;
inline constexpr uint16_t kSyscallInstruction = 0x050f;

// The sets that PTRACE_GETREGSET offers a guest.
inline bool IsRegisterSet(uint64_t type) {
  return type == NT_PRSTATUS || type == NT_FPREGSET || type == NT_X86_XSTATE;
}

// Results that the kernel turns into a restart or EINTR on the way back to user space. A signal
// handler makes them EINTR unless it has SA_RESTART, never, and always, in this order.
inline constexpr int64_t kRestartIfAsked = -512;    // ERESTARTSYS
inline constexpr int64_t kRestartAlways = -513;     // ERESTARTNOINTR
inline constexpr int64_t kRestartUnhandled = -514;  // ERESTARTNOHAND
inline bool IsRestart(int64_t result) { return result <= kRestartIfAsked && result >= -516; }
inline bool IsError(int64_t result) { return result < 0 && result > -4096; }

// The registers of a thread in a ptrace stop.
class Registers {
 public:
  static Result<Registers> Read(Tid tid);
  Result<> Write(Tid tid) const;

  // The number is -1 outside a system call.
  Call call() const {
    return {static_cast<int>(raw_.orig_rax),
            {raw_.rdi, raw_.rsi, raw_.rdx, raw_.r10, raw_.r8, raw_.r9}};
  }
  int64_t result() const { return static_cast<int64_t>(raw_.rax); }
  uint64_t instruction_pointer() const { return raw_.rip; }
  uint64_t stack_pointer() const { return raw_.rsp; }
  const user_regs_struct& raw() const { return raw_; }
  // Where `size` bytes may be put on the thread's stack: past the red zone, as a signal frame is.
  uint64_t FreeStack(uint64_t size) const { return (raw_.rsp - 128 - size) & ~uint64_t{7}; }

  // At the entry of a call: makes it another.
  void SetCall(const Call& call);
  void SetResult(int64_t result) { raw_.rax = result; }
  void Jump(uint64_t address) { raw_.rip = address; }
  // Makes the call return `result`, without running or restarting.
  void Skip(int64_t result);
  // Makes the thread issue `call` from the system call instruction at `address`.
  void Issue(uint64_t address, const Call& call);
  // Makes the thread run the function at `address`, on another stack.
  void Invoke(uint64_t address, uint64_t stack, uint64_t first, uint64_t second);
  // As at the end of an execve.
  void StartProgram(uint64_t entry, uint64_t stack);

 private:
  user_regs_struct raw_{};
};

}  // namespace picket::platform

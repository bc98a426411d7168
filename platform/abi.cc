#include "platform/abi.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>

namespace picket::platform {
namespace {

constexpr uint64_t kTrapFlag = 1U << 8;
constexpr uint64_t kDirectionFlag = 1U << 10;

}  // namespace

Result<Registers> Registers::Read(Tid tid) {
  Registers registers;
  TRY(Succeeded(ptrace(PTRACE_GETREGS, HostPid(tid), nullptr, &registers.raw_)));
  return registers;
}

Result<> Registers::Write(Tid tid) const {
  return Succeeded(ptrace(PTRACE_SETREGS, HostPid(tid), nullptr, &raw_));
}

void Registers::SetCall(const Call& call) {
  raw_.orig_rax = call.number;
  raw_.rdi = call.args[0];
  raw_.rsi = call.args[1];
  raw_.rdx = call.args[2];
  raw_.r10 = call.args[3];
  raw_.r8 = call.args[4];
  raw_.r9 = call.args[5];
}

void Registers::Skip(int64_t result) {
  raw_.orig_rax = -1;
  raw_.rax = result;
}

void Registers::Issue(uint64_t address, const Call& call) {
  SetCall(call);
  Skip(call.number);
  raw_.rip = address;
  raw_.eflags &= ~(kTrapFlag | kDirectionFlag);
}

void Registers::Invoke(uint64_t address, uint64_t stack, uint64_t first, uint64_t second) {
  Issue(address, {.args = {first, second}});
  raw_.rsp = stack;
}

void Registers::StartProgram(uint64_t entry, uint64_t stack) {
  raw_ = {.orig_rax = SYS_execve,
          .rip = entry,
          .cs = raw_.cs,
          .eflags = raw_.eflags,
          .rsp = stack,
          .ss = raw_.ss};
}

}  // namespace picket::platform

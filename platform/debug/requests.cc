// A debugger's requests on a thread that it traces.

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "platform/debug/debuggers.h"
#include "platform/guest_memory.h"
#include "platform/stop_queue.h"

namespace picket::platform {
namespace {

// More than the largest set of registers, the XSAVE area.
constexpr size_t kMaxRegisterSet = size_t{64} << 10;

Result<> Pass(int request, Tid tid, uint64_t address, uint64_t data) {
  return Succeeded(syscall(SYS_ptrace, request, HostPid(tid), address, data));
}

// For a request whose data is a buffer of `size` bytes, which it fills.
Result<> PassOut(int request, Tid tid, uint64_t address, GuestMemory memory, uint64_t data,
                 size_t size) {
  std::vector<std::byte> buffer(size);
  TRY(Pass(request, tid, address, reinterpret_cast<uint64_t>(buffer.data())));
  return memory.WriteExact(data, buffer);
}

Result<> PassIn(int request, Tid tid, uint64_t address, GuestMemory memory, uint64_t data,
                size_t size) {
  std::vector<std::byte> buffer(size);
  TRY(memory.ReadExact(data, buffer));
  return Pass(request, tid, address, reinterpret_cast<uint64_t>(buffer.data()));
}

Result<> PassRegisterSet(int request, Tid tid, uint64_t type, GuestMemory memory,
                         GuestPtr<iovec> vector) {
  iovec theirs = TRY(memory.Read(vector));
  if (!IsRegisterSet(type)) return Errno{EINVAL};
  const auto address = reinterpret_cast<uint64_t>(theirs.iov_base);
  std::vector<std::byte> buffer(std::min(theirs.iov_len, kMaxRegisterSet));
  if (request == PTRACE_SETREGSET) TRY(memory.ReadExact(address, buffer));
  iovec ours{buffer.data(), buffer.size()};
  TRY(Pass(request, tid, type, reinterpret_cast<uint64_t>(&ours)));
  if (request == PTRACE_GETREGSET) {
    TRY(memory.WriteExact(address, std::span(buffer).first(ours.iov_len)));
  }
  theirs.iov_len = ours.iov_len;
  return memory.Write(vector, theirs);
}

// Those about the thread's memory and registers, which the kernel answers as well as ever.
Result<> PassOn(int request, Tid tid, uint64_t address, GuestMemory memory, uint64_t data) {
  switch (request) {
    case PTRACE_PEEKTEXT:
    case PTRACE_PEEKDATA:
    case PTRACE_PEEKUSER:
    case PTRACE_GETSIGMASK:
      return PassOut(request, tid, address, memory, data, sizeof(uint64_t));
    case PTRACE_POKETEXT:
    case PTRACE_POKEDATA:
    case PTRACE_POKEUSER:
      return Pass(request, tid, address, data);
    case PTRACE_SETSIGMASK:
      return PassIn(request, tid, address, memory, data, sizeof(uint64_t));
    case PTRACE_GETREGS:
      return PassOut(request, tid, 0, memory, data, sizeof(user_regs_struct));
    case PTRACE_SETREGS:
      return PassIn(request, tid, 0, memory, data, sizeof(user_regs_struct));
    case PTRACE_GETFPREGS:
      return PassOut(request, tid, 0, memory, data, sizeof(user_fpregs_struct));
    case PTRACE_SETFPREGS:
      return PassIn(request, tid, 0, memory, data, sizeof(user_fpregs_struct));
    case PTRACE_GETREGSET:
    case PTRACE_SETREGSET:
      return PassRegisterSet(request, tid, address, memory, {data});
    default:
      return Errno{EIO};
  }
}

// Whether the next thing that a stopped thread does is to make a system call.
bool IsAboutToCall(Tid tid) {
  const Result<Registers> registers = Registers::Read(tid);
  if (!registers.ok()) return false;
  if (registers->call().number >= 0 && IsRestart(registers->result())) return true;
  const Result<uint16_t> code =
      GuestMemory(tid).Read(GuestPtr<uint16_t>{registers->instruction_pointer()});
  return code.ok() && *code == kSyscallInstruction;
}

bool IsStopSignal(int signal) {
  return signal == SIGSTOP || signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

}  // namespace

Result<> Debuggers::CheckOptions(uint64_t options) {
  if ((options & ~uint64_t{PTRACE_O_MASK}) != 0) return Errno{EINVAL};
  if ((options & PTRACE_O_SUSPEND_SECCOMP) != 0) return Errno{EPERM};
  return Ok{};
}

Result<int64_t> Debuggers::Request(Tid debugger, Tid tid, int request, uint64_t address,
                                   uint64_t data) {
  if (!Traces(tid) || tracees_.at(tid).debugger != debugger) return Errno{ESRCH};
  Tracee& tracee = tracees_.at(tid);
  if (request == PTRACE_GET_SYSCALL_INFO && tracee.halt) {
    return CallInfo(tid, *tracee.halt, GuestMemory(debugger), address, data);
  }
  TRY(Obey(tracee, request, address, data));
  return int64_t{0};
}

Result<> Debuggers::Obey(Tracee& tracee, int request, uint64_t address, uint64_t data) {
  const Tid tid = tracee.tid;
  if (request == PTRACE_KILL) return Succeeded(kill(HostPid(tid), SIGKILL));
  if (request == PTRACE_INTERRUPT) {
    if (!tracee.seized()) return Errno{EIO};
    tracee.wants_trap = true;
    if (!tracee.halt) Interrupt(tid);
    return Ok{};
  }
  if (!tracee.halt) return Errno{ESRCH};

  const GuestMemory memory(tracee.debugger);
  switch (request) {
    case PTRACE_CONT:
    case PTRACE_SYSCALL:
    case PTRACE_SINGLESTEP:
    case PTRACE_DETACH:
      return Resume(tracee, request, data);
    case PTRACE_LISTEN:
      return Listen(tracee);
    case PTRACE_SETOPTIONS:
      TRY(CheckOptions(data));
      tracee.options = data;
      return Ok{};
    case PTRACE_GETEVENTMSG:
      return memory.Write(GuestPtr<uint64_t>{data}, tracee.halt->message);
    case PTRACE_GETSIGINFO:
      return memory.Write(GuestPtr<siginfo_t>{data}, TRY(SignalInfo(tracee, *tracee.halt)));
    case PTRACE_SETSIGINFO:
      if (tracee.halt->kind != Halt::Kind::kSignal) return Errno{EINVAL};
      return PassIn(request, tid, 0, memory, data, sizeof(siginfo_t));
    default:
      return PassOn(request, tid, address, memory, data);
  }
}

Debuggers::Halt Debuggers::EndHalt(Tracee& tracee) {
  Halt halt = std::exchange(tracee.halt, std::nullopt).value_or(Halt{});
  waits_.Resumed(tracee.tid);
  Publish(tracee);
  return halt;
}

Result<> Debuggers::Resume(Tracee& tracee, int request, uint64_t data) {
  if (data >= NSIG) return Errno{EIO};
  const auto signal = static_cast<int>(data);
  const Tid tid = tracee.tid;
  const Halt halt = EndHalt(tracee);
  using Kind = Halt::Kind;

  tracee.defies_group_stop |= halt.kind == Kind::kGroupStop;
  if (signal != 0 &&
      (halt.kind == Kind::kEntry || halt.kind == Kind::kExit || halt.kind == Kind::kStep)) {
    Signal(tracee, signal);
  }
  if (IsStopSignal(signal)) {
    for (auto& [other_tid, other] : tracees_)
      other.defies_group_stop &= other.process != tracee.process;
  }
  tracee.pace = request == PTRACE_SYSCALL ? Pace::kCalls : Pace::kFree;
  if (request == PTRACE_SINGLESTEP) {
    // The sentry may make the thread run more than the call's one instruction.
    const bool in_call = halt.kind == Kind::kEntry ||
                         (halt.kind == Kind::kEvent && halt.code >> 8 != PTRACE_EVENT_STOP);
    tracee.pace =
        in_call || (signal == 0 && IsAboutToCall(tid)) ? Pace::kStepOverCall : Pace::kSteps;
  }
  if (request == PTRACE_DETACH) {
    waits_.Remove(tid);
    Remove(tid);
    Interrupt(tid);  // To join a group stop again.
  }
  halt.then({.signal = halt.kind == Kind::kSignal ? signal : 0});
  return Ok{};
}

Result<> Debuggers::Listen(Tracee& tracee) {
  if (!tracee.halt || tracee.halt->code >> 8 != PTRACE_EVENT_STOP) return Errno{EIO};
  tracee.listening = true;
  EndHalt(tracee).then({.listen = true});
  return Ok{};
}

Result<siginfo_t> Debuggers::SignalInfo(const Tracee& tracee, const Halt& halt) {
  siginfo_t info{};
  if (halt.kind == Halt::Kind::kSignal) {
    TRY(Pass(PTRACE_GETSIGINFO, tracee.tid, 0, reinterpret_cast<uint64_t>(&info)));
    return info;
  }
  if (halt.kind == Halt::Kind::kGroupStop && !tracee.seized()) return Errno{EINVAL};
  info.si_signo = halt.code & 0x7f;
  if (halt.kind == Halt::Kind::kStep) {
    info.si_code = TRAP_BRKPT;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it is the guest's.
    info.si_addr = reinterpret_cast<void*>(TRY(Registers::Read(tracee.tid)).instruction_pointer());
  } else {
    info.si_code = halt.code;
    info.si_pid = tracee.number;
    info.si_uid = tracee.user;
  }
  return info;
}

Result<int64_t> Debuggers::CallInfo(Tid tid, const Halt& halt, GuestMemory memory, uint64_t size,
                                    uint64_t out) {
  const Registers registers = TRY(Registers::Read(tid));
  __ptrace_syscall_info info;
  std::memset(&info, 0, sizeof info);
  info.arch = kAuditArchitecture;
  info.instruction_pointer = registers.instruction_pointer();
  info.stack_pointer = registers.stack_pointer();
  size_t filled = offsetof(__ptrace_syscall_info, entry);
  // As on Linux, only with PTRACE_O_TRACESYSGOOD.
  if (halt.code == (SIGTRAP | 0x80) && halt.kind == Halt::Kind::kEntry) {
    info.op = PTRACE_SYSCALL_INFO_ENTRY;
    info.entry.nr = registers.call().number;
    std::ranges::copy(registers.call().args, info.entry.args);
    filled += sizeof info.entry;
  } else if (halt.code == (SIGTRAP | 0x80)) {
    info.op = PTRACE_SYSCALL_INFO_EXIT;
    info.exit.rval = registers.result();
    info.exit.is_error = IsError(registers.result()) ? 1 : 0;
    filled += sizeof info.exit.rval + sizeof info.exit.is_error;
  }
  TRY(memory.WriteExact(out, std::as_bytes(std::span(&info, 1)).first(std::min(size, filled))));
  return static_cast<int64_t>(filled);
}

}  // namespace picket::platform

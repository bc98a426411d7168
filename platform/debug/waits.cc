#include "platform/debug/waits.h"

#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>

#include "platform/guest_memory.h"
#include "platform/stopped_thread.h"
#include "platform/thread_facts.h"

namespace picket::platform {
namespace {

constexpr int kCoreFlag = 0x80;
constexpr idtype_t kByPidfd = static_cast<idtype_t>(3);

siginfo_t ChildInfo(pid_t number, uid_t user, int status) {
  siginfo_t info{};
  info.si_signo = SIGCHLD;
  info.si_pid = number;
  info.si_uid = user;
  if (WIFSTOPPED(status)) {
    info.si_code = CLD_TRAPPED;
    info.si_status = status >> 8;
  } else if (WIFEXITED(status)) {
    info.si_code = CLD_EXITED;
    info.si_status = WEXITSTATUS(status);
  } else {
    info.si_code = WCOREDUMP(status) ? CLD_DUMPED : CLD_KILLED;
    info.si_status = WTERMSIG(status);
  }
  return info;
}

}  // namespace

// Wakes a parked wait to look again.
class Waits::Alarm final : public Ticket {
 public:
  Alarm(Tid tid, Steer again) : tid_(tid), again_(std::move(again)) {}

  void Ring() {
    if (!std::exchange(rung_, true)) Interrupt(tid_);
  }

  bool ready() const override { return rung_; }

  // Before any signal counts, as on Linux: the one that woke it is often about the same child.
  std::optional<Outcome> Redeem() override { return std::move(again_); }

 private:
  Tid tid_;
  Steer again_;
  bool rung_ = false;
};

// Either call's arguments.
struct Waits::Request {
  Request(const ThreadInfo& thread, const Call& made)
      : call(made), is_waitid(made.number == SYS_waitid) {
    const auto& args = call.args;
    options = static_cast<int>(args[is_waitid ? 3 : 2]);
    out = args[is_waitid ? 2 : 1];
    usage = {args[is_waitid ? 4 : 3]};
    id = static_cast<pid_t>(args[is_waitid ? 1 : 0]);
    constexpr int kCommon = WNOHANG | WSTOPPED | WCONTINUED | __WNOTHREAD | __WCLONE | __WALL;
    if (is_waitid) {
      kind = static_cast<idtype_t>(args[0]);
      valid = (options & ~(kCommon | WEXITED | WNOWAIT)) == 0 &&
              (options & (WEXITED | WSTOPPED | WCONTINUED)) != 0;
    } else {
      kind = id > 0 ? P_PID : (id == -1 ? P_ALL : P_PGID);
      valid = (options & ~kCommon) == 0 && id != INT32_MIN;
      id = valid ? std::abs(id) : 0;
      options |= WEXITED;
    }
    if (kind == P_PGID && id == 0) id = GuestGroupOf(thread.tid);
    if (kind == kByPidfd) {
      const Result<Tid> subject = SubjectOfPidfd(thread.tid, GuestFd{id});
      kind = P_PID;
      id = subject.ok() ? GuestNumberOf(*subject) : 0;
    }
  }

  bool Names(const Ward& ward, Tid caller) const {
    if (!valid || ((options & __WNOTHREAD) != 0 && ward.debugger != caller)) return false;
    if (ward.ended && (options & WEXITED) == 0) return false;
    if (kind == P_PGID)
      return id == (ward.group_at_end ? *ward.group_at_end : GuestGroupOf(ward.tid));
    return kind == P_ALL || (kind == P_PID && id == ward.number);
  }

  Call call;
  bool is_waitid;
  bool valid = false;
  idtype_t kind = P_ALL;
  pid_t id = 0;
  int options = 0;
  uint64_t out = 0;  // Of the status, or of the siginfo_t.
  GuestPtr<rusage> usage;
};

bool Waits::Takes(Tid process, const Call& call) const {
  return Serves(process) && (call.number == SYS_wait4 || call.number == SYS_waitid);
}

Outcome Waits::Answer(const ThreadInfo& thread, const Call& call) {
  return Steer{[=, this](StoppedThread& caller) { return Try(thread, caller, call, false); }};
}

Outcome Waits::Try(const ThreadInfo& thread, StoppedThread& caller, const Call& call, bool woken) {
  const Request request(thread, call);
  bool named = false;
  if (const auto waiter = waiters_.find(thread.process); waiter != waiters_.end()) {
    std::list<Ward>& wards = waiter->second.wards;
    for (auto ward = wards.begin(); ward != wards.end(); ++ward) {
      if ((named && !ward->status) || !request.Names(*ward, thread.tid)) continue;
      if (ward->status) return Return{TRY(Report(thread.process, ward, thread.tid, request))};
      named = true;
    }
  }
  const Result<int64_t> child = AskKernel(thread.process, caller, request);
  if (!child.ok() && !(child.Is(ECHILD) && named)) return child.error();
  if (child.ok() && *child != 0) return Return{request.is_waitid ? 0 : *child};
  if ((request.options & WNOHANG) != 0) return Return{0};
  if (woken) return Return{kRestartIfAsked};

  auto alarm = std::make_shared<Alarm>(thread.tid, Steer{[=, this](StoppedThread& again) {
                                         return Try(thread, again, call, true);
                                       }});
  std::erase_if(alarms_, [](const auto& other) { return other.expired(); });
  alarms_.push_back(alarm);
  return Park{std::move(alarm)};
}

Result<int64_t> Waits::Report(Tid process, std::list<Ward>::iterator ward, Tid caller,
                              const Request& request) {
  const Ward told = *ward;
  const int status = told.status.value_or(0);
  if ((request.options & WNOWAIT) == 0) {
    std::list<Ward>& wards = waiters_.at(process).wards;
    ward->status.reset();
    wards.splice(wards.end(), wards, ward);  // So that a busy thread cannot starve the others.
    if (told.ended) {
      wards.erase(ward);
      --unheard_ends_;
      Tidy(process);
    }
  }
  const GuestMemory memory(caller);
  if (!request.usage.null()) TRY(memory.Write(request.usage, {}));
  if (request.out != 0) {
    TRY(request.is_waitid ? memory.Write(GuestPtr<siginfo_t>{request.out},
                                         ChildInfo(told.number, told.user, status))
                          : memory.Write(GuestPtr<int>{request.out}, status));
  }
  return int64_t{request.is_waitid ? 0 : told.number};
}

// Makes the call itself, without blocking. Returns the child's number, or 0.
// NOLINTNEXTLINE(misc-no-recursion): once for each stopped child.
Result<int64_t> Waits::AskKernel(Tid process, StoppedThread& caller, const Request& request) {
  const GuestMemory memory(caller.tid());
  const uint64_t out = request.out != 0 ? request.out : caller.FreeStack(sizeof(siginfo_t));
  Call call = request.call;
  call.args[request.is_waitid ? 2 : 1] = out;
  call.args[request.is_waitid ? 3 : 2] |= WNOHANG;
  auto child = static_cast<pid_t>(TRY(caller.Run(call)));
  if (request.is_waitid) child = TRY(memory.Read(GuestPtr<siginfo_t>{out})).si_pid;

  const auto waiter = waiters_.find(process);
  if (child == 0 || waiter == waiters_.end()) return int64_t{child};
  const GuestPtr<int> word{out + (request.is_waitid ? offsetof(siginfo_t, si_code) : 0)};
  const int told = TRY(memory.Read(word));
  // A tracee's stops are ours to report.
  if ((request.is_waitid ? told == CLD_STOPPED : WIFSTOPPED(told)) &&
      (request.options & WNOWAIT) == 0 &&
      std::ranges::count(waiter->second.wards, child, &Ward::number) > 0) {
    return AskKernel(process, caller, request);
  }
  if (!waiter->second.dumped.contains(child)) return int64_t{child};
  if ((request.options & WNOWAIT) == 0) waiter->second.dumped.erase(child);
  Tidy(process);
  if (request.is_waitid ? told == CLD_KILLED : WIFSIGNALED(told)) {
    TRY(memory.Write(word, request.is_waitid ? int{CLD_DUMPED} : told | kCoreFlag));
  }
  return int64_t{child};
}

void Waits::Add(Tid process, Tid debugger, const ThreadInfo& thread, uid_t user) {
  const Tid tid = thread.tid;
  std::list<Ward>& wards = waiters_[process].wards;
  places_[tid] = {process, wards.insert(wards.end(), {tid, debugger, GuestNumberOf(tid), user})};
  wards.back().is_child = tid == thread.process && ParentOf(tid) == process;
}

void Waits::Stopped(Tid tid, int code) {
  const auto [process, ward] = places_.at(tid);
  ward->status = W_STOPCODE(code);
  Announce(process, *ward);
}

bool Waits::Resumed(Tid tid) { return !std::exchange(places_.at(tid).ward->status, std::nullopt); }

void Waits::Exiting(Tid tid, bool is_leader) {
  const auto [process, ward] = places_.at(tid);
  ward->status.reset();
  ward->is_child = is_leader && ParentOf(tid) == process;
  ward->group_at_end = GuestGroupOf(tid);
}

void Waits::Ended(Tid tid, int wait_status) {
  const auto [process, ward] = places_.at(tid);
  if (ward->is_child || unheard_ends_ >= kMaxUnheardEnds) return Remove(tid);
  places_.erase(tid);
  ++unheard_ends_;
  ward->ended = true;
  ward->status = wait_status;
  Announce(process, *ward);
}

void Waits::Remove(Tid tid) {
  const Place place = places_.extract(tid).mapped();
  waiters_.at(place.process).wards.erase(place.ward);
  Tidy(place.process);
  RingAll();
}

void Waits::Renumber(Tid former, Tid leader) {
  if (const auto moved = places_.extract(former)) {
    Ward& ward = *moved.mapped().ward;
    ward.tid = leader;
    ward.number = GuestNumberOf(leader);
    ward.is_child = ParentOf(leader) == moved.mapped().process;
    places_[leader] = moved.mapped();
  }
  if (!Serves(leader)) return;
  for (Ward& ward : waiters_.at(leader).wards) ward.debugger = leader;
}

void Waits::OnDebuggerEnd(Tid process, Tid debugger) {
  if (!Serves(process)) return;
  unheard_ends_ -= std::erase_if(waiters_.at(process).wards, [debugger](const Ward& ward) {
    return ward.ended && ward.debugger == debugger;
  });
  Tidy(process);
}

void Waits::DumpedCore(Tid parent, Tid child) {
  waiters_[parent].dumped[GuestNumberOf(child)] = child;
}

void Waits::OnChange(Tid tid) {
  RingAll();
  std::vector<Tid> done;
  for (auto& [process, waiter] : waiters_) {
    // Nobody will wait for one whose parent has gone, or ignores SIGCHLD.
    absl::erase_if(waiter.dumped, [&, parent = process](const auto& entry) {
      return (tid == parent || tid == entry.second) && ParentOf(entry.second) != parent;
    });
    if (waiter.wards.empty() && waiter.dumped.empty()) done.push_back(process);
  }
  for (const Tid process : done) waiters_.erase(process);
}

Result<> Waits::MendSignal(const ThreadInfo& thread) {
  if (!Serves(thread.process)) return Ok{};
  Waiter& waiter = waiters_.at(thread.process);
  siginfo_t info{};
  TRY(Succeeded(ptrace(PTRACE_GETSIGINFO, HostPid(thread.tid), nullptr, &info)));
  if (info.si_code == SI_USER && info.si_pid == 0 && waiter.signal) {
    info = *waiter.signal;
  } else if (info.si_code == CLD_KILLED && waiter.dumped.contains(info.si_pid)) {
    info.si_code = CLD_DUMPED;
  }
  return Succeeded(ptrace(PTRACE_SETSIGINFO, HostPid(thread.tid), nullptr, &info));
}

void Waits::Announce(Tid process, const Ward& ward) {
  siginfo_t info = ChildInfo(ward.number, ward.user, ward.status.value_or(0));
  if (info.si_code == CLD_TRAPPED) info.si_status &= 0x7f;
  waiters_.at(process).signal = info;
  kill(HostPid(process), SIGCHLD);
  RingAll();
}

void Waits::RingAll() {
  for (const auto& weak : std::exchange(alarms_, {})) {
    if (const std::shared_ptr<Alarm> alarm = weak.lock()) alarm->Ring();
  }
}

void Waits::Tidy(Tid process) {
  const Waiter& waiter = waiters_.at(process);
  if (waiter.wards.empty() && waiter.dumped.empty()) waiters_.erase(process);
}

}  // namespace picket::platform

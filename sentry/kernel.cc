#include "sentry/kernel.h"

#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "base/event_loop.h"
#include "base/strings.h"
#include "netstack/stack.h"
#include "platform/thread_facts.h"
#include "sentry/command_guard.h"
#include "sentry/core_dump.h"
#include "sentry/evidence.h"
#include "sentry/follow_copies.h"
#include "sentry/ipc/ipc.h"
#include "sentry/lane/lane.h"
#include "sentry/sweep.h"
#include "sentry/table/table.h"

namespace picket::sentry {
namespace {

constexpr size_t kMaxBorrowers = 128;
// A guest that opens few files or sockets would otherwise keep the notes of closed ones, and the
// space of removed ones, for hours.
constexpr absl::Duration kSweepInterval = absl::Seconds(10);
// For one that holds many: some 500 times what a look takes. A sweep's own time would not do, since
// that grows with all that there is to free, and so with the wait before it.
constexpr absl::Duration kIntervalPerLook = absl::Milliseconds(2);

Outcome RuleOn(Task& task, const SyscallRow* row, const platform::Call& call) {
  if (row == nullptr) return Errno{ENOSYS};
  if (row->only_if != nullptr && !row->only_if->Matches(call)) return row->error;
  if (row->IsDirect(call)) return platform::Continue{};
  if (row->handler.invoke == nullptr) return row->error;
  Outcome outcome = row->handler.invoke(task, call);
  // No handler can let through what its row keeps from the host.
  const auto* proceed = std::get_if<platform::Continue>(&outcome);
  if (proceed != nullptr && !proceed->instead && !row->ReachesHost()) return Errno{ENOSYS};
  return outcome;
}

bool IsRunning(const Task& task, const std::string& program) {
  struct stat running {};
  struct stat wanted {};
  return stat(Cat(task.ProcPath(), "exe").c_str(), &running) == 0 &&
         stat(program.c_str(), &wanted) == 0 && running.st_dev == wanted.st_dev &&
         running.st_ino == wanted.st_ino;
}

}  // namespace

Kernel::Kernel(KernelConfig config, fs::View& view, platform::Platform& platform)
    : config_(std::move(config)),
      view_(view),
      platform_(platform),
      ipc_(std::make_shared<Ipc>(config_.sysctls)),
      open_files_(std::move(config_.stand_ins)),
      sweep_at_(MonotonicNow() + kSweepInterval) {
  view_.host().on_renumbered = std::bind_front(&OpenFiles::Renumber, &open_files_);
  if (!config_.fast_lane) return;
  // Every call works without it, as on a host that has no vDSO.
  if (auto lane = FastLane::Create(view_, open_files_); lane.ok()) lane_ = lane->release();
}

Kernel::Lock::Lock(Kernel& kernel) : lock_(&kernel.mu_) { kernel.view_.host().BeginCall(); }

void Kernel::SetInit(Tid tid, bool is_command) {
  init_ = tid;
  if (is_command) command_ = tid;
}

Task& Kernel::AddTask(Tid tid, Identity identity, FsContext context) {
  tasks_[tid] = std::make_shared<Task>(*this, tid, std::move(identity), std::move(context));
  current_ = tasks_[tid].get();
  return *current_;
}

void Kernel::SignalCommand(int signal, bool whole_group) {
  const Task* command = command_ ? Find(*command_) : nullptr;
  if (command == nullptr) {
    if (signal > 0 && signal < NSIG) early_signals_[signal] = whole_group;
    return;
  }
  const pid_t pid = platform::HostPid(*command_);
  const pid_t group = whole_group ? getpgid(pid) : -1;
  kill(group > 1 ? -group : pid, signal);
}

Task* Kernel::Find(Tid tid) {
  const auto found = tasks_.find(tid);
  return found == tasks_.end() ? nullptr : found->second.get();
}

Task* Kernel::FindByGuestTid(pid_t guest_tid) {
  if (current_ != nullptr && current_->guest_tid() == guest_tid) return current_;
  for (const auto& [tid, task] : tasks_) {
    if (task->guest_tid() == guest_tid) return task.get();
  }
  return nullptr;
}

bool Kernel::MayName(pid_t guest_tid) {
  if (config_.rows != Rows::kLandlock) return true;
  const Tid tid{guest_tid};
  return Find(tid) != nullptr || Find(platform::ParentOf(tid)) != nullptr;
}

std::vector<Task*> Kernel::OnePerFileTable() {
  std::vector<Task*> chosen;
  for (const auto& [tid, task] : tasks_) {
    // Not the leader if there is another: it stays listed after it has exited.
    const std::set<Tid>& users = task->file_table().users;
    const bool skip_last = users.size() > 1 && *users.rbegin() == task->process().leader;
    if (tid == (skip_last ? *users.begin() : *users.rbegin())) chosen.push_back(task.get());
  }
  return chosen;
}

Result<OwnedFd> Kernel::Borrow(const Task& task, GuestFd fd) {
  auto found = borrowers_.find(task.tid());
  if (found == borrowers_.end()) {
    if (borrowers_.size() >= kMaxBorrowers) borrowers_.clear();
    const Tid leader = task.process().leader;
    const Tid stand_by = task.file_table().users.contains(leader) ? leader : task.tid();
    platform::Borrower made = TRY(platform::Borrower::For(task.tid(), stand_by));
    found = borrowers_.emplace(task.tid(), std::move(made)).first;
  }
  return found->second.Borrow(fd);
}

Outcome Kernel::OnCall(Tid tid, const platform::Call& call) {
  const Lock lock(*this);
  const auto found = tasks_.find(tid);
  if (found == tasks_.end()) return Errno{ESRCH};  // Killed since it made the call.
  const std::shared_ptr<Task> task = found->second;
  current_ = task.get();
  if (const absl::Time now = view_.host().call_began();
      open_files_.WantsSweep() || now > sweep_at_) {
    const size_t looks = SweepOpenFiles(*this);
    network().Sweep();
    sweep_at_ = now + std::max(kSweepInterval, kIntervalPerLook * looks);
  }

  const SyscallRow* row = FindRow(call.number, config_.rows);
  const absl::Time started = observer().Begin(*task, row, call);
  Outcome outcome = FollowCopies(*this, RuleOn(*task, row, call));
  if (std::exchange(task->context_changed, false) && lane_ != nullptr)
    lane_->Update(*task->space());
  observer().Handled(row, started);
  current_ = nullptr;
  return outcome;
}

void Kernel::OnResult(Tid tid, int64_t result) {
  const Lock lock(*this);
  if (Task* task = Find(tid)) observer().End(*task, result);
}

void Kernel::OnClone(Tid parent, Tid child, uint64_t flags) {
  const Lock lock(*this);
  tasks_[child] = std::make_shared<Task>(*tasks_.at(parent), child, flags);
  if (lane_ != nullptr) lane_->OnClone(*tasks_[parent], *tasks_[child]);
  observer().Began(*tasks_[child]);
  evidence().OnClone(*tasks_[parent], *tasks_[child]);
  if (config_.commands != nullptr) config_.commands->OnClone(parent, child);
  if (command_) return;
  command_ = child;
  for (const auto& [signal, whole_group] : std::exchange(early_signals_, {})) {
    SignalCommand(signal, false);
  }
}

void Kernel::OnExec(Tid former, Tid leader) {
  const Lock lock(*this);
  std::shared_ptr<Task> task = std::move(tasks_.extract(former).mapped());
  tasks_.erase(leader);
  if (former != leader) {
    borrowers_.erase(former);
    borrowers_.erase(leader);
  }
  task->OnExec(leader);
  tasks_[leader] = std::move(task);
  Task& execed = *tasks_[leader];
  // The kernel reads the loader's path from the guest's memory, and Landlock lets a memfd be run.
  if (!config_.loader.empty() && !IsRunning(execed, config_.loader))
    kill(platform::HostPid(leader), SIGKILL);
  current_ = &execed;  // Judging a command walks paths, and a denial there needs a task.
  if (config_.commands == nullptr || config_.commands->OnExec(execed, former)) {
    evidence().OnExec(execed, former);
  }
  current_ = nullptr;
}

void Kernel::OnExit(Tid tid, int wait_status) {
  const Lock lock(*this);
  if (Task* task = Find(tid)) {
    observer().Ended(*task, wait_status);
    evidence().OnExit(*task, wait_status);
  }
  if (config_.commands != nullptr) config_.commands->OnExit(tid);
  ipc_->semaphores().OnExit(tid);
  if (current_ == Find(tid)) current_ = nullptr;
  tasks_.erase(tid);
  borrowers_.erase(tid);
  if (tid == command_ || tid == init_) config_.on_exit(wait_status);
}

bool Kernel::OnCrash(const platform::Crash& crash) {
  const Lock lock(*this);
  current_ = crash.threads.empty() ? nullptr : Find(crash.threads[0].tid);
  const bool written = current_ != nullptr && WriteCoreFile(*current_, crash).ok();
  current_ = nullptr;
  return written;
}

void Kernel::OnGroupStop(Tid tid, int signal) {
  const Lock lock(*this);
  tasks_.at(tid)->stopped = signal != 0;
  if (tid == command_ && signal != 0) config_.on_stop(signal);
}

}  // namespace picket::sentry

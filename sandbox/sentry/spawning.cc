#include "sandbox/sentry/spawning.h"

#include <unistd.h>

#include <csignal>

#include "base/message.h"
#include "base/status.h"
#include "base/strings.h"
#include "sandbox/sentry/control.h"
#include "sentry/command_guard.h"
#include "sentry/evidence.h"
#include "sentry/kernel.h"

namespace picket::sandbox {
namespace {

using Lock = sentry::Kernel::Lock;

constexpr size_t kMaxProcess = size_t{16} << 20;
constexpr std::string_view kCannotSpawn = "cannot start a process in the sandbox";
// A thread in a long write takes a while to stop. It runs nothing more after that anyway.
constexpr int kPauseTries = 2000;
constexpr absl::Duration kPauseRetry = absl::Milliseconds(1);

[[noreturn]] void Fail(const absl::Status& status) {
  ReportFailure(wire::Report::Failed::SETUP, status);
}

void Inherit(const wire::Process& first, wire::Process& process) {
  if (process.like_first()) {
    wire::Process merged = first;
    merged.set_terminal(process.terminal());
    merged.mutable_arguments()->Swap(process.mutable_arguments());
    merged.mutable_environment()->Swap(process.mutable_environment());
    process = std::move(merged);
  }
  if (process.limits_size() == 0) *process.mutable_limits() = first.limits();
  if (!process.has_capabilities()) *process.mutable_capabilities() = first.capabilities();
}

}  // namespace

void Spawning::ServeCommand() {
  auto [command, fd] = ReceiveCommand();
  if (command.has_next_descriptor()) {
    descriptors_.push_back(std::move(fd));
  } else if (command.has_spawn()) {
    Spawn(command.spawn(), fd);
  } else if (command.has_signal()) {
    Signal(command.signal());
  } else if (command.has_start()) {
    const Result<> released = kernel_.platform().Release(config_.init);
    if (!released.ok()) Fail(ErrnoStatus(released.error(), "cannot start the sentry's threads"));
  } else if (command.has_pause()) {
    paused_ = command.pause();
    paused_ ? Pause(kPauseTries) : kernel_.platform().UnpauseAll();
  } else if (command.has_answer()) {
    const Lock lock(kernel_);
    kernel_.config().commands->OnAnswer(kernel_, command.answer());
  } else if (command.has_stop()) {
    const Lock lock(kernel_);
    ReportExit(kernel_, SIGKILL);
  }
}

void Spawning::Spawn(uint64_t id, const OwnedFd& file) {
  ProcessRequest request{.descriptors = std::exchange(descriptors_, {})};
  const Result<std::string> bytes = ReadAll(file.get(), kMaxProcess);
  if (!bytes.ok() || !request.process.ParseFromString(*bytes)) {
    return ReportSpawned(id, absl::InvalidArgumentError("process: too large or malformed"));
  }
  if (id == 0) {
    first_ = request.process;
    kernel_.SetInit(config_.init, /*is_command=*/true);
    SetUp(id, config_.init, std::move(request));
    return;
  }
  if (!spawner_released_) {
    const Result<> released = kernel_.platform().Release(config_.spawner);
    if (!released.ok()) return ReportSpawned(id, ErrnoStatus(released.error(), kCannotSpawn));
    spawner_released_ = true;
  }
  if (config_.container) Inherit(first_, request.process);
  waiting_.push_back({id, std::move(request)});
  if (waiting_.size() == 1) AskSpawner();
}

// If the spawner has gone, OnExit hears of it.
void Spawning::AskSpawner() { SendMessage(config_.spawner_channel, "!").IgnoreError(); }

void Spawning::ServeSpawner() {
  const Result<Message> answer = ReceiveMessage(config_.spawner_channel, 1);
  if (!answer.ok() || waiting_.empty()) Fail(absl::InternalError("the spawner has ended"));
  if (const int error = static_cast<unsigned char>(answer->bytes[0]); error != 0) {
    ReportSpawned(waiting_.front().id, ErrnoStatus(Errno{error}, kCannotSpawn));
  }
  waiting_.pop_front();
  if (!waiting_.empty()) AskSpawner();
}

bool Spawning::SetUp(uint64_t id, Tid tid, ProcessRequest request) {
  const Lock lock(kernel_);
  const bool helper = request.process.helper();
  const auto set_up = config_.container ? SetUpLauncher : SetUpCommand;
  const absl::StatusOr<OwnedFd> master = set_up(kernel_, tid, std::move(request), config_.devpts);
  ReportSpawned(id, master.status(), kernel_.Find(tid)->guest_tid(),
                master.ok() ? master->get() : -1);
  if (!master.ok()) return false;
  ids_[tid] = id;
  families_[tid] = {id, helper};
  if (sentry::CommandGuard* guard = kernel_.config().commands) {
    guard->OnClone(config_.spawner, tid);
    if (helper) guard->AllowHelper(tid);
  }
  if (paused_ && !helper) kernel_.platform().Pause(tid);
  return true;
}

void Spawning::Pause(int tries_left) {
  bool at_rest = true;
  for (const auto& [tid, family] : families_) {
    if (paused_ && !family.helper) at_rest &= kernel_.platform().Pause(tid);
  }
  if (at_rest || tries_left == 0) return ReportPaused();
  loop_.After(kPauseRetry, [this, tries_left] { Pause(tries_left - 1); });
}

void Spawning::Signal(const wire::Command::Signal& signal) {
  for (Waiting& waiting : waiting_) {
    if (waiting.id == signal.process()) waiting.signals.insert(signal.number());
  }
  const Lock lock(kernel_);
  if (signal.descendants()) {
    for (auto& [tid, family] : families_) {
      if (family.id != signal.process()) continue;
      family.killed |= signal.number() == SIGKILL;
      if (kernel_.Find(tid)->process().leader == tid) kill(HostPid(tid), signal.number());
    }
    return;
  }
  for (const auto& [tid, task] : kernel_.tasks()) {
    const auto spawned = ids_.find(tid);
    const bool meant = signal.everyone()
                           ? tid == task->process().leader
                           : spawned != ids_.end() && spawned->second == signal.process();
    // A spawned process leads a group of its own, once it has got that far.
    if (!meant ||
        (signal.whole_group() && !config_.container && kill(-HostPid(tid), signal.number()) == 0)) {
      continue;
    }
    kill(HostPid(tid), signal.number());
  }
}

platform::Outcome Spawning::OnCall(Tid tid, const platform::Call& call) {
  if (tid != config_.spawner) return kernel_.OnCall(tid, call);
  // It runs only the loader's code, which no guest can reach in that process.
  if (call.number != platform::loader::kNextFileCall) return platform::Continue{};
  return platform::Return{platform::loader::kBeSpawner};
}

void Spawning::OnResult(Tid tid, int64_t result) { kernel_.OnResult(tid, result); }

void Spawning::OnClone(Tid parent, Tid child, uint64_t flags) {
  if (parent != config_.spawner) {
    families_[child] = families_[parent];
    if (families_[child].killed) kill(HostPid(child), SIGKILL);
    return kernel_.OnClone(parent, child, flags);
  }
  if (waiting_.empty()) Fail(absl::InternalError("the spawner forked unasked"));
  Waiting& next = waiting_.front();
  if (!SetUp(next.id, child, std::move(next.request))) next.signals = {SIGKILL};
  for (const int signal : next.signals) kill(HostPid(child), signal);
}

void Spawning::OnExec(Tid former, Tid leader) {
  if (former != leader) families_.erase(former);
  kernel_.OnExec(former, leader);
}

void Spawning::OnExit(Tid tid, int wait_status) {
  if (tid == config_.spawner) Fail(absl::InternalError("the spawner has ended"));
  kernel_.OnExit(tid, wait_status);
  families_.erase(tid);
  const auto spawned = ids_.extract(tid);
  if (!spawned) return;
  const Lock lock(kernel_);
  kernel_.evidence().Flush();  // Whoever hears of the end finds it in the log.
  ReportEnded(spawned.mapped(), wait_status);
}

bool Spawning::OnCrash(const platform::Crash& crash) { return kernel_.OnCrash(crash); }

void Spawning::OnGroupStop(Tid tid, int signal) {
  if (tid != config_.spawner) kernel_.OnGroupStop(tid, signal);
}

}  // namespace picket::sandbox

#include "sandbox/sentry/container.h"

#include <unistd.h>

#include <csignal>

#include "base/message.h"
#include "base/status.h"
#include "base/strings.h"
#include "sandbox/sentry/control.h"
#include "sentry/kernel.h"

namespace picket::sandbox {
namespace {

using Lock = sentry::Kernel::Lock;

constexpr size_t kMaxProcess = size_t{16} << 20;
constexpr std::string_view kCannotSpawn = "cannot start a process in the container";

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

void Container::ServeCommand() {
  auto [command, fd] = ReceiveCommand();
  if (command.has_next_descriptor()) {
    descriptors_.push_back(std::move(fd));
  } else if (command.has_spawn()) {
    Spawn(command.spawn(), fd);
  } else if (command.has_signal()) {
    Signal(command.signal());
  } else if (command.has_start()) {
    const Result<> released = kernel_.platform().Release(init_);
    if (!released.ok()) Fail(ErrnoStatus(released.error(), "cannot start the sentry's threads"));
  } else if (command.has_stop()) {
    const Lock lock(kernel_);
    ReportExit(kernel_, SIGKILL);
  }
}

void Container::Spawn(uint64_t id, const OwnedFd& file) {
  ProcessRequest request{.descriptors = std::exchange(descriptors_, {})};
  const Result<std::string> bytes = ReadAll(file.get(), kMaxProcess);
  if (!bytes.ok() || !request.process.ParseFromString(*bytes)) {
    return ReportSpawned(id, absl::InvalidArgumentError("process: too large or malformed"));
  }
  if (id == 0) {
    first_ = request.process;
    kernel_.SetInit(init_, /*is_command=*/true);
    SetUp(id, init_, std::move(request));
    return;
  }
  if (!spawner_released_) {
    const Result<> released = kernel_.platform().Release(spawner_);
    if (!released.ok()) return ReportSpawned(id, ErrnoStatus(released.error(), kCannotSpawn));
    spawner_released_ = true;
  }
  Inherit(first_, request.process);
  waiting_.push_back({id, std::move(request)});
  if (waiting_.size() == 1) AskSpawner();
}

// If the spawner has gone, OnExit hears of it.
void Container::AskSpawner() { SendMessage(channel_, "!").IgnoreError(); }

void Container::ServeSpawner() {
  const Result<Message> answer = ReceiveMessage(channel_, 1);
  if (!answer.ok() || waiting_.empty()) Fail(absl::InternalError("the spawner has ended"));
  if (const int error = static_cast<unsigned char>(answer->bytes[0]); error != 0) {
    ReportSpawned(waiting_.front().id, ErrnoStatus(Errno{error}, kCannotSpawn));
  }
  waiting_.pop_front();
  if (!waiting_.empty()) AskSpawner();
}

bool Container::SetUp(uint64_t id, Tid tid, ProcessRequest request) {
  const Lock lock(kernel_);
  const absl::StatusOr<OwnedFd> master = SetUpLauncher(kernel_, tid, std::move(request), devpts_);
  ReportSpawned(id, master.status(), master.ok() ? master->get() : -1);
  if (master.ok()) ids_[tid] = id;
  return master.ok();
}

void Container::Signal(const wire::Command::Signal& signal) {
  for (Waiting& waiting : waiting_) {
    if (waiting.id == signal.process()) waiting.signals.insert(signal.number());
  }
  const Lock lock(kernel_);
  for (const auto& [tid, task] : kernel_.tasks()) {
    const auto spawned = ids_.find(tid);
    const bool meant = signal.everyone()
                           ? tid == task->process().leader
                           : spawned != ids_.end() && spawned->second == signal.process();
    if (meant) kill(HostPid(tid), signal.number());
  }
}

platform::Outcome Container::OnCall(Tid tid, const platform::Call& call) {
  if (tid != spawner_) return kernel_.OnCall(tid, call);
  // It runs only the loader's code, which no guest can reach in that process.
  if (call.number != platform::loader::kNextFileCall) return platform::Continue{};
  return platform::Return{platform::loader::kBeSpawner};
}

void Container::OnResult(Tid tid, int64_t result) { kernel_.OnResult(tid, result); }

void Container::OnClone(Tid parent, Tid child, uint64_t flags) {
  if (parent != spawner_) return kernel_.OnClone(parent, child, flags);
  Waiting& next = waiting_.front();
  if (!SetUp(next.id, child, std::move(next.request))) next.signals = {SIGKILL};
  for (const int signal : next.signals) kill(HostPid(child), signal);
}

void Container::OnExec(Tid former, Tid leader) { kernel_.OnExec(former, leader); }

void Container::OnExit(Tid tid, int wait_status) {
  if (tid == spawner_) Fail(absl::InternalError("the spawner has ended"));
  kernel_.OnExit(tid, wait_status);
  if (const auto spawned = ids_.extract(tid)) ReportEnded(spawned.mapped(), wait_status);
}

bool Container::OnCrash(const platform::Crash& crash) { return kernel_.OnCrash(crash); }

void Container::OnGroupStop(Tid tid, int signal) {
  if (tid != spawner_) kernel_.OnGroupStop(tid, signal);
}

}  // namespace picket::sandbox

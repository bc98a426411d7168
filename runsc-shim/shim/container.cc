#include "runsc-shim/shim/container.h"

#include <poll.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "base/strings.h"
#include "runsc-shim/shim/documents.h"
#include "runsc-shim/shim/host.h"
#include "runsc-shim/shim/metrics.h"
#include "runsc-shim/shim/options.h"
#include "runsc-shim/shim/rootfs.h"

namespace picket::shim {
namespace {

// For processes that have been killed, or must die with the first one.
constexpr absl::Duration kPatienceForDeath = absl::Seconds(10);

// containerd's clients know this one by its code, and carry on.
absl::Status AlreadyFinished() { return absl::NotFoundError("process already finished"); }

absl::Status WrongPhase(std::string_view what, api::Phase phase) {
  return absl::FailedPreconditionError(
      Cat("the ", what, " is ", absl::AsciiStrToLower(api::Phase_Name(phase))));
}

template <typename Request>
StreamNames NamesIn(const Request& request) {
  return {request.input(), request.output(), request.errors(), request.terminal()};
}

template <typename Message>
void CopyNames(const StreamNames& names, Message& message) {
  message.set_input(names.input);
  message.set_output(names.output);
  message.set_errors(names.errors);
  message.set_terminal(names.terminal);
}

template <typename Message>
void CopyExit(pid_t pid, const api::WaitResponse& exit, Message& message) {
  message.set_pid(pid);
  message.set_exit_status(exit.exit_status());
  if (exit.has_exited_at()) *message.mutable_exited_at() = exit.exited_at();
}

// The id becomes an argument of the runtime, and a file's name.
absl::Status CheckRequest(const api::CreateRequest& request) {
  const std::string& id = request.id();
  if (id.empty() || !absl::ascii_isalnum(id[0]) || id.find('/') != std::string::npos) {
    return absl::InvalidArgumentError(Cat("'", id, "' is not a container id"));
  }
  if (!request.bundle().starts_with('/')) {
    return absl::InvalidArgumentError("the bundle's path must be absolute");
  }
  if (request.checkpoint().empty()) return absl::OkStatus();
  return absl::UnimplementedError("Picket cannot restore a container from a checkpoint");
}

std::optional<OomWatch> WatchMemory(const CgroupFiles& cgroup) {
  absl::StatusOr<OomWatch> watch =
      Explain(OomWatch::Start(cgroup), "a lack of memory will go unreported");
  WarnIfFailed(watch.status());
  if (!watch.ok()) return std::nullopt;
  return *std::move(watch);
}

}  // namespace

Container::Container(const Context& context, const api::CreateRequest& request,
                     const Options& options)
    : context_(context),
      owner_{context.name_space, request.id(), request.bundle(), options.io_uid(),
             options.io_gid()},
      runtime_(context.reaper, context.name_space, request.id(), request.bundle(), options),
      first_(NewProcess("", "", NamesIn(request))) {}

Container::ProcessPtr Container::NewProcess(std::string exec_id, std::string description,
                                            StreamNames names) const {
  return std::make_shared<Process>(std::move(exec_id), std::move(description), context_.reaper,
                                   owner_, std::move(names));
}

absl::StatusOr<Container::ProcessPtr> Container::Find(const std::string& exec_id) {
  if (exec_id.empty()) return first_;
  const absl::MutexLock lock(&mu_);
  if (execs_.contains(exec_id)) return execs_.at(exec_id);
  return absl::NotFoundError(Cat("process ", exec_id, " does not exist"));
}

api::Target Container::Naming(const std::string& exec_id) const {
  api::Target target;
  target.set_id(owner_.id);
  target.set_exec_id(exec_id);
  return target;
}

absl::StatusOr<std::shared_ptr<Container>> Container::Create(const Context& context,
                                                             const api::CreateRequest& request) {
  TRY_STATUS(CheckRequest(request));
  const BundleFacts facts = TRY_STATUS(ReadBundleFacts(request.bundle()));
  const Options options = TRY_STATUS(ReadOptions(request.options(), facts.cgroups_path));
  if (!options.shim_cgroup().empty()) TRY_STATUS(JoinCgroup(options.shim_cgroup()));
  TRY_STATUS(StoreOptions(request.bundle(), options));

  std::shared_ptr<Container> container(new Container(context, request, options));
  absl::Status built = container->Build(request);
  if (built.ok()) return container;
  WarnIfFailed(container->runtime_.Delete());
  WarnIfFailed(UnmountRoot(request.bundle()));
  container->first_->streams.Close();
  return built;
}

absl::Status Container::Build(const api::CreateRequest& request) {
  for (const api::Mount& mount : request.rootfs()) TRY_STATUS(MountRoot(owner_.bundle, mount));
  first_->child = TRY_STATUS(
      first_->streams.Launch([this](const ProcessEnds& ends) { return runtime_.Create(ends); }));
  cgroup_ = TRY_STATUS(CgroupFiles::Of(first_->pid()));

  auto watch = [self = shared_from_this(), memory = WatchMemory(cgroup_)]() mutable {
    self->WatchFirst(std::move(memory));
  };
  const absl::MutexLock lock(&mu_);
  TRY_STATUS(Explain(Detach(std::move(watch)), "cannot start a thread"));
  AnnounceCreation(request);
  return absl::OkStatus();
}

void Container::AnnounceCreation(const api::CreateRequest& request) const {
  api::CreateEvent event;
  event.set_id(owner_.id);
  event.set_bundle(owner_.bundle);
  *event.mutable_rootfs() = request.rootfs();
  CopyNames(first_->streams.names(), *event.mutable_streams());
  event.set_pid(first_->pid());
  context_.publisher.Publish(kCreated, event);
}

absl::Status Container::RequireRunning() const {
  if (first_->phase == api::RUNNING || first_->phase == api::CREATED) return absl::OkStatus();
  return WrongPhase("container", first_->phase);
}

absl::Status Container::Exec(const api::ExecRequest& request) {
  const std::string& exec_id = request.exec_id();
  if (exec_id.empty()) return absl::InvalidArgumentError("an exec needs an id");
  const absl::MutexLock lock(&mu_);
  TRY_STATUS(RequireRunning());
  if (execs_.contains(exec_id)) return absl::AlreadyExistsError(Cat("process ", exec_id));
  execs_[exec_id] = NewProcess(exec_id, request.process().value(), NamesIn(request));
  context_.publisher.Publish(kExecAdded, Naming(exec_id));
  return absl::OkStatus();
}

absl::Status Container::Change(Process& process, api::Phase from, api::Phase to,
                               absl::FunctionRef<absl::Status()> command,
                               absl::FunctionRef<void()> announce) {
  const auto idle = [&] { return !process.busy; };
  const absl::MutexLock lock(&mu_);
  mu_.Await(absl::Condition(&idle));
  if (process.deleting) return absl::FailedPreconditionError("the process is being deleted");
  if (process.phase != from) {
    return WrongPhase(process.exec_id.empty() ? "container" : "process", process.phase);
  }
  process.busy = true;
  mu_.Unlock();
  absl::Status done = command();
  mu_.Lock();
  process.busy = false;
  if (!done.ok()) return done;
  process.phase = to;
  announce();
  return absl::OkStatus();
}

absl::StatusOr<api::PidResponse> Container::Start(const std::string& exec_id) {
  const ProcessPtr process = TRY_STATUS(Find(exec_id));
  TRY_STATUS(process == first_ ? StartFirst() : StartExec(process));
  const absl::MutexLock lock(&mu_);
  api::PidResponse response;
  response.set_pid(process->pid());
  return response;
}

absl::Status Container::StartFirst() {
  const auto start = [this]() -> absl::Status {
    // No sooner: ctr does not pass on an end of input that it meets before Create has returned.
    TRY_STATUS(first_->streams.StartInput());
    return runtime_.Start();
  };
  return Change(*first_, api::CREATED, api::RUNNING, start, [this] {
    api::StartEvent event;
    event.set_id(owner_.id);
    event.set_pid(first_->pid());
    context_.publisher.Publish(kStarted, event);
  });
}

absl::Status Container::StartExec(const ProcessPtr& process) {
  std::shared_ptr<Child> child;
  const auto start = [&]() -> absl::Status {
    {
      const absl::MutexLock lock(&mu_);
      TRY_STATUS(RequireRunning());
    }
    child = TRY_STATUS(process->streams.Launch(
        [&](const ProcessEnds& ends) { return runtime_.Exec(process->description, ends); }));
    const auto watch = [self = shared_from_this(), process, child] {
      self->WatchExec(*process, *child);
    };
    absl::Status started = process->streams.StartInput();
    if (started.ok()) started = Explain(Detach(watch), "cannot start a thread").status();
    if (started.ok()) return started;
    context_.reaper.Signal(*child, SIGKILL).IgnoreError();
    process->streams.Close();
    return started;
  };
  return Change(*process, api::CREATED, api::RUNNING, start, [&] {
    process->child = child;
    api::ExecStartedEvent event;
    event.set_id(owner_.id);
    event.set_exec_id(process->exec_id);
    event.set_pid(child->pid());
    context_.publisher.Publish(kExecStarted, event);
  });
}

absl::Status Container::SetPaused(bool paused) {
  return Change(
      *first_, paused ? api::RUNNING : api::PAUSED, paused ? api::PAUSED : api::RUNNING,
      [&] { return runtime_.SetPaused(paused); },
      [&] { context_.publisher.Publish(paused ? kPaused : kResumed, Naming("")); });
}

void Container::WatchFirst(std::optional<OomWatch> memory) {
  const Child& child = *first_->child;
  for (bool ended = false; !ended;) {
    std::array<pollfd, 2> wanted = {{{child.exit_fd(), POLLIN}, {-1}}};
    if (memory) wanted[1] = {memory->fd(), memory->events()};
    poll(wanted.data(), wanted.size(), -1);
    ended = wanted[0].revents != 0;
    if (!memory || !memory->Take()) continue;
    const absl::MutexLock lock(&mu_);
    context_.publisher.Publish(kOutOfMemory, Naming(""));
  }
  first_->streams.Drain();
  runtime_.PassOnLastError();

  const auto alone = [this] {
    return std::ranges::none_of(execs_, [](const auto& exec) {
      return exec.second->busy || exec.second->phase == api::RUNNING;
    });
  };
  mu_.LockWhenWithTimeout(absl::Condition(&alone), kPatienceForDeath);
  mu_.Unlock();
  ReportExit(*first_, child.exit());
}

void Container::WatchExec(Process& process, const Child& child) {
  child.AwaitExit();
  process.streams.Drain();
  ReportExit(process, child.exit());
}

void Container::ReportExit(Process& process, const Exit& exit) {
  const auto idle = [&] { return !process.busy; };
  std::vector<Waiter> waiters;
  {
    const absl::MutexLock lock(&mu_, absl::Condition(&idle));
    if (process.phase == api::STOPPED) return;
    process.phase = api::STOPPED;
    process.exit.set_exit_status(exit.status);
    *process.exit.mutable_exited_at() = ToMessage(exit.time);
    waiters.swap(process.waiters);
    api::ExitEvent event;
    event.set_id(owner_.id);
    event.set_process_id(process.exec_id.empty() ? owner_.id : process.exec_id);
    CopyExit(process.pid(), process.exit, event);
    if (process.child) context_.publisher.Publish(kExited, event);
  }
  for (const Waiter& waiter : waiters) waiter(process.exit);
}

absl::Status Container::Wait(const std::string& exec_id, Waiter waiter) {
  const ProcessPtr process = TRY_STATUS(Find(exec_id));
  absl::ReleasableMutexLock lock(&mu_);
  if (process->phase != api::STOPPED) {
    process->waiters.push_back(std::move(waiter));
    return absl::OkStatus();
  }
  lock.Release();
  waiter(process->exit);
  return absl::OkStatus();
}

absl::StatusOr<api::StateResponse> Container::State(const std::string& exec_id) {
  const ProcessPtr process = TRY_STATUS(Find(exec_id));
  const absl::MutexLock lock(&mu_);
  api::StateResponse state;
  state.set_id(exec_id.empty() ? owner_.id : exec_id);
  state.set_exec_id(exec_id);
  state.set_bundle(owner_.bundle);
  const bool frozen = process->phase == api::RUNNING && first_->phase == api::PAUSED;
  state.set_phase(frozen ? api::PAUSED : process->phase);
  CopyNames(process->streams.names(), state);
  CopyExit(process->pid(), process->exit, state);
  return state;
}

absl::Status Container::Kill(const api::KillRequest& request) {
  if (request.signal() >= NSIG) {
    return absl::InvalidArgumentError(Cat("there is no signal ", request.signal()));
  }
  const ProcessPtr process = TRY_STATUS(Find(request.exec_id()));
  mu_.Lock();
  const std::shared_ptr<Child> child = process->child;
  mu_.Unlock();
  if (!child) return absl::FailedPreconditionError("the process has not been started");
  if (process != first_) {
    const Result<> sent = context_.reaper.Signal(*child, request.signal());
    return sent.Is(ESRCH) ? AlreadyFinished() : Explain(sent, "cannot send the signal").status();
  }
  if (child->AwaitExit(absl::ZeroDuration())) return AlreadyFinished();
  const absl::Status sent = runtime_.Kill(request.signal(), request.all());
  // The runtime may know of the end a moment before we do.
  const bool late = !sent.ok() && (absl::StrContains(sent.message(), "not running") ||
                                   child->AwaitExit(absl::Milliseconds(100)));
  return late ? AlreadyFinished() : sent;
}

absl::Status Container::Resize(const api::ResizeRequest& request) {
  if (request.rows() > UINT16_MAX || request.columns() > UINT16_MAX) {
    return absl::InvalidArgumentError("no terminal is that large");
  }
  return TRY_STATUS(Find(request.exec_id()))
      ->streams.Resize({.ws_row = static_cast<uint16_t>(request.rows()),
                        .ws_col = static_cast<uint16_t>(request.columns())});
}

absl::Status Container::CloseInput(const std::string& exec_id) {
  TRY_STATUS(Find(exec_id))->streams.CloseInput();
  return absl::OkStatus();
}

absl::Status Container::Update(const std::string& resources) { return runtime_.Update(resources); }

absl::StatusOr<api::PidsResponse> Container::Pids() {
  api::PidsResponse response;
  absl::StatusOr<std::vector<pid_t>> pids = runtime_.Pids();
  if (first_->child->AwaitExit(absl::ZeroDuration())) return response;
  TRY_STATUS(pids.status());
  // On a restart, containerd removes a container that has no process.
  if (pids->empty()) pids->push_back(first_->pid());

  const absl::MutexLock lock(&mu_);
  for (const pid_t pid : *pids) {
    api::PidsResponse::Entry& entry = *response.add_processes();
    entry.set_pid(pid);
    for (const auto& [exec_id, process] : execs_) {
      if (process->phase != api::RUNNING || process->pid() != pid) continue;
      api::PidsResponse::Details details;
      details.set_exec_id(exec_id);
      entry.mutable_details()->set_type("containerd.runc.v1.ProcessDetails");
      entry.mutable_details()->set_value(details.SerializeAsString());
    }
  }
  return response;
}

absl::StatusOr<api::StatsResponse> Container::Stats() const {
  api::StatsResponse response;
  *response.mutable_metrics() = TRY_STATUS(ReadMetrics(cgroup_));
  return response;
}

absl::StatusOr<api::DeleteResponse> Container::Delete(const std::string& exec_id) {
  const ProcessPtr process = TRY_STATUS(Find(exec_id));
  TRY_STATUS(BeginDeleting(*process));
  absl::Status removed = process == first_ ? Remove() : absl::OkStatus();
  if (removed.ok()) Retire(*process);

  const absl::MutexLock lock(&mu_);
  if (!removed.ok()) {
    process->deleting = false;  // containerd tries again.
    return removed;
  }
  execs_.erase(exec_id);
  if (process == first_) {
    api::DeleteEvent event;
    event.set_id(owner_.id);
    CopyExit(process->pid(), process->exit, event);
    context_.publisher.Publish(kDeleted, event);
  }
  api::DeleteResponse response;
  CopyExit(process->pid(), process->exit, response);
  return response;
}

absl::Status Container::BeginDeleting(Process& process) {
  const auto idle = [&] { return !process.busy; };
  const auto stopped = [&] { return process.phase == api::STOPPED; };
  const absl::MutexLock lock(&mu_, absl::Condition(&idle));
  // One that has ended is about to be reported.
  if (process.child && process.child->AwaitExit(absl::ZeroDuration())) {
    mu_.Await(absl::Condition(&stopped));
  }
  if (process.deleting) return absl::NotFoundError("the process is already being deleted");
  if (process.phase == api::RUNNING || process.phase == api::PAUSED) {
    return WrongPhase("process to delete", process.phase);
  }
  process.deleting = true;
  return absl::OkStatus();
}

absl::Status Container::Remove() {
  absl::Status removed = runtime_.Delete();
  removed.Update(UnmountRoot(owner_.bundle));
  TRY_STATUS(removed);

  // One that was never started has only now been killed.
  const auto stopped = [this] { return first_->phase == api::STOPPED; };
  mu_.LockWhenWithTimeout(absl::Condition(&stopped), kPatienceForDeath);
  const std::map<std::string, ProcessPtr> execs = std::exchange(execs_, {});
  mu_.Unlock();
  for (const auto& [exec_id, process] : execs) Retire(*process);
  return absl::OkStatus();
}

// Also releases those who wait for a process that will never run.
void Container::Retire(Process& process) {
  ReportExit(process, {128 + SIGKILL, absl::Now()});
  process.streams.Close();
}

}  // namespace picket::shim

// One container, its processes, and the events that tell of them.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "runsc-shim/shim/cgroup.h"
#include "runsc-shim/shim/publisher.h"
#include "runsc-shim/shim/reaper.h"
#include "runsc-shim/shim/runtime.h"
#include "runsc-shim/shim/streams.h"
#include "runsc-shim/shim/task.pb.h"

namespace picket::shim {

// What a shim's containers share. It outlives them.
struct Context {
  Reaper& reaper;
  Publisher& publisher;
  std::string name_space;
};

// Thread-safe. An empty `exec_id` means the first process.
//
// Invariants:
//  - A phase changes and its event is published in one step under mu_, which is never held while
//    the runtime runs. So a command that hangs holds up no other, least of all Kill.
//  - A process's exit is reported after its start, its output and any lack of memory that caused
//    it. The first process's exit comes after those of the others.
class Container : public std::enable_shared_from_this<Container> {
 public:
  // A failure leaves no mount and no process.
  static absl::StatusOr<std::shared_ptr<Container>> Create(const Context& context,
                                                           const api::CreateRequest& request);

  // Of the first process.
  pid_t pid() const { return first_->pid(); }

  absl::Status Exec(const api::ExecRequest& request);
  absl::StatusOr<api::PidResponse> Start(const std::string& exec_id);
  absl::StatusOr<api::StateResponse> State(const std::string& exec_id);
  absl::Status Kill(const api::KillRequest& request);
  absl::Status Resize(const api::ResizeRequest& request);
  absl::Status CloseInput(const std::string& exec_id);
  absl::Status SetPaused(bool paused);
  absl::Status Update(const std::string& resources);
  absl::StatusOr<api::PidsResponse> Pids();
  absl::StatusOr<api::StatsResponse> Stats() const;

  // Calls back, now or from another thread, once the process has stopped.
  using Waiter = std::function<void(const api::WaitResponse&)>;
  absl::Status Wait(const std::string& exec_id, Waiter waiter);

  // Refuses a process that is running. Deleting the first one removes the container.
  absl::StatusOr<api::DeleteResponse> Delete(const std::string& exec_id);

 private:
  // All that can change in it is guarded by mu_.
  struct Process {
    Process(std::string id, std::string json, Reaper& reaper, const StreamOwner& owner,
            StreamNames names)
        : exec_id(std::move(id)),
          description(std::move(json)),
          streams(reaper, owner, std::move(names)) {}
    pid_t pid() const { return child ? child->pid() : 0; }

    const std::string exec_id;
    const std::string description;  // OCI's `process`, for an exec.
    Streams streams;
    std::shared_ptr<Child> child;  // An exec has none until it is started.
    api::Phase phase = api::CREATED;
    bool busy = false;  // A command that may change its phase is running.
    bool deleting = false;
    api::WaitResponse exit;
    std::vector<Waiter> waiters;
  };
  using ProcessPtr = std::shared_ptr<Process>;

  Container(const Context& context, const api::CreateRequest& request, const Options& options);

  ProcessPtr NewProcess(std::string exec_id, std::string description, StreamNames names) const;
  absl::StatusOr<ProcessPtr> Find(const std::string& exec_id) ABSL_LOCKS_EXCLUDED(mu_);
  api::Target Naming(const std::string& exec_id) const;

  absl::Status Build(const api::CreateRequest& request);
  void AnnounceCreation(const api::CreateRequest& request) const;
  // Runs `command` if the process is in phase `from`. If that succeeds it is then in phase `to`,
  // and `announce` is called under mu_.
  absl::Status Change(Process& process, api::Phase from, api::Phase to,
                      absl::FunctionRef<absl::Status()> command,
                      absl::FunctionRef<void()> announce);
  absl::Status StartFirst();
  absl::Status StartExec(const ProcessPtr& process);
  absl::Status RequireRunning() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  // Each of these is a thread's whole life.
  void WatchFirst(std::optional<OomWatch> memory);
  void WatchExec(Process& process, const Child& child);
  void ReportExit(Process& process, const Exit& exit) ABSL_LOCKS_EXCLUDED(mu_);

  absl::Status BeginDeleting(Process& process);
  absl::Status Remove();
  void Retire(Process& process) ABSL_LOCKS_EXCLUDED(mu_);

  const Context context_;
  const StreamOwner owner_;
  Runtime runtime_;
  const ProcessPtr first_;
  CgroupFiles cgroup_;  // Fixed once Create returns.

  mutable absl::Mutex mu_;
  std::map<std::string, ProcessPtr> execs_ ABSL_GUARDED_BY(mu_);
};

}  // namespace picket::shim

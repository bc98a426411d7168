// The sentry's state, and the way from a trapped call to its handler.
//
// One lock covers the tasks, the view and the open files. A handler runs with it, so it sees and
// makes changes atomically, and must never wait for the guest: it returns a Park or a Steer.
// An Outcome is used and destroyed without the lock, so it may hold no node and no task.
//
// The working directory is the sentry's own procfs, where a task's folder is named by its Tid.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "fs/view.h"
#include "platform/borrow.h"
#include "platform/platform.h"
#include "platform/supervisor.h"
#include "sentry/host_facts.h"
#include "sentry/observer.h"
#include "sentry/open_files.h"
#include "sentry/table/table.h"
#include "sentry/task.h"

namespace picket::netstack {
class Stack;
}

namespace picket::sentry {

class CommandGuard;
class Evidence;
class FastLane;
class Ipc;

struct KernelConfig {
  std::string hostname;
  std::string domainname;
  HostFacts facts;
  OwnedFd guest_proc;  // A procfs of the guest's PID namespace. Under Landlock: see MayName.
  OwnedFd stand_ins;   // See OpenFiles.
  Observer observer;
  netstack::Stack& network;
  Evidence& evidence;
  CommandGuard* commands = nullptr;  // If the policy has rules on them.
  Rows rows = Rows::kStandard;
  std::string loader;  // Under Landlock, its path on the host.
  bool fast_lane = false;
  std::map<std::string, std::string> sysctls;  // A container's, by path beneath /proc/sys.

  // What became of the command. Called with the lock.
  std::function<void(int wait_status)> on_exit;
  std::function<void(int signal)> on_stop;
};

// Lives as long as the process.
class Kernel final : public platform::Supervisor {
 public:
  Kernel(KernelConfig config, fs::View& view, platform::Platform& platform);

  // For any entry from outside a handler. Nothing below may be used without one.
  class Lock {
   public:
    explicit Lock(Kernel& kernel);

   private:
    absl::MutexLock lock_;
  };

  // Lets other calls run during `work`, which may touch nothing of the kernel's.
  template <typename Work>
  auto Unlocked(Work work) {
    Task* const current = current_;
    mu_.Unlock();
    auto result = work();
    mu_.Lock();
    current_ = current;
    return result;
  }

  // For a process that the sentry itself has started. It becomes the current task.
  Task& AddTask(Tid tid, Identity identity, FsContext context);
  // Names process 1. Unless it is the command itself, its first child is.
  void SetInit(Tid tid, bool is_command);
  // Signals the command, or its process group. Waits for the command to exist.
  void SignalCommand(int signal, bool whole_group);

  const KernelConfig& config() const { return config_; }
  Observer& observer() { return config_.observer; }
  Evidence& evidence() const { return config_.evidence; }
  fs::View& view() { return view_; }
  OpenFiles& open_files() { return open_files_; }
  netstack::Stack& network() const { return config_.network; }
  FastLane* lane() { return lane_; }  // May be null.
  Ipc& ipc() { return *ipc_; }
  platform::Platform& platform() { return platform_; }
  const std::map<Tid, std::shared_ptr<Task>>& tasks() const { return tasks_; }
  // The task whose call is being handled.
  Task& current() { return *current_; }
  Task* Find(Tid tid);
  Task* FindByGuestTid(pid_t guest_tid);
  // Whether the guest may name this process or thread, which may be a zombie. In a PID namespace of
  // its own it may name any, and the kernel has the answer for one that does not exist.
  bool MayName(pid_t guest_tid);
  Tid init() const { return init_; }
  // One task of each descriptor table, and one that still has the table.
  std::vector<Task*> OnePerFileTable();
  Result<OwnedFd> Borrow(const Task& task, GuestFd fd);
  void ForgetBorrowers() { borrowers_.clear(); }

  Outcome OnCall(Tid tid, const platform::Call& call) override;
  void OnResult(Tid tid, int64_t result) override;
  void OnClone(Tid parent, Tid child, uint64_t flags) override;
  void OnExec(Tid former, Tid leader) override;
  void OnExit(Tid tid, int wait_status) override;
  void OnGroupStop(Tid tid, int signal) override;
  bool OnCrash(const platform::Crash& crash) override;

 private:
  KernelConfig config_;
  fs::View& view_;
  platform::Platform& platform_;

  absl::Mutex mu_;
  std::shared_ptr<Ipc> ipc_;  // Open queues refer to it.
  OpenFiles open_files_;
  absl::Time sweep_at_;
  FastLane* lane_ = nullptr;
  std::map<Tid, std::shared_ptr<Task>> tasks_;
  absl::flat_hash_map<Tid, platform::Borrower> borrowers_;  // A small cache.
  Task* current_ = nullptr;
  Tid init_{};
  std::optional<Tid> command_;
  std::map<int, bool> early_signals_;
};

}  // namespace picket::sentry

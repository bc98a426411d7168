// The processes that the monitor asks for: a container's, whose first is process 1, or the commands
// of a sandbox that stays up.
//
// A later one must be in the guest's namespaces and under its filter, yet the child of no guest. So
// it is forked by the spawner (guest_process.h), of which the kernel knows nothing: this class
// stands between the platform and the kernel, and keeps the spawner's events to itself.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <vector>

#include "base/event_loop.h"
#include "platform/supervisor.h"
#include "sandbox/sentry/process_setup.h"
#include "wire/control.pb.h"

namespace picket::sandbox {

// Lives as long as the process. But for OnCall and OnResult, all runs on the tracer thread.
class Spawning final : public platform::Supervisor {
 public:
  using Tid = platform::Tid;

  struct Config {
    bool container = false;
    Tid init{};
    Tid spawner{};
    int spawner_channel = -1;  // Borrowed, as is the next.
    int devpts = -1;
  };

  Spawning(sentry::Kernel& kernel, EventLoop& loop, const Config& config)
      : kernel_(kernel), loop_(loop), config_(config) {}

  // Carries out the monitor's next command.
  void ServeCommand();
  // Takes the spawner's answer.
  void ServeSpawner();

  platform::Outcome OnCall(Tid tid, const platform::Call& call) override;
  void OnResult(Tid tid, int64_t result) override;
  void OnClone(Tid parent, Tid child, uint64_t flags) override;
  void OnExec(Tid former, Tid leader) override;
  void OnExit(Tid tid, int wait_status) override;
  void OnGroupStop(Tid tid, int signal) override;
  bool OnCrash(const platform::Crash& crash) override;

 private:
  struct Waiting {
    uint64_t id = 0;
    ProcessRequest request;
    std::set<int> signals;  // That came before it existed.
  };

  struct Family {
    uint64_t id = 0;
    bool helper = false;
    bool killed = false;  // So is any child that it was making.
  };

  void Spawn(uint64_t id, const OwnedFd& file);
  void AskSpawner();
  // Whether it can run.
  bool SetUp(uint64_t id, Tid tid, ProcessRequest request);
  void Signal(const wire::Command::Signal& signal);
  void Pause(int tries_left);

  sentry::Kernel& kernel_;
  EventLoop& loop_;
  const Config config_;

  wire::Process first_;
  bool spawner_released_ = false;
  std::vector<OwnedFd> descriptors_;  // For the next spawn.
  std::deque<Waiting> waiting_;       // The spawner is at work on the first.
  std::map<Tid, uint64_t> ids_;
  std::map<Tid, Family> families_;  // Of each thread that descends from a spawned process.
  bool paused_ = false;
};

}  // namespace picket::sandbox

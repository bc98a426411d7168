// A container's processes: the first, which is process 1, and those that are added later.
//
// A later one must be in the guest's namespaces and under its filter, yet the child of no guest. So
// it is forked by the spawner (guest_process.h), of which the kernel knows nothing: this class
// stands between the platform and the kernel, and keeps the spawner's events to itself.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <vector>

#include "platform/supervisor.h"
#include "sandbox/sentry/process_setup.h"
#include "wire/control.pb.h"

namespace picket::sandbox {

// Lives as long as the process. But for OnCall and OnResult, all runs on the tracer thread.
class Container final : public platform::Supervisor {
 public:
  using Tid = platform::Tid;

  // The descriptors are borrowed.
  Container(sentry::Kernel& kernel, Tid init, Tid spawner, int spawner_channel, int devpts)
      : kernel_(kernel),
        init_(init),
        spawner_(spawner),
        channel_(spawner_channel),
        devpts_(devpts) {}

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

  void Spawn(uint64_t id, const OwnedFd& file);
  void AskSpawner();
  // Whether it can run.
  bool SetUp(uint64_t id, Tid tid, ProcessRequest request);
  void Signal(const wire::Command::Signal& signal);

  sentry::Kernel& kernel_;
  const Tid init_;
  const Tid spawner_;
  const int channel_;
  const int devpts_;

  wire::Process first_;
  bool spawner_released_ = false;
  std::vector<OwnedFd> descriptors_;  // For the next spawn.
  std::deque<Waiting> waiting_;       // The spawner is at work on the first.
  std::map<Tid, uint64_t> ids_;
};

}  // namespace picket::sandbox

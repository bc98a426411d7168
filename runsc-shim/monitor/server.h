// The monitor's loop: it stands between `picket-oci`'s commands, which it trusts, and the sentry
// and the gate, which it does not. It waits only in poll.
#pragma once

#include <deque>
#include <list>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "base/message.h"
#include "runsc-shim/forwarding.h"
#include "runsc-shim/monitor/uplink.h"
#include "runsc-shim/state.h"
#include "sandbox/gate.h"
#include "sandbox/launch.h"

namespace picket::oci {

class Server {
 public:
  // `diagnostics` is the sentry's standard error, and does not block.
  Server(const Container& container, AllSignals signals, sandbox::Launched sentry,
         OwnedFd diagnostics, sandbox::Gate gate, UplinkPlan uplink)
      : container_(container),
        signals_(std::move(signals)),
        sentry_(std::move(sentry)),
        diagnostics_(std::move(diagnostics)),
        gate_(std::move(gate)),
        uplink_(std::move(uplink)) {}

  // Returns once the first process is ready to start, with its terminal's master if it has one.
  absl::StatusOr<OwnedFd> SpawnFirst(const wire::Process& process,
                                     std::vector<OwnedFd> descriptors);

  // Serves `listener` until the sentry and the gate have gone. Returns the wait status of the first
  // process, or why the container ended without one.
  absl::StatusOr<int> Run(OwnedFd listener);
  // And not by us.
  bool sentry_was_killed() const { return sentry_was_killed_; }

 private:
  struct Connection {
    OwnedFd socket;
    std::vector<OwnedFd> descriptors;
    std::optional<uint64_t> process;  // The one that it spawned.
  };

  void Step();
  void Accept();
  // False once it has closed.
  bool Serve(Connection& client);
  void Start(Connection& client);
  absl::Status PrepareToRun();
  void Spawn(uint64_t id, std::vector<OwnedFd> descriptors, OwnedFd file);
  void Signal(uint64_t process, int number, bool everyone = false);
  void Tell(const wire::Command& command, OwnedFd fd = {});
  void Flush();

  // False if there is none to be had now.
  bool ReadReport();
  void OnReport(const wire::Report& report, OwnedFd fd);
  void Answer(uint64_t process, const wire::Report& report, int fd = -1);
  void OnSentryGone();
  // The first word on how it ended stands.
  void End(absl::StatusOr<int> outcome);

  const Container& container_;
  AllSignals signals_;
  sandbox::Launched sentry_;
  OwnedFd diagnostics_;
  sandbox::Gate gate_;
  UplinkPlan uplink_;
  OwnedFd listener_;

  std::list<Connection> clients_;
  std::deque<Message> unsent_;  // For the sentry.
  uint64_t last_process_ = 0;
  std::optional<OwnedFd> first_spawned_;
  bool sentry_gone_ = false;
  bool sentry_was_killed_ = false;
  bool killed_ = false;
  std::optional<absl::StatusOr<int>> outcome_;
};

}  // namespace picket::oci

// A container's network namespace, which the stack reaches only through the gate: the sentry's side
// of wire/gate_ports.proto.
//
// These calls wait for the gate, unlike all else in the stack, so that a bind or a listen is one
// atomic step with the kernel's own answer. The gate never waits for the sentry or for the network.
//
// Closes are not trapped. So a port's owner is asked whether it is still open whenever the port is
// wanted, and otherwise at every tick of a timer that runs while ports are held.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "netstack/channel.h"
#include "netstack/gate_client.h"

namespace picket::wire {
class PortReply;
class PortRequest;
}  // namespace picket::wire

namespace picket::netstack {

class Binding;

// Outlives the bindings that hold its ports.
class Outside {
 public:
  static constexpr int kTickMilliseconds = 50;
  static constexpr size_t kChecksPerTick = 256;

  struct Wish {
    Endpoint local;
    Origin origin;
    bool privileged = false;
  };
  struct Held {
    PortId id{};
    uint16_t number = 0;
  };

  static Result<std::unique_ptr<Outside>> Start(Poller& poller, GateClient& gate);

  Result<info::Network> Describe();
  // Binds a socket there with the options of `owner`'s. `datagrams` is for UDP.
  Result<Held> Hold(Binding& owner, const Wish& wish, int datagrams);
  Result<> Listen(PortId id, bool reuse_port);
  // Null if the port has been dropped.
  Binding* Find(PortId id) const;
  // The port is released by the next ReleaseClosed or tick.
  void Drop(PortId id);
  // Releases the ports of this number whose owners have closed, and all that were dropped.
  void ReleaseClosed(uint16_t number);

 private:
  struct Port {
    Binding* owner = nullptr;
    uint16_t number = 0;
  };

  Result<wire::PortReply> Ask(wire::PortRequest& request, int passed = -1);
  void Release(const std::vector<PortId>& suspects);
  void Tick();
  void SetTicking(bool ticking);

  OwnedFd link_;
  std::unique_ptr<Channel> timer_;
  bool ticking_ = false;
  uint64_t last_request_ = 0;
  uint64_t last_port_ = 0;
  // The gate bounds these.
  std::map<PortId, Port> ports_;
  std::vector<PortId> dropped_;
  PortId last_checked_{};
};

}  // namespace picket::netstack

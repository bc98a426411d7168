// The ports that the gate holds in a container's network namespace, as wire/gate_ports.proto lays
// down. The kernel judges each bind, as it would the guest's own.
//
// On the `packet` uplink a TCP port is bound in the kernel only to reserve it. It listens there too
// once somebody could reach it that way.
//
// The sentry waits for each answer, so only one request is ever under way.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "netstack/gate/connections.h"
#include "netstack/gate/datagram_port.h"
#include "netstack/gate/namespace_view.h"

namespace picket::gate {

class Ports {
 public:
  // A port takes two descriptors at most. Past `limit`, a bind fails with ENOBUFS.
  Ports(Poller& poller, const Uplink& uplink, Connections& connections, const Router& router,
        NamespaceView view, size_t limit)
      : poller_(poller),
        uplink_(uplink),
        connections_(connections),
        view_(std::move(view)),
        limit_(limit),
        commons_{router} {}

  // `requests` is the sentry's socket.
  void Start(OwnedFd requests);
  // For Source::kPortRequests, kPortHost and kPortGuest.
  void OnEvent(Token token);
  // A connection that the `packet` uplink has accepted for port `id`.
  void Admit(uint64_t id, Caller caller);
  // For when that uplink's namespace has come to be shared.
  void ListenInKernel();
  // The monitor's answer.
  void OnBound(int error);
  // Ends a TCP port that does not listen, and gives its socket for a connection out. May be
  // invalid.
  OwnedFd TakeForDial(uint64_t id);
  void CloseAll();

  // If so, call Tick now and then.
  bool has_peers() const { return commons_.peers > 0; }
  void Tick();

 private:
  struct Port {
    // A TCP port that does not listen.
    bool idle() const { return bound.valid() && !on_interface; }

    wire::AuditEvent inbound;
    packet::Binding address;
    packet::Port on_interface;  // Of a listener.
    // It has one of these.
    OwnedFd bound;
    PolledSocket listener;
    std::unique_ptr<DatagramPort> datagrams;
  };
  struct Binding {
    wire::PortRequest request;
    OwnedFd guest;
    OwnedFd socket;
  };

  void ReadRequest();
  void Serve(wire::PortRequest request, OwnedFd fd);
  // EINPROGRESS if the monitor has been asked.
  Result<> StartBind(Binding& binding);
  void FinishBind(Binding binding, const Result<>& bound);
  Result<uint16_t> Add(Binding binding);
  Result<> Listen(const wire::PortRequest::Listen& request);
  Result<> ListenInKernel(uint64_t id, Port& port);
  void Release(uint64_t id);
  void Reply(uint64_t request, const Result<>& outcome, wire::PortReply reply = {});
  void WatchRequests();

  Poller& poller_;
  const Uplink& uplink_;
  Connections& connections_;
  NamespaceView view_;
  size_t limit_;
  DatagramCommons commons_;
  OwnedFd requests_;
  std::optional<Binding> with_monitor_;
  uint64_t last_id_ = 0;
  std::map<uint64_t, Port> ports_;
};

}  // namespace picket::gate

// The gate's loop: it takes the sentry's requests, has the Router judge them, and hands on those
// that are allowed. One thread, which waits only in the Poller and for the monitor.
#pragma once

#include <map>
#include <vector>

#include "netstack/gate/connections.h"
#include "netstack/gate/held_connects.h"
#include "netstack/gate/ports.h"

namespace picket::gate {

class Gate {
 public:
  Gate(Poller& poller, Resolver& resolver, Router router, std::vector<uint32_t> published_ports,
       size_t max_connections);

  // For a container, before Run.
  void ServePorts(NamespaceView view, size_t max_ports) {
    ports_.emplace(poller_, uplink_, connections_, router_, std::move(view), max_ports);
  }

  // Before Run, if the monitor may give it an interface.
  void ExpectInterface(NamespaceView view, PacketUplink::Limits limits) {
    interface_view_ = std::move(view);
    uplink_parts_.limits = limits;
  }

  // Before Run. `interceptor` must outlive this.
  void InterceptWith(Interceptor& interceptor) { connections_.InterceptWith(interceptor); }

  // Returns once the sentry has gone and all has been reported.
  Result<> Run();

 private:
  struct Lookup {
    uint64_t request = 0;
    wire::AuditEvent event;
  };

  Result<> Turn();
  Result<> WatchForWork();
  int Patience() const;
  void ServePackets();
  void TakeUplinkPart(const wire::GateCommand::Uplink& part, OwnedFd fd);
  void Dispatch(Token token, uint32_t events);
  void ServeMonitor();
  void ServeSentry();
  void Serve(const wire::GateRequest& request, OwnedFd fd);
  // `answer` is a person's, for a request that has been held.
  void Connect(const wire::GateRequest& request, OwnedFd guest,
               const wire::Answer* answer = nullptr);
  void OnApproval(const std::string& answer);
  void Release(const std::string& host, bool approved);
  void Resolve(const wire::GateRequest& request);
  void OnAnswer(const Answer& answer);
  void Finish(Lookup lookup, const Resolution& resolution);

  Poller& poller_;
  Resolver& resolver_;
  Router router_;
  std::vector<uint32_t> published_ports_;
  SentryChannel sentry_;
  std::optional<NamespaceView> interface_view_;
  PacketUplink::Parts uplink_parts_;
  std::unique_ptr<PacketUplink> packets_;
  bool listens_in_kernel_ = false;
  Uplink uplink_;
  Connections connections_;
  HeldConnects held_;
  std::optional<Ports> ports_;
  std::multimap<std::string, Lookup> lookups_;  // Those that wait for the resolver, by name.
  uint32_t sentry_events_ = 0;                  // What the Poller watches for.
  bool hurried_ = false;
  absl::Time next_tick_ = absl::InfinitePast();
};

}  // namespace picket::gate

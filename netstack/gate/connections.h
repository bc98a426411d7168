// The life of every connection that has been allowed: it gets a Stream and a guest socket, in
// either order, is relayed, and ends. Nothing is judged here but the bytes, by an Inspector.
//
// Invariants:
//  - A connection is audited before anything is dialled for it, and once more when it ends.
//  - A request to connect is answered exactly once.
//  - A connection holds at most two descriptors, and their number is limited.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>

#include "netstack/gate/channels.h"
#include "netstack/gate/dialer.h"
#include "netstack/gate/relay.h"
#include "netstack/gate/router.h"

namespace picket::gate {

class Interceptor;

// How often a Unix socket whose server has no room is dialled again.
inline constexpr int kRedialMilliseconds = 5;
inline constexpr absl::Duration kIdleFlowTime = absl::Minutes(2);

// What a container's request to connect has besides.
struct Client {
  OwnedFd bound;  // The socket that it is to be made on, if any.
  uint32_t uid = 0;
  uint32_t gid = 0;
};

// A request to connect, once it has been judged.
struct Opening {
  uint64_t request = 0;
  wire::AuditEvent event;
  Route route;    // Not for a Unix socket.
  OwnedFd guest;  // If it came with the request.
  std::optional<Client> client;
};

class Connections {
 public:
  Connections(Poller& poller, Uplink& uplink, Resolver& resolver, SentryChannel& sentry,
              size_t limit)
      : poller_(poller), uplink_(uplink), resolver_(resolver), sentry_(sentry), limit_(limit) {}

  // Before the first connection. `interceptor` must outlive this.
  void InterceptWith(Interceptor& interceptor) { interceptor_ = &interceptor; }

  // Audits and answers the request, whether or not it was allowed.
  void Open(Opening opening);
  // `event` lacks only the peer. `port` is a container's (gate_ports.proto), or 0.
  void Admit(Caller caller, wire::AuditEvent event, uint64_t port);
  void Attach(uint64_t id, OwnedFd guest);
  void Close(uint64_t id);

  void OnEvent(Token token, uint32_t events);
  void OnAnswer(const Answer& answer);
  void OnDialled(const wire::GateCommand::Dialled& dialled, OwnedFd socket);
  // Gives another turn to those that had more to do.
  void Continue();
  // Call it now and then, for deadlines.
  void Tick();

  // Ends those that can no longer have anything of the guest's to pass on.
  void EndAllButStreams();
  // Resets the rest, and audits each with `error`.
  void CutAll(std::string_view error);

  bool empty() const { return connections_.empty(); }
  bool busy() const { return !busy_.empty(); }
  // If so, Continue is due within kRedialMilliseconds.
  bool redialling() const { return !awaiting_room_.empty(); }

 private:
  struct Connection {
    uint64_t id = 0;
    std::optional<uint64_t> request;  // Until it is answered.
    wire::AuditEvent event;
    Route route;
    std::optional<Client> client;
    std::optional<Dialer> dialer;
    OwnedFd guest;  // Until the relay has it.
    std::unique_ptr<Stream> host;
    std::unique_ptr<Relay> relay;
    // Once the relay has ended. The connection stays until the peer has all that it was sent.
    std::optional<Traffic> traffic;
    size_t owed = 0;  // When its deadline was last put off.
    absl::Time deadline = absl::InfiniteFuture();
    absl::Time redial_until = absl::InfinitePast();
  };

  Connection* Find(uint64_t id);
  // Audits it. Null if it was refused or there is no room.
  Connection* Add(wire::AuditEvent event);

  // Each of these may end the connection, so the caller must not touch it afterwards.
  void Start(Connection& connection);
  void Dial(Connection& connection, std::vector<policy::IpAddress> addresses);
  void Adopt(Connection& connection, std::unique_ptr<Stream> host);
  void Connected(Connection& connection, Result<std::unique_ptr<Stream>> host);
  void Join(Connection& connection);
  void Step(Connection& connection);
  void Linger(Connection& connection);
  void End(Connection& connection, int error = 0);

  // Puts off the deadline of one that lingers, if the peer has taken more.
  static bool NoteProgress(Connection& connection);
  static void StopRelay(Connection& connection);
  Result<std::unique_ptr<Stream>> OpenFlow(Connection& connection);
  void AskForUnixSockets();
  void Reply(uint64_t request, int error, const Connection* connection = nullptr);

  Poller& poller_;
  Uplink& uplink_;
  Resolver& resolver_;
  SentryChannel& sentry_;
  size_t limit_;
  Interceptor* interceptor_ = nullptr;
  RelayBuffers buffers_;
  uint64_t last_id_ = 0;
  std::map<uint64_t, Connection> connections_;
  std::set<uint64_t> busy_;
  std::set<uint64_t> awaiting_proxy_;    // Its name is being resolved.
  std::set<uint64_t> awaiting_monitor_;  // It has not been asked yet.
  std::set<uint64_t> awaiting_room_;     // Its Unix server was busy.
  absl::Time next_redial_ = absl::InfinitePast();
  size_t asked_of_monitor_ = 0;
};

}  // namespace picket::gate

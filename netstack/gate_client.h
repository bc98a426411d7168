// The sentry's side of wire/gate.proto. Nothing is decided here: the gate holds the policy.
//
// Without a gate everything is refused.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "netstack/channel.h"
#include "netstack/socket.h"

namespace picket::wire {
class AuditEvent;
class GateReply;
class GateRequest;
}  // namespace picket::wire

namespace picket::netstack {

enum class ConnectionId : uint64_t {};
// A port that the gate holds for a container. See outside.h.
enum class PortId : uint64_t { kNone };

// What a connection goes to. A host's Unix socket has a path and no endpoint.
struct Destination {
  int type = SOCK_STREAM;
  Endpoint endpoint;
  std::string path;

  // The rest is for containers.
  PortId from = PortId::kNone;
  // The address is the container's own, where a policy's refusal reads as a closed port.
  bool own = false;
  uid_t uid = 0;  // Whom a Unix server is to see.
  gid_t gid = 0;
};

struct Dialled {
  ConnectionId id{};
  std::optional<Endpoint> local;  // Of a container's TCP connection.
};

// A connection from outside. A published port's has no `port`, and only the number of `local`.
struct Incoming {
  PortId port = PortId::kNone;
  Endpoint local;
  Endpoint peer;
};

// Callbacks run later, from Poller::Service, and only if the request returned success.
class GateClient {
 public:
  // Unanswered requests.
  static constexpr size_t kMaxWaiting = 8192;

  // Returns the connection's data socket.
  using OnIncoming = std::function<Result<OwnedFd>(const Incoming&)>;

  // `recorded`: the gate refused it, and has told the monitor.
  using OnRefusal = std::function<void(const wire::AuditEvent& event, bool recorded)>;

  // `gate` may be invalid.
  Result<> Start(Poller& poller, OwnedFd gate, OnIncoming on_incoming);
  // Comes before the call that was refused returns.
  void ReportRefusalsTo(OnRefusal on_refusal) { on_refusal_ = std::move(on_refusal); }

  // ENOENT, at once or later, if the name is unknown or refused.
  Result<> Resolve(const Origin& origin, const std::string& name,
                   std::function<void(Result<std::vector<Address>>)> done);
  // `data` may be left for Attach.
  Result<> Connect(const Origin& origin, const Destination& destination, OwnedFd data,
                   std::function<void(Result<Dialled>)> done);
  // Without `data`, the connection is reset.
  void Attach(ConnectionId connection, OwnedFd data);
  void Close(ConnectionId connection);
  void ServePorts(OwnedFd link);
  // Whether a container's namespace has changed since the last call. True at the first.
  bool TakeNetworkChange() { return std::exchange(network_changed_, false); }

  // ENETUNREACH, and a report, if there is no gate.
  Result<> CheckReachable(const Origin& origin, const Destination& destination);

 private:
  using OnReply = std::function<void(const wire::GateReply&)>;

  Result<> Ask(const Origin& origin, wire::GateRequest& request, OwnedFd data, OnReply on_reply);
  void ReadReplies();
  void Dispatch(const wire::GateReply& reply);
  void Report(const Origin& origin, wire::AuditEvent& event);

  std::unique_ptr<Channel> gate_;
  OnIncoming on_incoming_;
  OnRefusal on_refusal_ = [](const wire::AuditEvent&, bool) {};
  absl::flat_hash_map<uint64_t, OnReply> waiting_;
  uint64_t last_id_ = 0;
  bool network_changed_ = true;
};

}  // namespace picket::netstack

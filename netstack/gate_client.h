// The sentry's side of wire/gate.proto. Nothing is decided here: the gate holds the policy.
//
// Without a gate everything is refused, and reported to the monitor.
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

// What a connection goes to. A host's Unix socket has a path and no endpoint.
struct Destination {
  int type = SOCK_STREAM;
  Endpoint endpoint;
  std::string path;
};

// Callbacks run later, from Poller::Service, and only if the request returned success.
class GateClient {
 public:
  // Unanswered requests, and refusals that the monitor has not yet read.
  static constexpr size_t kMaxWaiting = 8192;

  // Returns the data socket for a connection to a published port.
  using OnIncoming = std::function<Result<OwnedFd>(uint16_t guest_port, const Endpoint& peer)>;

  // `gate` may be invalid. `monitor` is the control socket, which is only written to.
  Result<> Start(Poller& poller, OwnedFd gate, OwnedFd monitor, OnIncoming on_incoming);

  // ENOENT, at once or later, if the name is unknown or refused.
  Result<> Resolve(const Origin& origin, const std::string& name,
                   std::function<void(Result<std::vector<Address>>)> done);
  // `data` may be left for Attach.
  Result<> Connect(const Origin& origin, const Destination& destination, OwnedFd data,
                   std::function<void(Result<ConnectionId>)> done);
  // Without `data`, the connection is reset.
  void Attach(ConnectionId connection, OwnedFd data);
  void Close(ConnectionId connection);

  // ENETUNREACH, and a report, if there is no gate.
  Result<> CheckReachable(const Origin& origin, const Destination& destination);
  // Waits until the monitor has been sent every report. For when the sandbox ends.
  void FlushReports();

 private:
  using OnReply = std::function<void(const wire::GateReply&)>;

  Result<> Ask(const Origin& origin, wire::GateRequest& request, OwnedFd data, OnReply on_reply);
  void ReadReplies();
  void Dispatch(const wire::GateReply& reply);
  void Report(const Origin& origin, wire::AuditEvent& event);
  void ReportUnrecorded();

  std::unique_ptr<Channel> gate_;
  std::unique_ptr<Channel> monitor_;
  OnIncoming on_incoming_;
  absl::flat_hash_map<uint64_t, OnReply> waiting_;
  uint64_t last_id_ = 0;
  uint64_t unrecorded_ = 0;
};

}  // namespace picket::netstack

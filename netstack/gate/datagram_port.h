// A container's UDP port: carries datagrams between the sentry (wire/gate_datagram.h) and any
// number of peers, by a socket that is bound in the namespace or by the `packet` uplink.
//
// Under a policy, a datagram leaves only for a peer that has sent one here, or for an address that
// the policy allows. Each peer is audited as a connection is.
#pragma once

#include <map>

#include "absl/time/time.h"
#include "netstack/gate/packet_uplink.h"
#include "netstack/gate/router.h"
#include "wire/audit.pb.h"

namespace picket::gate {

// What all UDP ports share.
struct DatagramCommons {
  // In all. Past it, the datagrams of new ones are dropped.
  static constexpr size_t kMaxPeers = 16384;

  const Router& router;
  size_t peers = 0;
  std::vector<char> buffer = std::vector<char>(size_t{65} * 1024);
};

class DatagramPort {
 public:
  enum class Progress { kWaiting, kMoreToSend, kEnded };

  // `inbound` is the event for a peer that writes first, without its address. An echo port of
  // the `packet` uplink may have no `host`.
  DatagramPort(PolledSocket host, int family, PolledSocket guest, wire::AuditEvent inbound,
               DatagramCommons& commons)
      : host_(std::move(host)),
        family_(family),
        guest_(std::move(guest)),
        inbound_(std::move(inbound)),
        commons_(commons) {}
  DatagramPort(const DatagramPort&) = delete;
  DatagramPort& operator=(const DatagramPort&) = delete;
  ~DatagramPort() { Forget(absl::InfiniteFuture()); }

  // Takes the port on the uplink's interface too, choosing it if it is 0. Returns its number.
  Result<uint16_t> Extend(PacketUplink& uplink, packet::Binding binding, bool echo);

  // Each moves a fair share of what waits.
  Progress SendOut();
  void TakeIn();
  // Ends the peers that have been idle since `since`.
  void Forget(absl::Time since);

 private:
  struct Peer {
    wire::AuditEvent event;
    absl::Time last_heard;
  };
  enum class Direction { kIn, kOut };

  Result<> Admit(const Endpoint& peer, Direction direction, size_t size);
  Result<> Transmit(const Endpoint& peer, const policy::IpAddress& source, std::string_view bytes);
  void Deliver(const packet::Arrival& arrival);
  // Whether there were any.
  bool PassOnErrors();
  void TellError(const Endpoint& peer, int error);

  PolledSocket host_;
  int family_;
  PolledSocket guest_;
  wire::AuditEvent inbound_;
  DatagramCommons& commons_;
  std::map<Endpoint, Peer> peers_;
  PacketUplink* uplink_ = nullptr;  // These three, once it has been extended.
  packet::DatagramProtocol* protocol_ = nullptr;
  packet::Port port_;
};

// Asks for each datagram's own address and hops, and for the errors that come back.
Result<> PrepareDatagramSocket(int socket, int family);

}  // namespace picket::gate

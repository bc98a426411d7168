// The `packet` uplink: runs Picket's own TCP/IP (netstack/packet/) on an interface that it shares
// with the kernel as wire/uplink.h lays down.
//
// The kernel stays the authority on addresses and routes, which are asked of it by netlink.
#pragma once

#include <map>
#include <memory>

#include "netstack/gate/namespace_view.h"
#include "netstack/gate/packet_socket.h"
#include "netstack/gate/sockets.h"

namespace picket::gate {

class PacketUplink final : private packet::Surroundings {
 public:
  struct Limits {
    size_t descriptors = 0;  // For the ports that it reserves in the kernel.
    uint64_t memory = 0;     // The sandbox's, or 0.
  };
  struct Parts {
    Limits limits;
    int interface = 0;
    OwnedFd frames;
    OwnedFd port_table;
    OwnedFd doorbell;  // Only where the namespace is the sandbox's own.
  };

  static Result<std::unique_ptr<PacketUplink>> Start(Poller& poller, NamespaceView view,
                                                     Parts parts);
  ~PacketUplink() override;

  packet::Stack& stack() { return *stack_; }
  // Whether what goes from `local`, which may be unspecified, to `peer` is for this uplink.
  bool Carries(const policy::IpAddress& local, const policy::IpAddress& peer);

  // Until this is so, nobody can reach a listener but by the interface.
  bool shared() const { return shared_; }
  Result<packet::Port> Listen(packet::Binding binding);

  // A turn of the gate is these, in this order, with its own work before the last.
  void BeginTurn();
  // For Source::kFrames, kInterface and kDoorbell.
  void OnEvent(Source source);
  std::vector<Token> TakeNews();
  void EndTurn();
  // In milliseconds, or -1.
  int Patience() const;

  // Adds to the news.
  void Announce(Token token) { news_.push_back(token); }

 private:
  PacketUplink(Poller& poller, NamespaceView view, Parts parts, uint8_t* marks);

  void Transmit(packet::Frame frame) override { socket_.Queue(std::move(frame)); }
  Result<packet::Route> RouteTo(const policy::IpAddress& destination) override;
  bool Reserve(packet::Transport transport, uint16_t port) override;
  void Claim(packet::Transport transport, uint16_t port, bool claimed) override;

  Result<> ReadInterface();
  Result<packet::Route> FindRoute(const policy::IpAddress& destination, bool forced);
  void Mark(uint16_t port, uint8_t mark, bool on);
  void Share();

  Poller& poller_;
  NamespaceView view_;
  int interface_;
  PacketSocket socket_;
  OwnedFd doorbell_;
  uint8_t* marks_;
  bool shared_;
  size_t most_reserved_;
  std::map<std::pair<packet::Transport, uint16_t>, OwnedFd> reserved_;
  std::map<uint16_t, size_t> listeners_;  // How many each port has.
  std::map<std::pair<policy::IpAddress, bool>, Result<packet::Route>> routes_;
  packet::Time routes_expire_;
  std::vector<Token> news_;
  std::unique_ptr<packet::Stack> stack_;
};

}  // namespace picket::gate

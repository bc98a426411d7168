// A sandbox's network: all its sockets, and what they share.
//
// The guest never holds an IP socket, and neither does the sentry. Each socket is an AF_UNIX
// stand-in (stand_in.h) with a record here, found by the stand-in's inode number.
//
// Closes are not trapped. Every stand-in is entered in an epoll set that nobody waits on: the set
// keeps no file open, and the kernel takes a file out of it at the last close, even one that was in
// flight. Records that are no longer in the set are swept as new ones are made, and as time passes.
//
// Not thread-safe. Nothing here ever waits for the guest or the monitor, and only a container's
// Outside waits for the gate.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "netstack/channel.h"
#include "netstack/gate_client.h"
#include "netstack/outside.h"
#include "netstack/ports.h"
#include "netstack/resolver.h"
#include "netstack/socket.h"

namespace picket::wire {
class Spec;
}  // namespace picket::wire

namespace picket::netstack {

// See wire::ContainerNetwork.
struct ContainerConfig {
  bool policed = false;
  std::vector<std::string> name_servers;
  std::vector<std::string> socket_paths;
};

// Nothing unless it is a container's.
std::optional<ContainerConfig> ContainerConfigOf(const wire::Spec& spec);

struct StackConfig {
  OwnedFd gate;                           // Invalid if no network is allowed.
  std::vector<std::string> host_sockets;  // The paths that lead to the host's Unix sockets.
  size_t max_channels = 0;  // Connected UDP sockets, their flows and netlink sockets take one each.
  std::optional<ContainerConfig> container;
};

// Lives as long as the process. The working directory must be the process's procfs.
class Stack {
 public:
  // Of sockets, and also of connections that wait to be accepted.
  static constexpr size_t kMaxSockets = size_t{1} << 17;

  static Result<std::unique_ptr<Stack>> Create(StackConfig config);
  Stack(OwnedFd events, OwnedFd census, const StackConfig& config);

  // socket(2). `flags` may have SOCK_NONBLOCK.
  Result<OwnedFd> Open(const Caller& caller, Socket::Kind kind, int flags);
  // The record of a socket that the guest holds.
  Result<std::shared_ptr<Socket>> Find(const Loan& loan, Inode inode);
  // An idle socket with the options and the bound address of `spent`, to take its place.
  Result<OwnedFd> Renew(const Caller& caller, Socket& spent, int flags);
  std::vector<info::SocketInfo> List();
  // For List. How much waits in a stream can be asked only of its stand-in, which the guest holds.
  using UnreadBytes = absl::flat_hash_map<uint64_t, uint32_t>;  // By inode.
  void CountUnreadWith(std::function<UnreadBytes()> count) { count_unread_ = std::move(count); }
  // What the guest calls the Unix socket that the kernel calls `name`.
  std::string GuestName(const std::string& name) const;
  // Says which mount of the view is the container's bind at `destination`, a normalised path.
  void AddVolume(int mount, std::string destination) { volumes_[mount] = std::move(destination); }

  // Valid until the poller is next serviced.
  const info::Network& network();
  Poller& poller() { return poller_; }
  GateClient& gate() { return gate_; }

  // The rest is for the sockets.
  Resolver& resolver() { return resolver_; }
  PortTable& tcp_ports() { return tcp_ports_; }
  PortTable& udp_ports() { return udp_ports_; }
  PortTable& echo_ports() { return echo_ports_; }
  absl::flat_hash_map<std::string, Socket*>& unix_names() { return unix_names_; }
  // Null unless this is a container.
  Outside* outside() const { return outside_.get(); }
  bool policed() const { return container_ && container_->policed; }
  bool IsLocal(const Address& address) { return network().Owner(address) != nullptr; }
  // Whether the resolver answers for it.
  bool IsNameServer(const Endpoint& endpoint) const;
  // Whether it is one that a container's gate has made up for a name.
  bool StandsForName(const Address& address) const;
  // The address that an unbound socket reaches `destination` from.
  Result<Address> SourceFor(const Address& destination);
  // The host's path for `path`, or nothing if it does not lead there.
  std::string HostSocketAt(const Caller& caller, const std::string& path) const;
  // The same for a socket file in a container's volume. It goes by the mount that the file lies in,
  // so that no renaming can make one file's permissions pass for another's.
  std::string VolumeSocketAt(const Caller& caller, const std::string& path) const;

  // Call before a socket is made. It may destroy closed ones, so never from a channel's callback.
  Result<> MakeRoom();
  Result<> Add(int fd, std::shared_ptr<Socket> socket);
  Result<> ReserveArrival();
  void ReleaseArrivals(size_t count) { arrivals_ -= count; }
  void MarkClosedSockets();
  // Destroys the records of closed sockets, as MakeRoom may.
  void Sweep();
  // Connects a SOCK_STREAM stand-in to a new socket, and returns that.
  Result<OwnedFd> Meet(int fd);

 private:
  info::Network network_;
  std::vector<std::string> host_sockets_;
  std::optional<ContainerConfig> container_;
  absl::flat_hash_map<int, std::string> volumes_;
  Poller poller_;
  GateClient gate_;
  std::unique_ptr<Outside> outside_;
  Resolver resolver_;
  PortTable tcp_ports_;
  PortTable udp_ports_;
  PortTable echo_ports_;
  absl::flat_hash_map<std::string, Socket*> unix_names_;
  // The last few closed Unix datagram sockets: what they sent may still be unread.
  std::deque<std::pair<Inode, std::string>> departed_;

  std::function<UnreadBytes()> count_unread_;
  OwnedFd census_;
  OwnedFd meeting_place_;
  std::string meeting_name_;
  size_t arrivals_ = 0;
  size_t sweep_at_ = 0;
  absl::flat_hash_map<Inode, std::shared_ptr<Socket>> sockets_;  // Last: they use all the above.
};

}  // namespace picket::netstack

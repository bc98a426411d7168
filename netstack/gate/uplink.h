// Where connections out are made: with the kernel's sockets, or on the interface that the monitor
// has given, if their route leads by it.
#pragma once

#include <memory>

#include "netstack/gate/stream.h"

namespace picket::gate {

class PacketUplink;

class Uplink {
 public:
  explicit Uplink(Poller& poller) : poller_(poller) {}

  // `packets` must outlive all that is made with it.
  void Use(PacketUplink& packets) { packets_ = &packets; }
  // Null on the `socket` uplink.
  PacketUplink* packets() const { return packets_; }

  // As StartConnect. It is watched under `token`.
  Result<std::unique_ptr<Stream>> Connect(const Endpoint& endpoint, int type, Token token,
                                          OwnedFd bound = {});

 private:
  Poller& poller_;
  PacketUplink* packets_ = nullptr;
};

}  // namespace picket::gate

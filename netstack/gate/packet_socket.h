// Moves frames through an AF_PACKET socket, many to a call. Each has a virtio header, by which the
// kernel takes over checksums and segmentation, or on a veth spares both sides the work.
#pragma once

#include <memory>
#include <vector>

#include "base/fd.h"
#include "netstack/packet/stack.h"

namespace picket::gate {

class PacketSocket {
 public:
  explicit PacketSocket(OwnedFd socket);

  int fd() const { return socket_.get(); }

  // Gives the stack some of the frames that wait. They stay in place until the next call.
  void ReceiveInto(packet::Stack& stack);
  void Queue(packet::Frame frame);
  // What the interface has no room for is dropped, as a wire might.
  void Flush();

 private:
  OwnedFd socket_;
  std::unique_ptr<char[]> slots_;
  std::vector<packet::Frame> queued_;
};

}  // namespace picket::gate

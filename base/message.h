// Datagrams that may carry one descriptor, over a SOCK_SEQPACKET or SOCK_DGRAM Unix socket.
#pragma once

#include <cstddef>
#include <mutex>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "base/result.h"

namespace picket {

struct SocketPair {
  OwnedFd ours;
  OwnedFd theirs;
};

struct Message {
  std::string bytes;
  OwnedFd fd;
};

// The layout of a control message that holds one descriptor.
struct OneDescriptor {
  size_t length;
  int level;
  int type;
  int fd;
};

Result<SocketPair> MakeMessagePair();

// The kernel counts the descriptors in flight for each user, and refuses more from a sender whose
// soft limit on open files they exceed. SendMessage then has the hard limit for an instant. Whoever
// sends for a guest holds this, so that no guest can use up what lies between the two.
std::unique_lock<std::mutex> HoldSoftFileLimit();

// `bytes` must not be empty: that would read as the end. `flags` are MSG_* flags.
Result<> SendMessage(int socket, std::string_view bytes, int fd = -1, int flags = 0);

// EPIPE once the peer has gone and all that it sent has been read. EMSGSIZE if it sent more than
// `limit` bytes or one descriptor.
Result<Message> ReceiveMessage(int socket, size_t limit, int flags = 0);

}  // namespace picket

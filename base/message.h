// Datagrams that may carry one descriptor, over a SOCK_SEQPACKET or SOCK_DGRAM Unix socket.
#pragma once

#include <cstddef>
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

// `bytes` must not be empty: that would read as the end. `flags` are MSG_* flags.
Result<> SendMessage(int socket, std::string_view bytes, int fd = -1, int flags = 0);

// EPIPE once the peer has gone and all that it sent has been read. EMSGSIZE if it sent more than
// `limit` bytes or one descriptor.
Result<Message> ReceiveMessage(int socket, size_t limit, int flags = 0);

}  // namespace picket

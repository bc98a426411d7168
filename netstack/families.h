// What the stack needs of each family of sockets. The classes themselves are private to their
// files.
#pragma once

#include <memory>

#include "netstack/gate_client.h"
#include "netstack/socket.h"

namespace picket::netstack {

// A socket, and the stand-in that the guest is to get for it.
struct NewSocket {
  std::shared_ptr<Socket> socket;
  OwnedFd fd;
};

// `flags` may have SOCK_NONBLOCK.
Result<NewSocket> MakeTcpSocket(Stack& stack, int family, int flags, uid_t owner);
Result<NewSocket> MakeUdpSocket(Stack& stack, Socket::Kind kind, int flags, uid_t owner);
Result<NewSocket> MakeNetlinkSocket(Stack& stack, Socket::Kind kind, int flags, uid_t owner);
// A Unix socket is its own stand-in, and needs no record until it is first asked about.
std::shared_ptr<Socket> AdoptUnixSocket(Stack& stack, int type, Inode inode, uid_t owner);

// Connects to whatever listens for it, and returns the client's end.
Result<OwnedFd> ConnectFromOutside(Stack& stack, const Incoming& incoming);

}  // namespace picket::netstack

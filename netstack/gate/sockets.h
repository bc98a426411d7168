// The few socket calls that the gate's parts share. None blocks, whatever the socket's own flags,
// which the sentry could change.
#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <span>
#include <string_view>

#include "base/fd.h"
#include "base/result.h"
#include "policy/address.h"

namespace picket::gate {

struct Endpoint {
  policy::IpAddress address;
  uint16_t port = 0;
};

// `type` is SOCK_STREAM or SOCK_DGRAM. A stream's connect may still be in progress.
Result<OwnedFd> StartConnect(const Endpoint& endpoint, int type);
// EINPROGRESS until it is known.
Result<> ConnectOutcome(int socket);

struct Accepted {
  OwnedFd socket;
  Endpoint peer;
};
Result<Accepted> Accept(int listener);

Result<size_t> Send(int socket, std::string_view bytes);
// The kernel closes any descriptors that came with the bytes.
Result<std::string_view> Receive(int socket, std::span<char> buffer, int flags = 0);

Result<int> SocketOption(int socket, int option);
// Whether the peer will send no more.
bool HasHungUp(int socket);
// Makes the close of a TCP socket a reset.
void ResetOnClose(int socket);

}  // namespace picket::gate

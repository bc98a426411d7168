// Sockets for probes. Natively they share the host's loopback, so every port is one that the kernel
// chose, and no report shows a port.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <string>

#include "tests/probes/harness/files.h"

namespace picket::probes {

struct Address {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  int port() const;
  // An IP address without its port, or a Unix name with @ for a zero byte; then the size.
  std::string Text() const;
  bool operator==(const Address& other) const;
};

Address Ip(const std::string& text, int port = 0);
Address Unix(const std::string& name);
Address NameOf(int fd);
// The Text of the peer, or the name of errno.
std::string PeerOf(int fd);

int Bind(int fd, Address address);
int Connect(int fd, Address address);
ssize_t SendTo(int fd, const std::string& bytes, Address address, int flags = 0);
// The bytes and their sender, or the name of errno.
std::string ReceiveFrom(int fd, int flags = 0);
// A socket that is bound there, and listens unless it is for datagrams.
int Server(int type, Address address);
// A socket that is connected to `server`.
int Client(int server);

int SetOption(int fd, int level, int name, int value);
std::string GetOption(int fd, int level, int name);
// The name of SO_ERROR's value.
std::string PendingError(int fd);
// What poll says, within a few seconds.
std::string Events(int fd, short wanted);

}  // namespace picket::probes

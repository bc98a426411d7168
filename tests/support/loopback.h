// Servers on the loopback, for tests of what leaves the sandbox. A failure here throws, and no call
// waits for more than 30 seconds.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "base/fd.h"

namespace picket::test {

struct Bound {
  OwnedFd socket;
  uint16_t port = 0;
};

// `address` is IPv4. Port 0 is any that is free.
Bound ListenTcp(const std::string& address = "127.0.0.1", uint16_t port = 0);
Bound BindUdp(const std::string& address = "127.0.0.1", uint16_t port = 0);
OwnedFd ListenUnix(const std::string& path);
OwnedFd ConnectTcp(uint16_t port);
OwnedFd AcceptOne(int listener);

// Whether a connection or data waits right now.
bool HasInput(int socket);
void SendAll(int socket, std::string_view bytes);
// Fewer only at the end of the stream.
std::string ReceiveBytes(int socket, size_t count);
// To the end of the stream. A reset there shows as "<reset>".
std::string ReceiveRest(int socket);
// Sends the next datagram back, and returns it.
std::string EchoDatagram(int socket);

// A TLS record, a ClientHello to go in one, and an extension to go in that.
std::string TlsRecord(char type, std::string_view content);
std::string ClientHello(std::string_view extensions);
std::string TlsExtension(uint16_t type, std::string_view content);
std::string ServerNameExtension(std::string_view name);

// Answers A and AAAA queries over UDP, from a thread of its own.
class NameServer {
 public:
  explicit NameServer(uint16_t port = 0);
  ~NameServer();

  std::string Endpoint() const;
  void Set(const std::string& name, std::vector<std::string> addresses);
  // How many queries have come for `name`.
  int Asked(const std::string& name) const;

 private:
  void Serve();
  std::string Answer(std::string_view query);

  Bound bound_;
  mutable std::mutex mu_;
  std::map<std::string, std::vector<std::string>> names_;
  std::vector<std::string> queries_;
  std::thread thread_;
};

}  // namespace picket::test

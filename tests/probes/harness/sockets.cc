#include "tests/probes/harness/sockets.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/un.h>

#include <algorithm>
#include <cstddef>
#include <cstring>

namespace picket::probes {
namespace {

constexpr size_t kPathStart = offsetof(sockaddr_un, sun_path);

template <typename T>
Address From(const T& value, size_t size = sizeof(T)) {
  Address address{.size = static_cast<socklen_t>(size)};
  memcpy(&address.storage, &value, sizeof value);
  return address;
}

template <typename T>
T As(const Address& address) {
  T value;
  memcpy(&value, &address.storage, sizeof value);
  return value;
}

}  // namespace

int Address::port() const { return ntohs(As<sockaddr_in>(*this).sin_port); }

std::string Address::Text() const {
  std::string text;
  if (size > kPathStart && storage.ss_family == AF_UNIX) {
    text.assign(As<sockaddr_un>(*this).sun_path, size - kPathStart);
    std::replace(text.begin(), text.end(), '\0', '@');
  } else if (size > kPathStart) {
    const auto four = As<sockaddr_in>(*this);
    const auto six = As<sockaddr_in6>(*this);
    char buffer[INET6_ADDRSTRLEN] = "?";
    if (storage.ss_family == AF_INET) inet_ntop(AF_INET, &four.sin_addr, buffer, sizeof buffer);
    if (storage.ss_family == AF_INET6) inet_ntop(AF_INET6, &six.sin6_addr, buffer, sizeof buffer);
    text = buffer;
  }
  return text + "/" + std::to_string(size);
}

bool Address::operator==(const Address& other) const {
  return size == other.size && memcmp(&storage, &other.storage, size) == 0;
}

Address Ip(const std::string& text, int port) {
  sockaddr_in four{AF_INET, htons(port)};
  if (inet_pton(AF_INET, text.c_str(), &four.sin_addr) == 1) return From(four);
  sockaddr_in6 six{AF_INET6, htons(port)};
  MUST(inet_pton(AF_INET6, text.c_str(), &six.sin6_addr) - 1);
  return From(six);
}

Address Unix(const std::string& name) {
  sockaddr_un address{AF_UNIX};
  const size_t size = name.copy(address.sun_path, sizeof address.sun_path);
  return From(address, kPathStart + size);
}

Address NameOf(int fd) {
  Address address;
  MUST(getsockname(fd, address.get(), &address.size));
  return address;
}

std::string PeerOf(int fd) {
  Address address;
  return getpeername(fd, address.get(), &address.size) < 0 ? Error() : address.Text();
}

int Bind(int fd, Address address) { return bind(fd, address.get(), address.size); }
int Connect(int fd, Address address) { return connect(fd, address.get(), address.size); }

ssize_t SendTo(int fd, const std::string& bytes, Address address, int flags) {
  return sendto(fd, bytes.data(), bytes.size(), flags, address.get(), address.size);
}

std::string ReceiveFrom(int fd, int flags) {
  char buffer[64];
  Address sender;
  const ssize_t size = recvfrom(fd, buffer, sizeof buffer, flags, sender.get(), &sender.size);
  return size < 0 ? Error() : std::string(buffer, size) + " from " + sender.Text();
}

int Server(int type, Address address) {
  const int fd = MUST(socket(address.storage.ss_family, type, 0));
  MUST(Bind(fd, address));
  if (type != SOCK_DGRAM) MUST(listen(fd, 128));
  return fd;
}

int Client(int server) {
  const Address address = NameOf(server);
  const int type = std::stoi(GetOption(server, SOL_SOCKET, SO_TYPE));
  const int fd = MUST(socket(address.storage.ss_family, type, 0));
  MUST(Connect(fd, address));
  return fd;
}

int SetOption(int fd, int level, int name, int value) {
  return setsockopt(fd, level, name, &value, sizeof value);
}

std::string GetOption(int fd, int level, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  return getsockopt(fd, level, name, &value, &size) < 0 ? Error() : std::to_string(value);
}

std::string PendingError(int fd) {
  errno = std::stoi(GetOption(fd, SOL_SOCKET, SO_ERROR));
  return errno == 0 ? "none" : Error();
}

std::string Events(int fd, short wanted) {
  pollfd request{fd, wanted};
  MUST(poll(&request, 1, 5000));
  return Hex(request.revents);
}

}  // namespace picket::probes

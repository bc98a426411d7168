#include "tests/support/loopback.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>

#include "tests/support/must.h"

namespace picket::test {
namespace {

constexpr int kPatienceMilliseconds = 30000;

bool Ready(int socket, short events, int milliseconds) {
  pollfd wanted{socket, events, 0};
  return TEMP_FAILURE_RETRY(poll(&wanted, 1, milliseconds)) > 0;
}

void Await(int socket, short events) {
  if (!Ready(socket, events, kPatienceMilliseconds)) throw std::runtime_error("a socket is silent");
}

template <typename T>
sockaddr* Generic(T& address) {
  return reinterpret_cast<sockaddr*>(&address);
}

Bound Bind(int type, const std::string& text, uint16_t port) {
  OwnedFd fd = Must(Own(socket(AF_INET, type | SOCK_CLOEXEC, 0)), "socket");
  sockaddr_in address{AF_INET, htons(port), {inet_addr(text.c_str())}};
  socklen_t size = sizeof address;
  Must(Succeeded(bind(fd.get(), Generic(address), size)), "bind " + text);
  Must(Succeeded(getsockname(fd.get(), Generic(address), &size)), "getsockname");
  return {std::move(fd), ntohs(address.sin_port)};
}

std::string BigEndian(size_t value, int width) {
  std::string bytes;
  while (width-- > 0) bytes += static_cast<char>(value >> (8 * width));
  return bytes;
}

std::string Sized(std::string_view content, int width) {
  return BigEndian(content.size(), width).append(content);
}

Result<std::string> ReceiveSome(int socket, size_t limit) {
  Await(socket, POLLIN);
  std::string bytes(std::min<size_t>(limit, 65536), '\0');
  bytes.resize(TRY(Checked(recv(socket, bytes.data(), bytes.size(), 0))));
  return bytes;
}

}  // namespace

Bound ListenTcp(const std::string& address, uint16_t port) {
  Bound bound = Bind(SOCK_STREAM, address, port);
  Must(Succeeded(listen(bound.socket.get(), SOMAXCONN)), "listen");
  return bound;
}

Bound BindUdp(const std::string& address, uint16_t port) { return Bind(SOCK_DGRAM, address, port); }

OwnedFd ListenUnix(const std::string& path) {
  OwnedFd fd = Must(Own(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)), "socket");
  sockaddr_un address{AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  Must(Succeeded(bind(fd.get(), Generic(address), sizeof address)), "bind " + path);
  Must(Succeeded(listen(fd.get(), SOMAXCONN)), "listen");
  return fd;
}

OwnedFd ConnectTcp(uint16_t port) {
  OwnedFd fd = Must(Own(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)), "socket");
  sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  Must(Succeeded(connect(fd.get(), Generic(address), sizeof address)), "connect");
  return fd;
}

OwnedFd AcceptOne(int listener) {
  Await(listener, POLLIN);
  return Must(Own(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC)), "accept");
}

bool HasInput(int socket) { return Ready(socket, POLLIN, 0); }

void SendAll(int socket, std::string_view bytes) {
  while (!bytes.empty()) {
    Await(socket, POLLOUT);
    bytes.remove_prefix(Must(
        Checked(send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT)), "send"));
  }
}

std::string ReceiveBytes(int socket, size_t count) {
  std::string bytes;
  while (bytes.size() < count) {
    const std::string part = Must(ReceiveSome(socket, count - bytes.size()), "recv");
    if (part.empty()) break;
    bytes += part;
  }
  return bytes;
}

std::string ReceiveRest(int socket) {
  std::string bytes;
  while (true) {
    Result<std::string> part = ReceiveSome(socket, 4096);
    if (part.Is(ECONNRESET)) return bytes + "<reset>";
    if (part.ok() && part->empty()) return bytes;
    bytes += Must(std::move(part), "recv");
  }
}

std::string EchoDatagram(int socket) {
  Await(socket, POLLIN);
  std::string bytes(65536, '\0');
  sockaddr_in from{};
  socklen_t size = sizeof from;
  bytes.resize(
      Must(Checked(recvfrom(socket, bytes.data(), bytes.size(), 0, Generic(from), &size)), "recv"));
  Must(Succeeded(sendto(socket, bytes.data(), bytes.size(), 0, Generic(from), size)), "sendto");
  return bytes;
}

std::string TlsRecord(char type, std::string_view content) {
  return type + ("\3\1" + Sized(content, 2));
}

std::string ClientHello(std::string_view extensions) {
  return "\1" + Sized("\3\3" + std::string(32, 'r') + Sized("", 1) + Sized("\x13\1", 2) +
                          Sized(BigEndian(0, 1), 1) + Sized(extensions, 2),
                      3);
}

std::string TlsExtension(uint16_t type, std::string_view content) {
  return BigEndian(type, 2) + Sized(content, 2);
}

std::string ServerNameExtension(std::string_view name) {
  return TlsExtension(0, Sized('\0' + Sized(name, 2), 2));
}

NameServer::NameServer(uint16_t port)
    : bound_(BindUdp("127.0.0.1", port)), thread_([this] { Serve(); }) {}

NameServer::~NameServer() {
  shutdown(bound_.socket.get(), SHUT_RD);  // It reports ENOTCONN, but wakes the thread.
  thread_.join();
}

std::string NameServer::Endpoint() const { return "127.0.0.1:" + std::to_string(bound_.port); }

void NameServer::Set(const std::string& name, std::vector<std::string> addresses) {
  const std::lock_guard lock(mu_);
  names_[name] = std::move(addresses);
}

int NameServer::Asked(const std::string& name) const {
  const std::lock_guard lock(mu_);
  return static_cast<int>(std::ranges::count(queries_, name));
}

void NameServer::Serve() {
  std::array<char, 1500> query{};
  while (true) {
    sockaddr_in from{};
    socklen_t from_size = sizeof from;
    const ssize_t size = TEMP_FAILURE_RETRY(
        recvfrom(bound_.socket.get(), query.data(), query.size(), 0, Generic(from), &from_size));
    if (size <= 0) return;
    const std::string answer = Answer(std::string_view(query.data(), size));
    sendto(bound_.socket.get(), answer.data(), answer.size(), 0, Generic(from), from_size);
  }
}

std::string NameServer::Answer(std::string_view query) {
  constexpr size_t kHeader = 12;
  std::string name;
  size_t at = kHeader;
  for (; query.at(at) != 0; at += query[at] + 1) {
    name.append(name.empty() ? "" : ".").append(query.substr(at + 1, query[at]));
  }
  const std::string type_and_class(query.substr(at + 1, 4));
  const bool v4 = type_and_class[1] == 1;

  const std::lock_guard lock(mu_);
  queries_.push_back(name);
  const bool known = names_.contains(name);
  std::string records;
  size_t count = 0;
  for (const std::string& text : known ? names_[name] : std::vector<std::string>()) {
    std::string address(v4 ? 4 : 16, '\0');
    if (inet_pton(v4 ? AF_INET : AF_INET6, text.c_str(), address.data()) != 1) continue;
    records.append("\xc0\x0c").append(type_and_class).append(BigEndian(0, 4) + Sized(address, 2));
    ++count;
  }
  return std::string(query.substr(0, 2)) + BigEndian(known ? 0x8180 : 0x8183, 2) + BigEndian(1, 2) +
         BigEndian(count, 2) + BigEndian(0, 4) +
         std::string(query.substr(kHeader, at + 5 - kHeader)) + records;
}

}  // namespace picket::test

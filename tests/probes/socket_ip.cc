// TCP and UDP on loopback, and what the system tells of its network.

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include <cstring>

#include "tests/probes/harness/sockets.h"
#include "tests/probes/harness/tasks.h"

namespace picket::probes {
namespace {

int Tcp(int family = AF_INET, int flags = 0) {
  return MUST(socket(family, SOCK_STREAM | flags, 0));
}
int Udp(int family = AF_INET) { return MUST(socket(family, SOCK_DGRAM, 0)); }
Address Local(int port = 0) { return Ip("127.0.0.1", port); }

int With(int fd, int option, int level = SOL_SOCKET) {
  MUST(SetOption(fd, level, option, 1));
  return fd;
}

int Accept(int server) { return MUST(accept(server, nullptr, nullptr)); }

// Reports the data, the flags, the sender and each control message.
void ShowMessage(int fd, size_t room, size_t control_room) {
  std::string data(room, '.');
  std::vector<unsigned char> control(control_room);
  Address sender;
  iovec piece{data.data(), room};
  msghdr message{sender.get(), sender.size, &piece, 1, control.data(), control_room};
  SHOW(recvmsg(fd, &message, 0));
  sender.size = message.msg_namelen;
  SHOW(Join({data, Hex(message.msg_flags), sender.Text(), Outcome(message.msg_controllen)}));
  for (cmsghdr* at = CMSG_FIRSTHDR(&message); at != nullptr; at = CMSG_NXTHDR(&message, at)) {
    std::vector<std::string> words = {Outcome(at->cmsg_level), Outcome(at->cmsg_type)};
    for (size_t i = 0; i < at->cmsg_len - CMSG_LEN(0); ++i) {
      words.push_back(at->cmsg_level == SOL_SOCKET ? "." : Hex(CMSG_DATA(at)[i]));  // A time.
    }
    SHOW(Join(words));
  }
}

PROBE(socket_bad_arguments) {
  SHOW(socket(AF_INET, SOCK_STREAM | 0x100, 0));
  SHOW(socket(AF_INET, SOCK_STREAM, IPPROTO_UDP));
  SHOW(socket(AF_INET, SOCK_RDM, 0));
  SHOW(socket(AF_UNIX, SOCK_STREAM, 7));
  SHOW(socket(AF_NETLINK, SOCK_STREAM, 0));
  SHOW(socket(1000, SOCK_STREAM, 0));
  const int fd = Tcp(AF_INET, SOCK_CLOEXEC | SOCK_NONBLOCK);
  SHOW(Join(
      {Outcome(fcntl(fd, F_GETFD)), Octal(fcntl(fd, F_GETFL)), NameOf(fd).Text(), PeerOf(fd)}));
  Address address = Local();
  SHOW(Bind(kClosedFd, address));
  SHOW(Bind(MUST(open("seed/file", O_RDONLY)), address));
  SHOW(bind(fd, address.get(), 8));
  SHOW(bind(fd, address.get(), 1000));
  SHOW(bind(fd, Bad<sockaddr>(), address.size));
  SHOW(Bind(fd, Ip("::1")));
  SHOW(Connect(fd, Ip("::1", 1)));
  SHOW(accept(fd, nullptr, nullptr));
  SHOW(accept4(fd, nullptr, nullptr, 1));
  SHOW(shutdown(fd, SHUT_RD));
  SHOW(shutdown(fd, 7));
  SHOW(listen(Udp(), 1));
  SHOW(accept(Udp(), nullptr, nullptr));
  SHOW(getsockname(fd, address.get(), Bad<socklen_t>()));
  address.size = 1;
  SHOW(getsockname(fd, address.get(), &address.size));
  SHOW(address.size);
}

PROBE(socket_tcp_options) {
  const int fd = Tcp();
  for (const int name : {SO_TYPE, SO_DOMAIN, SO_PROTOCOL, SO_ACCEPTCONN, SO_ERROR}) {
    SHOW(GetOption(fd, SOL_SOCKET, name));
  }
  const std::pair<int, int> kept[] = {{SOL_SOCKET, SO_KEEPALIVE}, {SOL_SOCKET, SO_REUSEADDR},
                                      {SOL_SOCKET, SO_REUSEPORT}, {SOL_TCP, TCP_NODELAY},
                                      {SOL_TCP, TCP_KEEPCNT},     {SOL_TCP, TCP_KEEPIDLE},
                                      {SOL_TCP, TCP_KEEPINTVL},   {SOL_IP, IP_TTL}};
  for (const auto& [level, name] : kept) SHOW(SetOption(fd, level, name, 7));
  SHOW(SetOption(fd, SOL_TCP, TCP_KEEPCNT, 0));
  SHOW(SetOption(fd, SOL_TCP, 9999, 1));
  SHOW(SetOption(fd, SOL_IPV6, IPV6_V6ONLY, 1));
  SHOW(SetOption(fd, SOL_SOCKET, SO_TYPE, 1));
  SHOW(SetOption(Udp(), SOL_TCP, TCP_NODELAY, 1));
  SHOW(setsockopt(fd, SOL_TCP, TCP_NODELAY, "x", 1));
  SHOW(setsockopt(fd, SOL_TCP, TCP_NODELAY, Bad<int>(), sizeof(int)));
  for (const int name : {SO_SNDBUF, SO_RCVBUF}) {
    SHOW(SetOption(fd, SOL_SOCKET, name, 20000));
    SHOW(GetOption(fd, SOL_SOCKET, name));
  }
  MUST(Bind(fd, Local()));
  MUST(listen(fd, 1));
  SHOW(GetOption(fd, SOL_SOCKET, SO_ACCEPTCONN));
  Client(fd);
  const int accepted = Accept(fd);
  for (const auto& [level, name] : kept) SHOW(GetOption(accepted, level, name));
  SHOW(GetOption(accepted, SOL_TCP, TCP_CORK));
}

PROBE(socket_tcp_connection) {
  const int server = Server(SOCK_STREAM, Ip("0.0.0.0"));
  const int client = Tcp();
  SHOW(Connect(client, Ip("127.0.0.9", NameOf(server).port())));
  Address peer;
  const int accepted = MUST(accept4(server, peer.get(), &peer.size, SOCK_CLOEXEC));
  SHOW(peer == NameOf(client));
  SHOW(Join({NameOf(client).Text(), PeerOf(client), NameOf(accepted).Text(), PeerOf(accepted)}));
  SHOW(fcntl(accepted, F_GETFD));
  SHOW(Connect(client, NameOf(accepted)));
  SHOW(listen(client, 1));
  SHOW(Bind(client, Local()));
  SHOW(SendTo(client, "one", Local(1)));
  SHOW(ReceiveFrom(accepted));
  SHOW(Put(accepted, "two"));
  ShowMessage(client, 8, 64);
  SHOW(shutdown(client, SHUT_WR));
  SHOW(Events(accepted, POLLIN | POLLRDHUP));
  SHOW(Get(accepted));
  SHOW(send(client, "x", 1, MSG_NOSIGNAL));
  SHOW(Put(accepted, "still open this way"));
  close(accepted);
  SHOW(Rest(client));

  const int rude = Client(server);
  const int ignored = Accept(server);
  SHOW(Put(ignored, "unread"));
  SHOW(Events(rude, POLLIN));
  close(rude);
  SHOW(Get(ignored));
}

PROBE(socket_tcp_bind_rules) {
  const int owner = With(Tcp(), SO_REUSEADDR);
  MUST(Bind(owner, Local()));
  const int port = NameOf(owner).port();
  SHOW(Bind(owner, Local()));
  SHOW(Bind(Tcp(), Local(port)));
  SHOW(Bind(Tcp(), Ip("0.0.0.0", port)));
  SHOW(Opened(Server(SOCK_STREAM, Ip("127.0.0.2", port))));
  SHOW(Bind(Tcp(), Ip("192.0.2.77")));
  const int second = With(Tcp(), SO_REUSEADDR);
  SHOW(Bind(second, Local(port)));
  SHOW(listen(owner, 1));
  SHOW(listen(second, 1));
  SHOW(Bind(With(Tcp(), SO_REUSEADDR), Local(port)));
  SHOW(Bind(With(Tcp(), SO_REUSEPORT), Local(port)));
  close(second);
  const int copy = dup(owner);
  close(owner);
  SHOW(Bind(Tcp(), Local(port)));
  close(copy);
  for (int round = 0; round < 200; ++round) close(Server(SOCK_STREAM, Local(port)));
  SHOW(Connect(Tcp(), Local(port)));
  const int unbound = Tcp();
  SHOW(listen(unbound, 1));
  SHOW(NameOf(unbound).port() != 0);
}

PROBE(socket_tcp_reuse_port) {
  pollfd servers[2] = {};
  int port = 0;
  for (pollfd& server : servers) {
    server = {With(Tcp(), SO_REUSEPORT), POLLIN};
    SHOW(Bind(server.fd, Local(port)));
    SHOW(listen(server.fd, 128));
    port = NameOf(server.fd).port();
  }
  for (int round = 0; round < 60; ++round) Client(servers[0].fd);
  SHOW(poll(servers, 2, 5000));
  close(servers[1].fd);
  for (int round = 0; round < 4; ++round) SHOW(Connect(Tcp(), Local(port)));
}

PROBE(socket_tcp_nonblocking_connect) {
  const int server = Tcp();
  MUST(Bind(server, Local()));
  const Address address = NameOf(server);
  const int asks = Tcp(AF_INET, SOCK_NONBLOCK);
  SHOW(Connect(asks, address));
  SHOW(Events(asks, POLLOUT));
  SHOW(PendingError(asks));
  SHOW(PendingError(asks));
  SHOW(PeerOf(asks));
  const int retries = With(Tcp(AF_INET, SOCK_NONBLOCK | SOCK_CLOEXEC), TCP_NODELAY, SOL_TCP);
  SHOW(Connect(retries, address));
  SHOW(Events(retries, POLLOUT));
  SHOW(Connect(retries, address));
  const int blocks = Tcp();
  SHOW(Connect(blocks, address));

  MUST(listen(server, 8));
  SHOW(Connect(blocks, address));
  SHOW(Connect(retries, address));
  SHOW(Events(retries, POLLOUT));
  SHOW(PendingError(retries));
  SHOW(Connect(retries, address));
  SHOW(Connect(retries, address));
  SHOW(Join({GetOption(retries, SOL_TCP, TCP_NODELAY), Outcome(fcntl(retries, F_GETFD))}));
}

PROBE(socket_tcp_connect_wakes_an_edge_waiter) {
  const int server = Server(SOCK_STREAM, Local());
  int woken = 0;
  for (int round = 0; round < 20; ++round) {
    const int client = Tcp(AF_INET, SOCK_NONBLOCK);
    const int poller = MUST(epoll_create1(0));
    epoll_event event{EPOLLOUT | EPOLLET};
    MUST(epoll_ctl(poller, EPOLL_CTL_ADD, client, &event));
    const Event waiting;
    const pthread_t waiter = StartThread([&] {
      while (epoll_wait(poller, &event, 1, 5000) == 1 && event.events != EPOLLOUT) waiting.Post();
    });
    waiting.Await();
    Connect(client, NameOf(server));
    pthread_join(waiter, nullptr);
    woken += event.events == EPOLLOUT ? 1 : 0;
    close(Accept(server));
  }
  SHOW(woken);
}

PROBE(socket_small_send_buffers) {
  const int stream = Tcp();
  MUST(SetOption(stream, SOL_SOCKET, SO_SNDBUF, 65536));
  MUST(Connect(stream, NameOf(Server(SOCK_STREAM, Local()))));
  int sent = 0;
  for (int round = 0; round < 500; ++round) sent += send(stream, "x", 1, MSG_DONTWAIT);
  SHOW(sent);

  const int datagrams = Client(Server(SOCK_DGRAM, Local()));
  SHOW(SetOption(datagrams, SOL_SOCKET, SO_SNDBUF, 4096));
  SHOW(GetOption(datagrams, SOL_SOCKET, SO_SNDBUF));
  SHOW(Put(datagrams, std::string(20000, 'x')));
  sent = 0;
  for (int round = 0; round < 400; ++round) sent += send(datagrams, "x", 1, MSG_DONTWAIT);
  SHOW(sent);
}

PROBE(socket_tcp_endings_and_queries) {
  const int server = Server(SOCK_STREAM, Local());
  const int client = Client(server);
  const int accepted = Accept(server);
  const auto state = [client] {
    tcp_info info{};
    socklen_t size = sizeof info;
    MUST(getsockopt(client, SOL_TCP, TCP_INFO, &info, &size));
    return int{info.tcpi_state};
  };
  SHOW(state());
  SHOW(Put(accepted, "data"));
  MUST(shutdown(accepted, SHUT_WR));
  SHOW(Events(client, POLLRDHUP));
  SHOW(state());
  char bytes[16] = {};
  SHOW(recv(client, bytes, sizeof bytes, MSG_ERRQUEUE));
  SHOW(ReceiveFrom(client, MSG_ERRQUEUE));
  SHOW(Get(client));

  SHOW(GetOption(client, SOL_IP, IP_MTU));
  SHOW(GetOption(Udp(), SOL_IP, IP_MTU));
  SHOW(setsockopt(client, SOL_TCP, TCP_CONGESTION, "reno", 4));
  socklen_t size = sizeof bytes;
  SHOW(getsockopt(client, SOL_TCP, TCP_CONGESTION, bytes, &size));
  SHOW(Join({bytes, Outcome(size)}));
  SHOW(getsockopt(client, SOL_IP, IP_OPTIONS, bytes, &size));
  SHOW(size);

  pollfd queued{Client(server), POLLIN};
  SHOW(shutdown(server, SHUT_RDWR));
  SHOW(poll(&queued, 1, 5000));
  SHOW(accept(server, nullptr, nullptr));
}

PROBE(socket_accept_waits) {
  const int server = Server(SOCK_STREAM, Local());
  {
    const Ticker ticker(0);
    SHOW(accept(server, nullptr, nullptr));
  }
  {
    const Event ticked;
    const pid_t client = Fork([&] {
      ticked.Await();
      Client(server);
    });
    const Ticker ticker(SA_RESTART, &ticked);
    SHOW(Opened(accept(server, nullptr, nullptr)));
    SHOW(Wait(client));
  }
  timeval limit{0, 20'000};
  MUST(setsockopt(server, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit));
  SHOW(accept(server, nullptr, nullptr));
  Client(server);
  SHOW(Get(Accept(server)));  // It inherits the timeout.
  limit = {60, 0};
  MUST(setsockopt(server, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit));
  {
    const Ticker ticker(SA_RESTART);
    SHOW(accept(server, nullptr, nullptr));
  }
  const pthread_t waiter = StartThread([&] { SHOW(accept(server, nullptr, nullptr)); });
  Event().PostedSoon();
  MUST(shutdown(server, SHUT_RDWR));
  pthread_join(waiter, nullptr);
}

PROBE(socket_accept_with_a_full_table) {
  const int server = Server(SOCK_STREAM, Local());
  const int client = Client(server);
  SHOW(Put(client, "kept"));
  rlimit limit{};
  MUST(getrlimit(RLIMIT_NOFILE, &limit));
  limit.rlim_cur = client + 1;
  MUST(setrlimit(RLIMIT_NOFILE, &limit));
  SHOW(accept(server, nullptr, nullptr));
  SHOW(socket(AF_INET, SOCK_STREAM, 0));
  close(client);
  SHOW(Get(Accept(server)));
}

PROBE(socket_ipv6_dual_stack) {
  const int server = Tcp(AF_INET6);
  MUST(SetOption(server, SOL_IPV6, IPV6_V6ONLY, 0));
  MUST(Bind(server, Ip("::")));
  MUST(listen(server, 8));
  const int port = NameOf(server).port();
  SHOW(SetOption(server, SOL_IPV6, IPV6_V6ONLY, 1));
  SHOW(Bind(Tcp(), Local(port)));
  for (const Address& to :
       {Local(port), Ip("::1", port), Ip("::ffff:127.0.0.1", port), Ip("::", port)}) {
    const int client = Tcp(to.storage.ss_family);
    SHOW(Connect(client, to));
    const int accepted = Accept(server);
    SHOW(Join({NameOf(client).Text(), PeerOf(client), NameOf(accepted).Text(), PeerOf(accepted)}));
  }
  const int only = With(Tcp(AF_INET6), IPV6_V6ONLY, SOL_IPV6);
  SHOW(Bind(only, Ip("::ffff:127.0.0.1")));
  SHOW(Connect(only, Ip("::ffff:127.0.0.1", port)));
  const int four = Server(SOCK_STREAM, Local());
  SHOW(Bind(only, Ip("::", NameOf(four).port())));

  const int receiver = With(Server(SOCK_DGRAM, Ip("::")), IPV6_RECVPKTINFO, SOL_IPV6);
  SHOW(SendTo(Udp(AF_INET6), "six", Ip("::1", NameOf(receiver).port())));
  ShowMessage(receiver, 4, 128);
  SHOW(SendTo(Udp(), "four", Local(NameOf(receiver).port())));
  ShowMessage(receiver, 4, 128);
}

PROBE(socket_udp_datagrams) {
  const int server = Server(SOCK_DGRAM, Ip("0.0.0.0"));
  With(With(server, IP_PKTINFO, SOL_IP), IP_RECVTTL, SOL_IP);
  const Address to = Ip("127.0.0.5", NameOf(server).port());
  const int client = Udp();
  SHOW(ReceiveFrom(server, MSG_DONTWAIT));
  for (const char* bytes : {"one", "", "three", "0123456789", "five"})
    SHOW(SendTo(client, bytes, to));
  SHOW(Join({NameOf(client).Text(), PeerOf(client)}));
  SHOW(ReceiveFrom(server, MSG_PEEK));
  SHOW(ReceiveFrom(server));
  SHOW(ReceiveFrom(server));
  int size = 0;
  SHOW(ioctl(server, FIONREAD, &size) + size);
  SHOW(Get(server));
  ShowMessage(server, 4, 128);
  ShowMessage(server, 4, 20);
  With(With(server, SO_TIMESTAMP), IP_RECVTOS, SOL_IP);
  MUST(SetOption(client, SOL_IP, IP_TOS, 0x10));
  MUST(SetOption(client, SOL_IP, IP_TTL, 9));
  SHOW(SendTo(client, "all", to));
  ShowMessage(server, 4, 256);
  SHOW(SendTo(client, std::string(65507, 'x'), to));
  SHOW(SendTo(client, std::string(65508, 'x'), to));
  SHOW(SendTo(client, "x", Local(0)));
  SHOW(Bind(Udp(), to));

  // A receiver that never reads stalls nobody.
  int sent = 0;
  for (int round = 0; round < 1000; ++round) sent += SendTo(client, "x", to);
  const int connected = Client(server);
  for (int round = 0; round < 1000; ++round) sent += Put(connected, "x");
  SHOW(sent);
}

PROBE(socket_udp_connected) {
  const int server = Server(SOCK_DGRAM, Local());
  const Address address = NameOf(server);
  const int client = Client(server);
  SHOW(Join({NameOf(client).Text(), PeerOf(client)}));
  SHOW(Put(client, "written"));
  SHOW(ReceiveFrom(server));
  SHOW(SendTo(Udp(), "stranger", NameOf(client)));
  SHOW(SendTo(server, "reply", NameOf(client)));
  SHOW(ReceiveFrom(client));
  const int brief = Client(server);
  SHOW(Put(brief, "last words"));
  close(brief);
  SHOW(Get(server));

  close(server);
  SHOW(Put(client, "nobody"));
  SHOW(Events(client, POLLIN));
  SHOW(PendingError(client));
  SHOW(SendTo(client, "nobody", address));
  SHOW(ReceiveFrom(client));
  SHOW(SendTo(Udp(), "unconnected", address));
  const int successor = Server(SOCK_DGRAM, address);
  SHOW(Put(client, "again"));
  SHOW(Get(successor));
  SHOW(Connect(client, Address{}));
  SHOW(Join({NameOf(client).Text(), Outcome(NameOf(client).port()), PeerOf(client)}));

  const timeval limit{0, 20'000};
  MUST(setsockopt(successor, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit));
  SHOW(ReceiveFrom(successor));
}

PROBE(socket_udp_arrives_at_once_behind_many_writers) {
  const int busy = Server(SOCK_DGRAM, Local());
  const int quiet = Server(SOCK_DGRAM, Local());
  std::vector<int> writers(300);
  for (int& writer : writers) writer = Client(busy);
  const int last = Client(quiet);
  for (int round = 0; round < 5; ++round) {
    for (const int writer : writers) MUST(Put(writer, "x"));
    MUST(Put(last, "last"));
    SHOW(ReceiveFrom(quiet, MSG_DONTWAIT));
  }
}

// Linux and Picket differ here in what they refuse or drop. Neither may deliver a wrong datagram.
PROBE(socket_udp_never_garbles) {
  const int server = Server(SOCK_DGRAM, Local());
  const int client = Client(server);
  Put(client, std::string(70000, 'x'));
  PendingError(client);
  SHOW(Put(client, "fits"));
  SHOW(Get(server));

  char bytes[8] = "aabbcc";
  iovec piece{bytes, 6};
  struct {
    size_t length = CMSG_LEN(sizeof(uint16_t));
    int level = SOL_UDP;
    int type = UDP_SEGMENT;
    uint16_t size = 2;
  } segment;
  const msghdr message{nullptr, 0, &piece, 1, &segment, sizeof segment};
  SHOW(sendmsg(client, &message, 0) < 0 || Get(server) == "aa");

  SHOW(SendTo(server, "old", NameOf(client)));
  SHOW(Events(client, POLLIN));
  SHOW(recv(client, bytes, sizeof bytes, MSG_ERRQUEUE));
  const Address next = NameOf(Server(SOCK_DGRAM, Local()));
  SHOW(Connect(client, next));
  Address sender;
  recvfrom(client, bytes, sizeof bytes, MSG_DONTWAIT, sender.get(), &sender.size);
  SHOW(sender == next);
}

PROBE(socket_udp_batches) {
  const int server = Server(SOCK_DGRAM, Local());
  Address addresses[3] = {NameOf(server), NameOf(server), Local(0)};
  char bytes[3][4] = {"abc", "def", "ghi"};
  iovec pieces[3];
  mmsghdr batch[3];
  for (int i = 0; i < 3; ++i) {
    pieces[i] = {bytes[i], 3};
    batch[i] = {{addresses[i].get(), addresses[i].size, &pieces[i], 1}};
  }
  SHOW(sendmmsg(Udp(), batch, 3, 0));
  SHOW(Events(server, POLLIN));
  memset(bytes, 0, sizeof bytes);
  SHOW(recvmmsg(server, batch, 3, MSG_WAITFORONE, nullptr));
  SHOW(Join({bytes[0], bytes[1], Outcome(batch[1].msg_len), addresses[1].Text()}));
}

PROBE(socket_interfaces) {
  ifaddrs* list = nullptr;
  SHOW(getifaddrs(&list));
  for (const ifaddrs* at = list; at != nullptr; at = at->ifa_next) {
    if (at->ifa_addr == nullptr || memcmp(at->ifa_addr, Local().get(), 8) != 0) continue;
    SHOW(Join({at->ifa_name, Hex(at->ifa_flags & (IFF_UP | IFF_LOOPBACK))}));
  }
  SHOW(if_nametoindex("lo"));
  SHOW(if_nametoindex("no-such"));

  const int fd = MUST(socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE));
  SHOW(Join({GetOption(fd, SOL_SOCKET, SO_TYPE), GetOption(fd, SOL_SOCKET, SO_DOMAIN)}));
  const struct {
    nlmsghdr header;
    ifinfomsg link;
  } request = {{sizeof request, RTM_GETLINK, NLM_F_REQUEST, 77}, {.ifi_index = 1}};
  SHOW(write(fd, &request, sizeof request));
  nlmsghdr reply{};
  SHOW(read(fd, &reply, sizeof reply));
  SHOW(Join({Outcome(reply.nlmsg_type), Outcome(reply.nlmsg_seq)}));
}

PROBE(socket_listed_in_proc) {
  const int server = Server(SOCK_STREAM, Local());
  const std::string inode = std::to_string(StatusOf(server).st_ino);
  const auto state = [&inode] {
    for (const std::string& line : Split(Content("/proc/net/tcp"), "\n")) {
      const std::vector<std::string> row = Split(line, " ");
      if (row.size() > 9 && row[9] == inode) return row[1].substr(0, 8) + " " + row[3];
    }
    return std::string("absent");
  };
  SHOW(Target(ProcFd(server)) == "socket:[" + inode + "]");
  SHOW(state());
  close(server);
  SHOW(state());
}

}  // namespace
}  // namespace picket::probes

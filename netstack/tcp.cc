// TCP, on SOCK_STREAM stand-ins.

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>

#include "base/plain_bytes.h"
#include "netstack/families.h"
#include "netstack/stack.h"
#include "netstack/stream.h"

namespace picket::netstack {
namespace {

// A stand-in has one buffer where TCP has the sender's and the receiver's, and spends far more of
// it on a small write. The kernel doubles this, within net.core.wmem_max.
constexpr int kSendBuffer = 2 * 1024 * 1024;

// This also wakes whoever waits for the stand-in to be writable.
Result<> GrowBuffer(int fd) { return stand_in::SetOption(fd, SO_SNDBUF, Encode(kSendBuffer)); }

class TcpSocket final : public StreamSocket {
 public:
  TcpSocket(Stack& stack, int family, Inode inode, uid_t owner)
      : StreamSocket(stack, {family, SOCK_STREAM, IPPROTO_TCP}, inode, owner),
        binding_(*this, stack.tcp_ports()) {}

  Result<> Bind(const Loan& loan, std::string_view address) override {
    if (state() != State::kIdle) return Errno{EINVAL};
    TRY(NameStandIn(loan.fd));
    return binding_.Bind(loan.caller, address);
  }

  Result<> Listen(const Loan& loan, int backlog) override {
    if (state() == State::kShut || state() == State::kFailed) return Errno{ESTALE};
    if (state() != State::kIdle && state() != State::kListening) return Errno{EINVAL};
    TRY(NameStandIn(loan.fd));
    Outside* outside = state() == State::kIdle ? stack().outside() : nullptr;
    if (outside != nullptr) TRY(binding_.HoldOutside(loan.caller.GetOrigin()));
    if (!binding_.EnsurePort().ok()) return Errno{EADDRINUSE};
    TRY(binding_.CheckAlone());
    if (outside != nullptr) {
      TRY(outside->Listen(binding_.held(), Option(SOL_SOCKET, SO_REUSEPORT) != 0));
    }
    TRY(StartListening(loan.fd, backlog));
    binding_.listening = true;
    return Ok{};
  }

  Result<> Connect(const Loan& loan, std::string_view address, bool blocking) override;
  Result<> Shutdown(const Loan& loan, int how) override;

  Result<std::string> Name(const Loan&) override { return SocketAddress(family(), binding_.local); }

  Result<std::string> PeerName(const Loan&) override {
    if (state() != State::kConnected || !binding_.remote) return Errno{ENOTCONN};
    return SocketAddress(family(), *binding_.remote);
  }

  Result<size_t> Send(const Loan& loan, const Datagram& datagram) override {
    return stand_in::Send(loan.fd, datagram.bytes);
  }

  Result<std::string> GetOption(const Loan& loan, int level, int name) override;
  Result<> SetOption(const Loan& loan, int level, int name, std::string_view value) override;

  info::SocketInfo Describe() const override {
    info::SocketInfo info = StreamSocket::Describe();
    binding_.Describe(info);
    return info;
  }

  void PassAddress(Socket& heir, const Loan& loan) override {
    const Endpoint asked = binding_.asked();
    MarkClosed();
    if (asked.port != 0 || !asked.address.IsUnspecified()) {
      heir.Bind(loan, SocketAddress(family(), asked)).IgnoreError();  // Another may have it now.
    }
  }

 private:
  std::shared_ptr<StreamSocket> MakeAccepted(const Loan& loan, Inode inode,
                                             const Arrival& arrival) override;
  Result<> Reach(const Loan& loan, const Endpoint& destination, bool blocking);
  void OnDialled(const Endpoint& local) override { binding_.OnDialled(local); }

  Binding binding_;
};

Result<> JoinListener(Stack& stack, int client, const StreamSocket::Arrival& arrival) {
  while (true) {
    std::vector<Binding*> listeners = stack.tcp_ports().Find(arrival.local);
    std::erase_if(listeners, [](const Binding* owner) { return !owner->listening; });
    if (listeners.empty()) return Errno{ECONNREFUSED};
    Socket& listener = Spread(listeners, arrival.local.address, arrival.remote.port).socket();
    const Result<> admitted = static_cast<TcpSocket&>(listener).Admit(client, arrival);
    if (admitted.ok() || !listener.closed()) return admitted;
  }
}

std::shared_ptr<StreamSocket> TcpSocket::MakeAccepted(const Loan& loan, Inode inode,
                                                      const Arrival& arrival) {
  auto socket = std::make_shared<TcpSocket>(stack(), family(), inode, loan.caller.uid());
  PassOptions(*socket, loan);
  GrowBuffer(loan.fd).IgnoreError();
  socket->binding_.local = arrival.local;
  socket->binding_.remote = arrival.remote;
  return socket;
}

Result<> TcpSocket::Connect(const Loan& loan, std::string_view address, bool blocking) {
  if (address.size() < sizeof(sa_family_t)) return Errno{EINVAL};
  if (FamilyOf(address) == AF_UNSPEC) {  // Disconnects.
    if (state() == State::kIdle) return Ok{};
    return Errno{ESTALE};
  }
  if (state() != State::kIdle) return ConnectAgain(loan.fd);
  const Endpoint destination = TRY(binding_.ParseDestination(address));
  const Address source = TRY(binding_.SourceFor(destination.address));
  TRY(NameStandIn(loan.fd));
  const Endpoint before = binding_.local;
  TRY(binding_.EnsurePort());
  binding_.local.address = source;
  binding_.remote = destination;

  const Result<> reached = Reach(loan, destination, blocking);
  if (state() == State::kIdle) {
    if (before.port == 0) binding_.Relax();
    binding_.local.address = before.address;
    binding_.remote.reset();
  }
  return reached;
}

Result<> TcpSocket::Reach(const Loan& loan, const Endpoint& destination, bool blocking) {
  const bool resolves = stack().IsNameServer(destination);
  Destination far{.endpoint = destination, .from = binding_.held()};
  if (!resolves && !stack().IsLocal(destination.address)) return Dial(loan, far);
  const Result<> joined =
      resolves ? stack().resolver().Serve(loan.caller.GetOrigin(), TRY(stack().Meet(loan.fd)))
               : JoinListener(stack(), loan.fd, {destination, binding_.local});
  if (joined.Is(ECONNREFUSED) && stack().outside() != nullptr) {
    // Another in the namespace may listen there. The gate must not, for one that has closed.
    stack().outside()->ReleaseClosed(destination.port);
    far.own = true;
    return Dial(loan, far);
  }
  if (joined.Is(ECONNREFUSED) && !blocking) return FailLater(loan.fd, joined.error());
  TRY(joined);
  set_state(State::kConnected);
  TRY(GrowBuffer(loan.fd));  // After the join, which by itself wakes nobody on this side.
  if (blocking) return Ok{};
  OweResult();
  return Errno{EINPROGRESS};
}

Result<> TcpSocket::Shutdown(const Loan& loan, int how) {
  if (state() == State::kListening) {
    if (how == SHUT_WR) return Ok{};
    set_state(State::kShut);
    binding_.listening = false;
    binding_.LetGo();
    if (stack().outside() != nullptr) stack().outside()->ReleaseClosed(binding_.local.port);
    TRY(Succeeded(shutdown(loan.fd, SHUT_RDWR)));
    DropWaiting(loan.fd);
    return Ok{};
  }
  if (state() != State::kConnected && state() != State::kConnecting) return Errno{ENOTCONN};
  return Succeeded(shutdown(loan.fd, how));
}

Result<std::string> TcpSocket::GetOption(const Loan& loan, int level, int name) {
  if (level != SOL_TCP || name != TCP_INFO) return Socket::GetOption(loan, level, name);
  const int segment = Decode<int>(TRY(Socket::GetOption(loan, SOL_TCP, TCP_MAXSEG)));
  tcp_info info{.tcpi_state = static_cast<uint8_t>(Describe().state)};
  if (state() == State::kConnected && stand_in::HasEnded(loan.fd)) info.tcpi_state = TCP_CLOSE_WAIT;
  info.tcpi_snd_mss = info.tcpi_rcv_mss = segment;
  return Encode(info);
}

Result<> TcpSocket::SetOption(const Loan& loan, int level, int name, std::string_view value) {
  if (family() == AF_INET6 && level == SOL_IPV6 && name == IPV6_V6ONLY && binding_.bound()) {
    return Errno{EINVAL};
  }
  TRY(Socket::SetOption(loan, level, name, value));
  if (level != SOL_SOCKET || name != SO_SNDBUF || state() != State::kConnected) return Ok{};
  return GrowBuffer(loan.fd);  // One that was dialled starts small.
}

// The kernel has chosen among the listeners that share the port. If that one has closed, another of
// them can take the connection, or a server that has just restarted.
Result<OwnedFd> JoinHolder(Stack& stack, const Incoming& incoming) {
  OwnedFd client = TRY(stand_in::Make(SOCK_STREAM | SOCK_NONBLOCK));
  const StreamSocket::Arrival arrival{incoming.local, incoming.peer};
  const Binding* holder = stack.outside()->Find(incoming.port);
  if (holder != nullptr && holder->listening &&
      static_cast<TcpSocket&>(holder->socket()).Admit(client.get(), arrival).ok()) {
    return client;
  }
  stack.outside()->ReleaseClosed(incoming.local.port);
  TRY(JoinListener(stack, client.get(), arrival));
  return client;
}

}  // namespace

Result<NewSocket> MakeTcpSocket(Stack& stack, int family, int flags, uid_t owner) {
  OwnedFd fd = TRY(stand_in::Make(SOCK_STREAM | flags));
  auto socket = std::make_shared<TcpSocket>(stack, family, TRY(stand_in::InodeOf(fd.get())), owner);
  return NewSocket{std::move(socket), std::move(fd)};
}

// A client on the host's loopback is one on the sandbox's. Others come from the gateway, unless the
// server listens on loopback alone.
Result<OwnedFd> ConnectFromOutside(Stack& stack, const Incoming& incoming) {
  if (stack.outside() != nullptr) return JoinHolder(stack, incoming);
  const uint16_t port = incoming.local.port;
  const Endpoint& peer = incoming.peer;
  std::array<std::pair<Address, Address>, 4> routes = {{{info::kLoopback4, info::kLoopback4},
                                                        {info::kLoopback6, info::kLoopback6},
                                                        {info::kUplink4, info::kGateway4},
                                                        {info::kUplink6, info::kGateway6}}};
  if (!IsLoopback(peer.address)) std::rotate(routes.begin(), routes.begin() + 2, routes.end());
  OwnedFd client = TRY(stand_in::Make(SOCK_STREAM | SOCK_NONBLOCK));
  for (const auto& [to, from] : routes) {
    if (JoinListener(stack, client.get(), {{to, port}, {from, peer.port}}).ok()) return client;
  }
  return Errno{ECONNREFUSED};
}

}  // namespace picket::netstack

#include "netstack/stream.h"

#include <algorithm>

#include "base/plain_bytes.h"
#include "netstack/info/proc_net.h"
#include "netstack/stack.h"

namespace picket::netstack {
namespace {

// Enough to keep the gate busy, and small, since a quarter of it is filled at every dial.
constexpr int kDialBuffer = 128 * 1024;

// A Unix socket polls as writable until a quarter of its send buffer is in use.
Result<size_t> MakeUnwritable(int fd) {
  return stand_in::Send(fd, std::string(TRY(stand_in::GetInt(fd, SO_SNDBUF)) / 4 + 1, '\0'));
}

}  // namespace

Result<> StreamSocket::StartListening(int fd, int backlog) {
  if (state_ != State::kIdle && state_ != State::kListening) return Errno{EINVAL};
  TRY(stand_in::Listen(fd));
  backlog_ = std::min<unsigned>(backlog, info::kMaxBacklog);
  state_ = State::kListening;
  return Ok{};
}

Result<> StreamSocket::Admit(int client, Arrival arrival) {
  if (state_ != State::kListening) return Errno{ECONNREFUSED};
  // Over TCP the client of a full queue would try again by itself. Here it just gets in.
  const size_t most = family() == AF_UNIX ? backlog_ : info::kMaxBacklog;
  if (waiting_.size() > most) return Errno{IsOpen() ? EAGAIN : ECONNREFUSED};
  TRY(stack().ReserveArrival());
  const Result<> connected = stand_in::Connect(client, stand_in::NameFor(inode()));
  if (!connected.ok()) {
    stack().ReleaseArrivals(1);
    if (connected.Is(ECONNREFUSED)) IsOpen();
    return connected;
  }
  waiting_.push_back(std::move(arrival));
  return Ok{};
}

Result<Accepted> StreamSocket::Accept(const Loan& loan, int flags) {
  if (type() == SOCK_DGRAM) return Errno{EOPNOTSUPP};
  // A Unix listener that was shut down still hands out those that wait.
  if (waiting_.empty()) {
    if (state_ != State::kListening) return Errno{EINVAL};
    stand_in::DropStranger(loan.fd);  // Or it would stay readable.
    return Errno{EAGAIN};
  }
  TRY(stack().MakeRoom());
  OwnedFd fd = TRY(stand_in::Accept(loan.fd, flags));
  const Arrival arrival = std::move(waiting_.front());
  waiting_.pop_front();
  stack().ReleaseArrivals(1);

  const Loan accepted{fd.get(), loan.caller};
  const auto socket = MakeAccepted(accepted, TRY(stand_in::InodeOf(fd.get())), arrival);
  socket->state_ = State::kConnected;
  TRY(stack().Add(fd.get(), socket));
  std::string peer = TRY(socket->PeerName(accepted));
  return Accepted{std::move(fd), std::move(peer)};
}

void StreamSocket::DropWaiting(int fd) {
  for (; !waiting_.empty(); waiting_.pop_front()) {
    stand_in::Accept(fd, 0).IgnoreError();
    stack().ReleaseArrivals(1);
  }
}

void StreamSocket::Retire() { stack().ReleaseArrivals(waiting_.size()); }

Result<> StreamSocket::Dial(const Loan& loan, const Destination& destination) {
  GateClient& gate = stack().gate();
  const auto done = [&gate, weak = weak_from_this()](const Result<Dialled>& connection) {
    const auto socket = std::static_pointer_cast<StreamSocket>(weak.lock());
    if (socket && socket->state_ == State::kConnecting) return socket->FinishDial(connection);
    if (connection.ok()) gate.Attach(connection->id, {});
  };
  TRY(gate.Connect(loan.caller.GetOrigin(), destination, {}, done));
  // This wakes those who poll it, so it comes while they cannot take it for connected.
  TRY(stand_in::SetOption(loan.fd, SO_SNDBUF, Encode(kDialBuffer)));
  OwnedFd far_end = TRY(stack().Meet(loan.fd));
  state_ = State::kFailed;  // Unless all goes well.
  filler_ = TRY(MakeUnwritable(loan.fd));
  far_end_ = std::move(far_end);
  state_ = State::kConnecting;
  owes_result_ = true;
  return Errno{EINPROGRESS};
}

void StreamSocket::FinishDial(const Result<Dialled>& connection) {
  // Closing this with the filler unread wakes the guest with an error.
  OwnedFd far_end = std::move(far_end_);
  state_ = State::kFailed;
  error_ = connection.ok() ? ECONNABORTED : static_cast<int>(connection.error());
  if (!connection.ok()) return;
  // Before the guest wakes.
  if (connection->local) OnDialled(*connection->local);
  const auto drained = stand_in::Receive(far_end.get(), filler_);
  if (!drained.ok() || drained->size != filler_) return stack().gate().Attach(connection->id, {});
  state_ = State::kConnected;
  error_ = 0;
  stack().gate().Attach(connection->id, std::move(far_end));
}

Result<> StreamSocket::FailLater(int fd, Errno error) {
  const OwnedFd far_end = TRY(stack().Meet(fd));
  state_ = State::kFailed;
  error_ = static_cast<int>(error);
  owes_result_ = true;
  TRY(stand_in::Send(fd, "x"));
  return Errno{EINPROGRESS};
}

Result<> StreamSocket::ConnectAgain(int fd) {
  if (state_ == State::kConnecting) return Errno{EALREADY};
  const bool owed = std::exchange(owes_result_, false);
  if (state_ == State::kConnected && owed) return Ok{};
  if (state_ != State::kFailed && state_ != State::kShut) return Errno{EISCONN};
  if (!owed) return Errno{ESTALE};
  const int error = TRY(TakeError(fd));
  return Errno{error != 0 ? error : ECONNABORTED};
}

Result<int> StreamSocket::TakeError(int fd) {
  const int own = TRY(stand_in::GetInt(fd, SO_ERROR));
  return error_ != 0 ? std::exchange(error_, 0) : own;
}

info::SocketInfo StreamSocket::Describe() const {
  info::SocketInfo info = Socket::Describe();
  if (state_ == State::kConnecting) info.state = info::SocketState::kSynSent;
  if (state_ == State::kConnected) info.state = info::SocketState::kEstablished;
  if (state_ == State::kListening) {
    info.state = info::SocketState::kListen;
    info.receive_queue = waiting_.size();
    info.send_queue = backlog_;
  }
  return info;
}

}  // namespace picket::netstack

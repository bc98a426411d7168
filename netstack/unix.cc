// Unix sockets. Each is its own stand-in: only its names and its peer's credentials are the
// stack's.

#include <sys/un.h>

#include <algorithm>

#include "absl/strings/str_format.h"
#include "base/plain_bytes.h"
#include "base/strings.h"
#include "netstack/families.h"
#include "netstack/stack.h"
#include "netstack/stream.h"

namespace picket::netstack {
namespace {

constexpr size_t kPathStart = offsetof(sockaddr_un, sun_path);
constexpr size_t kAutomaticLength = 5;  // Hexadecimal digits.
constexpr uid_t kNobody = 65534;

std::string Unnamed() { return Encode<sa_family_t>(AF_UNIX); }

// A path, or an abstract name with its leading zero.
Result<std::string> ParseName(std::string_view address) {
  if (address.size() <= kPathStart || address.size() > sizeof(sockaddr_un) ||
      FamilyOf(address) != AF_UNIX) {
    return Errno{EINVAL};
  }
  address.remove_prefix(kPathStart);
  return std::string(address[0] == '\0' ? address : address.substr(0, address.find('\0')));
}

bool IsAbstract(std::string_view name) { return name.starts_with('\0'); }

std::string KeyOf(const FileId& file) { return Cat("/", file.first, "/", file.second); }

class UnixSocket final : public StreamSocket {
 public:
  UnixSocket(Stack& stack, int type, Inode inode, uid_t owner)
      : StreamSocket(stack, {AF_UNIX, type}, inode, owner) {}

  ~UnixSocket() override {
    const auto found = stack().unix_names().find(key_);
    if (found != stack().unix_names().end() && found->second == this)
      stack().unix_names().erase(found);
  }

  Result<> Bind(const Loan& loan, std::string_view address) override;
  Result<> Connect(const Loan& loan, std::string_view address, bool blocking) override;
  Result<size_t> Send(const Loan& loan, const Datagram& datagram) override;
  Result<std::string> GetOption(const Loan& loan, int level, int name) override;

  Result<> Listen(const Loan& loan, int backlog) override {
    if (type() == SOCK_DGRAM) return Errno{EOPNOTSUPP};
    if (address_.empty()) return Errno{EINVAL};
    TRY(StartListening(loan.fd, backlog));
    peer_ = loan.caller.GetCredentials();  // What its clients will be told.
    return Ok{};
  }

  Result<> Shutdown(const Loan& loan, int how) override {
    if (state() == State::kListening && how != SHUT_WR) set_state(State::kShut);
    return Succeeded(shutdown(loan.fd, how));
  }

  Result<std::string> Name(const Loan& loan) override {
    if (!address_.empty()) return address_;
    return stack().GuestName(TRY(stand_in::Name(loan.fd)));
  }

  Result<std::string> PeerName(const Loan& loan) override {
    const std::string name = TRY(stand_in::PeerName(loan.fd));
    return peer_address_.empty() ? stack().GuestName(name) : peer_address_;
  }

  std::string UnixAddress() const override { return address_; }
  bool KnowsPeer() const override { return peer_.has_value(); }

  info::SocketInfo Describe() const override {
    info::SocketInfo info = StreamSocket::Describe();
    if (const Result<std::string> name = ParseName(address_); name.ok()) info.path = *name;
    return info;
  }

 private:
  std::shared_ptr<StreamSocket> MakeAccepted(const Loan& loan, Inode inode,
                                             const Arrival& arrival) override {
    auto socket = std::make_shared<UnixSocket>(stack(), type(), inode, loan.caller.uid());
    socket->address_ = address_;
    socket->peer_address_ = arrival.peer_name;
    socket->peer_ = arrival.peer;
    return socket;
  }

  // Each type of socket has abstract names of its own.
  std::string AbstractKey(const std::string& name) const { return Cat(type(), name); }
  bool IsTaken(const std::string& name) const;
  Result<std::string> AutomaticName() const;
  Result<UnixSocket*> Find(const Caller& caller, const std::string& name) const;
  Result<std::string> KernelName(const Caller& caller, std::string_view address) const;
  Result<> Join(const Loan& loan, const std::string& name);
  Result<> DialHost(const Loan& loan, const std::string& name, std::string path);

  std::string key_;  // In the stack's table of names.
  std::string address_;
  std::string peer_address_;
  std::optional<Credentials> peer_;
};

bool UnixSocket::IsTaken(const std::string& name) const {
  const auto found = stack().unix_names().find(AbstractKey(name));
  return found != stack().unix_names().end() && found->second->IsOpen();
}

Result<std::string> UnixSocket::AutomaticName() const {
  constexpr uint64_t kCount = uint64_t{1} << (4 * kAutomaticLength);
  for (uint64_t tries = 0; tries <= Stack::kMaxSockets; ++tries) {
    std::string name =
        absl::StrFormat("%c%05x", 0, (static_cast<uint64_t>(inode()) + tries) % kCount);
    if (!IsTaken(name)) return name;
  }
  return Errno{ENOSPC};
}

Result<> UnixSocket::Bind(const Loan& loan, std::string_view address) {
  const bool named = TRY(Name(loan)) != Unnamed();
  if (address == Unnamed() && named) return Ok{};
  const std::string name = TRY(address == Unnamed() ? AutomaticName() : ParseName(address));
  if (named) return Errno{EINVAL};
  if (IsAbstract(name) && IsTaken(name)) return Errno{EADDRINUSE};
  std::string key =
      IsAbstract(name) ? AbstractKey(name) : KeyOf(TRY(loan.caller.MakeSocketFile(name)));
  TRY(NameStandIn(loan.fd));
  key_ = std::move(key);
  stack().unix_names()[key_] = this;
  address_ = Unnamed() + (IsAbstract(name) ? name : name + '\0');
  return Ok{};
}

Result<UnixSocket*> UnixSocket::Find(const Caller& caller, const std::string& name) const {
  const auto found = stack().unix_names().find(
      IsAbstract(name) ? AbstractKey(name) : KeyOf(TRY(caller.FindSocketFile(name))));
  if (found == stack().unix_names().end()) return Errno{ECONNREFUSED};
  Socket& socket = *found->second;
  if (socket.type() != type()) return Errno{socket.IsOpen() ? EPROTOTYPE : ECONNREFUSED};
  return &static_cast<UnixSocket&>(socket);
}

// Of a datagram socket.
Result<std::string> UnixSocket::KernelName(const Caller& caller, std::string_view address) const {
  const std::string name = TRY(ParseName(address));
  const Result<UnixSocket*> target = Find(caller, name);
  if (target.ok()) return stand_in::NameFor((*target)->inode());
  // The kernel names a socket by itself when it sends with SO_PASSCRED.
  if (IsAbstract(name) && name.size() == 1 + kAutomaticLength &&
      name.find_first_not_of("0123456789abcdef", 1) == std::string::npos) {
    return std::string(address);
  }
  return target.error();
}

Result<> UnixSocket::Connect(const Loan& loan, std::string_view address, bool /*blocking*/) {
  if (type() == SOCK_DGRAM) {
    const bool leaving = address.size() >= kPathStart && FamilyOf(address) == AF_UNSPEC;
    const std::string name =
        leaving ? Encode<sa_family_t>(AF_UNSPEC)
                : stand_in::NameFor(TRY(Find(loan.caller, TRY(ParseName(address))))->inode());
    TRY(stand_in::Connect(loan.fd, name));
    set_state(leaving ? State::kIdle : State::kConnected);
    return Ok{};
  }
  const std::string name = TRY(ParseName(address));
  if (state() == State::kListening || state() == State::kShut) return Errno{EINVAL};
  if (state() != State::kIdle) return ConnectAgain(loan.fd);
  if (type() != SOCK_STREAM || IsAbstract(name)) return Join(loan, name);
  if (std::string path = stack().HostSocketAt(loan.caller, name); !path.empty()) {
    return DialHost(loan, name, std::move(path));
  }
  const Result<> joined = Join(loan, name);
  if (!joined.Is(ECONNREFUSED)) return joined;
  std::string path = stack().VolumeSocketAt(loan.caller, name);
  return path.empty() ? joined : DialHost(loan, name, std::move(path));
}

Result<> UnixSocket::DialHost(const Loan& loan, const std::string& name, std::string path) {
  peer_address_ = Unnamed() + name + '\0';
  peer_ = {0, kNobody, kNobody};
  const Credentials client = loan.caller.GetCredentials();
  return Dial(loan, {.path = std::move(path), .uid = client.uid, .gid = client.gid});
}

Result<> UnixSocket::Join(const Loan& loan, const std::string& name) {
  UnixSocket& listener = *TRY(Find(loan.caller, name));
  TRY(listener.Admit(loan.fd,
                     {.peer_name = TRY(Name(loan)), .peer = loan.caller.GetCredentials()}));
  peer_address_ = listener.address_;
  peer_ = listener.peer_;
  set_state(State::kConnected);
  return Ok{};
}

Result<size_t> UnixSocket::Send(const Loan& loan, const Datagram& datagram) {
  std::string name = datagram.address;  // The kernel refuses or ignores a stream's.
  if (type() == SOCK_DGRAM && !name.empty()) name = TRY(KernelName(loan.caller, name));
  const Result<size_t> sent = stand_in::Send(loan.fd, datagram.bytes, name, datagram.rights);
  // Under Landlock, a name that the kernel made may be a host's socket's, which it then refuses.
  if (sent.Is(EPERM) && name == datagram.address && !name.empty()) return Errno{ECONNREFUSED};
  return sent;
}

Result<std::string> UnixSocket::GetOption(const Loan& loan, int level, int name) {
  if (level == SOL_SOCKET && name == SO_PEERCRED && peer_) {
    return Encode(ucred{peer_->pid, peer_->uid, peer_->gid});
  }
  if (level == SOL_SOCKET && name == SO_PEERGROUPS) {
    if (!peer_) return Errno{ENODATA};
    std::string groups;
    for (const gid_t group : peer_->groups) groups += Encode(group);
    return groups;
  }
  return Socket::GetOption(loan, level, name);
}

}  // namespace

std::shared_ptr<Socket> AdoptUnixSocket(Stack& stack, int type, Inode inode, uid_t owner) {
  return std::make_shared<UnixSocket>(stack, type, inode, owner);
}

}  // namespace picket::netstack

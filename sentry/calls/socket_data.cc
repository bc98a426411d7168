// Sending and receiving with an address.
//
// Data without one is the kernel's business, and so is all that a stream or a Unix socket receives:
// those calls continue. That is harmless whatever the guest swaps in meanwhile. Every socket that
// it holds is a Unix socket of its own network namespace, its root is empty, and an abstract name
// leads only to another of its sockets. Landlock promises less, and so comes with the strict rows.
//
// The strict profile rules on the descriptors in a message, so there no sendmsg continues. It
// becomes a sendto, which cannot pass any, or the sentry sends its own copy.

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include <algorithm>
#include <climits>

#include "base/plain_bytes.h"
#include "netstack/stack.h"
#include "sentry/call_timeout.h"
#include "sentry/calls/calls.h"
#include "sentry/kernel.h"
#include "sentry/socket_call.h"

namespace picket::sentry {
namespace {

using netstack::Datagram;
using platform::Continue;
using platform::GuestMemory;
using platform::Return;

constexpr size_t kMaxDatagram = size_t{4} << 20;
// A little more than a stream's usual buffer takes. The tracer has the guest send the rest.
constexpr size_t kMaxStreamPart = size_t{256} << 10;
constexpr size_t kMaxControl = 20480;  // Linux's optmem_max.
constexpr size_t kMaxRights = 253;     // SCM_MAX_FD.
// Linux takes up to 1024, and may return after any number. This bounds the work of one call.
constexpr unsigned kMaxBatch = 64;

uint64_t AddressOf(const void* guest_pointer) { return reinterpret_cast<uint64_t>(guest_pointer); }
bool HasName(const msghdr& header) { return header.msg_name != nullptr && header.msg_namelen != 0; }

// The bytes that the kernel delivers by itself.
bool KernelReceives(const netstack::Socket& socket) {
  return socket.family() == AF_UNIX || socket.type() == SOCK_STREAM;
}

// A stand-in would ignore the flag, and give data.
bool AsksForErrors(const netstack::Socket& socket, Bits flags) {
  return (flags.value & MSG_ERRQUEUE) != 0 && socket.family() != AF_UNIX;
}

// A place in the guest for an address, and for its size.
struct NameSlot {
  GuestBuffer name;
  GuestPtr<int> size;

  static NameSlot In(const msghdr& header, uint64_t at) {
    return {{AddressOf(header.msg_name)}, {at + offsetof(msghdr, msg_namelen)}};
  }
};

template <typename T>
Result<std::vector<T>> CopyArray(const GuestMemory& memory, uint64_t address, size_t count) {
  std::vector<T> items(count);
  if (count > 0) TRY(memory.ReadExact(address, std::as_writable_bytes(std::span(items))));
  return items;
}

Result<std::vector<iovec>> CopyPieces(const GuestMemory& memory, const msghdr& header) {
  if (header.msg_iovlen > IOV_MAX) return Errno{EMSGSIZE};
  auto pieces = TRY(CopyArray<iovec>(memory, AddressOf(header.msg_iov), header.msg_iovlen));
  for (iovec& piece : pieces) {
    if (piece.iov_len > SSIZE_MAX) return Errno{EINVAL};
    piece.iov_len = std::min<size_t>(piece.iov_len, INT_MAX);  // So that sums cannot overflow.
  }
  return pieces;
}

size_t TotalSize(std::span<const iovec> pieces) {
  size_t total = 0;
  for (const iovec& piece : pieces) total += piece.iov_len;
  return total;
}

Result<std::string> Gather(const SocketCall& call, std::span<const iovec> pieces) {
  const bool stream = call->type() == SOCK_STREAM;
  const size_t most = stream ? kMaxStreamPart : kMaxDatagram;
  if (!stream && TotalSize(pieces) > most) return Errno{EMSGSIZE};
  std::string bytes;
  for (const iovec& piece : pieces) {
    bytes += TRY(call.task().memory().ReadBytes(AddressOf(piece.iov_base),
                                                std::min(piece.iov_len, most - bytes.size())));
  }
  return bytes;
}

Result<> BorrowRights(Task& task, std::string_view numbers, std::vector<OwnedFd>& rights) {
  if (rights.size() + numbers.size() / sizeof(int) > kMaxRights) return Errno{EINVAL};
  for (; numbers.size() >= sizeof(int); numbers.remove_prefix(sizeof(int))) {
    rights.push_back(TRY(task.kernel().Borrow(task, Decode<GuestFd>(numbers))));
  }
  return Ok{};
}

Result<> CopyControls(Task& task, const msghdr& header, Datagram& datagram) {
  if (header.msg_controllen > kMaxControl) return Errno{ENOBUFS};
  const std::string all =
      TRY(task.memory().ReadBytes(AddressOf(header.msg_control), header.msg_controllen));
  for (std::string_view rest = all; rest.size() >= sizeof(cmsghdr);) {
    const auto control = Decode<cmsghdr>(rest);
    if (control.cmsg_len < sizeof control || control.cmsg_len > rest.size()) return Errno{EINVAL};
    const std::string_view data = rest.substr(sizeof control, control.cmsg_len - sizeof control);
    if (control.cmsg_level == SOL_SOCKET && control.cmsg_type == SCM_RIGHTS) {
      TRY(BorrowRights(task, data, datagram.rights));
    } else {
      datagram.controls.push_back({control.cmsg_level, control.cmsg_type, std::string(data)});
    }
    rest.remove_prefix(std::min<size_t>(CMSG_ALIGN(control.cmsg_len), rest.size()));
  }
  return Ok{};
}

// The kernel collects sockets that hold each other in flight. Under the strict profile none can:
// only a Unix connection's queue takes a socket, and only an IP socket's stand-in goes there.
Result<> CheckPassable(const SocketCall& carrier, int right) {
  struct stat info {};
  TRY(Succeeded(fstat(right, &info)));
  if (!S_ISSOCK(info.st_mode)) {
    if (TRY(IsEpoll(fs::Host::PathOf(right)))) return Errno{EPERM};  // See epoll.cc.
    return Ok{};
  }
  Kernel& kernel = carrier.task().kernel();
  if (carrier->type() == SOCK_DGRAM || kernel.view().watches().IsQueue(info.st_ino))
    return Errno{EPERM};
  const auto socket = TRY(kernel.network().Find({right, carrier.loan().caller},
                                                static_cast<netstack::Inode>(info.st_ino)));
  if (socket->family() != AF_INET && socket->family() != AF_INET6) return Errno{EPERM};
  return Ok{};
}

// All but its bytes.
Result<Datagram> CopyEnvelope(const SocketCall& call, const msghdr& header) {
  Datagram datagram;
  if (HasName(header)) {
    if (header.msg_namelen > INT_MAX) return Errno{EINVAL};
    const int size = std::min<size_t>(header.msg_namelen, sizeof(sockaddr_storage));
    datagram.address = TRY(CopyAddress(call.task(), {AddressOf(header.msg_name)}, size));
  }
  TRY(CopyControls(call.task(), header, datagram));
  if (call->family() != AF_UNIX) datagram.rights.clear();  // Linux ignores them.
  if (call.task().kernel().config().rows != Rows::kStandard) {
    for (const OwnedFd& right : datagram.rights) TRY(CheckPassable(call, right.get()));
  }
  return datagram;
}

Result<size_t> SendPieces(const SocketCall& call, Datagram datagram,
                          std::span<const iovec> pieces) {
  datagram.bytes = TRY(Gather(call, pieces));
  return call->Send(call.loan(), datagram);
}

Result<size_t> SendMessage(const SocketCall& call, const msghdr& header) {
  const std::vector<iovec> pieces = TRY(CopyPieces(call.task().memory(), header));
  return SendPieces(call, TRY(CopyEnvelope(call, header)), pieces);
}

Outcome ContinueAsSend(GuestFd fd, uint64_t bytes, size_t size, Bits flags) {
  const auto number = static_cast<uint64_t>(platform::Number(fd));
  return Continue{platform::Call{SYS_sendto, {number, bytes, size, flags.value}}};
}

Outcome FinishSend(const SocketCall& call, int flags, const Result<size_t>& sent) {
  if (sent.Is(EAGAIN) && call.Blocks(flags)) {
    return call.Wait(call->type() == SOCK_STREAM ? POLLOUT : 0, SO_SNDTIMEO, Errno{EAGAIN});
  }
  return Return{static_cast<int64_t>(TRY(sent))};
}

Outcome FinishReceive(const SocketCall& call, int flags, const Result<size_t>& received) {
  if (received.Is(EAGAIN) && (flags & MSG_ERRQUEUE) == 0 && call.Blocks(flags)) {
    return call.Wait(POLLIN, SO_RCVTIMEO, Errno{EAGAIN});
  }
  return Return{static_cast<int64_t>(TRY(received))};
}

// Takes a datagram, and scatters its bytes.
Result<Datagram> ReceiveInto(const SocketCall& call, std::span<const iovec> pieces, int flags) {
  if ((flags & MSG_ERRQUEUE) != 0) return Errno{EAGAIN};  // That queue is always empty.
  Datagram datagram = TRY(call->Receive(call.loan(), TotalSize(pieces), (flags & MSG_PEEK) != 0));
  std::string_view rest = datagram.bytes;
  for (const iovec& piece : pieces) {
    const std::string_view part = rest.substr(0, piece.iov_len);
    TRY(call.task().memory().WriteBytes(AddressOf(piece.iov_base), part));
    rest.remove_prefix(part.size());
  }
  return datagram;
}

size_t SizeToReturn(const Datagram& datagram, int flags) {
  return (flags & MSG_TRUNC) != 0 ? datagram.size : datagram.bytes.size();
}

// Sets MSG_CTRUNC in `flags` if they do not fit.
std::string PackControls(const Datagram& datagram, size_t room, int& flags) {
  std::string packed;
  for (const auto& [level, type, data] : datagram.controls) {
    const size_t left = room - packed.size();
    if (left < CMSG_LEN(data.size())) flags |= MSG_CTRUNC;
    if (left < sizeof(cmsghdr)) break;
    std::string one = Encode(cmsghdr{std::min(CMSG_LEN(data.size()), left), level, type}) + data;
    one.resize(std::min(CMSG_SPACE(data.size()), left));
    packed += one;
  }
  return packed;
}

// `header` is the copy of the one at `at`.
Result<size_t> ReceiveMessage(const SocketCall& call, msghdr header, uint64_t at, int flags) {
  const GuestMemory memory = call.task().memory();
  if (header.msg_name != nullptr && header.msg_namelen > INT_MAX) return Errno{EINVAL};
  const Datagram datagram = TRY(ReceiveInto(call, TRY(CopyPieces(memory, header)), flags));
  if (header.msg_name != nullptr) {
    TRY(memory.WriteBytes(AddressOf(header.msg_name),
                          datagram.address.substr(0, header.msg_namelen)));
    header.msg_namelen = datagram.address.size();
  }
  header.msg_flags = datagram.size > datagram.bytes.size() ? MSG_TRUNC : 0;
  const size_t room = header.msg_control != nullptr ? header.msg_controllen : 0;
  const std::string controls = PackControls(datagram, room, header.msg_flags);
  TRY(memory.WriteBytes(AddressOf(header.msg_control), controls));
  header.msg_controllen = controls.size();
  TRY(memory.Write(GuestPtr<msghdr>{at}, header));
  return SizeToReturn(datagram, flags);
}

// Puts the sender's name as the guest knows it in place of the one that the kernel wrote. A
// stream's is known beforehand. All that is read here is the guest's, and goes back only to it.
Result<> MendName(Kernel& kernel, const GuestMemory& memory, const NameSlot& slot, int room,
                  const std::optional<std::string>& known) {
  const int size = TRY(memory.Read(slot.size));
  if (size <= 0 || static_cast<size_t>(size) > sizeof(sockaddr_un) || room < 0) return Ok{};
  std::string name = known.value_or("");
  if (!known && size <= room) {
    const Kernel::Lock lock(kernel);
    name = kernel.network().GuestName(TRY(memory.ReadBytes(slot.name.address, size)));
  }
  TRY(memory.WriteBytes(slot.name.address, name.substr(0, room)));
  return memory.Write(slot.size, static_cast<int>(name.size()));
}

// Lets the kernel receive, and then mends the names: of one message, or of a batch's first few.
Outcome ContinueAndMend(const SocketCall& call, const std::vector<NameSlot>& slots, bool batch) {
  const GuestMemory memory = call.task().memory();
  std::optional<std::string> known;
  if (call->type() != SOCK_DGRAM) {
    const Result<std::string> peer = call->PeerName(call.loan());
    known = call->family() == AF_UNIX && peer.ok() ? *peer : "";
  }
  std::vector<int> rooms;
  rooms.reserve(slots.size());
  for (const NameSlot& slot : slots) rooms.push_back(TRY(memory.Read(slot.size)));
  return Continue{.after = [=, &kernel = call.task().kernel()](int64_t result) {
    const int64_t count = batch || result < 0 ? result : 1;
    for (int64_t i = 0; i < std::min(count, std::ssize(slots)); ++i) {
      if (!slots[i].name.null()) MendName(kernel, memory, slots[i], rooms[i], known).IgnoreError();
    }
  }};
}

// Does `each` to the messages of a batch until one fails, which counts only if it is the first.
template <typename Each>
Result<size_t> ForBatch(const GuestMemory& memory, const std::vector<mmsghdr>& batch, uint64_t at,
                        Each each) {
  size_t done = 0;
  for (; done < std::min<size_t>(batch.size(), kMaxBatch); ++done, at += sizeof(mmsghdr)) {
    const Result<size_t> size = each(batch[done].msg_hdr, at);
    if (!size.ok()) return done > 0 ? done : size;
    TRY(memory.Write(GuestPtr<unsigned>{at + offsetof(mmsghdr, msg_len)}, *size));
  }
  return done;
}

}  // namespace

Outcome SysSendto(Task& task, GuestFd fd, GuestBytes buffer, size_t size, Bits flags,
                  GuestBuffer address, int address_size) {
  const SocketCall call = TRY(SocketCall::Begin(task, fd));
  const auto given = static_cast<int>(flags.value);
  Datagram datagram{.address = TRY(CopyAddress(task, address, address_size))};
  // The address never goes on, since under Landlock it could name a socket of the host's.
  if (call->family() == AF_UNIX && call->type() == SOCK_STREAM && !datagram.address.empty())
    return FinishSend(call, given, call->Send(call.loan(), datagram));  // For the kernel's error.
  if (call->type() == SOCK_STREAM || call->type() == SOCK_SEQPACKET) {  // They ignore it.
    if ((given & MSG_FASTOPEN) != 0 && call->family() != AF_UNIX) return Errno{EOPNOTSUPP};
    return ContinueAsSend(fd, buffer.address, size, flags);
  }
  if ((given & MSG_OOB) != 0) return Errno{EOPNOTSUPP};
  if (size > kMaxDatagram) return Errno{EMSGSIZE};
  datagram.bytes = TRY(task.memory().ReadBytes(buffer.address, size));
  return FinishSend(call, given, call->Send(call.loan(), datagram));
}

Outcome SysSendmsg(Task& task, GuestFd fd, GuestBuffer message, Bits flags) {
  const Result<msghdr> header = task.memory().Read(GuestPtr<msghdr>{message.address});
  if (!header.ok() || (!HasName(*header) && header->msg_controllen == 0)) return Continue{};
  const SocketCall call = TRY(SocketCall::Begin(task, fd));
  if (!HasName(*header) && KernelReceives(call.socket())) return Continue{};
  if (call->family() == AF_UNIX && call->type() != SOCK_DGRAM) return Continue{};
  if ((flags.value & MSG_FASTOPEN) != 0 && call->type() == SOCK_STREAM) return Errno{EOPNOTSUPP};
  return FinishSend(call, static_cast<int>(flags.value), SendMessage(call, *header));
}

Outcome SysSendmmsg(Task& task, GuestFd fd, GuestBuffer messages, unsigned count, Bits flags) {
  const auto batch =
      CopyArray<mmsghdr>(task.memory(), messages.address, std::min(count, 1U * IOV_MAX));
  if (!batch.ok() || std::ranges::none_of(*batch, HasName, &mmsghdr::msg_hdr)) return Continue{};
  const SocketCall call = TRY(SocketCall::Begin(task, fd));
  if (call->type() == SOCK_STREAM || call->type() == SOCK_SEQPACKET) return Continue{};
  const auto send = [&](const msghdr& header, uint64_t) { return SendMessage(call, header); };
  return FinishSend(call, static_cast<int>(flags.value),
                    ForBatch(task.memory(), *batch, messages.address, send));
}

Outcome SysSendmsgFromCopy(Task& task, GuestFd fd, GuestBuffer message, Bits flags) {
  const SocketCall call = TRY(SocketCall::Begin(task, fd));
  const msghdr header = TRY(task.memory().Read(GuestPtr<msghdr>{message.address}));
  const bool stream = call->type() == SOCK_STREAM;
  if ((flags.value & MSG_FASTOPEN) != 0 && stream && call->family() != AF_UNIX && HasName(header))
    return Errno{EOPNOTSUPP};
  const std::vector<iovec> pieces = TRY(CopyPieces(task.memory(), header));
  Datagram envelope = TRY(CopyEnvelope(call, header));
  // A Unix socket's other controls can only repeat the credentials that the kernel adds by itself.
  if (pieces.size() == 1 && envelope.address.empty() && envelope.rights.empty() &&
      (envelope.controls.empty() || KernelReceives(call.socket()))) {
    return ContinueAsSend(fd, AddressOf(pieces[0].iov_base), pieces[0].iov_len, flags);
  }
  const Result<size_t> sent = SendPieces(call, std::move(envelope), pieces);
  if (stream && sent.Is(EPIPE)) return ContinueAsSend(fd, 0, 0, flags);  // For its SIGPIPE.
  return FinishSend(call, static_cast<int>(flags.value), sent);
}

Outcome SysSendmmsgFromCopy(Task& task, GuestFd fd, GuestBuffer messages, unsigned count,
                            Bits flags) {
  const SocketCall call = TRY(SocketCall::Begin(task, fd));
  const auto batch =
      TRY(CopyArray<mmsghdr>(task.memory(), messages.address, std::min(count, kMaxBatch)));
  bool cut_short = false;  // Then the next message must not follow.
  const auto send = [&](const msghdr& header, uint64_t) -> Result<size_t> {
    if (cut_short) return Errno{EAGAIN};
    const std::vector<iovec> pieces = TRY(CopyPieces(task.memory(), header));
    const size_t sent = TRY(SendPieces(call, TRY(CopyEnvelope(call, header)), pieces));
    cut_short = sent < TotalSize(pieces);
    return sent;
  };
  const Result<size_t> sent = ForBatch(task.memory(), batch, messages.address, send);
  if (call->type() == SOCK_STREAM && sent.Is(EPIPE)) return ContinueAsSend(fd, 0, 0, flags);
  return FinishSend(call, static_cast<int>(flags.value), sent);
}

Outcome SysRecvfrom(Task& task, GuestFd fd, GuestBuffer buffer, size_t size, Bits flags,
                    GuestBuffer address, GuestPtr<int> address_size) {
  const SocketCall call = TRY(SocketCall::Begin(task, fd));
  if (AsksForErrors(call.socket(), flags)) return Errno{EAGAIN};
  if (address.null()) return Continue{};
  if (KernelReceives(call.socket())) return ContinueAndMend(call, {{address, address_size}}, false);
  const auto given = static_cast<int>(flags.value);
  const iovec piece{reinterpret_cast<void*>(buffer.address), size};
  const Result<Datagram> datagram = ReceiveInto(call, {&piece, 1}, given);
  if (!datagram.ok()) return FinishReceive(call, given, datagram.error());
  TRY(WriteAddress(task.memory(), datagram->address, address, address_size));
  return FinishReceive(call, given, SizeToReturn(*datagram, given));
}

Outcome SysRecvmsg(Task& task, GuestFd fd, GuestBuffer message, Bits flags) {
  const auto given = static_cast<int>(flags.value);
  const bool errors = (given & MSG_ERRQUEUE) != 0;
  const Result<msghdr> header = task.memory().Read(GuestPtr<msghdr>{message.address});
  if (!header.ok() || (header->msg_name == nullptr && header->msg_controllen == 0 && !errors)) {
    return Continue{};
  }
  const SocketCall call = TRY(SocketCall::Begin(task, fd));
  if (!KernelReceives(call.socket()) || AsksForErrors(call.socket(), flags)) {
    return FinishReceive(call, given, ReceiveMessage(call, *header, message.address, given));
  }
  if (header->msg_name == nullptr) return Continue{};
  return ContinueAndMend(call, {NameSlot::In(*header, message.address)}, false);
}

Outcome SysRecvmmsg(Task& task, GuestFd fd, GuestBuffer messages, unsigned count, Bits flags,
                    GuestBuffer timeout) {
  if (!timeout.null()) TRY(CopyTimeout(task.memory(), {timeout.address}));
  const SocketCall call = TRY(SocketCall::Begin(task, fd));
  const auto batch =
      TRY(CopyArray<mmsghdr>(task.memory(), messages.address, std::min(count, 1U * IOV_MAX)));
  if (KernelReceives(call.socket()) && !AsksForErrors(call.socket(), flags)) {
    std::vector<NameSlot> slots;
    slots.reserve(batch.size());
    for (const mmsghdr& message : batch) {
      slots.push_back(
          NameSlot::In(message.msg_hdr, messages.address + slots.size() * sizeof message));
    }
    return ContinueAndMend(call, slots, true);
  }
  const auto given = static_cast<int>(flags.value);
  const auto receive = [&](const msghdr& header, uint64_t at) {
    return ReceiveMessage(call, header, at, given);
  };
  return FinishReceive(call, given, ForBatch(task.memory(), batch, messages.address, receive));
}

}  // namespace picket::sentry

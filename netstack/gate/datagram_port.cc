#include "netstack/gate/datagram_port.h"

#include <linux/errqueue.h>

#include <array>

#include "base/event_loop.h"
#include "netstack/gate/channels.h"
#include "wire/gate_datagram.h"

namespace picket::gate {
namespace {

using packet::Arrival;
using wire::DatagramHead;

constexpr int kDatagramsPerStep = 64;

void ReadControl(const cmsghdr& control, Arrival& arrival) {
  const std::string_view data(reinterpret_cast<const char*>(CMSG_DATA(&control)),
                              control.cmsg_len - sizeof control);
  const auto is = [&](int level, int type) {
    return control.cmsg_level == level && control.cmsg_type == type;
  };
  if (is(SOL_IP, IP_PKTINFO)) arrival.local = AddressIn(Decode<in_pktinfo>(data).ipi_addr);
  if (is(SOL_IPV6, IPV6_PKTINFO)) arrival.local = AddressIn(Decode<in6_pktinfo>(data).ipi6_addr);
  if (is(SOL_IP, IP_TTL) || is(SOL_IPV6, IPV6_HOPLIMIT)) arrival.hops = Decode<int>(data);
  if (is(SOL_IP, IP_RECVERR) || is(SOL_IPV6, IPV6_RECVERR)) {
    arrival.error = static_cast<int>(Decode<sock_extended_err>(data).ee_errno);
  }
}

Result<Arrival> ReceiveFrom(int socket, std::span<char> buffer, int flags) {
  SocketAddress peer{};
  alignas(cmsghdr) std::array<char, 256> controls{};
  iovec data{buffer.data(), buffer.size()};
  msghdr header{&peer, sizeof peer, &data, 1, controls.data(), controls.size()};
  const ssize_t size = TRY(Checked(recvmsg(socket, &header, flags | MSG_DONTWAIT)));
  Arrival arrival{.peer = EndpointIn(peer), .bytes = {buffer.data(), static_cast<size_t>(size)}};
  for (cmsghdr* next = CMSG_FIRSTHDR(&header); next != nullptr; next = CMSG_NXTHDR(&header, next)) {
    ReadControl(*next, arrival);
  }
  return arrival;
}

template <typename T>
std::string Control(int level, int type, const T& value) {
  return Encode(cmsghdr{CMSG_LEN(sizeof value), level, type}) + Encode(value);
}

std::string SourceControl(int family, const policy::IpAddress& source) {
  if (source == policy::IpAddress()) return {};
  const SocketAddress address = AddressFor(family, {source});
  return family == AF_INET ? Control(SOL_IP, IP_PKTINFO, in_pktinfo{0, address.v4.sin_addr})
                           : Control(SOL_IPV6, IPV6_PKTINFO, in6_pktinfo{address.v6.sin6_addr});
}

}  // namespace

Result<> PrepareDatagramSocket(int socket, int family) {
  TRY(SetFlag(socket, SOL_IP, IP_RECVERR, true));
  TRY(SetFlag(socket, SOL_IP, IP_RECVTTL, true));
  if (family == AF_INET) return SetFlag(socket, SOL_IP, IP_PKTINFO, true);
  TRY(SetFlag(socket, SOL_IPV6, IPV6_RECVERR, true));
  TRY(SetFlag(socket, SOL_IPV6, IPV6_RECVHOPLIMIT, true));
  return SetFlag(socket, SOL_IPV6, IPV6_RECVPKTINFO, true);
}

Result<uint16_t> DatagramPort::Extend(PacketUplink& uplink, packet::Binding binding, bool echo) {
  uplink_ = &uplink;
  protocol_ = &uplink.stack().udp();
  if (echo) protocol_ = &uplink.stack().icmp();
  binding.receiver = [this](const Arrival& arrival) {
    arrival.error != 0 ? TellError(arrival.peer, arrival.error) : Deliver(arrival);
  };
  port_ = TRY(protocol_->Open(std::move(binding)));
  return uint16_t{port_->local.port};
}

DatagramPort::Progress DatagramPort::SendOut() {
  for (int i = 0; i < kDatagramsPerStep; ++i) {
    const Result<std::string_view> message = Receive(guest_.get(), commons_.buffer);
    if (message.Is(EAGAIN)) return Progress::kWaiting;
    // It comes once, ahead of what the sentry sent before it closed.
    if (message.Is(ECONNRESET)) continue;
    if (!message.ok() || message->size() < sizeof(DatagramHead)) return Progress::kEnded;
    const auto head = Decode<DatagramHead>(*message);
    const Endpoint peer{policy::IpAddress(head.peer), head.peer_port};
    const std::string_view bytes = message->substr(sizeof head);
    Result<> sent = Admit(peer, Direction::kOut, bytes.size());
    if (sent.ok()) sent = Transmit(peer, policy::IpAddress(head.local), bytes);
    if (!sent.ok() && !sent.Is(EAGAIN) && !sent.Is(ENOBUFS)) {
      TellError(peer, static_cast<int>(sent.error()));
    }
  }
  return Progress::kMoreToSend;
}

Result<> DatagramPort::Transmit(const Endpoint& peer, const policy::IpAddress& source,
                                std::string_view bytes) {
  if (family_ == AF_INET && !peer.address.is_v4()) return Errno{ENETUNREACH};
  const bool chosen = !packet::IsUnspecified(source);
  if (port_ && uplink_->Carries(chosen ? source : port_->local.address, peer.address)) {
    if (port_->v6_only && peer.address.is_v4()) return Errno{ENETUNREACH};
    return protocol_->Send(*port_, peer, bytes, source);
  }
  if (!host_.valid()) return Errno{EACCES};
  SocketAddress address = AddressFor(family_, peer);
  std::string control = SourceControl(family_, source);
  iovec data{const_cast<char*>(bytes.data()), bytes.size()};
  const msghdr header{&address, sizeof address, &data, 1, control.data(), control.size()};
  const auto send = [&] { return Succeeded(sendmsg(host_.get(), &header, MSG_DONTWAIT)); };
  // The error of an earlier datagram, to any peer, fails the next send.
  Result<> sent = send();
  if (!sent.ok() && PassOnErrors()) sent = send();
  return sent;
}

void DatagramPort::TakeIn() {
  for (int i = 0; i < kDatagramsPerStep; ++i) {
    const Result<Arrival> arrival = ReceiveFrom(host_.get(), commons_.buffer, 0);
    if (!arrival.ok()) {
      // Errors that stayed queued would keep waking the gate.
      if (i == 0 || !arrival.Is(EAGAIN)) PassOnErrors();
      return;
    }
    Deliver(*arrival);
  }
}

void DatagramPort::Deliver(const Arrival& arrival) {
  if (!Admit(arrival.peer, Direction::kIn, arrival.bytes.size()).ok()) return;
  DatagramHead head{arrival.peer.address.v6_bytes(), arrival.local.v6_bytes(), arrival.peer.port, 0,
                    arrival.hops};
  std::array<iovec, 2> parts = {
      {{&head, sizeof head}, {const_cast<char*>(arrival.bytes.data()), arrival.bytes.size()}}};
  const msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  sendmsg(guest_.get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL);  // Dropped if there is no room.
}

bool DatagramPort::PassOnErrors() {
  int count = 0;
  for (; count < kDatagramsPerStep; ++count) {
    const Result<Arrival> returned = ReceiveFrom(host_.get(), {}, MSG_ERRQUEUE);
    if (!returned.ok()) break;
    // The kernel has learnt the path's size from that one, and splits later datagrams to fit.
    if (returned->error != EMSGSIZE) TellError(returned->peer, returned->error);
  }
  return count > 0;
}

void DatagramPort::TellError(const Endpoint& peer, int error) {
  const DatagramHead head{peer.address.v6_bytes(), {}, peer.port, static_cast<uint16_t>(error)};
  if (error != 0) Send(guest_.get(), Encode(head)).IgnoreError();
}

Result<> DatagramPort::Admit(const Endpoint& peer, Direction direction, size_t size) {
  if (commons_.router.open()) return Ok{};
  auto known = peers_.find(peer);
  if (known == peers_.end()) {
    if (commons_.peers >= DatagramCommons::kMaxPeers) return Errno{ENOBUFS};
    wire::AuditEvent event = inbound_;
    event.set_host(peer.address.ToString());
    if (direction == Direction::kOut) {
      event.set_inbound(false);
      event.set_port(peer.port);
      SetDecision(commons_.router.JudgeAddress(peer), event);
    }
    Audit(event);
    if (!event.allowed()) return Errno{EACCES};
    known = peers_.emplace(peer, Peer{std::move(event)}).first;
    ++commons_.peers;
  }
  auto& [event, last_heard] = known->second;
  if (direction == Direction::kOut) event.set_bytes_sent(event.bytes_sent() + size);
  if (direction == Direction::kIn) event.set_bytes_received(event.bytes_received() + size);
  // The guest cannot keep a way out open by itself: the peer that made it must go on writing.
  if (direction == Direction::kIn || !event.inbound()) last_heard = MonotonicNow();
  return Ok{};
}

void DatagramPort::Forget(absl::Time since) {
  for (auto next = peers_.begin(); next != peers_.end();) {
    const auto peer = next++;
    if (peer->second.last_heard > since) continue;
    peer->second.event.set_closed(true);
    Audit(std::move(peer->second.event));
    peers_.erase(peer);
    --commons_.peers;
  }
}

}  // namespace picket::gate

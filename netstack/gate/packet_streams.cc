#include "netstack/gate/packet_streams.h"

#include <list>

namespace picket::gate {
namespace {

using State = packet::Connection::State;

// A flow is emptied in each turn, so only a flood fills this.
constexpr size_t kMostUnreadOfFlow = size_t{256} * 1024;
constexpr size_t kCostOfDatagram = 128;

class PacketStream final : public Stream {
 public:
  PacketStream(packet::Tcp::Handle connection, OwnedFd placeholder)
      : connection_(std::move(connection)), placeholder_(std::move(placeholder)) {}
  ~PacketStream() override {
    if (reset_) connection_->Reset();
  }

  Result<> Watch(Token token) override {
    connection_.SetTag(token.Pack());
    return Ok{};
  }
  Result<> Outcome() override {
    const packet::Connection& connection = connection_.view();
    if (connection.state() == State::kOpen) return Ok{};
    if (connection.state() != State::kClosed) return Errno{EINPROGRESS};
    // One that was reset once it was made may still have bytes to read.
    const int error = connection.error();
    if (error == 0 || error == ECONNRESET || error == EPIPE) return Ok{};
    return Errno{error};
  }
  Result<Endpoint> Local() override { return connection_.view().tuple().local; }
  Result<std::span<char>> Room(std::span<char> spare, size_t wanted) override {
    return connection_->Room(std::min(wanted, spare.size()));
  }
  Result<size_t> Send(std::string_view bytes) override { return connection_->Write(bytes); }
  Result<std::string_view> Receive(std::span<char> spare, int flags) override {
    return connection_->Read(spare.size(), (flags & MSG_PEEK) != 0);
  }
  void Shutdown(int /*how*/) override { connection_->Shutdown(); }
  void ResetOnClose() override { reset_ = true; }
  bool failed() const override { return connection_.view().error() != 0; }
  size_t owed() const override { return reset_ ? 0 : connection_.view().owed(); }

 private:
  packet::Tcp::Handle connection_;
  OwnedFd placeholder_;
  bool reset_ = false;
};

class PacketFlow final : public Stream {
 public:
  explicit PacketFlow(PacketUplink& uplink) : uplink_(uplink) {}

  Result<> Open(const Endpoint& peer) {
    port_ = TRY(uplink_.stack().udp().Open(
        {.peer = peer, .receiver = [this](const packet::Arrival& arrival) { Keep(arrival); }}));
    return Ok{};
  }

  Result<> Watch(Token token) override {
    token_ = token;
    return Ok{};
  }
  Result<> Outcome() override { return Ok{}; }
  Result<Endpoint> Local() override { return port_->local; }
  Result<size_t> Send(std::string_view bytes) override {
    TRY(uplink_.stack().udp().Send(*port_, *port_->peer, bytes));
    return bytes.size();
  }
  Result<std::string_view> Receive(std::span<char> spare, int /*flags*/) override {
    if (unread_.empty()) return Errno{EAGAIN};
    const size_t size = unread_.front().copy(spare.data(), spare.size());
    cost_ -= kCostOfDatagram + unread_.front().size();
    unread_.pop_front();
    return std::string_view(spare.data(), size);
  }
  void Shutdown(int /*how*/) override {}
  void ResetOnClose() override {}

 private:
  // A flow passes no errors on.
  void Keep(const packet::Arrival& arrival) {
    if (arrival.error != 0 || cost_ >= kMostUnreadOfFlow) return;
    if (unread_.empty()) uplink_.Announce(token_);
    unread_.emplace_back(arrival.bytes);
    cost_ += kCostOfDatagram + arrival.bytes.size();
  }

  PacketUplink& uplink_;
  packet::Port port_;
  Token token_;
  std::list<std::string> unread_;
  size_t cost_ = 0;
};

}  // namespace

std::unique_ptr<Stream> PacketStreamOf(packet::Tcp::Handle connection, OwnedFd placeholder) {
  return std::make_unique<PacketStream>(std::move(connection), std::move(placeholder));
}

Result<std::unique_ptr<Stream>> OpenPacketFlow(PacketUplink& uplink, const Endpoint& peer) {
  auto flow = std::make_unique<PacketFlow>(uplink);
  TRY(flow->Open(peer));
  return std::unique_ptr<Stream>(std::move(flow));
}

}  // namespace picket::gate

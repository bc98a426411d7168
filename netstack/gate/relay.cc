#include "netstack/gate/relay.h"

#include <sys/ioctl.h>

#include <algorithm>
#include <utility>

#include "netstack/gate/inspector.h"
#include "netstack/gate/sockets.h"

namespace picket::gate {
namespace {

constexpr int kReadsPerStep = 16;
constexpr size_t kBacklogBudget = size_t{32} << 20;
constexpr int kGuestBuffer = 512 * 1024;
constexpr size_t kSmallRead = 4096;
// The longest write whose last byte is left unread. It keeps its whole buffer charged to the guest,
// so a long one could keep a socket with a small SO_SNDBUF from ever being writable again.
constexpr size_t kShortWrite = 4096;

// The writing end of one direction, with what it could not write yet.
class Outlet {
 public:
  Outlet(Stream& stream, uint64_t& written, RelayBuffers& buffers)
      : stream_(stream), written_(written), buffers_(buffers) {}
  Outlet(const Outlet&) = delete;
  Outlet& operator=(const Outlet&) = delete;
  ~Outlet() { buffers_.backlog -= backlog_.size(); }

  // EAGAIN unless nothing is left.
  Result<> Flush() {
    if (backlog_.empty()) return Ok{};
    flushed_ += TRY(SendSome(std::string_view(backlog_).substr(flushed_)));
    if (flushed_ < backlog_.size()) return Errno{EAGAIN};
    buffers_.backlog -= std::exchange(flushed_, 0);
    std::string().swap(backlog_);
    return Ok{};
  }

  // Only after Flush has succeeded.
  Result<> Write(std::string_view bytes) {
    backlog_ = bytes.substr(TRY(SendSome(bytes)));
    buffers_.backlog += backlog_.size();
    return Ok{};
  }

 private:
  Result<size_t> SendSome(std::string_view bytes) {
    if (bytes.empty()) return size_t{0};
    const Result<size_t> count = stream_.Send(bytes);
    if (count.Is(EAGAIN)) return size_t{0};
    if (count.ok()) written_ += *count;
    return count;
  }

  Stream& stream_;
  uint64_t& written_;
  RelayBuffers& buffers_;
  std::string backlog_;
  size_t flushed_ = 0;
};

// A Unix socket can be reset only by closing it with unread data. So the last byte of a short write
// is peeked at and passed on, but left in the guest's socket until more comes.
class StreamRelay : public Relay {
 public:
  StreamRelay(std::unique_ptr<SocketStream> guest, Stream& host, std::unique_ptr<Watcher> watcher,
              RelayBuffers& buffers)
      : guest_(std::move(guest)),
        host_(host),
        watcher_(std::move(watcher)),
        buffers_(buffers),
        to_host_(host_, traffic_.sent, buffers),
        to_guest_(*guest_, traffic_.received, buffers) {
    // So that a whole read usually fits, and need not be copied to the backlog.
    setsockopt(guest_->fd(), SOL_SOCKET, SO_SNDBUF, &kGuestBuffer, sizeof kGuestBuffer);
  }

  ~StreamRelay() override {
    if (!ended_ || traffic_.reset) {
      host_.ResetOnClose();
      return;
    }
    guest_->Shutdown(SHUT_RD);
    while (true) {
      const Result<std::string_view> unread = guest_->Receive(buffers_.incoming);
      if (!unread.ok() || unread->empty()) return;
    }
  }

  void NoteEvent(Source side, uint32_t events) override {
    (side == Source::kGuest ? guest_events_ : host_events_) |= events;
    guest_drained_ &= side != Source::kGuest || (events & EPOLLIN) == 0;
  }

  Progress Step() override {
    const bool more_up = Pump(&StreamRelay::Upload, uploading_);
    if (!traffic_.refusal.empty()) return Progress::kEnded;
    const bool more_down = Pump(&StreamRelay::Download, downloading_);
    // Nothing more can be delivered to a side that has gone, and the other may never speak again.
    const bool guest_gone = !uploading_ && (guest_events_ & EPOLLHUP) != 0;
    const bool host_gone =
        !downloading_ && (traffic_.reset || (host_events_ & EPOLLERR) != 0 || host_.failed());
    ended_ = guest_gone || host_gone || (!uploading_ && !downloading_);
    if (ended_) return Progress::kEnded;
    return more_up || more_down ? Progress::kMoreToDo : Progress::kWaiting;
  }

 private:
  // `move` fails with EAGAIN to wait, and with anything else when its direction is over.
  bool Pump(Result<> (StreamRelay::*move)(), bool& open) {
    for (int i = 0; open && i < kReadsPerStep; ++i) {
      const Result<> moved = (this->*move)();
      if (moved.Is(EAGAIN)) return false;
      open = moved.ok();
      traffic_.reset |= !open && !moved.Is(EPIPE);
    }
    return open;
  }

  Result<> Upload() {
    TRY(to_host_.Flush());
    std::string_view bytes = TRY(ReadGuest());
    if (bytes.empty()) return EndOfStream(host_);
    if (watching()) {
      buffers_.cleared.clear();
      const absl::Status verdict = watcher_->FromGuest(bytes, buffers_.cleared);
      if (!verdict.ok()) {
        traffic_.refusal = Cat(verdict.message());
        return Errno{EACCES};
      }
      bytes = buffers_.cleared;
    }
    return to_host_.Write(bytes);
  }

  Result<> Download() {
    TRY(to_guest_.Flush());
    const std::string_view bytes = TRY(host_.Receive(Room()));
    if (bytes.empty()) return EndOfStream(*guest_);
    if (watcher_) watcher_->FromServer(bytes);
    return to_guest_.Write(bytes);
  }

  Errno EndOfStream(Stream& to) const {
    if (!traffic_.reset) to.Shutdown(SHUT_WR);
    return Errno{EPIPE};
  }

  // Returns new bytes, or none at the end.
  Result<std::string_view> ReadGuest() {
    int queued = 0;
    if (!guest_drained_) TRY(Succeeded(ioctl(guest_->fd(), FIONREAD, &queued)));
    const size_t stale = left_one_ ? 1 : 0;
    if (static_cast<size_t>(queued) <= stale) {
      guest_drained_ = true;
      if ((guest_events_ & EPOLLERR) != 0) return Errno{ECONNRESET};
      if ((guest_events_ & EPOLLRDHUP) != 0) return std::string_view();
      return Errno{EAGAIN};
    }
    // What a watcher clears is a copy anyway, and need not be as long.
    const std::span<char> room = watching() ? Room() : TRY(host_.Room(Room(), queued));
    const bool leave_one = static_cast<size_t>(queued) <= kShortWrite;
    const size_t wanted = leave_one ? queued - 1 : room.size();
    size_t size = wanted == 0 ? 0 : TRY(guest_->Receive(room.first(wanted))).size();
    // A read stops short after bytes that came with descriptors, so this may be any byte.
    const auto last = leave_one || size == stale ? guest_->Receive(room.subspan(size, 1), MSG_PEEK)
                                                 : std::string_view();
    left_one_ = last.ok() && !last->empty();
    if (left_one_) ++size;
    if (size <= stale) return Errno{EAGAIN};
    guest_drained_ = size >= static_cast<size_t>(queued) && size < room.size();
    return std::string_view(room.data() + stale, size - stale);
  }

  bool watching() const { return watcher_ && !watcher_->finished(); }

  std::span<char> Room() const {
    const std::span<char> all = buffers_.incoming;
    return buffers_.backlog < kBacklogBudget ? all : all.first(kSmallRead);
  }

  std::unique_ptr<SocketStream> guest_;
  Stream& host_;
  std::unique_ptr<Watcher> watcher_;
  RelayBuffers& buffers_;
  Outlet to_host_;
  Outlet to_guest_;
  uint32_t guest_events_ = 0;  // All that have been seen.
  uint32_t host_events_ = 0;
  bool uploading_ = true;
  bool downloading_ = true;
  bool left_one_ = false;
  bool guest_drained_ = false;  // So an event will come if it writes more.
  bool ended_ = false;
};

class DatagramRelay : public Relay {
 public:
  DatagramRelay(std::unique_ptr<SocketStream> guest, Stream& host, bool by_name,
                RelayBuffers& buffers)
      : guest_(std::move(guest)), host_(host), by_name_(by_name), buffers_(buffers) {}

  Progress Step() override {
    for (int i = 0; i < kReadsPerStep; ++i) {
      const Result<std::string_view> out = guest_->Receive(buffers_.incoming);
      // The end reads as an empty datagram does.
      if (out.ok() && out->empty() && HasHungUp(guest_->fd())) return Progress::kEnded;
      if (out.ok() && by_name_ && OpensSecureSession(*out)) {
        traffic_.refusal = kSecureSessionReason;
        return Progress::kEnded;
      }
      if (out.ok()) Forward(*out, host_, traffic_.sent);
      const Result<std::string_view> in = host_.Receive(buffers_.incoming);
      if (in.ok()) Forward(*in, *guest_, traffic_.received);
      // ECONNRESET comes once, ahead of what the sentry sent before it closed.
      if (!out.ok() && !out.Is(ECONNRESET) && in.Is(EAGAIN)) return Progress::kWaiting;
    }
    return Progress::kMoreToDo;
  }

 private:
  static void Forward(std::string_view datagram, Stream& to, uint64_t& count) {
    if (to.Send(datagram).ok()) count += datagram.size();
  }

  std::unique_ptr<SocketStream> guest_;
  Stream& host_;
  bool by_name_;
  RelayBuffers& buffers_;
};

}  // namespace

std::unique_ptr<Relay> RelayStream(std::unique_ptr<SocketStream> guest, Stream& host,
                                   std::unique_ptr<Watcher> watcher, RelayBuffers& buffers) {
  return std::make_unique<StreamRelay>(std::move(guest), host, std::move(watcher), buffers);
}

std::unique_ptr<Relay> RelayDatagrams(std::unique_ptr<SocketStream> guest, Stream& host,
                                      bool by_name, RelayBuffers& buffers) {
  return std::make_unique<DatagramRelay>(std::move(guest), host, by_name, buffers);
}

}  // namespace picket::gate

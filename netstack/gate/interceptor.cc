#include "netstack/gate/interceptor.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "base/status.h"
#include "netstack/gate/channels.h"
#include "netstack/gate/http_exchange.h"
#include "wire/gate_launch.h"
#include "wire/policy.pb.h"
#include "wire/secrets.pb.h"

namespace picket::gate {
namespace {

// Each may hold a few hundred kilobytes.
constexpr size_t kMaxRelays = 1024;
constexpr size_t kReadSize = size_t{32} * 1024;
// Nothing is done that could add to a backlog of this size.
constexpr size_t kMaxBacklog = size_t{128} * 1024;
constexpr int kRoundsPerStep = 16;
constexpr char kTlsHandshake = 22;

// One of the two sides, with its TLS if it has any.
class Link {
 public:
  Link(Stream& stream, uint64_t& written) : stream_(stream), written_(written) {}

  Stream& stream() const { return stream_; }
  TlsSession* tls() const { return tls_.get(); }
  size_t backlog() const { return unsent_.size(); }
  bool ended() const { return ended_; }
  // Why it ended, unless the peer just closed.
  const std::string& error() const { return error_; }

  void StartTls(absl::StatusOr<std::unique_ptr<TlsSession>> session) {
    if (!session.ok()) return Fail(session.status());
    tls_ = *std::move(session);
    std::string none;
    Decrypt({}, none);
  }

  // Nothing more is read.
  void Ignore() { ended_ = true; }

  // Appends to `plain`. False if there was nothing to read.
  bool Read(std::string& plain) {
    if (ended_) return false;
    std::array<char, kReadSize> buffer;
    const Result<std::string_view> bytes = stream_.Receive(buffer);
    if (bytes.Is(EAGAIN)) return false;
    if (!bytes.ok()) error_ = strerror(static_cast<int>(bytes.error()));
    ended_ = !bytes.ok() || bytes->empty();
    if (!ended_) Decrypt(*bytes, plain);
    return true;
  }

  void Write(std::string_view plain) {
    if (plain.empty() || !error_.empty()) return;
    if (!tls_) {
      unsent_ += plain;
    } else if (const absl::Status sent = tls_->Send(plain); !sent.ok()) {
      Fail(sent);
    }
  }

  // False if nothing could be sent. What a peer will not take is dropped: it may still have a
  // reply.
  bool Flush() {
    if (tls_) tls_->TakeOutput(unsent_);
    if (unsent_.empty()) return false;
    const Result<size_t> count = stream_.Send(unsent_);
    if (count.Is(EAGAIN)) return false;
    if (count.ok()) written_ += *count;
    unsent_.erase(0, count.ok() ? *count : unsent_.size());
    return true;
  }

 private:
  void Decrypt(std::string_view bytes, std::string& plain) {
    if (!tls_) {
      plain += bytes;
    } else if (const absl::Status read = tls_->Receive(bytes, plain); !read.ok()) {
      Fail(read);
    } else {
      ended_ = tls_->closed_by_peer();
    }
  }

  void Fail(const absl::Status& cause) {
    ended_ = true;
    error_ = Cat("TLS failed: ", cause.message());
  }

  Stream& stream_;
  uint64_t& written_;
  std::unique_ptr<TlsSession> tls_;
  std::string unsent_;
  bool ended_ = false;
  std::string error_;
};

// What goes there stays on this machine.
bool LeadsToLoopback(const Route& route) {
  return route.proxy == nullptr && std::ranges::all_of(route.addresses, IsLoopback);
}

}  // namespace

// Reads from a side only when all that came from it before has been written to the other.
class Interceptor::HttpRelay : public Relay {
 public:
  HttpRelay(Interceptor& owner, std::unique_ptr<SocketStream> guest, Stream& host,
            const Route& route, const wire::AuditEvent& event)
      : owner_(owner),
        name_(route.host),
        loopback_(LeadsToLoopback(route)),
        leads_back_(owner.LeadsSecretBack(route)),
        guest_socket_(std::move(guest)),
        guest_(*guest_socket_, traffic_.received),
        host_(host, traffic_.sent),
        exchange_(owner.policy_, owner.injector_, event) {
    ++owner_.relays_;
  }

  ~HttpRelay() override {
    --owner_.relays_;
    if (host_.backlog() > 0) host_.stream().ResetOnClose();
  }

  void NoteEvent(Source side, uint32_t events) override {
    guest_gone_ |= side == Source::kGuest && (events & EPOLLHUP) != 0;
  }

  Progress Step() override {
    if (!started_) {
      if (const Result<> started = Start(); !started.ok()) {
        return started.Is(EAGAIN) ? Progress::kWaiting : Progress::kEnded;
      }
    }
    for (int i = 0; i < kRoundsPerStep; ++i) {
      const bool moved = exchange_.over() ? Close() : Exchange();
      if (!guest_.error().empty() && guest_.tls() != nullptr && !guest_.tls()->established()) {
        traffic_.error = "towards the guest, " + guest_.error();
      }
      if (!moved) return HasEnded() ? Progress::kEnded : Progress::kWaiting;
    }
    return Progress::kMoreToDo;
  }

 private:
  // The guest's first byte says whether both sides have TLS.
  Result<> Start() {
    std::array<char, 1> first{};
    if (!leads_back_ && !host_.stream().Receive(first, MSG_PEEK).Is(EAGAIN)) {
      traffic_.error = "the server spoke or closed first, but only HTTP may go to this host";
      return Errno{EPROTO};
    }
    if (TRY(guest_socket_->Receive(first, MSG_PEEK)).empty()) return Errno{EPIPE};
    started_ = true;
    if (first[0] == kTlsHandshake) guest_.StartTls(owner_.authority_->Accept(name_));
    if (leads_back_) {
      host_.Ignore();
      exchange_.ServerEnded("that port is published by this sandbox, which may not have a secret");
    } else if (first[0] == kTlsHandshake) {
      host_.StartTls(owner_.authority_->Connect(name_));
      if (host_.ended()) exchange_.ServerEnded(host_.error());
    } else {
      exchange_.ServerReady(/*in_the_clear=*/!loopback_);
    }
    return Ok{};
  }

  // These return whether anything moved.

  bool Exchange() {
    const bool down = !guest_gone_ && Download();
    guest_.Write(std::exchange(exchange_.for_guest(), {}));
    const bool up = Upload();
    guest_.Write(std::exchange(exchange_.for_guest(), {}));
    host_.Write(std::exchange(exchange_.for_server(), {}));
    const bool to_host = host_.Flush();
    return guest_.Flush() || to_host || down || up;
  }

  bool Download() {
    std::string plain;
    if (guest_.backlog() > 0 || host_.backlog() > kMaxBacklog || !host_.Read(plain)) return false;
    if (host_.tls() != nullptr && host_.tls()->established()) {
      exchange_.ServerReady(/*in_the_clear=*/false);
    }
    exchange_.FromServer(plain);
    if (host_.ended()) exchange_.ServerEnded(host_.error());
    return true;
  }

  bool Upload() {
    if (host_.backlog() > 0 || guest_.backlog() > kMaxBacklog) return false;
    const bool read = unread_.empty() && guest_.Read(unread_);
    std::string_view rest = unread_;
    while (exchange_.for_guest().empty() && exchange_.FromGuest(rest)) {
    }
    const size_t taken = unread_.size() - rest.size();
    unread_.erase(0, taken);
    return read || taken > 0;
  }

  // What the guest still sends is read and dropped, or its write would fail before it saw the
  // reply.
  bool Close() {
    if (!std::exchange(closing_, true)) {
      traffic_.error = exchange_.error();
      // Without this notice, the guest can tell that a reply was cut short.
      if (guest_.tls() != nullptr && !exchange_.cut_short()) guest_.tls()->Close();
      host_.stream().Shutdown(SHUT_RDWR);
    }
    const bool flushed = guest_.Flush();
    if (guest_.backlog() == 0) guest_socket_->Shutdown(SHUT_WR);
    unread_.clear();
    return (guest_.backlog() <= kMaxBacklog && guest_.Read(unread_)) || flushed;
  }

  // When nothing can move.
  bool HasEnded() const {
    if (exchange_.over()) return guest_gone_ || (guest_.ended() && guest_.backlog() == 0);
    // What a guest wrote before it left is still to go out.
    if (host_.backlog() > 0) return false;
    if (guest_gone_ || !guest_.error().empty()) return true;
    return guest_.ended() && unread_.empty() && guest_.backlog() == 0 &&
           !exchange_.awaiting_reply();
  }

  Interceptor& owner_;
  std::string name_;
  bool loopback_;
  bool leads_back_;
  std::unique_ptr<SocketStream> guest_socket_;
  Link guest_;
  Link host_;
  HttpExchange exchange_;
  std::string unread_;  // From the guest, and not yet taken by the exchange.
  bool started_ = false;
  bool closing_ = false;
  bool guest_gone_ = false;
};

absl::StatusOr<std::unique_ptr<Interceptor>> Interceptor::Create(const wire::GateSpec& spec) {
  wire::Interception interception;
  wire::NetworkPolicy rules;
  if (!interception.ParseFromString(spec.interception()) || !rules.ParseFromString(spec.policy())) {
    return absl::InvalidArgumentError("malformed rules on requests");
  }
  policy::RequestPolicy policy = TRY_STATUS(policy::RequestPolicy::Create(rules));
  Injector injector = TRY_STATUS(Injector::Create(interception));
  std::vector<std::string> names = policy.LimitedNames();
  std::ranges::copy(injector.Names(), std::back_inserter(names));
  std::unique_ptr<Interceptor> made(new Interceptor(std::move(policy), std::move(injector)));
  for (int i = 0; i < spec.published_ports_size(); ++i) {
    const Result<Endpoint> bound = LocalEndpoint(wire::kGateFirstListenerFd + i);
    made->published_.insert(TRY_STATUS(Explain(bound, "cannot find a published port")).port);
  }
  made->authority_ = TRY_STATUS(TlsAuthority::Create(names, interception.roots()));
  return made;
}

bool Interceptor::Takes(const Route& route) const {
  return route.by_name &&
         (policy_.Limits(route.host, route.port) || injector_.Serves({route.host, route.port}));
}

bool Interceptor::LeadsSecretBack(const Route& route) const {
  return published_.contains(route.port) && std::ranges::any_of(route.addresses, IsLoopback) &&
         injector_.Serves({route.host, route.port});
}

void Interceptor::RefuseDatagrams(const Route& route, wire::AuditEvent& event) const {
  if (!event.allowed() || event.protocol() != wire::AuditEvent::UDP || !Takes(route)) return;
  SetDecision({false, std::string(kOnlyRequestsRule), "only HTTP over TCP may go to this host"},
              event);
}

std::unique_ptr<Relay> Interceptor::Intercept(std::unique_ptr<SocketStream> guest, Stream& host,
                                              const Route& route, const wire::AuditEvent& event) {
  if (relays_ == kMaxRelays) return nullptr;
  return std::make_unique<HttpRelay>(*this, std::move(guest), host, route, event);
}

}  // namespace picket::gate

#include "netstack/gate/dialer.h"

#include <array>

#include "base/strings.h"
#include "netstack/gate/proxy.h"

namespace picket::gate {
namespace {

constexpr absl::Duration kPatience = absl::Seconds(60);
// While there are other addresses to try.
constexpr absl::Duration kShortPatience = absl::Seconds(4);
constexpr size_t kMaxProxyAnswer = size_t{16} * 1024;
constexpr std::string_view kHeadEnd = "\r\n\r\n";

}  // namespace

Dialer::Dialer(Uplink& uplink, Token token, std::vector<policy::IpAddress> addresses, uint16_t port,
               std::string proxy_request, OwnedFd bound)
    : uplink_(uplink),
      token_(token),
      addresses_(std::move(addresses)),
      port_(port),
      proxy_request_(std::move(proxy_request)),
      bound_(std::move(bound)) {}

Result<std::unique_ptr<Stream>> Dialer::Step(absl::Time now) {
  if (!connected_) {
    TRY(Connect(now));
    connected_ = true;
    deadline_ = now + kPatience;
    // A new socket has room for so little.
    if (!proxy_request_.empty() && TRY(stream_->Send(proxy_request_)) < proxy_request_.size()) {
      return Errno{ENOBUFS};
    }
  }
  if (!proxy_request_.empty()) {
    const Result<> answered = ReadProxyAnswer();
    if (answered.Is(EAGAIN)) return Errno{now < deadline_ ? EINPROGRESS : ETIMEDOUT};
    TRY(answered);
  }
  return std::move(stream_);
}

Result<> Dialer::Connect(absl::Time now) {
  Result<> outcome = stream_ ? stream_->Outcome() : Errno{EHOSTUNREACH};
  if (outcome.Is(EINPROGRESS) && now >= deadline_) outcome = Errno{ETIMEDOUT};
  const auto failed = [&outcome] { return !outcome.ok() && !outcome.Is(EINPROGRESS); };
  while (failed() && next_ < addresses_.size()) outcome = TryNext(now);
  return outcome;
}

Result<> Dialer::TryNext(absl::Time now) {
  const policy::IpAddress& address = addresses_[next_++];
  address_ = address.ToString();
  deadline_ = now + (next_ < addresses_.size() ? kShortPatience : kPatience);
  stream_.reset();
  stream_ = TRY(uplink_.Connect({address, port_}, SOCK_STREAM, token_, std::move(bound_)));
  return stream_->Outcome();
}

// Takes the head and no more: what follows it is the server's.
Result<> Dialer::ReadProxyAnswer() {
  std::array<char, 1024> buffer{};
  while (!proxy_answer_.ends_with(kHeadEnd) && proxy_answer_.size() < kMaxProxyAnswer) {
    const std::string_view seen = TRY(stream_->Receive(buffer, MSG_PEEK));
    if (seen.empty()) break;
    const size_t end = Cat(proxy_answer_, seen).find(kHeadEnd);
    const size_t wanted =
        end == std::string::npos ? seen.size() : end + kHeadEnd.size() - proxy_answer_.size();
    proxy_answer_ += TRY(stream_->Receive(std::span(buffer).first(wanted)));
  }
  const std::optional<int> code =
      proxy_answer_.ends_with(kHeadEnd) ? StatusCode(proxy_answer_) : std::nullopt;
  if (code && *code / 100 == 2) return Ok{};
  complaint_ = code ? Cat("the proxy answered ", *code) : "the proxy gave no HTTP answer";
  return Errno{ECONNREFUSED};
}

}  // namespace picket::gate

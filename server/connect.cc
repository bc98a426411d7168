#include "server/connect.h"

#include <arpa/inet.h>
#include <poll.h>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/status.h"
#include "base/strings.h"

namespace picket::server {
namespace {

constexpr std::string_view kStreamType = "application/connect+json";
// A byte of flags, and the length.
constexpr size_t kEnvelope = 5;
constexpr char kLastFrame = 2;
constexpr std::chrono::milliseconds kKeepAlive(30'000);
// The protocol allows ten digits.
constexpr int64_t kLongestCall = 9'999'999'999;

}  // namespace

bool IsConnectCall(const Exchange& http) {
  return http.path().starts_with("/process.") || http.path().starts_with("/filesystem.");
}

Json ConnectError(const absl::Status& status) {
  const std::string code = absl::AsciiStrToLower(absl::StatusCodeToString(status.code()));
  return {{"code", absl::IsCancelled(status) ? "canceled" : code},
          {"message", Cat(status.message())}};
}

absl::StatusOr<Json> ReadCall(const Request& request) {
  const std::string type = request.http.head().Header("content-type");
  if (type.starts_with(kStreamType)) return request.ReadJson(kEnvelope);
  if (type.starts_with("application/json")) return request.ReadJson();
  return absl::UnimplementedError(Cat("calls must be in JSON, not '", type, "'"));
}

std::optional<std::chrono::milliseconds> TimeoutOf(const Request& request) {
  int64_t timeout = 0;
  if (!absl::SimpleAtoi(request.http.head().Header("connect-timeout-ms"), &timeout) || timeout <= 0)
    return std::nullopt;
  return std::chrono::milliseconds(std::min(timeout, kLongestCall));
}

Stream::Stream(const Request& request) : http_(request.http) {
  if (const auto timeout = TimeoutOf(request)) deadline_ = Clock::now() + *timeout;
}

absl::Status Stream::SendFrame(char flags, const Json& message) {
  if (http_.status() == 0) TRY_STATUS(http_.Begin(200, kStreamType));
  const std::string text = JsonText(message);
  const uint32_t size = htonl(text.size());
  return http_.Send(flags + std::string(reinterpret_cast<const char*>(&size), sizeof size) + text);
}

absl::Status Stream::Send(const Json& message) { return SendFrame(0, message); }

absl::Status Stream::Await(int fd, const Json& keep_alive) {
  while (Clock::now() < deadline_) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline_ - Clock::now());
    std::array<pollfd, 2> watched = {{{fd, POLLIN}, {http_.connection().fd(), POLLRDHUP}}};
    poll(watched.data(), watched.size(), std::clamp<int64_t>(left.count(), 0, kKeepAlive.count()));
    if (watched[1].revents != 0) return absl::CancelledError("the client has gone");
    if (watched[0].revents != 0) return absl::OkStatus();
    TRY_STATUS(Send(keep_alive));
  }
  return absl::DeadlineExceededError("the call's timeout has passed");
}

absl::Status Stream::End(const absl::Status& status) {
  if (absl::IsCancelled(status)) return status;
  TRY_STATUS(
      SendFrame(kLastFrame, status.ok() ? Json::object() : Json{{"error", ConnectError(status)}}));
  return http_.End();
}

}  // namespace picket::server

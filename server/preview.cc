// Passes a request to a port of a sandbox. What answers is hostile, so a connection carries one
// such request and then ends: it never sees a later one, and cannot answer one.

#include <poll.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/strings.h"
#include "sandbox/resident/helper_job.h"
#include "server/routes.h"

namespace picket::server {
namespace {

using sandbox::HelperJob;

constexpr size_t kMaxAnswerHead = size_t{64} * 1024;
constexpr int kSwitching = 101;
constexpr int kMaxHeads = 8;  // With the interim ones.
constexpr auto kNotForGuests =
    std::to_array<std::string_view>({"connection", "keep-alive", "expect", "x-api-key",
                                     "x-access-token", "e2b-traffic-access-token"});

absl::Status PassRequest(Request& request, bool upgrades, const transfer::Sink& guest) {
  const RequestHead& head = request.http.head();
  const transfer::Source body = TRY_STATUS(request.http.Body(request.settings.max_body));
  std::string text = Cat(head.method, " ", head.target, " HTTP/1.1\r\n");
  for (const auto& [name, value] : head.headers) {
    if (std::ranges::count(kNotForGuests, name) == 0) text += Cat(name, ": ", value, "\r\n");
  }
  TRY_STATUS(guest(Cat(text, "connection: ", upgrades ? "upgrade" : "close", "\r\n\r\n")));
  if (head.length) return transfer::Copy(body, guest);
  TRY_STATUS(transfer::Copy(body, [&](std::string_view piece) {
    return guest(Cat(absl::Hex(piece.size()), "\r\n", piece, "\r\n"));
  }));
  return guest("0\r\n\r\n");
}

struct GuestAnswer {
  int status = 0;
  std::string start;  // Its head as the client is to have it, and what has come of the rest.
};

absl::StatusOr<GuestAnswer> ReadAnswer(const transfer::Source& guest, bool upgrades) {
  absl::Status not_http =
      absl::UnavailableError("what listens on that port did not answer in HTTP");
  std::string unread;
  for (int heads = 0; heads < kMaxHeads; ++heads) {
    size_t end = 0;
    while ((end = unread.find("\r\n\r\n")) == std::string::npos) {
      const std::string_view more = TRY_STATUS(guest());
      unread += more;
      if (more.empty() || unread.size() > 2 * kMaxAnswerHead) return not_http;
    }
    const std::vector<std::string> lines =
        absl::StrSplit(unread.substr(0, end), absl::ByAnyChar("\r\n"), absl::SkipEmpty());
    unread.erase(0, end + 4);
    GuestAnswer answer;
    if (lines.empty() || !lines[0].starts_with("HTTP/1.") || lines[0].size() < 12 ||
        !absl::SimpleAtoi(lines[0].substr(9, 3), &answer.status) || answer.status < 100 ||
        answer.status > 599) {
      return not_http;
    }
    const bool switches = upgrades && answer.status == kSwitching;
    if (answer.status < 200 && !switches) continue;
    for (const std::string& line : lines) {
      if (!absl::StartsWithIgnoreCase(line, "connection") &&
          !absl::StartsWithIgnoreCase(line, "keep-alive")) {
        answer.start += line + "\r\n";
      }
    }
    answer.start += Cat("Connection: ", switches ? "upgrade" : "close", "\r\n\r\n", unread);
    return answer;
  }
  return not_http;
}

// Until either side ends.
absl::Status RelayRest(Exchange& http, HelperJob& job, bool both_ways) {
  Connection& client = http.connection();
  const transfer::Source guest = job.Output();
  while (true) {
    std::array<pollfd, 2> watched = {{{job.fd(), POLLIN}, {client.fd(), POLLIN}}};
    poll(watched.data(), watched.size(), client.has_buffered() ? 0 : -1);
    if (watched[0].revents != 0) {
      const std::string_view piece = TRY_STATUS(guest());
      if (piece.empty()) return absl::OkStatus();
      TRY_STATUS(client.Write(piece, http.patience()));
    }
    if (watched[1].revents == 0 && !client.has_buffered()) continue;
    const absl::StatusOr<std::string_view> piece = client.Read(Clock::now());
    if (absl::IsDeadlineExceeded(piece.status())) continue;  // A part of a TLS record.
    if (!piece.ok() || piece->empty()) return piece.status();
    if (both_ways) TRY_STATUS(job.Input()(*piece));
  }
}

}  // namespace

absl::Status ServePreview(Request& request, uint16_t port) {
  const auto job =
      TRY_STATUS(HelperJob::Start(request.address(), {{"connect", Cat(port)}, {}, true, true}));
  if (job->Output()().value_or("").empty())
    return absl::UnavailableError(Cat("nothing listens on port ", port, " of the sandbox"));
  const bool upgrades = !request.http.head().Header("upgrade").empty();
  // It may have answered without reading all of the body.
  const absl::Status passed = PassRequest(request, upgrades, job->Input());
  if (!absl::IsFailedPrecondition(passed)) TRY_STATUS(passed);
  const GuestAnswer answer = TRY_STATUS(ReadAnswer(job->Output(), upgrades));
  const std::string unread = request.http.Hijack(answer.status);
  TRY_STATUS(request.http.connection().Write(answer.start, request.http.patience()));
  if (answer.status == kSwitching) TRY_STATUS(job->Input()(unread));
  return RelayRest(request.http, *job, answer.status == kSwitching);
}

}  // namespace picket::server

#include "netstack/gate/http_exchange.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "netstack/gate/channels.h"
#include "wire/audit_limits.h"

namespace picket::gate {
namespace {

using policy::RequestDecision;

// So that an event fits in a message.
constexpr size_t kMaxEventText = wire::kMaxAuditText;
constexpr size_t kMaxMethod = 64;
constexpr size_t kMaxSecrets = 16;

// Many servers take these in place of the method or the path.
constexpr auto kOverrides =
    std::to_array<std::string_view>({"X-HTTP-Method-Override", "X-HTTP-Method", "X-Method-Override",
                                     "X-Original-URL", "X-Rewrite-URL"});

RequestDecision Unjudgeable(std::string reason) {
  return {false, std::string(kOnlyRequestsRule), std::move(reason),
          "send this host ordinary HTTP/1.1 requests"};
}

std::string Cut(const std::string& text, size_t limit) {
  if (text.size() <= limit) return text;
  return Cat(text.substr(0, limit - wire::kCutMark.size()), wire::kCutMark);
}

bool ImitatesFraming(const HttpHead::Field& field) {
  return field.name.find('_') != std::string::npos &&
         (field.Is("Content-Length") || field.Is("Transfer-Encoding"));
}

// HttpWatcher has checked the authority of a whole URL.
std::string WithoutAuthority(const std::string& target) {
  if (target.starts_with('/') || target == "*") return target;
  const size_t path = target.find('/', std::string_view("http://").size());
  return path == target.npos ? "/" : target.substr(path);
}

}  // namespace

HttpExchange::HttpExchange(const policy::RequestPolicy& policy, const Injector& injector,
                           const wire::AuditEvent& connection)
    : policy_(policy),
      injector_(injector),
      connection_(connection),
      host_{connection.host(), static_cast<uint16_t>(connection.port())},
      limited_(policy.Limits(host_.name, host_.port)),
      framing_(host_) {}

void HttpExchange::ServerReady(bool in_the_clear) {
  ready_ = true;
  in_the_clear_ = in_the_clear;
}

void HttpExchange::ServerEnded(std::string error) {
  if (over_) return;
  if (!ready_) {
    // The guest hears of it in answer to its request.
    unreachable_ = error.empty() ? "the server closed the connection" : std::move(error);
    ready_ = true;
    return;
  }
  if (reply_ && error.empty()) reply_->End(for_guest_);
  // Where no reply has begun, the guest sees the bare end, and may try again as it would outside.
  if (reply_) error_ = std::move(error);
  if (cut_short() && error_.empty()) error_ = "the server ended in the middle of a reply";
  over_ = true;
}

bool HttpExchange::FromGuest(std::string_view& bytes) {
  if (bytes.empty() || !ready_ || over_ || awaiting_reply()) return false;
  const bool in_body = !framing_.between_requests() && !framing_.in_head();
  const bool was_in_head = framing_.in_head();
  const size_t line = std::min(bytes.find('\n'), bytes.size()) + 1;
  const std::string_view piece =
      TakeFront(bytes, framing_.body_left() > 0 ? framing_.body_left() : line);

  std::string cleared;
  if (const absl::Status framed = framing_.FromGuest(piece, cleared); !framed.ok()) {
    if (!in_body) request_ = {};
    OnMalformed(Cat(framed.message()));
  } else if (was_in_head && !framing_.in_head()) {
    OnHead(cleared);
  } else if (in_body && request_.sent) {
    for_server_ += cleared;
  }
  return true;
}

void HttpExchange::OnMalformed(std::string_view reason) {
  const RequestDecision decision = Unjudgeable(std::string(reason));
  const bool answered = !request_.method.empty() && (!reply_ || reply_->begun());
  request_.last = true;
  if (!answered) return Refuse(decision);
  Audit(EventFor(decision));
  error_ = decision.reason;
  over_ = true;
}

void HttpExchange::OnHead(std::string_view text) {
  // Neither can fail on what HttpWatcher has cleared.
  HttpHead head = HttpHead::Parse(text).value_or(HttpHead());
  std::vector<std::string> words = absl::StrSplit(head.first_line, ' ');
  words.resize(3);
  request_ = {absl::AsciiStrToUpper(words[0]), WithoutAuthority(words[1]), words[2]};
  request_.has_body = !framing_.between_requests();
  request_.last = head.HasItem("Connection", "close") || request_.version != "HTTP/1.1";

  RequestDecision decision = Judge(head);
  std::vector<std::string> secrets;
  if (decision.allowed && unreachable_.empty()) {
    absl::StatusOr<std::vector<std::string>> injected =
        injector_.Inject(host_, in_the_clear_, head);
    if (injected.ok())
      secrets = *std::move(injected);
    else
      decision = {false, "secrets.inject", Cat(injected.status().message()), "use https://"};
  }
  if (!decision.allowed) {
    // There is no telling whether its body will still come.
    request_.last |= head.Has("Expect");
    return Refuse(decision);
  }

  wire::AuditEvent event = EventFor(decision);
  event.set_error(unreachable_);
  if (!unreachable_.empty()) event.set_http_status(502);
  secrets.resize(std::min(secrets.size(), kMaxSecrets));
  for (const std::string& name : secrets) event.add_secrets(name.substr(0, kMaxMethod));
  Audit(std::move(event));
  if (!unreachable_.empty()) return Fail(unreachable_);
  Send(std::move(head), decision.path);
}

RequestDecision HttpExchange::Judge(const HttpHead& head) const {
  if (head.Has("Upgrade")) return Unjudgeable("a WebSocket's messages cannot be judged or masked");
  if (std::ranges::any_of(head.fields, ImitatesFraming)) {
    return Unjudgeable("a header's name has '_' where a server might read '-'");
  }
  for (const std::string_view name : kOverrides) {
    if (limited_ && head.Has(name)) return Unjudgeable(Cat(name, " would change the request"));
  }
  RequestDecision decision = policy_.Judge({host_.name, host_.port, request_.method,
                                            request_.target.substr(0, request_.target.find('?'))});
  if (decision.rule.empty()) {
    decision.rule = connection_.rule();
    decision.reason = connection_.reason();
  }
  return decision;
}

void HttpExchange::Send(HttpHead head, const std::string& path) {
  const size_t query = std::min(request_.target.find('?'), request_.target.size());
  head.first_line =
      Cat(request_.method, " ", path, request_.target.substr(query), " ", request_.version);

  // A server that leaves a body unread would take it for a request that nobody judged. So it may
  // not decline one, and it is told to stop after one that it may not expect.
  if (head.HasItem("Expect", "100-continue") && request_.has_body &&
      request_.version == "HTTP/1.1") {
    for_guest_ += "HTTP/1.1 100 Continue\r\n\r\n";
  }
  head.Remove("Expect");
  const std::string& method = request_.method;
  // A server may leave such a body unread, and take it for a request whose body is our next head.
  request_.last |= request_.has_body && method != "POST" && method != "PUT" && method != "PATCH";
  // The guest's own could have a proxy drop any other field.
  head.Set("Connection", request_.last ? "close" : "keep-alive");

  const policy::Masker& masker = injector_.MaskerFor(host_);
  if (!masker.empty()) {
    head.Set("Accept-Encoding", "identity");
    // With these, a value could be fetched in parts too short to be known.
    for (const std::string_view name : {"TE", "Range", "Request-Range", "If-Range"})
      head.Remove(name);
  }
  for_server_ += head.ToString();
  request_.sent = true;
  reply_.emplace(masker, HttpReply::Options{.for_head = method == "HEAD", .last = request_.last});
}

void HttpExchange::FromServer(std::string_view bytes) {
  while (!bytes.empty() && !over_) {
    // A farewell on an idle connection, or the greeting of another protocol.
    if (!reply_) {
      over_ = true;
      return;
    }
    const absl::Status read = reply_->Feed(bytes, for_guest_);
    if (!read.ok()) return Fail(Cat(read.message()));
    if (reply_->finished()) EndReply();
  }
}

void HttpExchange::EndReply() {
  // After a reply that came before the request's end, the server may read the rest as anything.
  over_ = reply_->last() || !framing_.between_requests();
  reply_.reset();
}

void HttpExchange::Refuse(const RequestDecision& decision) {
  wire::AuditEvent event = EventFor(decision);
  event.set_http_status(403);
  const std::string text =
      Cat("Picket refused this request to ", host_.name, ".\nRule: ", event.rule(),
          "\nReason: ", event.reason(), "\nInstead: ", event.instead(), "\n");
  Audit(std::move(event));
  Answer("403 Forbidden", text);
}

void HttpExchange::Fail(std::string error) {
  request_.last = true;
  if (!reply_ || !reply_->begun()) {
    Answer("502 Bad Gateway", Cat("Picket has no reply from ", host_.name, ": ", error, "\n"));
  }
  error_ = std::move(error);
  over_ = true;
}

void HttpExchange::Answer(std::string_view status, std::string_view text) {
  for_guest_ +=
      Cat("HTTP/1.1 ", status, "\r\nContent-Type: text/plain\r\nContent-Length: ", text.size(),
          request_.last ? "\r\nConnection: close" : "", "\r\n\r\n",
          request_.method == "HEAD" ? "" : text);
  over_ = request_.last;
}

wire::AuditEvent HttpExchange::EventFor(const RequestDecision& decision) const {
  wire::AuditEvent event = connection_;
  event.set_type(wire::AuditEvent::HTTP);
  event.set_method(Cut(request_.method, kMaxMethod));
  event.set_path(Cut(request_.target, kMaxEventText));
  event.set_allowed(decision.allowed);
  event.set_rule(Cut(decision.rule, kMaxEventText));
  event.set_reason(Cut(decision.reason, kMaxEventText));
  event.set_instead(Cut(decision.instead, kMaxEventText));
  return event;
}

}  // namespace picket::gate

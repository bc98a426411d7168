#include "sandbox/audit_line.h"

#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "absl/time/clock.h"
#include "base/log.h"
#include "base/strings.h"
#include "policy/masker.h"
#include "policy/network.h"
#include "wire/audit.pb.h"
#include "wire/audit_limits.h"

namespace picket::sandbox {
namespace {

using wire::AuditEvent;
using wire::kCutMark;
using wire::kMaxAuditPath;

// In the order of their enumerations.
constexpr std::array kReporters = {"sentry", "gate", "monitor"};
constexpr std::array kTypes = {"dns",  "connect", "http",    "exec",
                               "exit", "file",    "syscall", "approval"};
constexpr std::array kProtocols = {"tcp", "udp", "unix"};
constexpr std::array kAnswers = {"pending", "once", "run", "refused", "unanswered", "withdrawn"};
static_assert(kTypes.size() == AuditEvent::Type_ARRAYSIZE);
static_assert(kAnswers.size() == AuditEvent::Answer_ARRAYSIZE);

bool IsPlain(char byte) { return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\'; }

void AppendUnit(uint32_t unit, std::string& json) {
  absl::StrAppend(&json, "\\u", absl::Hex(unit, absl::kZeroPad4));
}

// `text` is valid UTF-8.
void AppendEscaped(std::string_view text, std::string& json) {
  for (size_t at = 0; at < text.size();) {
    const auto lead = static_cast<uint8_t>(text[at++]);
    if (lead < 0x80) {
      if (!IsPlain(static_cast<char>(lead))) json += '\\';
      json += static_cast<char>(lead);
      continue;
    }
    const int more = std::countl_one(lead) - 1;
    uint32_t point = lead & (0x3f >> more);
    for (int i = 0; i < more; ++i) point = point << 6 | (text[at++] & 0x3f);
    if (point > 0xffff) AppendUnit(0xd800 + ((point - 0x10000) >> 10), json);
    AppendUnit(point > 0xffff ? 0xdc00 + (point & 0x3ff) : point, json);
  }
}

void AppendString(std::string_view text, bool keep_lines, std::string& json) {
  const auto is_kept = [keep_lines](char byte) {
    return keep_lines && (byte == '\n' || byte == '\t');
  };
  json += '"';
  while (!text.empty()) {
    size_t length = std::ranges::find_if_not(text, IsPlain) - text.begin();
    if (length > 0) {
      json.append(text.substr(0, length));
    } else if (is_kept(text[0])) {
      json += text[0] == '\n' ? "\\n" : "\\t";
      length = 1;
    } else {
      const auto ends_run = [&](char byte) { return IsPlain(byte) || is_kept(byte); };
      length = std::ranges::find_if(text, ends_run) - text.begin();
      AppendEscaped(Printable(text.substr(0, length)), json);
    }
    text.remove_prefix(length);
  }
  json += '"';
}

std::string MaskAndCut(const policy::Masker& masker, std::string_view text, size_t limit) {
  std::string masked =
      text.ends_with(kCutMark)
          ? Cat(masker.MaskCut(text.substr(0, text.size() - kCutMark.size())), kCutMark)
          : masker.Mask(text);
  if (masked.size() > limit) masked.replace(limit, std::string::npos, kCutMark);
  return masked;
}

absl::Time TimeOf(int64_t nanoseconds, absl::Time earliest) {
  const absl::Time now = absl::Now();
  const absl::Time stated = absl::FromUnixNanos(nanoseconds);
  return stated >= earliest && stated <= now ? stated : now;
}

std::vector<std::string> ListOf(const google::protobuf::RepeatedPtrField<std::string>& texts) {
  return {texts.begin(), texts.end()};
}

void AddVerdict(const AuditEvent& event, AuditLine& line) {
  if (event.type() != AuditEvent::APPROVAL || event.answer() != AuditEvent::PENDING) {
    line.Text("verdict", event.allowed() ? "allow" : "deny");
  }
  const bool network = event.type() == AuditEvent::DNS || event.type() == AuditEvent::CONNECT;
  if (network || !event.rule().empty() || !event.reason().empty()) {
    line.Text("rule", event.rule()).Text("reason", event.reason());
  }
  if (!event.allowed()) line.TextIfAny("instead", event.instead());
}

void AddDestination(const AuditEvent& event, AuditLine& line) {
  line.Text("destination", policy::JoinHostPort(event.host(), event.port()));
  line.TextIfAny("address", event.address());
}

void AddConnection(const AuditEvent& event, AuditLine& line) {
  line.Text("protocol", kProtocols[event.protocol()]);
  line.Text("direction", event.inbound() ? "in" : "out");
  line.Text("phase", event.closed() ? "close" : "open");
  if (!event.closed()) return;
  line.Number("bytes_sent", event.bytes_sent()).Number("bytes_received", event.bytes_received());
}

void AddRequest(const AuditEvent& event, AuditLine& line) {
  line.Text("method", event.method()).Text("path", event.path(), wire::kMaxAuditText);
  if (event.http_status() != 0) line.Number("status", event.http_status());
  if (event.secrets_size() > 0) line.Texts("secrets", ListOf(event.secrets()));
}

void AddCommand(const AuditEvent& event, AuditLine& line) {
  line.Texts("arguments", ListOf(event.arguments()), AuditLine::kLongText);
  if (event.arguments_left_out() > 0) line.Number("arguments_left_out", event.arguments_left_out());
  line.TextIfAny("called", event.path(), kMaxAuditPath);
  line.TextIfAny("directory", event.directory(), kMaxAuditPath);
  if (event.parent() != 0) line.Number("parent", event.parent());
  line.TextIfAny("package", event.package()).TextIfAny("stage", event.package_stage());
}

void AddExit(const AuditEvent& event, absl::Time earliest, AuditLine& line) {
  line.Time("started", TimeOf(event.started(), earliest));
  if (event.ending() == AuditEvent::REPLACED || event.ending() == AuditEvent::WITH_SANDBOX) {
    line.Text("ended", event.ending() == AuditEvent::REPLACED ? "exec" : "sandbox");
    return;
  }
  const int status = event.wait_status();
  const char* by_itself = WIFSIGNALED(status) ? "signal" : "exit";
  line.Text("ended", event.ending() == AuditEvent::BY_RULE ? "rule" : by_itself);
  line.Number("status", WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
  if (WIFSIGNALED(status)) line.Number("signal", WTERMSIG(status));
  line.TextIfAny("rule", event.rule()).TextIfAny("reason", event.reason());
}

void AddFile(const AuditEvent& event, AuditLine& line) {
  line.Text("access", event.access() == AuditEvent::READ ? "read" : "write");
  line.Text("operation", event.operation()).Text("path", event.path(), kMaxAuditPath);
  line.TextIfAny("new_path", event.new_path(), kMaxAuditPath);
}

void AddApproval(const AuditEvent& event, AuditLine& line) {
  line.Text("id", event.approval()).Text("answer", kAnswers[event.answer()]);
  line.TextIfAny("answered_by", event.answered_by());
  if (!event.host().empty()) AddDestination(event, line);
  if (event.arguments_size() > 0) AddCommand(event, line);
}

}  // namespace

AuditLine::AuditLine(const policy::Masker& masker, absl::Time time, std::string_view type,
                     Reporter reporter)
    : masker_(masker) {
  json_.reserve(kShortText);
  absl::StrAppend(&json_, "{\"version\":", kAuditVersion);
  Time("time", time);
  Output("type", type).Output("reporter", kReporters[static_cast<size_t>(reporter)]);
}

void AuditLine::Key(std::string_view key) { json_.append(",\"").append(key).append("\":"); }

AuditLine& AuditLine::Text(std::string_view key, std::string_view text, size_t limit) {
  Key(key);
  AppendString(MaskAndCut(masker_, text, limit), /*keep_lines=*/false, json_);
  return *this;
}

AuditLine& AuditLine::TextIfAny(std::string_view key, std::string_view text, size_t limit) {
  return text.empty() ? *this : Text(key, text, limit);
}

AuditLine& AuditLine::Texts(std::string_view key, std::span<const std::string> texts,
                            size_t limit) {
  Key(key);
  json_ += '[';
  for (const std::string& text : texts) {
    if (&text != texts.data()) json_ += ',';
    AppendString(MaskAndCut(masker_, text, limit), /*keep_lines=*/false, json_);
  }
  json_ += ']';
  return *this;
}

AuditLine& AuditLine::Output(std::string_view key, std::string_view text) {
  Key(key);
  AppendString(text, /*keep_lines=*/true, json_);
  return *this;
}

AuditLine& AuditLine::Number(std::string_view key, uint64_t number) {
  Key(key);
  absl::StrAppend(&json_, number);
  return *this;
}

AuditLine& AuditLine::Time(std::string_view key, absl::Time time) {
  return Output(key, absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", time, absl::UTCTimeZone()));
}

std::string Clean(const policy::Masker& masker, std::string_view text, size_t limit) {
  return Printable(MaskAndCut(masker, text, limit));
}

bool IsUnderstood(const AuditEvent& event) {
  return AuditEvent::Type_IsValid(event.type()) && AuditEvent::Protocol_IsValid(event.protocol()) &&
         AuditEvent::Access_IsValid(event.access()) && AuditEvent::Ending_IsValid(event.ending()) &&
         AuditEvent::Answer_IsValid(event.answer()) && event.port() <= UINT16_MAX;
}

AuditLine LineOf(const policy::Masker& masker, Reporter reporter, const AuditEvent& event,
                 absl::Time earliest) {
  const AuditEvent::Type type = event.type();
  AuditLine line(masker, TimeOf(event.time(), earliest), kTypes[type], reporter);
  if (type != AuditEvent::EXIT) AddVerdict(event, line);
  line.Text("program", event.program()).Number("pid", event.pid());
  if (event.command() != 0) line.Number("command", event.command());
  if (type == AuditEvent::DNS || type == AuditEvent::CONNECT || type == AuditEvent::HTTP) {
    AddDestination(event, line);
  }
  if (type == AuditEvent::CONNECT) AddConnection(event, line);
  if (type == AuditEvent::HTTP) AddRequest(event, line);
  if (type == AuditEvent::EXEC) AddCommand(event, line);
  if (type == AuditEvent::EXIT) AddExit(event, earliest, line);
  if (type == AuditEvent::FILE) AddFile(event, line);
  if (type == AuditEvent::SYSCALL) line.Text("call", event.operation());
  if (type == AuditEvent::APPROVAL) AddApproval(event, line);
  line.TextIfAny("error", event.error());
  return line;
}

}  // namespace picket::sandbox

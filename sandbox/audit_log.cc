#include "sandbox/audit_log.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "absl/time/clock.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "policy/network.h"
#include "wire/audit.pb.h"
#include "wire/gate_launch.h"

namespace picket::sandbox {
namespace {

using Json = nlohmann::ordered_json;
using wire::AuditEvent;

constexpr size_t kMaxText = 512;
constexpr size_t kMaxRefusals = 100;

std::string Clean(std::string_view text) {
  return Cat(Printable(text.substr(0, kMaxText)), text.size() > kMaxText ? "..." : "");
}

bool IsUnderstood(const AuditEvent& event) {
  return AuditEvent::Type_IsValid(event.type()) && AuditEvent::Protocol_IsValid(event.protocol()) &&
         event.port() <= UINT16_MAX;
}

std::string Destination(const AuditEvent& event) {
  return policy::JoinHostPort(Clean(event.host()), event.port());
}

void AddConnection(const AuditEvent& event, Json& line) {
  constexpr const char* kProtocols[] = {"tcp", "udp", "unix"};
  line["protocol"] = kProtocols[event.protocol()];
  line["direction"] = event.inbound() ? "in" : "out";
  line["phase"] = event.closed() ? "close" : "open";
  if (!event.closed()) return;
  line["bytes_sent"] = event.bytes_sent();
  line["bytes_received"] = event.bytes_received();
}

Json ToJson(Reporter reporter, const AuditEvent& event) {
  Json line;
  line["version"] = kAuditVersion;
  line["time"] = absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", absl::Now(), absl::UTCTimeZone());
  line["type"] = event.type() == AuditEvent::DNS ? "dns" : "connect";
  line["reporter"] = reporter == Reporter::kGate ? "gate" : "sentry";
  line["verdict"] = event.allowed() ? "allow" : "deny";
  line["rule"] = Clean(event.rule());
  line["reason"] = Clean(event.reason());
  line["program"] = Clean(event.program());
  line["pid"] = event.pid();
  line["destination"] = Destination(event);
  if (!event.address().empty()) line["address"] = Clean(event.address());
  if (event.type() == AuditEvent::CONNECT) AddConnection(event, line);
  if (!event.error().empty()) line["error"] = Clean(event.error());
  return line;
}

// The value of --allow-host that would lift a refusal. The guest chose the text and the user may
// paste it, so it is one plain name or address, and never one where a cloud keeps its metadata.
std::optional<std::string> Remedy(const AuditEvent& event) {
  const bool special = event.rule() == policy::kSpecialAddressRule;
  if (event.protocol() == AuditEvent::UNIX) return std::nullopt;
  if (!special && event.rule() != policy::kDefaultDenyRule) return std::nullopt;
  const std::string& host = special && !event.address().empty() ? event.address() : event.host();
  if (const auto address = policy::IpAddress::Parse(host)) {
    const policy::AddressSpace space = policy::Classify(*address).space;
    if (space == policy::AddressSpace::kLinkLocal || space == policy::AddressSpace::kReserved) {
      return std::nullopt;
    }
    return policy::JoinHostPort(address->ToString(), event.port());
  }
  const std::optional<std::string> name = policy::NormalName(host);
  if (special || !name) return std::nullopt;
  if (name == policy::kHostName && event.port() == policy::kAnyPort) return *name + ":PORT";
  return policy::JoinHostPort(*name, event.port());
}

}  // namespace

absl::Status AuditLog::Record(Reporter reporter, const AuditEvent& event) {
  if (!IsUnderstood(event)) {
    return absl::InvalidArgumentError(
        Cat("the ", reporter == Reporter::kGate ? "gate" : "sentry", " sent a malformed event"));
  }
  // apt and others first try a name such as _http._tcp.example.com, and do well without it.
  if (!event.allowed() && !event.host().empty() && !event.host().starts_with('_'))
    NoteRefusal(event);
  if (event.error() == wire::kUnsentError && ++cut_streams_ == 1) first_cut_ = Destination(event);
  return Append(
      ToJson(reporter, event).dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) +
      '\n');
}

absl::Status AuditLog::Prepare() {
  return Explain(Open(), Cat("cannot open the audit log ", path_)).status();
}

Result<> AuditLog::Open() {
  OwnedFd file =
      TRY(OpenAt(AT_FDCWD, path_, O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW, S_IRUSR | S_IWUSR));
  size_ = TRY(Checked(lseek(file.get(), 0, SEEK_END)));
  char last = '\n';
  if (size_ > 0) TRY(Checked(pread(file.get(), &last, 1, size_ - 1)));
  // An earlier run was cut off in the middle of a line, which must not take our first with it.
  if (last != '\n') {
    TRY(WriteAll(file.get(), "\n"));
    ++size_;
  }
  file_ = std::move(file);
  return Ok{};
}

absl::Status AuditLog::Append(const std::string& line) {
  const auto failed = [&](Errno error) {
    return ErrnoStatus(error, Cat("stopped, since the audit log ", path_, " cannot be written"));
  };
  if (const Result<> opened = file_.valid() ? Result<>(Ok{}) : Open(); !opened.ok()) {
    return failed(opened.error());
  }
  // A container's log may have been copied and emptied meanwhile.
  if (size_ + line.size() > limit_) size_ = lseek(file_.get(), 0, SEEK_END);
  if (size_ > limit_ || size_ + line.size() > limit_) {
    return absl::ResourceExhaustedError(
        Cat("stopped, since the audit log has reached its limit of ", limit_ >> 20,
            " MiB; to continue a named sandbox, move ", path_, " away"));
  }
  if (const Result<> written = WriteAll(file_.get(), line); !written.ok()) {
    file_ = OwnedFd();
    return failed(written.error());
  }
  size_ += line.size();
  return absl::OkStatus();
}

void AuditLog::NoteRefusal(const AuditEvent& event) {
  if (refused_.size() < kMaxRefusals) refused_.insert(Destination(event));
  if (has_remedy_) return;
  const std::optional<std::string> remedy = Remedy(event);
  if (!remedy && !advice_.empty()) return;
  example_ = Destination(event);
  has_remedy_ = remedy.has_value();
  advice_ = remedy ? Cat("; `--allow-host ", *remedy, "` would allow it")
                   : Cat(" (", Clean(event.reason()), ")");
}

std::string AuditLog::DescribeRefusals() const {
  if (refused_.empty()) return "";
  const std::string others = Cat(", among ", refused_.size() == kMaxRefusals ? "at least " : "",
                                 refused_.size(), " destinations");
  return Cat("network access was refused to ", example_, refused_.size() > 1 ? others : "",
             advice_);
}

std::string AuditLog::DescribeLosses() const {
  if (cut_streams_ == 0) return "";
  return Cat("data that the command wrote to ", first_cut_,
             cut_streams_ > 1 ? Cat(", among ", cut_streams_, " connections,") : "",
             " was lost: the other end had not taken it when the sandbox ended");
}

}  // namespace picket::sandbox

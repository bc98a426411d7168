#include "sandbox/audit_log.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <vector>

#include "absl/time/clock.h"
#include "base/status.h"
#include "base/strings.h"
#include "policy/network.h"
#include "wire/audit.pb.h"
#include "wire/gate_launch.h"

namespace picket::sandbox {
namespace {

using wire::AuditEvent;

constexpr size_t kMaxRefusals = 100;

absl::Status Malformed(Reporter reporter) {
  return absl::InvalidArgumentError(
      Cat("the ", reporter == Reporter::kGate ? "gate" : "sentry", " sent a malformed event"));
}

bool IsRefusedHost(const AuditEvent& event) {
  if (event.type() != AuditEvent::DNS && event.type() != AuditEvent::CONNECT) return false;
  // apt and others first try a name such as _http._tcp.example.com, and do well without it.
  return !event.allowed() && !event.host().empty() && !event.host().starts_with('_');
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

AuditLog::AuditLog(std::string path, uint64_t limit)
    : path_(std::move(path)), limit_(limit), opened_(absl::Now()) {}

absl::StatusOr<AuditLine> AuditLog::Admit(Reporter reporter, const AuditEvent& event) {
  // Or one that was taken over could put a person's answer in the log.
  const bool forged = event.type() == AuditEvent::APPROVAL && reporter != Reporter::kMonitor;
  if (forged || !IsUnderstood(event)) return Malformed(reporter);
  if (IsRefusedHost(event)) NoteRefusal(event);
  if (event.error() == wire::kUnsentError && ++cut_streams_ == 1) first_cut_ = Destination(event);
  if (watch_) watch_(event);
  return LineOf(masker_, reporter, event, opened_);
}

absl::Status AuditLog::Record(Reporter reporter, const AuditEvent& event) {
  return Write(TRY_STATUS(Admit(reporter, event)));
}

absl::Status AuditLog::RecordBatch(const std::string& batch) {
  wire::AuditBatch parsed;
  if (!parsed.ParseFromString(batch)) return Malformed(Reporter::kSentry);
  std::vector<AuditLine> lines;
  lines.reserve(parsed.events_size());
  for (const AuditEvent& event : parsed.events()) {
    lines.push_back(TRY_STATUS(Admit(Reporter::kSentry, event)));
  }
  return Append(lines);
}

AuditLine AuditLog::NewLine(std::string_view type) const {
  return {masker_, absl::Now(), type, Reporter::kMonitor};
}

absl::Status AuditLog::Prepare() {
  const std::lock_guard lock(mu_);
  return Open(Cat("cannot open the audit log ", path_));
}

absl::Status AuditLog::Open(std::string_view what) {
  file_ = TRY_STATUS(Explain(
      OpenAt(AT_FDCWD, path_, O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW, S_IRUSR | S_IWUSR), what));
  return Resume(what);
}

// Finds the file's end, and the chain's. If that fails, the next write tries again.
absl::Status AuditLog::Resume(std::string_view what) {
  size_ = UINT64_MAX;
  off_t size = TRY_STATUS(Explain(Checked(lseek(file_.get(), 0, SEEK_END)), what));
  char last = '\n';
  if (size > 0) TRY_STATUS(Explain(Checked(pread(file_.get(), &last, 1, size - 1)), what));
  // An earlier run was cut off in the middle of a line, which must not take our first with it.
  if (last != '\n') {
    TRY_STATUS(Explain(WriteAll(file_.get(), "\n"), what));
    ++size;
  }
  chain_ = TRY_STATUS(AuditChain::AtEndOf(file_.get()));
  size_ = size;
  return absl::OkStatus();
}

absl::Status AuditLog::Append(std::span<const AuditLine> lines) {
  const std::lock_guard lock(mu_);
  const std::string what = Cat("stopped, since the audit log ", path_, " cannot be written");
  if (!file_.valid()) TRY_STATUS(Open(what));
  // A write may have failed, or a container's log may have been copied and emptied.
  if (static_cast<uint64_t>(lseek(file_.get(), 0, SEEK_END)) != size_) TRY_STATUS(Resume(what));
  AuditChain chain = chain_;
  std::string text;
  for (const AuditLine& line : lines) chain.Seal(line.json(), text);
  if (size_ + text.size() > limit_) {
    return absl::ResourceExhaustedError(Cat("stopped, since the audit log ", path_,
                                            " has reached its limit of ", limit_ >> 20, " MiB"));
  }
  TRY_STATUS(Explain(WriteAll(file_.get(), text), what));
  size_ += text.size();
  chain_ = std::move(chain);
  return absl::OkStatus();
}

std::string AuditLog::Destination(const AuditEvent& event) const {
  return policy::JoinHostPort(Clean(masker_, event.host()), event.port());
}

void AuditLog::NoteRefusal(const AuditEvent& event) {
  if (refused_.size() < kMaxRefusals) refused_.insert(Destination(event));
  if (has_remedy_) return;
  const std::optional<std::string> remedy = Remedy(event);
  if (!remedy && !advice_.empty()) return;
  example_ = Destination(event);
  has_remedy_ = remedy.has_value();
  advice_ = remedy ? Cat("; `--allow-host ", masker_.Mask(*remedy), "` would allow it")
                   : Cat(" (", Clean(masker_, event.reason()), ")");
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

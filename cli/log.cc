#include "cli/log.h"

#include <fcntl.h>

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "cli/json.h"
#include "fs/changes/content.h"
#include "sandbox/audit_chain.h"
#include "sandbox/audit_line.h"
#include "sandbox/kept_logs.h"
#include "sandbox/review/logged_event.h"
#include "sandbox/store.h"

namespace picket::cli {
namespace {

using sandbox::AuditChain;
using sandbox::LoggedEvent;

constexpr size_t kPrintAtOnce = size_t{64} * 1024;
constexpr int kExitNotVerified = 1;

// Each line of the guest's has a start of ours, so that none can pass for an event.
std::string OutputForPeople(const std::string& start, const LoggedEvent& event) {
  const std::string& left_out = event["bytes_left_out"];
  std::string lines;
  if (!left_out.empty()) lines = Printable(Cat(start, "  (", left_out, " bytes left out)")) + '\n';
  for (const absl::string_view line :
       absl::StrSplit(absl::StripSuffix(event["text"], "\n"), '\n')) {
    std::string text = Cat(start, "  | ", absl::StripSuffix(line, "\\x0d"));
    std::ranges::replace(text, '\t', ' ');
    lines += Printable(text) + '\n';
  }
  return lines;
}

std::string ForPeople(const LoggedEvent& event) {
  const std::string& type = event["type"];
  std::string line = absl::StrFormat("%sZ  %-7s  %-5s  ", event["time"].substr(0, 19), type,
                                     type == "package" ? event["manager"] : event["verdict"]);
  if ((type == "exec" || type == "exit") && !event["command"].empty()) {
    line += Cat("#", event["command"], " ");
  }
  line += event.Subject();
  if (type == "output") return OutputForPeople(line, event);
  if (type == "dns" || type == "connect" || type == "http" || type == "file" || type == "syscall") {
    line += Cat("  ", event["program"].empty() ? "-" : event["program"]);
  }
  if (const std::string detail = event.Detail(); !detail.empty()) line += Cat("  ", detail);
  return Printable(line) + '\n';
}

absl::StatusOr<int> PrintEvents(int file, const LogOptions& options) {
  std::string output;
  size_t number = 0;
  const absl::Status read = sandbox::ForEachLine(file, [&](std::string_view line) {
    ++number;
    const std::optional<LoggedEvent> event = LoggedEvent::Parse(line);
    if (!event) {
      LogWarning(Cat("line ", number, " of the audit log is damaged, and is left out"));
      return absl::OkStatus();
    }
    if (event->version() > uint64_t{sandbox::kAuditVersion}) {
      return absl::FailedPreconditionError(Cat("the audit log of ", options.name, options.file,
                                               " is in format ", event->version(),
                                               ", which needs a newer Picket"));
    }
    output += options.json ? Printable(line) + '\n' : ForPeople(*event);
    return output.size() < kPrintAtOnce ? absl::OkStatus() : Print(std::exchange(output, ""));
  });
  TRY_STATUS(Print(output));
  TRY_STATUS(read);
  return 0;
}

struct Verification {
  std::string Problem() const {
    if (first_broken != 0) {
      return Cat("the chain breaks at line ", first_broken,
                 ": that line or one just before it was changed, added or removed");
    }
    if (covered == 0) return "the log has no chain";
    if (covered < lines) return Cat("the lines after line ", covered, " are not in the chain");
    if (unfinished) return Cat("what follows line ", lines, " is unfinished, and not in the chain");
    return "";
  }

  size_t lines = 0;
  size_t covered = 0;  // Up to the last that states its hash.
  size_t first_broken = 0;
  bool unfinished = false;
};

absl::StatusOr<int> Verify(int file, const LogOptions& options) {
  AuditChain chain;
  Verification found;
  uint64_t bytes = 0;
  const auto follow = [&](std::string_view line) {
    const AuditChain::Link link = chain.Follow(line);
    ++found.lines;
    bytes += line.size() + 1;
    if (link != AuditChain::Link::kUnstated) found.covered = found.lines;
    if (link == AuditChain::Link::kBroken && found.first_broken == 0) {
      found.first_broken = found.lines;
    }
    return absl::OkStatus();
  };
  if (file >= 0) {
    // Taken first, since the log of a running sandbox grows.
    const uint64_t size = TRY_STATUS(Explain(fs::changes::SizeOf(file), "cannot read the log"));
    TRY_STATUS(sandbox::ForEachLine(file, follow));
    found.unfinished = bytes < size;
  }
  const std::string problem = found.Problem();
  if (options.json) {
    TRY_STATUS(PrintJson({{"verified", problem.empty()},
                          {"lines", found.lines},
                          {"hash", problem.empty() ? Json(chain.head()) : Json()},
                          {"problem", problem.empty() ? Json() : Json(problem)}}));
  } else if (problem.empty()) {
    TRY_STATUS(Print(Cat(found.lines, " lines verified; the last hash is ", chain.head(), "\n")));
  } else {
    LogError(problem);
  }
  return problem.empty() ? 0 : kExitNotVerified;
}

absl::StatusOr<int> ListKept(const LogOptions& options) {
  const sandbox::Store store = TRY_STATUS(sandbox::Store::Open());
  Json objects = Json::array();
  std::vector<Row> rows = {{"NAME", "KEPT", "BYTES"}};
  for (const sandbox::KeptLog& log : sandbox::KeptLogs(store.path()).List()) {
    objects.push_back({{"name", log.name}, {"path", log.path}, {"bytes", log.size}});
    rows.push_back({log.name, log.time.substr(0, log.time.find('.')) + "Z", Cat(log.size)});
  }
  TRY_STATUS(options.json ? PrintJson(objects) : Print(FormatTable(std::move(rows), 2)));
  return 0;
}

// Invalid if the sandbox has no log yet. Takes no lock, so that a running one can be watched.
absl::StatusOr<OwnedFd> OpenLog(const std::string& name) {
  const sandbox::Store store = TRY_STATUS(sandbox::Store::Open());
  std::string path = store.AuditLogPath(name);
  if (absl::Status found = store.ReadMetadata(name).status(); !found.ok()) {
    const std::vector<sandbox::KeptLog> kept = sandbox::KeptLogs(store.path()).List();
    const auto newest = std::find_if(kept.rbegin(), kept.rend(),
                                     [&](const sandbox::KeptLog& log) { return log.name == name; });
    if (!absl::IsNotFound(found) || newest == kept.rend()) return found;
    path = newest->path;
  }
  Result<OwnedFd> opened = OpenAt(AT_FDCWD, path, O_RDONLY | O_NOFOLLOW);
  if (opened.Is(ENOENT)) return OwnedFd();
  return Explain(std::move(opened), path);
}

}  // namespace

absl::StatusOr<OwnedFd> OpenAuditLog(const std::string& name, const std::string& file) {
  if (!file.empty())
    return Explain(OpenAt(AT_FDCWD, file, O_RDONLY), Cat("cannot read '", file, "'"));
  if (!name.empty()) return OpenLog(name);
  return absl::InvalidArgumentError(
      "NAME is required; `picket ls` and `picket log --list` list them");
}

absl::StatusOr<int> Execute(const LogOptions& options) {
  if (options.list) return ListKept(options);
  const OwnedFd file = TRY_STATUS(OpenAuditLog(options.name, options.file));
  if (options.verify) return Verify(file.get(), options);
  return file.valid() ? PrintEvents(file.get(), options) : 0;
}

}  // namespace picket::cli

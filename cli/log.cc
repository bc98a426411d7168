#include "cli/log.h"

#include <fcntl.h>
#include <unistd.h>

#include "absl/strings/str_format.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "cli/json.h"
#include "sandbox/audit_log.h"
#include "sandbox/store.h"

namespace picket::cli {
namespace {

// Far more than the monitor ever writes as a line.
constexpr size_t kChunk = size_t{256} * 1024;

std::string Field(const Json& event, const char* name) {
  const auto found = event.find(name);
  if (found == event.end() || found->is_structured()) return "";
  return found->is_string() ? found->get<std::string>() : found->dump();
}

std::string Detail(const Json& event) {
  const std::string error = Field(event, "error");
  const std::string failure = error.empty() ? "" : Cat("; ", error);
  if (Field(event, "phase") == "close" && Field(event, "verdict") == "allow") {
    return Cat("closed: sent ", Field(event, "bytes_sent"), ", received ",
               Field(event, "bytes_received"), " bytes", failure);
  }
  return Cat(Field(event, "rule"), ": ", Field(event, "reason"), failure);
}

std::string ForPeople(const Json& event) {
  const std::string protocol = Field(event, "protocol");
  const std::string program = Field(event, "program");
  return Printable(absl::StrFormat(
      "%sZ  %-7s  %-5s  %s%s%s  %s  %s", Field(event, "time").substr(0, 19), Field(event, "type"),
      Field(event, "verdict"), Field(event, "direction") == "in" ? "in " : "",
      Field(event, "destination"), protocol == "udp" ? "/udp" : "", program.empty() ? "-" : program,
      Detail(event)));
}

class LogPrinter {
 public:
  explicit LogPrinter(const LogOptions& options) : options_(options) {}

  // A last line without its end is still being written, and is left out.
  absl::Status PrintAll(int file) {
    std::string chunk(kChunk, '\0');
    std::string pending;
    const std::string what = "cannot read the audit log of " + options_.name;
    while (const size_t size =
               TRY_STATUS(Explain(Checked(read(file, chunk.data(), kChunk)), what))) {
      pending.append(chunk, 0, size);
      std::string output;
      std::string_view rest = pending;
      for (size_t end = 0; (end = rest.find('\n')) != rest.npos; rest.remove_prefix(end + 1)) {
        output += TRY_STATUS(Format(rest.substr(0, end)));
      }
      TRY_STATUS(Print(output));
      pending = std::string(rest.substr(0, kChunk));
    }
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<std::string> Format(std::string_view line) {
    ++number_;
    const Json event = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    const auto version = event.find("version");
    if (version == event.end() || !version->is_number_unsigned()) {
      LogWarning(Cat("line ", number_, " of the audit log is damaged, and is left out"));
      return "";
    }
    if (version->get<uint64_t>() > uint64_t{sandbox::kAuditVersion}) {
      return absl::FailedPreconditionError(Cat("the audit log of ", options_.name, " is in format ",
                                               version->dump(), ", which needs a newer Picket"));
    }
    return (options_.json ? Printable(line) : ForPeople(event)) + '\n';
  }

  const LogOptions& options_;
  size_t number_ = 0;
};

}  // namespace

absl::StatusOr<int> Execute(const LogOptions& options) {
  const sandbox::Store store = TRY_STATUS(sandbox::Store::Open());
  // Without a lock, so that a running sandbox can be watched.
  TRY_STATUS(store.ReadMetadata(options.name));
  const std::string path = store.AuditLogPath(options.name);
  Result<OwnedFd> opened = OpenAt(AT_FDCWD, path, O_RDONLY | O_NOFOLLOW);
  if (opened.Is(ENOENT)) return 0;
  const OwnedFd file = TRY_STATUS(Explain(std::move(opened), path));
  TRY_STATUS(LogPrinter(options).PrintAll(file.get()));
  return 0;
}

}  // namespace picket::cli

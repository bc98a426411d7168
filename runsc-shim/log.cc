#include "runsc-shim/log.h"

#include <fcntl.h>

#include <nlohmann/json.hpp>

#include "absl/time/clock.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"

namespace picket::oci {
namespace {

std::string Quoted(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

}  // namespace

absl::StatusOr<EngineLog> EngineLog::Open(const std::string& path, bool json) {
  EngineLog log;
  log.json_ = json;
  if (path.empty()) return log;
  log.file_ = TRY_STATUS(
      Explain(OpenAt(AT_FDCWD, path, O_WRONLY | O_CREAT | O_APPEND, 0644), Cat("--log ", path)));
  return log;
}

void EngineLog::Error(std::string_view message) const {
  Append("error", message);
  LogError(message);
}

// Standard error may be the container's, so it is spared where there is a file.
void EngineLog::Warning(std::string_view message) const {
  Append("warning", message);
  if (!file_.valid()) LogWarning(message);
}

void EngineLog::Append(std::string_view level, std::string_view message) const {
  if (!file_.valid()) return;
  const std::string text = Quoted(Printable(message));
  const std::string time = Quoted(Timestamp());
  const std::string line =
      json_ ? Cat(R"({"level":")", level, R"(","msg":)", text, R"(,"time":)", time, "}\n")
            : Cat("time=", time, " level=", level, " msg=", text, "\n");
  WriteAll(file_.get(), line).IgnoreError();  // There is nowhere else to say so.
}

std::string Timestamp() {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E9SZ", absl::Now(), absl::UTCTimeZone());
}

}  // namespace picket::oci

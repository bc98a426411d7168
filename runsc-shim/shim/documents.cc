#include "runsc-shim/shim/documents.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/strings.h"
#include "runsc-shim/shim/host.h"

namespace picket::shim {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxConfigSize = 16 << 20;

Json Parse(std::string_view text) { return Json::parse(text, nullptr, /*allow_exceptions=*/false); }

// Empty unless the keys lead to a string.
std::string TextAt(const Json& document, std::initializer_list<const char*> keys) {
  const Json* value = &document;
  for (const char* key : keys) {
    if (!value->contains(key)) return "";
    value = &value->at(key);
  }
  return value->is_string() ? value->get<std::string>() : "";
}

}  // namespace

absl::StatusOr<BundleFacts> ReadBundleFacts(const std::string& bundle) {
  const std::string path = bundle + "/config.json";
  const Json config =
      Parse(TRY_STATUS(Explain(ReadFile(path, kMaxConfigSize), "cannot read " + path)));
  if (!config.is_object()) return absl::InvalidArgumentError(path + " is not a JSON object");
  return BundleFacts{.sandbox_id = TextAt(config, {"annotations", "io.kubernetes.cri.sandbox-id"}),
                     .cgroups_path = TextAt(config, {"linux", "cgroupsPath"})};
}

std::vector<LogEntry> ParseLog(std::string_view text) {
  std::vector<LogEntry> entries;
  for (const absl::string_view line : absl::StrSplit(Absl(text), '\n')) {
    const Json entry = Parse({line.data(), line.size()});
    if (entry.is_object()) entries.push_back({TextAt(entry, {"level"}), TextAt(entry, {"msg"})});
  }
  return entries;
}

absl::StatusOr<std::vector<pid_t>> ParsePids(std::string_view text) {
  const Json list = Parse(text);
  absl::Status malformed = absl::InternalError("the runtime's list of pids is malformed");
  if (!list.is_array() && !list.is_null()) return malformed;
  std::vector<pid_t> pids;
  for (const Json& pid : list) {
    if (!pid.is_number_unsigned()) return malformed;
    pids.push_back(pid.get<pid_t>());
  }
  return pids;
}

}  // namespace picket::shim

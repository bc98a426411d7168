#include "cli/doctor.h"

#include <algorithm>

#include "base/status.h"
#include "cli/json.h"
#include "sandbox/host_checks.h"

namespace picket::cli {
namespace {

using sandbox::HostCheck;

const char* StatusName(HostCheck::Status status) {
  if (status == HostCheck::Status::kOk) return "ok";
  return status == HostCheck::Status::kWarning ? "warning" : "failed";
}

Json ToJson(const std::vector<HostCheck>& checks, bool ok) {
  Json objects = Json::array();
  for (const HostCheck& check : checks) {
    objects.push_back({{"name", check.name},
                       {"status", StatusName(check.status)},
                       {"detail", check.detail},
                       {"remedy", check.remedy.empty() ? Json() : Json(check.remedy)}});
  }
  return {{"ok", ok}, {"checks", std::move(objects)}};
}

// Whether all that failed is what only namespaces need.
bool LandlockWouldDo(const std::vector<HostCheck>& checks) {
  return std::ranges::all_of(checks, [](const HostCheck& check) {
    return check.status != HostCheck::Status::kFailed || check.name == "user-namespaces" ||
           check.name == "procfs";
  });
}

std::string ToText(const std::vector<HostCheck>& checks, bool ok) {
  std::vector<Row> rows;
  for (const HostCheck& check : checks) {
    rows.push_back({StatusName(check.status), check.name, check.detail});
    if (!check.remedy.empty()) rows.push_back({"", "", "remedy: " + check.remedy});
  }
  const char* otherwise = LandlockWouldDo(checks)
                              ? "This host can run sandboxes only with --containment landlock.\n"
                              : "This host cannot run sandboxes yet.\n";
  return FormatTable(std::move(rows)) + (ok ? "This host can run sandboxes.\n" : otherwise);
}

}  // namespace

absl::StatusOr<int> Execute(const DoctorOptions& options) {
  const std::vector<HostCheck> checks = sandbox::CheckHost();
  const bool ok = std::ranges::count(checks, HostCheck::Status::kFailed, &HostCheck::status) == 0;
  TRY_STATUS(options.json ? PrintJson(ToJson(checks, ok)) : Print(ToText(checks, ok)));
  return ok ? 0 : 1;
}

}  // namespace picket::cli

// The file of `picket serve --config`. See docs/serve.md.
#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "policy/limits.h"
#include "sandbox/config.h"

namespace picket::server {

struct TenantSettings {
  std::string policy_file;  // Absolute, or empty.
  policy::Limits limits;    // Of each sandbox. The timeout is its whole life, and is always set.
  std::optional<sandbox::Profile> profile;  // In place of the server's.
  int64_t sandboxes = 100;
  int64_t snapshots = 20;
  int64_t requests = 500;  // A second.
};

struct Settings {
  std::map<std::string, TenantSettings> tenants;
  std::vector<std::string> templates;
  std::string domain;
  std::string certificate_file;
  std::string key_file;
  sandbox::Profile profile = sandbox::Profile::kStrict;
  bool reserve_disk = true;
  int64_t max_body = int64_t{1} << 30;
  std::chrono::nanoseconds client_timeout = std::chrono::seconds(10);
  // Just above the one that other sandboxes share.
  int64_t first_host_id = 1879048193;
};

inline constexpr const char* kDefaultTenant = "default";

// `file` may be empty. Without `privileged`, the limits that take root have no default.
absl::StatusOr<Settings> ReadSettings(const std::string& file, bool privileged);

}  // namespace picket::server

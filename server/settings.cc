#include "server/settings.h"

#include <fcntl.h>

#include <filesystem>

#include "absl/strings/numbers.h"
#include "base/fd.h"
#include "base/status.h"
#include "base/strings.h"
#include "policy/document.h"
#include "policy/reader.h"
#include "sandbox/store.h"

namespace picket::server {
namespace {

using policy::Value;

constexpr size_t kMaxSettingsFile = size_t{1} << 20;
constexpr int64_t kMostCount = 2'000'000'000;

template <typename Target, typename Parse>
policy::Read Into(Target& target, Parse parse) {
  return [&target, parse](const Value& value) -> absl::Status {
    auto parsed = parse(TRY_STATUS(TextOf(value)));
    if (!parsed.ok()) return value.Error(Cat(parsed.status().message()));
    target = *std::move(parsed);
    return absl::OkStatus();
  };
}

absl::StatusOr<int64_t> ParseCount(const std::string& text) {
  if (int64_t count = 0; absl::SimpleAtoi(text, &count) && count > 0 && count <= kMostCount)
    return count;
  return absl::InvalidArgumentError(
      Cat("expected a whole number from 1 to ", kMostCount, ", not '", text, "'"));
}

absl::StatusOr<bool> ParseSwitch(const std::string& text) {
  if (text == "true" || text == "false") return text == "true";
  return absl::InvalidArgumentError(Cat("expected true or false, not '", text, "'"));
}

absl::StatusOr<sandbox::Profile> ParseProfile(const std::string& text) {
  for (const sandbox::Profile profile : {sandbox::Profile::kStandard, sandbox::Profile::kStrict}) {
    if (text == NameOf(profile)) return profile;
  }
  return absl::InvalidArgumentError(Cat("expected standard or strict, not '", text, "'"));
}

absl::StatusOr<std::string> ReadText(const std::string& file) {
  return Explain(ReadFileAt(AT_FDCWD, file, kMaxSettingsFile), Cat("cannot read '", file, "'"));
}

// Relative ones are from the file's own folder.
policy::Read PathInto(std::string& target, const Value& place) {
  return Into(target, [file = place.file](const std::string& text) -> absl::StatusOr<std::string> {
    return (std::filesystem::absolute(file).parent_path() / text).native();
  });
}

TenantSettings UsualTenant(bool privileged) {
  TenantSettings tenant{.limits = {.timeout = std::chrono::hours(24), .pids = 512}};
  if (!privileged) return tenant;
  tenant.limits.memory = tenant.limits.disk = int64_t{1} << 30;
  tenant.limits.cpus = 1;
  return tenant;
}

absl::Status ReadTenant(const Value& value, TenantSettings& tenant) {
  policy::Limits& limits = tenant.limits;
  const std::vector<policy::Key> quotas = {{"sandboxes", Into(tenant.sandboxes, ParseCount)},
                                           {"snapshots", Into(tenant.snapshots, ParseCount)},
                                           {"requests", Into(tenant.requests, ParseCount)},
                                           {"cpus", Into(limits.cpus, policy::ParseCpus)},
                                           {"memory", Into(limits.memory, policy::ParseMemory)},
                                           {"pids", Into(limits.pids, policy::ParsePids)},
                                           {"disk", Into(limits.disk, policy::ParseDisk)},
                                           {"output", Into(limits.max_output, policy::ParseSize)},
                                           {"time", Into(limits.timeout, policy::ParseDuration)}};
  TRY_STATUS(
      ReadKeys(value, {{"policy", PathInto(tenant.policy_file, value)},
                       {"profile", Into(tenant.profile, ParseProfile)},
                       {"quotas", [&](const Value& inner) { return ReadKeys(inner, quotas); }}}));
  if (tenant.policy_file.empty()) return absl::OkStatus();
  const policy::Policy policy =
      TRY_STATUS(policy::ReadPolicy(TRY_STATUS(ReadText(tenant.policy_file)), tenant.policy_file));
  limits = policy::Tighter(limits, policy.limits);
  return absl::OkStatus();
}

absl::Status ReadAllSettings(const Value& top, bool privileged, Settings& settings) {
  const auto tenants = [&](const Value& all) {
    return ForEachEntry(all, [&](const Value& key, const Value& value) -> absl::Status {
      const std::string name = TRY_STATUS(TextOf(key));
      const absl::Status valid = sandbox::ValidateName(name, "tenant");
      if (!valid.ok()) return key.Error(Cat(valid.message()));
      return ReadTenant(value, settings.tenants[name] = UsualTenant(privileged));
    });
  };
  const auto tls = [&](const Value& value) -> absl::Status {
    TRY_STATUS(ReadKeys(value, {{"certificate", PathInto(settings.certificate_file, value)},
                                {"key", PathInto(settings.key_file, value)}}));
    const bool whole = !settings.certificate_file.empty() && !settings.key_file.empty();
    return whole ? absl::OkStatus() : value.Error("it needs both `certificate` and `key`");
  };
  const auto one_template = [&](const Value& value) -> absl::Status {
    settings.templates.push_back(TRY_STATUS(TextOf(value)));
    return absl::OkStatus();
  };
  const auto text = [](const std::string& given) -> absl::StatusOr<std::string> { return given; };
  return ReadKeys(top, {{"tenants", tenants},
                        {"templates", policy::ListOf(one_template)},
                        {"domain", Into(settings.domain, text)},
                        {"tls", tls},
                        {"profile", Into(settings.profile, ParseProfile)},
                        {"reserve_disk", Into(settings.reserve_disk, ParseSwitch)},
                        {"max_body", Into(settings.max_body, policy::ParseSize)},
                        {"client_timeout", Into(settings.client_timeout, policy::ParseDuration)},
                        {"first_host_id", Into(settings.first_host_id, ParseCount)}});
}

}  // namespace

absl::StatusOr<Settings> ReadSettings(const std::string& file, bool privileged) {
  Settings settings;
  try {
    int values_read = 0;
    const std::string text = file.empty() ? "" : TRY_STATUS(ReadText(file));
    TRY_STATUS(ReadAllSettings({YAML::Load(text), file, 0, "", values_read}, privileged, settings));
  } catch (const YAML::Exception& error) {
    return absl::InvalidArgumentError(
        Cat(file, ":", std::max(error.mark.line, 0) + 1, ": ", error.msg));
  }
  if (settings.tenants.empty()) settings.tenants[kDefaultTenant] = UsualTenant(privileged);
  return settings;
}

}  // namespace picket::server

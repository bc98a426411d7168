#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/status.h"
#include "base/strings.h"
#include "policy/document.h"
#include "policy/secrets.h"

namespace picket::policy {
namespace {

using Entry = SecretsSection::Entry;

absl::Status ReadName(const Value& value, bool stars, Entry& entry) {
  entry.name = TRY_STATUS(TextOf(value));
  entry.source = value.Place();
  const auto fits = [stars](char c) {
    return absl::ascii_isalnum(c) || c == '_' || (stars && c == '*');
  };
  if (!entry.name.empty() && std::ranges::all_of(entry.name, fits)) return absl::OkStatus();
  // Not echoed: it may be the value.
  return value.Error(
      "expected a variable's name, such as API_TOKEN, with no '$' and no value; only `deny` takes "
      "a '*'");
}

absl::Status ReadHost(const Value& value, Entry& entry) {
  const std::string text = TRY_STATUS(TextOf(value));
  const absl::StatusOr<Target> target = Target::Parse(text);
  if (!target.ok()) return value.Error(Cat(target.status().message()));
  if (target->name.empty()) {
    return value.Error(Cat("'", text, "' is an address; give it a name under network.hosts"));
  }
  entry.hosts.push_back({*target, absl::StartsWithIgnoreCase(text, "http://")});
  return absl::OkStatus();
}

absl::Status ReadInjection(const Value& value, Entry& entry) {
  if (value.node.IsMap()) {
    TRY_STATUS(ReadKeys(
        value, {{"env", [&](const Value& name) { return ReadName(name, /*stars=*/false, entry); }},
                {"hosts", ListOf([&](const Value& host) { return ReadHost(host, entry); })}}));
  }
  if (!entry.name.empty() && !entry.hosts.empty()) return absl::OkStatus();
  return value.Error("expected a name and its hosts, as in {env: API_TOKEN, hosts: [example.com]}");
}

absl::Status CheckOnce(const Value& value, const SecretsSection& secrets, const Entry& entry) {
  const auto count = [&](const auto& list) {
    return std::ranges::count(list, entry.name, &Entry::name);
  };
  if (count(secrets.expose) + count(secrets.inject) == 1) return absl::OkStatus();
  return value.Error(Cat("'", entry.name, "' is already exposed or injected; keep one entry"));
}

}  // namespace

absl::Status ReadSecrets(const Value& section, SecretsSection& secrets) {
  const Read expose = [&](const Value& item) -> absl::Status {
    TRY_STATUS(ReadName(item, /*stars=*/false, secrets.expose.emplace_back()));
    return CheckOnce(item, secrets, secrets.expose.back());
  };
  const Read inject = [&](const Value& item) -> absl::Status {
    TRY_STATUS(ReadInjection(item, secrets.inject.emplace_back()));
    return CheckOnce(item, secrets, secrets.inject.back());
  };
  const Read deny = [&](const Value& item) {
    return ReadName(item, /*stars=*/true, secrets.deny.emplace_back());
  };
  return ReadKeys(section,
                  {{"expose", ListOf(expose)}, {"inject", ListOf(inject)}, {"deny", ListOf(deny)}});
}

}  // namespace picket::policy

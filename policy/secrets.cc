#include "policy/secrets.h"

#include <algorithm>

#include "base/strings.h"
#include "policy/requests.h"

namespace picket::policy {
namespace {

using Entry = SecretsSection::Entry;
using Host = SecretsSection::Host;
using SecretVerdict = SecretDecision::Verdict;

const Entry* Find(const std::vector<Entry>& entries, std::string_view name) {
  const auto found = std::ranges::find_if(
      entries, [&](const Entry& entry) { return MatchesStars(entry.name, name); });
  return found == entries.end() ? nullptr : &*found;
}

bool StaysWithin(const Entry& injection, const Entry& limit) {
  return std::ranges::all_of(injection.hosts, [&](const Host& host) {
    return std::ranges::any_of(limit.hosts, [&](const Host& open) {
      return Covers(open.target, host.target.name, host.target.port) && (open.plain || !host.plain);
    });
  });
}

SecretDecision By(SecretVerdict verdict, std::string_view key, std::string_view how,
                  const Entry& entry) {
  return {verdict, Cat("secrets.", key, " ", entry.name), Cat(how, " by ", entry.source),
          verdict == SecretVerdict::kDeny ? "do without it" : ""};
}

}  // namespace

SecretDecision JudgeSecret(const SecretsSection& secrets, const SecretsSection& ceiling,
                           std::string_view name) {
  for (const SecretsSection* section : {&ceiling, &secrets}) {
    if (const Entry* entry = Find(section->deny, name)) {
      return By(SecretVerdict::kDeny, "deny", "denied", *entry);
    }
  }
  const Entry* injection = Find(secrets.inject, name);
  if (const Entry* limit = Find(ceiling.inject, name);
      limit != nullptr && (injection == nullptr || !StaysWithin(*injection, *limit))) {
    return By(SecretVerdict::kDeny, "inject", "limited to injection for the hosts named", *limit);
  }
  if (injection != nullptr) return By(SecretVerdict::kInject, "inject", "injected", *injection);
  if (const Entry* entry = Find(secrets.expose, name)) {
    return By(SecretVerdict::kExpose, "expose", "exposed", *entry);
  }
  if (const Entry* entry = Find(ceiling.expose, name)) {
    return By(SecretVerdict::kMask, "expose", "masked", *entry);
  }
  return {.reason = "no rule names it, so only --env passes it"};
}

}  // namespace picket::policy

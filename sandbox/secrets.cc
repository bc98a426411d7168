#include "sandbox/secrets.h"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "wire/control.pb.h"

namespace picket::sandbox {
namespace {

using policy::SecretDecision;
using Entry = policy::SecretsSection::Entry;
using Verdict = SecretDecision::Verdict;

constexpr size_t kPlaceholderBytes = 16;
constexpr size_t kMaxInjected = size_t{16} * 1024;

SecretDecision Judge(const policy::Policy& policy, std::string_view name) {
  static const policy::SecretsSection kNone;
  return policy::JudgeSecret(policy.secrets, policy.ceiling ? policy.ceiling->secrets : kNone,
                             name);
}

// Of characters that no URL, header or shell gives a meaning.
absl::StatusOr<std::string> MakePlaceholder() {
  std::string bytes(kPlaceholderBytes, '\0');
  TRY_STATUS(
      Explain(Succeeded(getentropy(bytes.data(), bytes.size())), "cannot make a placeholder"));
  return "picket_" + absl::BytesToHexString(bytes);
}

absl::Status Inject(const Entry& entry, const std::string& given, SecretsPlan& plan) {
  const std::string value(absl::StripAsciiWhitespace(given));
  if (value.size() > kMaxInjected || std::ranges::any_of(value, absl::ascii_iscntrl)) {
    return absl::InvalidArgumentError(
        Cat(entry.source, ": ", entry.name, " cannot go into an HTTP header: its value has a ",
            "line break or another control character, or is over 16 KiB"));
  }
  plan.injections.push_back({entry, TRY_STATUS(MakePlaceholder()), value});
  plan.variables[entry.name] = plan.injections.back().placeholder;
  return absl::OkStatus();
}

absl::Status Add(const Entry& entry, const SecretDecision& decision, const std::string& value,
                 SecretsPlan& plan) {
  if (decision.verdict == Verdict::kDeny) {
    LogWarning(
        Cat(entry.source, ": the guest does not get ", entry.name, ": it is ", decision.reason));
    return absl::OkStatus();
  }
  if (value.empty()) {
    LogWarning(
        Cat(entry.source, ": the guest does not get ", entry.name, ": it is not set, or empty"));
    return absl::OkStatus();
  }
  if (!plan.masker.Add(entry.name, value, /*withheld=*/decision.verdict == Verdict::kInject)) {
    return absl::InvalidArgumentError(
        Cat(entry.source, ": the value of ", entry.name, " is too short to mask, at under ",
            policy::Masker::kShortest,
            " bytes; if it is no secret, take it out of `secrets` and use --env"));
  }
  if (decision.verdict == Verdict::kInject) return Inject(entry, value, plan);
  plan.variables[entry.name] = value;
  return absl::OkStatus();
}

// The caller's shell may have put a value anywhere, as in -H "Authorization: Bearer $TOKEN".
// Returns whether one was in the arguments.
bool SwapInjected(const SecretsPlan& plan, wire::Process& process) {
  std::vector<std::pair<std::string, std::string>> swaps;
  swaps.reserve(plan.injections.size());
  for (const Injection& injection : plan.injections) {
    swaps.emplace_back(injection.value, injection.placeholder);
  }
  for (std::string& variable : *process.mutable_environment())
    absl::StrReplaceAll(swaps, &variable);
  int swapped = 0;
  for (std::string& word : *process.mutable_arguments())
    swapped += absl::StrReplaceAll(swaps, &word);
  return swapped > 0;
}

}  // namespace

absl::StatusOr<SecretsPlan> PlanSecrets(const policy::Policy& policy, const Config& config,
                                        const Environment& caller) {
  SecretsPlan plan;
  std::set<std::string> listed;
  for (const auto* entries : {&policy.secrets.inject, &policy.secrets.expose}) {
    for (const Entry& entry : *entries) {
      const Environment& from =
          config.environment.contains(entry.name) ? config.environment : caller;
      TRY_STATUS(Add(entry, Judge(policy, entry.name), ValueOf(from, entry.name), plan));
      listed.insert(entry.name);
    }
  }
  for (const auto& [name, value] : config.environment) {
    const SecretDecision decision = Judge(policy, name);
    if (decision.verdict == Verdict::kUnlisted || listed.contains(name)) continue;
    TRY_STATUS(Add({name, "--env"}, decision, value, plan));
  }
  return plan;
}

void AddSecrets(const SecretsPlan& plan, const policy::Policy& policy, wire::Spec& spec) {
  wire::Process& process = *spec.mutable_process();
  auto& variables = *process.mutable_environment();
  const auto goes = [&](const std::string& variable) {
    const std::string name = variable.substr(0, variable.find('='));
    return plan.variables.contains(name) || Judge(policy, name).verdict == Verdict::kDeny;
  };
  variables.erase(std::remove_if(variables.begin(), variables.end(), goes), variables.end());
  for (const auto& [name, value] : plan.variables) process.add_environment(Cat(name, "=", value));

  if (SwapInjected(plan, process))
    LogWarning("the command holds an injected secret; the guest gets its placeholder there");
}

absl::Status GuardSecrets(const SecretsPlan& plan, const policy::Policy& policy,
                          wire::Process& process) {
  for (const std::string& variable : process.environment()) {
    const std::string name = variable.substr(0, variable.find('='));
    if (Judge(policy, name).verdict == Verdict::kUnlisted) continue;
    return absl::PermissionDeniedError(
        Cat("a command cannot set ", name, ": the policy's secrets decide what the guest gets"));
  }
  SwapInjected(plan, process);
  return absl::OkStatus();
}

Config Masked(Config config, const policy::Masker& masker) {
  for (std::string& word : config.command) word = masker.Mask(word);
  for (auto& [name, value] : config.environment) value = masker.Mask(value);
  return config;
}

}  // namespace picket::sandbox

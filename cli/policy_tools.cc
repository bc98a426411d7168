#include "cli/policy_tools.h"

#include <fcntl.h>

#include "absl/strings/numbers.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "cli/json.h"
#include "cli/log.h"
#include "cli/policy/advice.h"
#include "cli/policy/describe.h"
#include "cli/policy/import.h"
#include "cli/policy/judge.h"
#include "cli/policy/learn.h"
#include "policy/glob.h"
#include "sandbox/accounts.h"
#include "sandbox/ceiling.h"
#include "sandbox/host_controls.h"
#include "sandbox/paths.h"

namespace picket::cli {
namespace {

constexpr size_t kMaxFile = size_t{1} << 20;
constexpr int kExitInvalid = 1;

absl::StatusOr<std::string> ReadGiven(const std::string& file) {
  return Explain(ReadFileAt(AT_FDCWD, file, kMaxFile), Cat("cannot read '", file, "'"));
}

absl::StatusOr<policy::Places> CurrentPlaces() {
  return policy::Places{
      TRY_STATUS(Explain(sandbox::RealPath("."), "cannot find the current folder")),
      sandbox::HomeOf(sandbox::Caller::Current()).value_or("/")};
}

Json OrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

// `text` may start with "`file`:LINE".
Json LineIn(const std::string& text, const std::string& file) {
  if (!text.starts_with(file + ":")) return {};
  const std::string rest = text.substr(file.size() + 1);
  int line = 0;
  return absl::SimpleAtoi(rest.substr(0, rest.find(':')), &line) ? Json(line) : Json();
}

absl::Status PrintCheck(const PolicyCheckOptions& options, const absl::Status& read,
                        const std::vector<Warning>& warnings) {
  const std::string error = Cat(read.message());
  Json report = {{"valid", read.ok()}, {"errors", Json::array()}, {"warnings", Json::array()}};
  if (!read.ok())
    report["errors"].push_back({{"line", LineIn(error, options.file)}, {"message", error}});
  std::string text;
  for (const auto& [kind, place, message] : warnings) {
    report["warnings"].push_back(
        {{"kind", kind}, {"line", LineIn(place, options.file)}, {"message", message}});
    text += Printable(Cat(place.empty() ? options.file : place, ": warning: ", message)) + '\n';
  }
  if (options.json) return PrintJson(report);
  if (!read.ok()) {
    LogError(error);
    return absl::OkStatus();
  }
  const size_t count = warnings.size();
  return Print(Cat(text, Printable(options.file), " is valid",
                   count == 0 ? "" : Cat(", with ", count, count == 1 ? " warning" : " warnings"),
                   "\n"));
}

absl::Status PrintStatements(const std::vector<Statement>& statements, bool json) {
  Json objects = Json::array();
  std::string text;
  std::string heading;
  for (const auto& [section, words, source, of_ceiling] : statements) {
    objects.push_back({{"section", section},
                       {"text", words},
                       {"source", OrNull(source)},
                       {"ceiling", of_ceiling}});
    const std::string own =
        Cat(section, of_ceiling ? ", by the administrator's policy, which holds too" : "");
    if (std::exchange(heading, own) != own) text += own + ":\n";
    text += Printable(Cat("  ", words, source.empty() ? "" : Cat(" (", source, ")"))) + '\n';
  }
  return json ? PrintJson(objects) : Print(text);
}

absl::Status PrintFindings(const Findings& findings, bool json) {
  Json objects = Json::array();
  std::string text;
  for (const auto& [subject, verdict, rule, reason, instead] : findings) {
    objects.push_back({{"subject", subject},
                       {"verdict", verdict},
                       {"rule", OrNull(rule)},
                       {"reason", reason},
                       {"instead", OrNull(instead)}});
    text += Printable(Cat(subject, ": ", verdict)) + '\n';
    if (!rule.empty()) text += Printable("  rule:    " + rule) + '\n';
    if (!reason.empty()) text += Printable("  reason:  " + reason) + '\n';
    if (!instead.empty()) text += Printable("  instead: " + instead) + '\n';
  }
  return json ? PrintJson(objects) : Print(text);
}

// As a run would: the policy's own file, and what git's configuration names.
void ProtectControls(const std::string& file, const policy::Places& places,
                     policy::Policy& policy) {
  std::vector<std::string> paths =
      sandbox::HostControls(places.workspace, sandbox::Caller::Current());
  paths.push_back(sandbox::FollowPath(places.workspace, file).end);
  for (const std::string& path : paths) {
    policy.workspace.rules.push_back(
        {policy::PathRule::Kind::kProtected, policy::EscapeGlob(path), "protected by default"});
  }
}

absl::StatusOr<Findings> JudgeAll(policy::Policy policy, const PolicyExplainOptions& options) {
  const policy::Places places = TRY_STATUS(CurrentPlaces());
  if (!options.file.empty()) ProtectControls(options.file, places, policy);
  Findings all;
  const auto add = [&](const Findings& more) { all.insert(all.end(), more.begin(), more.end()); };
  for (const std::string& path : options.paths) add(TRY_STATUS(JudgePath(policy, places, path)));
  for (const std::string& line : options.commands)
    add(TRY_STATUS(JudgeCommand(policy, places, line)));
  for (const std::string& host : options.hosts)
    add(TRY_STATUS(JudgeHost(policy, places, host, options.method)));
  for (const std::string& name : options.variables) all.push_back(JudgeVariable(policy, name));
  return all;
}

absl::StatusOr<int> PrintDraft(const policy::Draft& draft, bool json) {
  const std::string yaml = draft.ToYaml();
  if (yaml.size() > kMaxFile) return absl::OutOfRangeError("the policy would be over 1 MiB");
  TRY_STATUS(policy::ReadPolicy(yaml, "the policy would not load").status());
  Json notes = Json::array();
  for (const auto& [effect, text] : draft.notes) {
    notes.push_back({{"effect", policy::NameOf(effect)}, {"message", text}});
    // Its comments go unseen when it is sent to a file.
    if (!json && effect == policy::Draft::Effect::kWider) LogWarning("wider: " + text);
  }
  TRY_STATUS(json ? PrintJson({{"policy", yaml}, {"options", draft.options}, {"notes", notes}})
                  : Print(yaml));
  return 0;
}

}  // namespace

absl::StatusOr<int> Execute(const PolicyCheckOptions& options) {
  absl::StatusOr<policy::Policy> policy =
      policy::ReadPolicy(TRY_STATUS(ReadGiven(options.file)), options.file);
  std::vector<Warning> warnings;
  if (policy.ok()) {
    TRY_STATUS(sandbox::LoadCeiling(*policy));
    warnings = TRY_STATUS(Advise(*policy, options.file, TRY_STATUS(CurrentPlaces())));
  }
  TRY_STATUS(PrintCheck(options, policy.status(), warnings));
  return policy.ok() && (warnings.empty() || !options.strict) ? 0 : kExitInvalid;
}

absl::StatusOr<int> Execute(const PolicyExplainOptions& options) {
  policy::Policy policy;
  if (!options.file.empty())
    policy = TRY_STATUS(policy::ReadPolicy(TRY_STATUS(ReadGiven(options.file)), options.file));
  TRY_STATUS(sandbox::LoadCeiling(policy));
  const Findings findings = TRY_STATUS(JudgeAll(policy, options));
  TRY_STATUS(findings.empty() ? PrintStatements(Describe(policy), options.json)
                              : PrintFindings(findings, options.json));
  return 0;
}

absl::StatusOr<int> Execute(const PolicyLearnOptions& options) {
  const OwnedFd log = TRY_STATUS(OpenAuditLog(options.name, options.file));
  if (!log.valid()) return absl::NotFoundError(Cat(options.name, " has no audit log yet"));
  return PrintDraft(TRY_STATUS(Learn(log.get())), options.json);
}

absl::StatusOr<int> Execute(const PolicyImportOptions& options) {
  Settings settings =
      TRY_STATUS(Settings::Parse(TRY_STATUS(ReadGiven(options.file)), options.file));
  const absl::StatusOr<policy::Draft> draft =
      Import(std::move(settings), TRY_STATUS(CurrentPlaces()));
  if (!draft.ok())
    return absl::InvalidArgumentError(Cat(options.file, ": ", draft.status().message()));
  return PrintDraft(*draft, options.json);
}

}  // namespace picket::cli

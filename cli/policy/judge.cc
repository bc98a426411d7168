#include "cli/policy/judge.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/fd.h"
#include "base/status.h"
#include "base/strings.h"
#include "base/within.h"
#include "cli/policy/programs.h"
#include "policy/paths.h"
#include "policy/requests.h"
#include "sandbox/paths.h"

namespace picket::cli {
namespace {

using policy::Mode;
using policy::Places;
using policy::Policy;
using policy::Words;

constexpr size_t kMaxScriptLine = 256;
constexpr uint16_t kHttpsPort = 443;

std::string Absolute(const std::string& path, const Places& places) {
  if (path == "~" || path.starts_with("~/"))
    return sandbox::Normalize(places.home + path.substr(1));
  return sandbox::Normalize(path.starts_with('/') ? path : Cat(places.workspace, "/", path));
}

// Rules judge where symlinks lead. The path's end need not exist.
std::string WithoutSymlinks(const std::string& path) {
  std::error_code error;
  const std::string real = std::filesystem::weakly_canonical(path, error).string();
  return error ? path : real;
}

policy::PathRules PathRulesOf(const Policy& policy, const Places& places) {
  policy::PathRules rules{.workspace = places.workspace, .trees = {{places.workspace, true}}};
  if (policy.ceiling) rules.Add(policy.ceiling->workspace, places.home, /*is_ceiling=*/true);
  rules.Add(policy.workspace, places.home, /*is_ceiling=*/false);
  return rules;
}

Finding Denied(std::string subject, const policy::PathDenial& denial) {
  return {std::move(subject), "deny", denial.rule, denial.reason, denial.instead};
}

// The text of the last rule of this kind that covers `path`.
std::string RuleCovering(const policy::PathRules& rules, policy::PathRule::Kind kind,
                         const std::string& path) {
  const bool folds = kind == policy::PathRule::Kind::kReview;
  std::string text;
  for (const policy::PathRule& rule : rules.rules) {
    const auto glob = policy::Glob::Parse(folds ? policy::FoldCase(rule.pattern) : rule.pattern);
    if (rule.kind == kind && glob.ok() && glob->Covers(folds ? policy::FoldCase(path) : path)) {
      text = rule.text;
    }
  }
  return text;
}

// Of a path in the workspace that no rule refuses.
Findings JudgeWrite(const policy::PathRules& rules, Mode mode, bool is_protected,
                    const std::string& path) {
  const std::string subject = "write " + path;
  const std::string by_mode = Cat("mode ", policy::NameOf(mode));
  if (mode == Mode::kReadOnly) return {{subject, "deny", by_mode, "the workspace is read-only"}};
  if (is_protected) return {Denied(subject, policy::PathJudge::DenialOfProtected())};
  const std::string listed = RuleCovering(rules, policy::PathRule::Kind::kWritable, path);
  Findings findings = {{subject, "allow", listed.empty() ? by_mode : listed,
                        mode == Mode::kWorkspaceWrite ? "the change goes straight to the host"
                        : mode == Mode::kEphemeral    ? "the change is discarded when the run ends"
                                                      : "the change waits for `picket apply`"}};
  const std::string review = RuleCovering(rules, policy::PathRule::Kind::kReview, path);
  if (!review.empty()) {
    findings.push_back({"apply " + path, "review", review, "`picket apply` takes it only by name"});
  }
  return findings;
}

// The interpreter and its argument, or nothing.
Words ScriptLine(const std::string& path) {
  const Result<OwnedFd> file = OpenAt(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  std::array<char, kMaxScriptLine> start{};
  if (!file.ok() || pread(file->get(), start.data(), start.size() - 1, 0) < 0) return {};
  const std::string text = start.data();
  if (!text.starts_with("#!")) return {};
  return absl::StrSplit(Cat(absl::StripAsciiWhitespace(text.substr(2, text.find('\n') - 2))),
                        absl::MaxSplits(' ', 1));
}

// A program that is not there is judged by its name.
std::string RealOrNamed(const std::string& name) {
  const std::string real = ResolveProgram(name);
  return !real.empty() ? real : name.starts_with('/') ? name : "/usr/bin/" + name;
}

policy::Execution ExecutionOf(const Words& words, const Places& places) {
  std::string called =
      absl::StrContains(words[0], '/') ? Absolute(words[0], places) : FindProgram(words[0]);
  if (called.empty()) called = RealOrNamed(words[0]);
  policy::Execution execution{
      {{called, RealOrNamed(called)}}, words, places.workspace, RealOrNamed};
  if (const Words line = ScriptLine(called); !line.empty()) {
    execution.arguments[0] = called;
    execution.arguments.insert(execution.arguments.begin(), line.begin(), line.end());
    execution.files[0].position = line.size();
    execution.files.push_back({line[0], RealOrNamed(line[0])});
  }
  return execution;
}

// What `env` goes on to execute, if that is what runs.
Words AfterEnv(const policy::Execution& execution) {
  if (!execution.files.back().called.ends_with("/env")) return {};
  constexpr auto kWithValue = std::to_array<std::string_view>({"-C", "--chdir", "-u", "--unset"});
  const Words& words = execution.arguments;
  for (auto word = words.begin() + 1; word != words.end(); ++word) {
    if (word->empty() || word->starts_with('-') || absl::StrContains(*word, '=')) continue;
    if (std::ranges::count(kWithValue, word[-1]) == 0) return {word, words.end()};
  }
  return {};
}

// `stage` counts from 1, and is also the number of its output's pipe.
Finding JudgeStage(const policy::CommandPolicy& judge, const Places& places, Words words,
                   size_t stage, bool is_last, policy::Pipes& pipes) {
  constexpr int kMaxExecs = 8;
  constexpr std::array kVerdicts = {"allow", "require_approval", "deny"};
  const std::string subject = "run " + policy::QuoteWords(words);
  policy::CommandDecision strictest;
  policy::Standing standing;
  for (int count = 0; !words.empty() && count < kMaxExecs; ++count) {
    policy::Execution execution = ExecutionOf(words, places);
    execution.input = stage - 1;
    execution.output = is_last ? 0 : stage;
    const policy::CommandDecision decision = judge.Judge(execution, standing, pipes);
    pipes.Add(decision.stage);
    standing = decision.standing;
    if (count == 0 || decision.verdict > strictest.verdict) strictest = decision;
    words = AfterEnv(execution);
  }
  if (strictest.timeout)
    strictest.reason += Cat("; its time is limited by ", strictest.timeout->rule);
  return {subject, kVerdicts.at(static_cast<size_t>(strictest.verdict)), strictest.rule,
          strictest.reason, strictest.instead};
}

Finding JudgeSocket(const Policy& policy, const Places& places, const std::string& path) {
  const auto lists = [&](const wire::NetworkPolicy& rules) {
    return std::ranges::any_of(rules.unix_sockets(), [&](const std::string& given) {
      return Absolute(given, places) == path;
    });
  };
  const std::string subject = "connect " + path;
  if (!lists(policy.network)) return {subject, "deny", "", "unix_sockets does not list it"};
  if (policy.network.has_ceiling() && !lists(policy.network.ceiling())) {
    return {subject, "deny", "", "the administrator's policy does not list it"};
  }
  return {subject, "allow", "unix_sockets " + path, "a rule allows it"};
}

absl::StatusOr<policy::Decision> JudgeTarget(wire::NetworkPolicy rules,
                                             const policy::Target& target) {
  if (target.name == policy::kHostName) policy::GiveHostLoopback(rules, "127.0.0.1", target.port);
  const policy::NetworkPolicy judge = TRY_STATUS(policy::NetworkPolicy::Create(rules));
  if (target.block) return judge.JudgeAddress(target.block->base, target.port);
  const std::vector<policy::IpAddress> fixed = judge.FixedAddresses(target.name);
  return fixed.empty() ? judge.JudgeName(target.name, target.port)
                       : judge.JudgeResolved(target.name, fixed[0], target.port);
}

}  // namespace

Mode ModeOf(const Policy& policy) {
  const Mode own = policy.workspace.mode.value_or(Mode::kReview);
  return policy.ceiling ? std::min(own, policy.ceiling->workspace.mode.value_or(own)) : own;
}

absl::StatusOr<Findings> JudgePath(const Policy& policy, const Places& places,
                                   const std::string& path) {
  const std::string real = WithoutSymlinks(Absolute(path, places));
  const policy::PathRules rules = PathRulesOf(policy, places);
  const policy::PathJudge judge = TRY_STATUS(policy::PathJudge::Create(rules));
  const bool inside = IsWithin(real, places.workspace);
  Findings findings = {
      {"read " + real, "allow", "", "it is in the workspace, and no rule hides it"}};
  if (!inside) {
    findings[0] = {
        "read " + real, "unruled", "",
        "it is outside the workspace: the guest sees the host's file only if that is among "
        "its programs and libraries, or --ro or --rw shows it"};
  }
  if (const auto denial = judge.Read(real)) findings[0] = Denied("read " + real, *denial);
  if (const auto denial = judge.Change(real)) {
    findings.push_back(Denied("write " + real, *denial));
  } else if (!inside) {
    findings.push_back(
        {"write " + real, "unruled", "", "the host's file changes only if --rw shows it"});
  } else {
    // With no policy's file, it is `picket apply` that protects.
    const bool is_protected =
        policy.text && judge.StandingOf(real).protection == policy::Protection::kProtected;
    std::ranges::copy(JudgeWrite(rules, ModeOf(policy), is_protected, real),
                      std::back_inserter(findings));
  }
  return findings;
}

absl::StatusOr<Findings> JudgeCommand(const Policy& policy, const Places& places,
                                      const std::string& line) {
  const policy::CommandPolicy judge =
      TRY_STATUS(policy::CommandPolicy::Create(policy.commands, places));
  const std::vector<Words> stages = TRY_STATUS(policy::SplitPipeline(line));
  Findings findings;
  policy::Pipes pipes;
  for (size_t i = 0; i < stages.size(); ++i) {
    if (stages[i].empty() || stages[i][0].empty()) {
      return absl::InvalidArgumentError(Cat("'", line, "' lacks a command"));
    }
    findings.push_back(JudgeStage(judge, places, stages[i], i + 1, i + 1 == stages.size(), pipes));
  }
  return findings;
}

absl::StatusOr<Findings> JudgeHost(const Policy& policy, const Places& places,
                                   const std::string& host, const std::string& method) {
  if (host.starts_with('/')) return Findings{JudgeSocket(policy, places, sandbox::Normalize(host))};
  const size_t scheme = host.find("://");
  const size_t path = scheme == host.npos ? host.npos : host.find_first_of("/?", scheme + 3);
  policy::Target target = TRY_STATUS(policy::Target::Parse(host.substr(0, path)));
  if (target.name.starts_with('*') || (scheme == host.npos && absl::StrContains(host, '/'))) {
    return absl::InvalidArgumentError(Cat("'", host, "' is not one host"));
  }
  if (target.port == policy::kAnyPort) target.port = kHttpsPort;
  const policy::Decision decision = TRY_STATUS(JudgeTarget(policy.network, target));
  Findings findings = {{"connect " + target.ToString(),
                        decision.allowed          ? "allow"
                        : decision.needs_approval ? "require_approval"
                                                  : "deny",
                        decision.rule, decision.reason}};
  const auto requests = TRY_STATUS(policy::RequestPolicy::Create(policy.network));
  if (findings[0].verdict == "deny" || !requests.Limits(target.name, target.port)) return findings;
  if (scheme == host.npos) {
    findings[0].reason += "; each request is judged too: give a URL to see how";
    return findings;
  }
  std::string asked = path == host.npos ? "" : host.substr(path, host.find('?') - path);
  if (asked.empty()) asked = "/";
  const std::string verb = TRY_STATUS(policy::ParseMethod(method));
  const policy::RequestDecision answer = requests.Judge({target.name, target.port, verb, asked});
  findings.push_back({Cat(verb, " ", asked), answer.allowed ? "allow" : "deny", answer.rule,
                      answer.reason, answer.instead});
  return findings;
}

Finding JudgeVariable(const Policy& policy, const std::string& name) {
  constexpr std::array kVerdicts = {"unruled", "mask", "expose", "inject", "deny"};
  const policy::SecretDecision decision = policy::JudgeSecret(
      policy.secrets, policy.ceiling ? policy.ceiling->secrets : policy::SecretsSection(), name);
  return {"pass " + name, kVerdicts.at(static_cast<size_t>(decision.verdict)), decision.rule,
          decision.reason, decision.instead};
}

}  // namespace picket::cli

#include "cli/policy/describe.h"

#include <array>

#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "base/strings.h"
#include "cli/policy/judge.h"
#include "policy/network.h"

namespace picket::cli {
namespace {

using policy::Policy;

std::string Duration(std::chrono::nanoseconds time) {
  return absl::FormatDuration(absl::FromChrono(time));
}

std::string Reach(const wire::NetworkPolicy::Rule& rule) {
  if (rule.methods().empty() && rule.paths().empty()) return rule.target();
  return Cat(rule.target(), " with ",
             rule.methods().empty() ? "any method" : absl::StrJoin(rule.methods(), " or "), " on ",
             rule.paths().empty() ? "any path" : absl::StrJoin(rule.paths(), " or "));
}

class Describer {
 public:
  Describer(const Policy& policy, bool is_ceiling, std::vector<Statement>& statements)
      : policy_(policy), is_ceiling_(is_ceiling), statements_(statements) {}

  void Run() {
    Workspace();
    Commands();
    if (!is_ceiling_ || policy_.network.stated()) Network();
    Secrets();
    // The policy's own have taken in the ceiling's.
    if (!is_ceiling_) Limits();
    section_ = "artifacts";
    for (const std::string& path : policy_.artifacts.paths) Say(Cat("A bundle gets ", path));
  }

 private:
  void Say(std::string text, std::string source = "") {
    statements_.push_back({section_, std::move(text), std::move(source), is_ceiling_});
  }

  void Workspace() {
    constexpr std::array kModes = {
        "The workspace cannot be written", "Changes are discarded when the run ends",
        "Changes wait for `picket apply`", "Changes go straight to the host"};
    section_ = "workspace";
    if (!is_ceiling_) {
      Say(kModes.at(static_cast<size_t>(ModeOf(policy_))));
      Say("Git's hooks and configuration, and the settings of editors and agents, are protected");
    }
    const policy::Workspace& workspace = policy_.workspace;
    if (!workspace.repo_ref.empty())
      Say(Cat("It works on a fresh checkout of ", workspace.repo_ref));
    bool listed = false;
    for (const policy::PathRule& rule : workspace.rules) {
      using enum policy::PathRule::Kind;
      if (rule.kind == kHidden) Say("It cannot read " + rule.text);
      if (rule.kind == kReadOnly) Say("It cannot change " + rule.text);
      if (rule.kind == kReview) Say("`picket apply` takes only by name " + rule.text);
      if (rule.kind == kWritable && !std::exchange(listed, true))
        Say("It can change only .git and " + rule.text);
    }
  }

  void Commands() {
    constexpr std::array kVerdicts = {" may run", " waits for approval", " is refused"};
    section_ = "commands";
    const wire::CommandPolicy& commands = policy_.commands;
    for (const auto& rule : commands.rules()) {
      const std::chrono::nanoseconds timeout(rule.timeout_nanoseconds());
      Say(Cat("`", rule.text(), "`",
              timeout.count() != 0 ? " is killed after " + Duration(timeout)
                                   : kVerdicts.at(rule.verdict())),
          rule.source());
    }
    Say(Cat(commands.rules().empty() ? "Any command" : "Any other command",
            kVerdicts.at(commands.otherwise())),
        commands.otherwise_source());
  }

  void Network() {
    section_ = "network";
    const wire::NetworkPolicy& network = policy_.network;
    for (const auto& rule : network.allow()) Say("It may reach " + Reach(rule), rule.source());
    for (const auto* list : {&network.deny(), &network.deny_requests()}) {
      for (const auto& rule : *list) Say("It may never reach " + Reach(rule), rule.source());
    }
    Say(Cat(network.allow().empty() && network.deny().empty() ? "Any " : "Any other ",
            network.default_allow() ? "public host may be reached"
            : network.default_ask() ? "public host waits for approval"
                                    : "host is refused"));
    for (const auto& host : network.hosts()) Say(Cat(host.name(), " stands for ", host.address()));
    for (const std::string& path : network.unix_sockets())
      Say("It may use the host's socket " + path);
    for (const std::string& path : network.ca_files())
      Say("Servers are also verified against " + path);
  }

  void Secrets() {
    section_ = "secrets";
    for (const auto& secret : policy_.secrets.expose) {
      Say(Cat(is_ceiling_ ? "It may get" : "It gets", " the value of ", secret.name,
              ", which is masked in what Picket writes"),
          secret.source);
    }
    for (const auto& secret : policy_.secrets.inject) {
      const auto name = [](std::string* text, const auto& host) {
        *text += host.target.ToString();
      };
      Say(Cat("It never sees ", secret.name, is_ceiling_ ? ", which may be" : ", which is",
              " put into requests to ", absl::StrJoin(secret.hosts, ", ", name)),
          secret.source);
    }
    for (const auto& secret : policy_.secrets.deny)
      Say("It never gets " + secret.name, secret.source);
    if (!is_ceiling_) Say("It gets no other secret, unless --env passes one");
  }

  void Limits() {
    section_ = "syscalls";
    for (const auto& [name, rule] : policy_.denied_calls) Say(Cat(name, " fails, by ", rule));
    section_ = "limits";
    const policy::Limits& limits = policy_.limits;
    if (limits.timeout) Say("The run ends after " + Duration(*limits.timeout));
    if (limits.memory) Say(Cat("It may use ", policy::FormatBytes(*limits.memory), " of memory"));
    if (limits.cpus) Say(Cat("It may use the time of ", *limits.cpus, " CPUs"));
    if (limits.pids) Say(Cat("It may have ", *limits.pids, " processes and threads"));
    if (limits.disk) Say(Cat("Its own files may take ", policy::FormatBytes(*limits.disk)));
    if (limits.max_output)
      Say(Cat("The run ends once its output passes ", policy::FormatBytes(*limits.max_output)));
    section_ = "approvals";
    if (policy::MayAsk(policy_.commands) || policy::MayAsk(policy_.network)) {
      Say(Cat("No answer within ",
              Duration(policy_.approval_timeout.value_or(policy::kDefaultApprovalTimeout)),
              " means no"));
    }
  }

  const Policy& policy_;
  const bool is_ceiling_;
  std::vector<Statement>& statements_;
  std::string section_;
};

}  // namespace

std::vector<Statement> Describe(const Policy& policy) {
  std::vector<Statement> statements;
  Describer(policy, /*is_ceiling=*/false, statements).Run();
  if (policy.ceiling) Describer(*policy.ceiling, /*is_ceiling=*/true, statements).Run();
  return statements;
}

}  // namespace picket::cli

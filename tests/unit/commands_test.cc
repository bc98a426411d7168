#include "policy/commands.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>

#include "absl/strings/str_split.h"
#include "base/strings.h"
#include "policy/ceiling.h"
#include "policy/network.h"
#include "policy/reader.h"

namespace picket::policy {
namespace {

using testing::HasSubstr;
using enum Verdict;

Policy Read(const std::string& text, const std::string& ceiling = "") {
  Policy policy = ReadPolicy(text, "p.yaml").value();
  if (!ceiling.empty()) PutUnder(ReadPolicy(ceiling, "top.yaml").value(), policy);
  return policy;
}

CommandPolicy Rules(const std::string& section, const std::string& ceiling = "{}") {
  const Policy policy = Read(Cat("commands: {", section, "}"), Cat("commands: ", ceiling));
  return CommandPolicy::Create(policy.commands, {"/w", "/home/me"}).value();
}

// PATH is /usr/bin, and every file exists.
std::string Resolve(const std::string& name) {
  static const std::map<std::string, std::string> kLinks = {{"/usr/bin/npm", "/usr/lib/npm-cli.js"},
                                                            {"/usr/bin/sh", "/usr/bin/dash"},
                                                            {"/w/./g", "/usr/bin/git"},
                                                            {"/w/./run", "/w/run"},
                                                            {"/box/ls", "/box/busybox"},
                                                            {"/box/rm", "/box/busybox"}};
  std::string path = Cat(name.find('/') == name.npos ? "/usr/bin/" : "", name);
  if (!path.starts_with('/')) path = "/w/" + path;
  return kLinks.contains(path) ? kLinks.at(path) : path;
}

Execution Exec(const std::string& line, uint64_t input = 0, uint64_t output = 0) {
  const Words words = absl::StrSplit(line, ' ');
  return {{{words[0], Resolve(words[0])}}, words, "/w", Resolve, input, output};
}

// `line` starts with the script's path.
Execution Script(const std::string& interpreter, const std::string& line) {
  Execution execution = Exec(Cat(interpreter, " ", line));
  const std::string path = line.substr(0, line.find(' '));
  const size_t position = std::ranges::count(interpreter, ' ') + 1;
  execution.files.insert(execution.files.begin(), {path, Resolve(path), position});
  return execution;
}

void ExpectDenies(const std::string& rule, const Words& denied, const Words& allowed) {
  const CommandPolicy rules = Rules(Cat("deny: ['", rule, "']"));
  for (const std::string& line : denied) EXPECT_EQ(rules.Judge(Exec(line)).verdict, kDeny) << line;
  for (const std::string& line : allowed)
    EXPECT_EQ(rules.Judge(Exec(line)).verdict, kAllow) << line;
}

TEST(CommandsTest, FindsTheSubcommand) {
  ExpectDenies("git push",
               {"git push", "/usr/bin/git -C . push origin", "env A=b /usr/bin/git -C . push",
                "git -c a=b --no-pager push", "git --git-dir=x push", "git --namespace -C push",
                "git --namespace -- -C . push", "./g push", "/usr/lib/git-core/git-push origin",
                "/lib/ld-linux-x86-64.so.2 /usr/bin/git push"},
               {"git", "git log push", "git commit -m push", "git --no-pager log push",
                "git -C push status", "git pushy", "echo git push", "gitk push"});
  ExpectDenies("npm install",
               {"npm i x", "npm --prefix sub install", "npm -g add x", "node /usr/bin/npm install",
                "node /usr/lib/npm-cli.js install"},
               {"npm test", "npm run install", "npm -s run install", "node other.js install"});
  ExpectDenies("pip install",
               {"pip3.11 install x", "python3 -m pip install x", "python3 -Im pip install"},
               {"pip list", "pipx install", "python3 -c pip install"});
  ExpectDenies("pip3 install", {"pip install x", "python3 -X dev -m pip install x"}, {"pip list"});
}

TEST(CommandsTest, TakesOptionsAndPathsInAnySpelling) {
  ExpectDenies("rm -rf /",
               {"rm -rf /", "rm -fr /", "rm -r -f /", "rm --recursive --force /.", "rm -Rfv //",
                "rm / --rec -f", "rm -rf a /", "rm -rf -- /tmp/..", "rm -rf ..", "/box/rm -rf /",
                "/box/busybox rm -rf /"},
               {"rm -rf /tmp", "rm -r /", "rm -rf .", "rm -- -rf /", "/box/ls -rf /"});
  ExpectDenies("rm -rf ~", {"rm -rf /home/me/"}, {"rm -rf /home/me/a"});
  ExpectDenies("rm -r /*", {"rm -r /usr"}, {"rm -r /usr/a"});
  ExpectDenies("git push --force", {"git push -f", "git push origin main --force"}, {"git push"});
  ExpectDenies("find -delete", {"find . -delete"}, {"find . -depth -ls -type f"});
  ExpectDenies("curl -X POST", {"curl -XPOST a", "curl a -X POST"}, {"curl -X GET a"});
  ExpectDenies("./run",
               {"./run", "/w/run a", "sh ./run", "bash -euo pipefail run",
                "bash -o noclobber +x --rcfile a run"},
               {"/other/run", "sh -c ./run", "bash -o", "bash -euo pipefail other run"});
}

TEST(CommandsTest, JudgesAScriptAndItsInterpreter) {
  const Execution script = Script("/usr/bin/python3 -u", "/w/deploy prod");
  EXPECT_EQ(Rules("deny: [deploy prod]").Judge(script).verdict, kDeny);
  EXPECT_EQ(Rules("deny: [python]").Judge(script).verdict, kDeny);
  EXPECT_EQ(Rules("deny: [deploy test]").Judge(script).verdict, kAllow);
}

TEST(CommandsTest, DenyBeatsApprovalAndApprovalBeatsAllow) {
  const CommandPolicy rules = Rules(
      "default: deny, auto_allow: [git], require_approval: [git push], deny: [git push --force]");
  EXPECT_EQ(rules.Judge(Exec("git log")).verdict, kAllow);
  EXPECT_EQ(rules.Judge(Exec("git push")).verdict, kRequireApproval);
  EXPECT_EQ(rules.Judge(Exec("git push -f")).rule, "deny git push --force (p.yaml:1)");
  EXPECT_EQ(rules.Judge(Exec("ls")).rule, "default deny (p.yaml:1)");
}

TEST(CommandsTest, AnAllowRuleIsNotWidened) {
  const CommandPolicy rules = Rules("default: deny, auto_allow: [git status, 'npm run test:*']");
  for (const char* line :
       {"git status", "/usr/bin/git status -s", "git -C a status", "npm run test:a"}) {
    EXPECT_EQ(rules.Judge(Exec(line)).verdict, kAllow) << line;
  }
  for (const char* line : {"git -c core.pager=x status", "git --exec-path=. status",
                           "/w/git status", "./g status", "git", "npm run build"}) {
    EXPECT_EQ(rules.Judge(Exec(line)).verdict, kDeny) << line;
  }
  Execution renamed = Exec("git status");
  renamed.arguments[0] = "git-push";
  EXPECT_EQ(rules.Judge(renamed).verdict, kDeny);
}

TEST(CommandsTest, OnlySomeCommandsCoverTheirChildren) {
  const CommandPolicy rules =
      Rules("default: require_approval, auto_allow: [make test, bash, cargo ...], deny: [sudo]");
  const auto child = [&](const char* parent, const char* line, const Standing& standing = {}) {
    return rules.Judge(Exec(line), rules.Judge(Exec(parent), standing).standing.ForChild()).verdict;
  };
  EXPECT_EQ(child("make test", "cc"), kAllow);
  EXPECT_EQ(child("make test", "sudo"), kDeny);
  EXPECT_EQ(child("make test SHELL=x", "cc"), kRequireApproval);
  EXPECT_EQ(child("bash", "cc"), kRequireApproval);
  EXPECT_EQ(child("cargo build --release", "cc"), kAllow);
  // These need approval themselves.
  EXPECT_EQ(child("ninja", "cc"), kAllow);
  EXPECT_EQ(child("env sh -c x", "cc"), kRequireApproval);
  EXPECT_EQ(child("ninja", "cc", {.first = true}), kRequireApproval);
}

TEST(CommandsTest, ACommandOfSeveralExecsIsJudgedOnce) {
  const Execution first = Script("/usr/bin/env node", "/usr/bin/npm install x");
  const Execution second = Exec("node /usr/bin/npm install x");
  for (const char* section :
       {"require_approval: [npm install]", "default: deny, auto_allow: [npm]"}) {
    const CommandPolicy rules = Rules(section);
    const Standing standing = rules.Judge(first).standing;
    EXPECT_EQ(rules.Judge(second, standing).verdict, kAllow);
    EXPECT_NE(rules.Judge(second, standing.ForChild()).verdict, kAllow);
    EXPECT_NE(rules.Judge(Exec("node /usr/bin/npm install y"), standing).verdict, kAllow);
  }
}

TEST(CommandsTest, TheLastStageToStartAnswersForAPipeline) {
  const CommandPolicy rules = Rules("deny: ['curl ... | sh']");
  const std::vector stages = {Exec("curl a", 0, 1), Exec("tee", 1, 2), Exec("cat", 2, 3),
                              Exec("bash", 3)};
  std::array order = {0, 1, 2, 3};
  do {
    Pipes pipes;
    for (const int stage : order) {
      const CommandDecision decision = rules.Judge(stages[stage], {}, pipes);
      EXPECT_EQ(decision.verdict, stage == order.back() ? kDeny : kAllow);
      pipes.Add(decision.stage);
    }
  } while (std::ranges::next_permutation(order).found);

  Pipes pipes;
  pipes.Add(rules.Judge(Exec("curl a", 4, 1)).stage);
  Execution script = Script("/usr/bin/sh", "/usr/bin/zcat");
  script.input = 1;
  for (const Execution& other : {Exec("jq", 1), Exec("sh", 2), Exec("sh", 0, 4), script}) {
    EXPECT_EQ(rules.Judge(other, {}, pipes).verdict, kAllow) << other.arguments[0];
  }
}

TEST(CommandsTest, TheShortestTimeoutHolds) {
  const CommandPolicy rules = Rules("timeouts: {npm: 1h, npm test: 2m}", "{timeouts: {npm: 10m}}");
  const auto minutes = [&](const char* line) {
    const auto timeout = rules.Judge(Exec(line)).timeout;
    return timeout ? timeout->after / std::chrono::minutes(1) : 0;
  };
  EXPECT_EQ(minutes("npm test"), 2);
  EXPECT_EQ(minutes("npm ci"), 10);
  EXPECT_EQ(minutes("make"), 0);
}

TEST(CommandsTest, AMistakeNamesItsLineAndTheFix) {
  const std::map<std::string, std::string> causes = {
      {"commands: {default: ask}", "expected allow, require_approval or deny"},
      {"commands: {allow: [a]}", "nearest known key"},
      {"commands: {deny: ['a && b']}", "shell syntax"},
      {"commands: {deny: ['a | b | c']}", "more than one |"},
      {"commands: {deny: ['a |']}", "lacks a command"},
      {"commands: {deny: ['a \"b']}", "not closed"},
      {"commands: {deny: ['* b']}", "must start with a program"},
      {"commands: {auto_allow: ['a | b']}", "only deny and require_approval"},
      {"commands: {auto_allow: ['git ... status']}", "only be the last word"},
      {"commands: {timeouts: {make: soon}}", "a positive duration"},
      {"syscalls: {deny: [mknodatt]}", "the nearest known one is 'mknodat'"},
      {"syscalls: {deny: [restart_syscall]}", "cannot be denied"},
      {"approvals: {timeout: 0}", "a positive duration"}};
  for (const auto& [text, cause] : causes) {
    EXPECT_THAT(Cat(ReadPolicy("\n" + text, "p.yaml").status().message()),
                testing::AllOf(testing::StartsWith("p.yaml:2: "), HasSubstr(cause)));
  }
}

TEST(CeilingTest, HoldsForCommands) {
  const CommandPolicy rules =
      Rules("default: deny, auto_allow: [make test, git ...], require_approval: [curl]",
            "{default: deny, auto_allow: [make, git], require_approval: [git push]}");
  EXPECT_EQ(rules.Judge(Exec("git log")).verdict, kAllow);
  EXPECT_EQ(rules.Judge(Exec("git push")).verdict, kRequireApproval);
  EXPECT_EQ(rules.Judge(Exec("curl")).rule, "default deny (top.yaml:1)");
  EXPECT_EQ(rules.Judge(Exec("make all")).rule, "default deny (p.yaml:1)");
  EXPECT_EQ(rules.Judge(Exec("cc"), rules.Judge(Exec("make test")).standing).verdict, kDeny);
  EXPECT_EQ(Read("approvals: {timeout: 1h}", "approvals: {timeout: 1m}").approval_timeout,
            std::chrono::minutes(1));
}

TEST(CeilingTest, HoldsForTheNetwork) {
  const auto create = [](const std::string& own, const std::string& ceiling) {
    return NetworkPolicy::Create(Read(Cat("network: {", own, "}"), ceiling).network).value();
  };
  const IpAddress address = IpAddress::Parse("93.184.215.14").value();
  const std::string ceiling = "network: {allow: ['*.a.test'], deny: [x.a.test]}";
  for (const char* own : {"default: allow", "default: require_approval", "allow: ['*.test']"}) {
    const NetworkPolicy approved = create(own, ceiling).Approved();
    EXPECT_TRUE(approved.JudgeResolved("y.a.test", address, 443).allowed) << own;
    EXPECT_EQ(approved.JudgeName("x.a.test", 443).rule, "ceiling: deny x.a.test");
    EXPECT_FALSE(approved.JudgeLookup("b.test").allowed);
    EXPECT_FALSE(create(own, ceiling).JudgeLookup("b.test").needs_approval);
    EXPECT_FALSE(approved.JudgeAddress(address, 443).allowed);
  }
  EXPECT_FALSE(create("default: allow, hosts: {y.a.test: 93.184.215.14}", ceiling)
                   .JudgeResolved("y.a.test", address, 443)
                   .allowed);
  EXPECT_FALSE(create("unix_sockets: [/s]", ceiling).JudgeUnixSocket("/s").allowed);
  EXPECT_FALSE(create("", ceiling).JudgeLookup("y.a.test").allowed);
  EXPECT_TRUE(create("default: allow", "commands: {}").JudgeLookup("b.test").allowed);
  EXPECT_TRUE(create("allow: [b.test]", "network: {default: require_approval}")
                  .JudgeName("b.test", 443)
                  .needs_approval);
}

}  // namespace
}  // namespace picket::policy

#include "policy/commands_reader.h"

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "base/strings.h"
#include "policy/command_pattern.h"
#include "policy/limits.h"

namespace picket::policy {
namespace {

using Wire = wire::CommandPolicy;

absl::Status ReadDefault(const Value& value, Wire& commands) {
  const std::string word = TRY_STATUS(TextOf(value));
  Wire::Verdict verdict{};
  if (!Wire::Verdict_Parse(absl::AsciiStrToUpper(word), &verdict)) {
    return value.Error(Cat("expected allow, require_approval or deny, not '", word, "'"));
  }
  commands.set_otherwise(verdict);
  commands.set_otherwise_source(value.Place());
  return absl::OkStatus();
}

absl::StatusOr<std::chrono::nanoseconds> DurationOf(const Value& value) {
  auto duration = ParseDuration(TRY_STATUS(TextOf(value)));
  if (!duration.ok()) return value.Error(Cat(duration.status().message()));
  return duration;
}

// `rule` has its verdict or its timeout.
absl::Status ReadRule(const Value& value, Wire::Rule& rule) {
  if (value.node.IsMap()) return value.Error("a command with ': ' in it needs quotes");
  rule.set_text(TRY_STATUS(TextOf(value)));
  rule.set_source(value.Place());
  const auto patterns = CommandPattern::Parse(rule.text(), {});
  if (!patterns.ok()) return value.Error(Cat(patterns.status().message()));
  if (rule.verdict() != Wire::ALLOW) return absl::OkStatus();
  if (patterns->size() > 1) {
    return value.Error("only deny and require_approval take a pipe; list each command by itself");
  }
  if (rule.timeout_nanoseconds() == 0 && patterns->front().has_gap()) {
    return value.Error("'...' or '*' may only be the last word here");
  }
  return absl::OkStatus();
}

Read RulesFor(Wire::Verdict verdict, Wire& commands) {
  return ListOf([verdict, &commands](const Value& item) {
    Wire::Rule& rule = *commands.add_rules();
    rule.set_verdict(verdict);
    return ReadRule(item, rule);
  });
}

absl::Status ReadTimeouts(const Value& value, Wire& commands) {
  return ForEachEntry(value, [&](const Value& key, const Value& duration) -> absl::Status {
    Wire::Rule& rule = *commands.add_rules();
    rule.set_timeout_nanoseconds(TRY_STATUS(DurationOf(duration)).count());
    return ReadRule(key, rule);
  });
}

}  // namespace

absl::Status ReadCommands(const Value& section, Policy& policy) {
  Wire& commands = policy.commands;
  return ReadKeys(
      section, {{"default", [&](const Value& value) { return ReadDefault(value, commands); }},
                {"auto_allow", RulesFor(Wire::ALLOW, commands)},
                {"require_approval", RulesFor(Wire::REQUIRE_APPROVAL, commands)},
                {"deny", RulesFor(Wire::DENY, commands)},
                {"timeouts", [&](const Value& value) { return ReadTimeouts(value, commands); }}});
}

absl::Status ReadApprovals(const Value& section, Policy& policy) {
  const auto read_timeout = [&](const Value& value) -> absl::Status {
    policy.approval_timeout = TRY_STATUS(DurationOf(value));
    return absl::OkStatus();
  };
  return ReadKeys(section, {{"timeout", read_timeout}});
}

}  // namespace picket::policy

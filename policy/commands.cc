#include "policy/commands.h"

#include <algorithm>

#include "base/status.h"
#include "base/strings.h"
#include "wire/commands.pb.h"

namespace picket::policy {
namespace {

using Fit = CommandPattern::Fit;
using Wire = wire::CommandPolicy;

static_assert(static_cast<Verdict>(Wire::REQUIRE_APPROVAL) == Verdict::kRequireApproval &&
              static_cast<Verdict>(Wire::DENY) == Verdict::kDeny);

std::string_view NameOf(Wire::Verdict verdict) {
  if (verdict == Wire::ALLOW) return "allow";
  return verdict == Wire::DENY ? "deny" : "require_approval";
}

std::string TextOf(const Wire::Rule& rule) {
  std::string_view key = rule.verdict() == Wire::ALLOW ? "auto_allow" : NameOf(rule.verdict());
  if (rule.timeout_nanoseconds() != 0) key = "timeouts";
  return Cat(key, " ", rule.text(), " (", rule.source(), ")");
}

bool EndsWith(const Words& all, const Words& end) {
  return !end.empty() && end.size() <= all.size() &&
         std::equal(end.rbegin(), end.rend(), all.rbegin());
}

}  // namespace

// The judging of one exec.
class CommandPolicy::Hearing {
 public:
  Hearing(const Execution& execution, const Standing& standing, const Pipes& pipes)
      : execution_(execution),
        before_(standing),
        pipes_(pipes),
        readings_(ReadingsOf(execution)),
        continues_(EndsWith(execution.arguments, standing.handed_on)) {
    decision_.standing = {standing.exempt, standing.first, {}, HandedOn(execution)};
    decision_.stage = {execution.input, execution.output};
  }

  void Hear(const Layer& layer, size_t index) {
    Finding finding;
    for (const Rule& rule : layer.rules) Apply(rule, finding);
    bool& exempt = decision_.standing.exempt.at(index);
    const Rule* rule = finding.rule;
    const bool spared = exempt || continues_;
    Verdict verdict = spared ? Verdict::kAllow : layer.otherwise;
    if (rule != nullptr) verdict = finding.verdict;
    if (layer.otherwise != Verdict::kAllow) {
      exempt |= verdict == Verdict::kRequireApproval ? ApprovalCoversChildren() : finding.covers;
    }
    if (index > 0 && (verdict == Verdict::kAllow || verdict < decision_.verdict)) return;
    decision_.verdict = verdict;
    decision_.rule = rule != nullptr ? rule->text : layer.otherwise_text;
    decision_.reason = Reason(verdict, rule, spared && layer.otherwise != Verdict::kAllow);
    if (index > 0) decision_.reason += ", in the administrator's policy";
    if (verdict == Verdict::kAllow) return;
    decision_.instead = rule == nullptr && index == 0
                            ? "use a command of auto_allow, or ask the user to add this one"
                            : "go on without this command, or ask the user to run it";
  }

  CommandDecision Take() { return std::move(decision_); }

 private:
  struct Finding {
    const Rule* rule = nullptr;
    Verdict verdict = Verdict::kAllow;
    bool covers = false;
  };

  void Apply(const Rule& rule, Finding& finding) {
    Verdict verdict = rule.verdict;
    if (rule.timeout.count() != 0) return Limit(rule);
    if (verdict == Verdict::kAllow) {
      const Fit fit = rule.patterns[0].FitClosely(execution_);
      if (fit == Fit::kNone) return;
      finding.covers |= fit == Fit::kWithChildren;
    } else {
      const Words* matched = rule.patterns.size() == 1 ? Match(rule.patterns[0]) : MatchPipe(rule);
      if (matched == nullptr) return;
      if (verdict == Verdict::kRequireApproval) {
        const std::string subject = Cat(rule.number, " ", QuoteWords(*matched));
        if (std::ranges::count(before_.approved, subject) > 0) verdict = Verdict::kAllow;
        decision_.standing.approved.push_back(subject);
        decision_.asks_for_pipeline |= verdict != Verdict::kAllow && rule.patterns.size() > 1;
      }
    }
    if (finding.rule != nullptr && verdict <= finding.verdict) return;
    finding.rule = &rule;
    finding.verdict = verdict;
  }

  void Limit(const Rule& rule) {
    std::optional<CommandDecision::Timeout>& timeout = decision_.timeout;
    if (timeout && timeout->after <= rule.timeout) return;
    if (Match(rule.patterns[0]) != nullptr) timeout = {rule.timeout, rule.text};
  }

  // The arguments of the reading that matches, or null.
  const Words* Match(const CommandPattern& pattern, bool with_interpreters = true) const {
    for (const Reading& reading : readings_) {
      if (reading.from_script_line && !with_interpreters) continue;
      if (pattern.MatchesLoosely(reading, execution_)) return &reading.arguments;
    }
    return nullptr;
  }

  // A shell script, such as `zcat`, takes its input as data, and so is not the `sh` of a pipe.
  const Words* MatchPipe(const Rule& rule) {
    if (continues_) return nullptr;
    Pipes::Stage& stage = decision_.stage;
    if (stage.output != 0 && Match(rule.patterns[0]) != nullptr) stage.left.insert(rule.number);
    if (stage.input != 0 && Match(rule.patterns[1], false) != nullptr) {
      stage.right.insert(rule.number);
    }
    return pipes_.Completes(stage, rule.number) ? &execution_.arguments : nullptr;
  }

  // Else one approval of an agent, or of its shell, would be the end of the default.
  bool ApprovalCoversChildren() const {
    return !before_.first && std::ranges::none_of(readings_, [](const Reading& reading) {
      return !reading.from_script_line && IsShell(reading);
    });
  }

  static std::string Reason(Verdict verdict, const Rule* rule, bool spared) {
    if (rule == nullptr && spared) return "it is part of a command that was let run";
    if (rule == nullptr)
      return verdict == Verdict::kAllow ? "no rule denies it" : "no rule allows it";
    if (verdict != rule->verdict) return "it is part of a command that was approved";
    if (verdict == Verdict::kAllow) return "a rule allows it";
    return Cat(rule->patterns.size() == 1 ? "the command " : "it completes a pipeline that ",
               verdict == Verdict::kDeny ? "is denied" : "needs approval");
  }

  const Execution& execution_;
  const Standing& before_;
  const Pipes& pipes_;
  const std::vector<Reading> readings_;
  const bool continues_;  // It is the interpreter that `env` was to find for a script.
  CommandDecision decision_;
};

absl::StatusOr<CommandPolicy> CommandPolicy::Create(const Wire& rules, const Places& places) {
  CommandPolicy policy;
  size_t count = 0;
  for (const Wire* given : {&rules, &rules.ceiling()}) {
    Layer& layer = policy.layers_.emplace_back();
    layer.otherwise = static_cast<Verdict>(given->otherwise());
    if (!given->otherwise_source().empty()) {
      layer.otherwise_text =
          Cat("default ", NameOf(given->otherwise()), " (", given->otherwise_source(), ")");
    }
    for (const Wire::Rule& rule : given->rules()) {
      std::vector<CommandPattern> patterns = TRY_STATUS(CommandPattern::Parse(rule.text(), places));
      layer.rules.push_back({std::move(patterns), TextOf(rule),
                             static_cast<Verdict>(rule.verdict()),
                             std::chrono::nanoseconds(rule.timeout_nanoseconds()), count++});
    }
  }
  return policy;
}

CommandDecision CommandPolicy::Judge(const Execution& execution, const Standing& standing,
                                     const Pipes& pipes) const {
  Hearing hearing(execution, standing, pipes);
  for (size_t index = 0; index < layers_.size(); ++index) hearing.Hear(layers_[index], index);
  return hearing.Take();
}

bool CommandPolicy::watches_pipes() const {
  return std::ranges::any_of(layers_, [](const Layer& layer) {
    return std::ranges::any_of(layer.rules,
                               [](const Rule& rule) { return rule.patterns.size() > 1; });
  });
}

bool RulesOnCommands(const Wire& rules) {
  return rules.otherwise() != Wire::ALLOW || !rules.rules().empty() ||
         (rules.has_ceiling() && RulesOnCommands(rules.ceiling()));
}

bool MayAsk(const Wire& rules) {
  const auto asks = [](const Wire::Rule& rule) { return rule.verdict() == Wire::REQUIRE_APPROVAL; };
  return rules.otherwise() == Wire::REQUIRE_APPROVAL || std::ranges::any_of(rules.rules(), asks) ||
         (rules.has_ceiling() && MayAsk(rules.ceiling()));
}

}  // namespace picket::policy

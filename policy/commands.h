// Which programs a guest may start. Pure.
//
//  - Deny beats approval, approval beats allow, and allow beats the default.
//  - A command may be let run with its children. The default is then `allow` for all that descends
//    from it; the rules hold as before.
//  - The ceiling is judged in the same way, by itself, and the stricter verdict wins.
#pragma once

#include <array>
#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "policy/command_pattern.h"
#include "policy/pipes.h"

namespace picket::wire {
class CommandPolicy;
}  // namespace picket::wire

namespace picket::policy {

// From the mildest.
enum class Verdict { kAllow, kRequireApproval, kDeny };

// What a process has from the commands that led to it.
struct Standing {
  Standing ForChild() const { return {.exempt = exempt}; }

  std::array<bool, 2> exempt{};  // From the default of the policy, and of the ceiling.
  bool first = false;            // It is the sandbox's first process.
  // A command often takes several execs, as through `env`, and is judged once.
  Words approved;
  Words handed_on;
};

struct CommandDecision {
  struct Timeout {
    std::chrono::nanoseconds after{};
    std::string rule;
  };

  Verdict verdict = Verdict::kAllow;
  std::string rule;  // "deny git push (picket.yaml:4)". Empty if the policy says nothing.
  std::string reason;
  std::string instead;
  bool asks_for_pipeline = false;  // An approval is then for its other stages too.

  // For when it runs.
  Standing standing;
  std::optional<Timeout> timeout;
  Pipes::Stage stage;
};

// Immutable, so thread-safe.
class CommandPolicy {
 public:
  static absl::StatusOr<CommandPolicy> Create(const wire::CommandPolicy& rules,
                                              const Places& places);

  CommandDecision Judge(const Execution& execution, const Standing& standing = {},
                        const Pipes& pipes = {}) const;
  // Whether an Execution's `input` and `output` matter.
  bool watches_pipes() const;

 private:
  struct Rule {
    std::vector<CommandPattern> patterns;
    std::string text;
    Verdict verdict = Verdict::kAllow;
    std::chrono::nanoseconds timeout{};
    size_t number = 0;
  };
  // The policy, or the ceiling.
  struct Layer {
    std::vector<Rule> rules;
    Verdict otherwise = Verdict::kAllow;
    std::string otherwise_text;
  };
  class Hearing;

  std::vector<Layer> layers_;
};

// Whether there is anything to enforce, and whether a person may have to be asked.
bool RulesOnCommands(const wire::CommandPolicy& rules);
bool MayAsk(const wire::CommandPolicy& rules);

}  // namespace picket::policy

#include "policy/workspace.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/strings.h"
#include "policy/document.h"
#include "policy/glob.h"

namespace picket::policy {
namespace {

using Kind = PathRule::Kind;

constexpr auto kModeNames =
    std::to_array<std::string_view>({"read-only", "ephemeral", "review", "workspace-write"});

absl::Status ReadMode(const Value& value, Workspace& workspace) {
  const std::string word = absl::AsciiStrToLower(TRY_STATUS(TextOf(value)));
  const auto* found = std::ranges::find(kModeNames, word);
  if (found == kModeNames.end()) {
    return value.Error(
        Cat("expected review, workspace-write, read-only or ephemeral, not '", word, "'"));
  }
  workspace.mode = static_cast<Mode>(found - kModeNames.begin());
  return absl::OkStatus();
}

absl::Status ReadRef(const Value& value, Workspace& workspace) {
  const std::string& ref = workspace.repo_ref = TRY_STATUS(TextOf(value));
  const auto odd = [](char c) { return absl::ascii_iscntrl(c) || c == ' ' || c == ':'; };
  if (ref.empty() || ref.starts_with('-') || std::ranges::any_of(ref, odd)) {
    return value.Error(Cat("'", ref, "' is not a branch, a tag or a commit"));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> PatternOf(const Value& value) {
  std::string pattern = TRY_STATUS(TextOf(value));
  const std::string wild = SplitAtWildcard("/" + pattern).second + "/";
  std::string problem = Cat(Glob::Parse(pattern).status().message());
  if (pattern.empty() || pattern.find('\0') != std::string::npos) {
    problem = "it is not a path";
  } else if (pattern.starts_with('!')) {
    problem = "a rule has no exceptions; for the character, write \\!";
  } else if (pattern.starts_with('$') ||
             (pattern.starts_with('~') && pattern.size() > 1 && pattern[1] != '/')) {
    problem = "only ~/ is expanded; for the character, put \\ before it";
  } else if (wild.find("/../") != std::string::npos) {
    problem = ".. cannot follow a wildcard";
  }
  if (problem.empty()) return pattern;
  return value.Error(Cat("'", pattern, "': ", problem));
}

Key Paths(std::string_view key, Kind kind, Workspace& workspace) {
  return {
      key, ListOf([key, kind, &workspace](const Value& item) -> absl::Status {
        const std::string pattern = TRY_STATUS(PatternOf(item));
        workspace.rules.push_back({kind, pattern, Cat(key, " ", pattern, " (", item.Place(), ")")});
        return absl::OkStatus();
      })};
}

absl::Status ReadWritable(const Value& list, Workspace& workspace) {
  std::vector<PathRule>& rules = workspace.rules;
  const size_t first = rules.size();
  rules.push_back({Kind::kWritable, ".git"});  // So that `git commit` works.
  TRY_STATUS(Paths("writable_paths", Kind::kWritable, workspace).read(list));
  std::vector<std::string> patterns;
  for (size_t i = first + 1; i < rules.size(); ++i) patterns.push_back(rules[i].pattern);
  rules[first].text =
      Cat("writable_paths [", absl::StrJoin(patterns, ", "), "] (", list.Place(), ")");
  return absl::OkStatus();
}

}  // namespace

std::string_view NameOf(Mode mode) { return kModeNames.at(static_cast<size_t>(mode)); }

absl::Status ReadWorkspace(const Value& section, Workspace& workspace) {
  workspace.stated = true;
  return ReadKeys(
      section,
      {{"mode", [&](const Value& value) { return ReadMode(value, workspace); }},
       {"repo_ref", [&](const Value& value) { return ReadRef(value, workspace); }},
       {"writable_paths", [&](const Value& value) { return ReadWritable(value, workspace); }},
       Paths("readonly_paths", Kind::kReadOnly, workspace),
       Paths("hidden_paths", Kind::kHidden, workspace),
       Paths("review_paths", Kind::kReview, workspace)});
}

}  // namespace picket::policy

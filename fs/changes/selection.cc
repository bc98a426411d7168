#include "fs/changes/selection.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/match.h"
#include "base/strings.h"
#include "base/within.h"
#include "policy/protected_paths.h"

namespace picket::fs::changes {
namespace {

using policy::Protection;

bool IsGitName(std::string_view name) { return absl::EqualsIgnoreCase(Absl(name), ".git"); }

// Naming `.git/hooks` releases each hook; naming `.git` or the workspace releases none.
bool IsReleased(const Change& change, std::span<const std::string> named,
                const policy::ReviewPaths& review) {
  const bool is_protected = IsProtected(change);
  if (!is_protected && ReviewRuleOf(change, review).empty()) return true;
  return std::ranges::any_of(named, [&](const std::string& name) {
    if (!IsWithin(change.path, name)) return false;
    if (name == change.path) return true;
    return is_protected ? policy::ProtectionOf(name) == Protection::kProtected
                        : !name.empty() && !review.RuleFor(name).empty();
  });
}

bool MakesDirectory(const Change& change) {
  return S_ISDIR(change.new_mode()) && !S_ISDIR(change.old_mode());
}

// The second kind is a directory that an interrupted `apply` left writable.
bool IsNeededByContent(const Change& change) {
  return MakesDirectory(change) ||
         (S_ISDIR(change.new_mode()) &&
          CarriedMode(change.old_mode()) == (CarriedMode(change.new_mode()) | S_IRWXU));
}

}  // namespace

absl::StatusOr<std::string> NormalizePath(std::string_view argument, std::string_view workspace) {
  const std::filesystem::path root(workspace);
  std::string path = (root / argument).lexically_normal().lexically_relative(root);
  if (path.ends_with('/')) path.pop_back();
  if (argument.empty() || IsWithin(path, "..")) {
    return absl::InvalidArgumentError(Cat("'", argument, "' is not in the workspace ", workspace));
  }
  return path == "." ? "" : path;
}

bool IsNamed(std::string_view path, std::span<const std::string> named) {
  return named.empty() ||
         std::ranges::any_of(named, [&](const std::string& name) { return IsWithin(path, name); });
}

bool IsInGitDirectory(std::string_view path) {
  for (; !path.empty(); path = ParentOf(path)) {
    if (IsGitName(NameOf(path))) return true;
  }
  return false;
}

bool IsProtected(const Change& change) {
  if (S_ISLNK(change.new_mode()) && IsInGitDirectory(change.path)) return true;
  const Protection protection = policy::ProtectionOf(change.path);
  if (protection != Protection::kAncestor) return protection == Protection::kProtected;
  return (change.before && !S_ISDIR(change.old_mode())) ||
         (change.after && !S_ISDIR(change.new_mode()));
}

std::string ReviewRuleOf(const Change& change, const policy::ReviewPaths& review) {
  const bool symlink = S_ISLNK(change.old_mode()) || S_ISLNK(change.new_mode());
  return symlink ? review.RuleForSymlink(change.path) : review.RuleFor(change.path);
}

std::vector<Choice> ChooseForApply(std::span<const Change> changes,
                                   std::span<const std::string> named,
                                   const policy::ReviewPaths& review) {
  std::vector<Choice> choices(changes.size(), Choice::kSkip);
  const auto beneath = [&](size_t i) {
    return std::span(choices).subspan(i + 1, changes[i].descendants);
  };
  for (size_t i = changes.size(); i-- > 0;) {
    const Change& change = changes[i];
    const auto any_beneath = [&](Choice choice) {
      return std::ranges::find(beneath(i), choice) != beneath(i).end();
    };
    const bool needed = IsNeededByContent(change) && any_beneath(Choice::kApply);
    if (!needed && !IsNamed(change.path, named)) continue;
    // A protected directory may be made, where there was nothing, for content that was released.
    const bool allowed = IsReleased(change, named, review) ||
                         (needed && (!change.before || S_ISDIR(change.old_mode())));
    const bool stays_filled = !S_ISDIR(change.new_mode()) && any_beneath(Choice::kHold);
    choices[i] = allowed && !stays_filled ? Choice::kApply : Choice::kHold;
    if (choices[i] == Choice::kHold && MakesDirectory(change)) {
      std::ranges::replace(beneath(i), Choice::kApply, Choice::kHold);
    }
  }
  return choices;
}

}  // namespace picket::fs::changes

// Choosing among changes: by the paths that the user named, and by what `apply` holds back.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "fs/changes/changes.h"
#include "policy/paths.h"

namespace picket::fs::changes {

// A PATH argument as a path of HostTree. It is relative to `workspace`, or absolute and inside it.
absl::StatusOr<std::string> NormalizePath(std::string_view argument, std::string_view workspace);

// Whether `path` is at or beneath one of `named`. Naming nothing names everything.
bool IsNamed(std::string_view path, std::span<const std::string> named);

// Whether any component is `.git`, in any case.
bool IsInGitDirectory(std::string_view path);

// Whether the change could make the host run code: see policy/protected_paths.h.
bool IsProtected(const Change& change);

// The rule that asks for the change to be reviewed, or "".
std::string ReviewRuleOf(const Change& change, const policy::ReviewPaths& review);

enum class Choice {
  kSkip,
  kApply,
  kHold,  // Named, or beneath something named, but protected or for review.
};

// A choice for each change. What is chosen can be applied on its own: the directories that it needs
// are chosen too, and a directory goes only if all that is in it does.
std::vector<Choice> ChooseForApply(std::span<const Change> changes,
                                   std::span<const std::string> named,
                                   const policy::ReviewPaths& review);

}  // namespace picket::fs::changes

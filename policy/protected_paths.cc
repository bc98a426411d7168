#include "policy/protected_paths.h"

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

namespace picket::policy {
namespace {

using Names = std::span<const std::string>;

constexpr auto kSettings = std::to_array<std::string_view>(
    {".claude", ".codex", ".cursor", ".envrc", ".gemini", ".idea", ".mcp.json", ".picket",
     ".vscode", "picket.json", "picket.yaml", "picket.yml"});

// `commondir` makes git read its configuration from somewhere else.
constexpr auto kGitControls =
    std::to_array<std::string_view>({"commondir", "config", "config.worktree", "hooks"});

// Where git keeps names that users choose, such as a branch called "config".
constexpr auto kGitData = std::to_array<std::string_view>({"logs", "objects", "refs"});

bool Has(std::span<const std::string_view> list, std::string_view name) {
  return std::ranges::find(list, name) != list.end();
}

// A submodule's name may have slashes, so its git directory is at any depth under "modules".
Protection InModules(Names names) {
  for (size_t i = 1; i < names.size(); ++i) {
    if (Has(kGitControls, names[i])) return Protection::kProtected;
    if (Has(kGitData, names[i])) return Protection::kNone;
  }
  return names.size() <= 1 ? Protection::kAncestor : Protection::kNone;
}

Protection InGitDirectory(Names names) {
  if (names.empty()) return Protection::kAncestor;
  if (Has(kGitControls, names[0])) return Protection::kProtected;
  if (names[0] == "modules") return InModules(names.subspan(1));
  if (names[0] != "worktrees") return Protection::kNone;
  if (names.size() <= 2) return Protection::kAncestor;
  return names[2] == "config.worktree" ? Protection::kProtected : Protection::kNone;
}

}  // namespace

Protection ProtectionOf(std::string_view path) {
  if (path.empty()) return Protection::kNone;
  const std::vector<std::string> names =
      absl::StrSplit(absl::AsciiStrToLower(std::string(path)), '/');
  if (Has(kSettings, names[0])) return Protection::kProtected;
  return names[0] == ".git" ? InGitDirectory(Names(names).subspan(1)) : Protection::kNone;
}

bool MayMoveTree(std::string_view path) {
  return ProtectionOf(path) == Protection::kNone &&
         ProtectionOf(std::string(path) + "/config") == Protection::kNone;
}

}  // namespace picket::policy

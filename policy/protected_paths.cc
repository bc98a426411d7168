#include "policy/protected_paths.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/strings.h"
#include "policy/glob.h"

namespace picket::policy {
namespace {

using Names = std::span<const std::string>;

// clang-format off
constexpr auto kSettings = std::to_array<std::string_view>({
    ".bash_aliases", ".bash_login", ".bash_logout", ".bash_profile", ".bashrc", ".envrc",
    ".gitconfig", ".profile", ".zlogin", ".zlogout", ".zprofile", ".zshenv", ".zshrc",
    ".dir-locals.el", ".emacs", ".exrc", ".idea", ".nvim.lua", ".nvimrc", ".vimrc", ".vscode", ".zed",
    ".claude", ".claude.json", ".codex", ".cursor", ".gemini", ".mcp.json", ".openhands",
    ".picket", "picket.json", "picket.yaml", "picket.yml"});

// What `git init` and `git clone` write, and what scripts commonly add.
constexpr auto kPlainGitKeys = std::to_array<std::string_view>({
    "advice.detachedhead", "branch.merge", "branch.rebase", "branch.remote", "core.autocrlf",
    "core.bare", "core.eol", "core.filemode", "core.ignorecase", "core.logallrefupdates",
    "core.precomposeunicode", "core.repositoryformatversion", "core.sparsecheckout",
    "core.sparsecheckoutcone", "core.symlinks", "commit.gpgsign", "extensions.objectformat",
    "extensions.refstorage", "gc.auto", "init.defaultbranch", "pull.rebase", "remote.fetch",
    "remote.partialclonefilter", "remote.promisor", "remote.tagopt", "remote.url", "user.email",
    "user.name"});
// clang-format on

// `commondir` makes git read its configuration from somewhere else.
constexpr auto kGitControls =
    std::to_array<std::string_view>({"commondir", "config", "config.worktree", "hooks"});

bool Has(std::span<const std::string_view> list, std::string_view name) {
  return std::ranges::find(list, name) != list.end();
}

// A submodule's name may have slashes, so its git directory is at any depth under "modules",
// even beneath what looks like the references of another.
Protection InModules(Names names) {
  for (size_t i = 1; i < names.size(); ++i) {
    if (Has(kGitControls, names[i])) return Protection::kProtected;
  }
  return names.size() <= 1 ? Protection::kAncestor : Protection::kNone;
}

Protection InGitDirectory(Names names) {
  // A worktree's directory is a git directory too, with submodules of its own.
  while (names.size() > 2 && names[0] == "worktrees") names = names.subspan(2);
  if (names.empty() || names[0] == "worktrees") return Protection::kAncestor;
  if (Has(kGitControls, names[0])) return Protection::kProtected;
  return names[0] == "modules" ? InModules(names.subspan(1)) : Protection::kNone;
}

bool IsPlainGitSetting(const std::string& section, absl::string_view line) {
  const size_t equals = line.find('=');
  if (equals == absl::string_view::npos) return false;
  const std::string key = absl::AsciiStrToLower(absl::StripAsciiWhitespace(line.substr(0, equals)));
  const absl::string_view value = absl::StripAsciiWhitespace(line.substr(equals + 1));
  // "NAME::ADDRESS" has git run a helper, and quotes could hide that.
  const bool names_helper = absl::StrContains(value, "::") || absl::StrContains(value, "\"") ||
                            absl::StartsWith(value, "-");
  return Has(kPlainGitKeys, Cat(section, ".", key)) && (section == "user" || !names_helper);
}

}  // namespace

Protection GitProtectionOf(std::string_view path) {
  const std::string folded = FoldCase(path);
  if (!absl::StrContains(folded, ".git")) return Protection::kNone;
  const std::vector<std::string> names = absl::StrSplit(folded, '/');
  Protection strongest = Protection::kNone;
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i] != ".git") continue;
    strongest = std::max(strongest, InGitDirectory(Names(names).subspan(i + 1)));
  }
  return strongest;
}

Protection ProtectionOf(std::string_view path) {
  if (Has(kSettings, FoldCase(path.substr(0, path.find('/'))))) return Protection::kProtected;
  return GitProtectionOf(path);
}

std::span<const std::string_view> ProtectedSettings() { return kSettings; }

GitFile GitFileOf(std::string_view path) {
  const std::string padded = Cat("/", path, "/");
  const size_t git = padded.rfind("/.git/");
  if (git == std::string::npos) return GitFile::kOther;
  const size_t end = git + std::string_view(".git").size();
  if (ProtectionOf(path.substr(0, end)) != Protection::kAncestor) return GitFile::kOther;
  const std::vector<std::string> names =
      absl::StrSplit(Absl(path.substr(end)), '/', absl::SkipEmpty());
  if (names.empty()) return GitFile::kLink;
  if (names.size() == 1 && names[0] == "config") return GitFile::kConfig;
  if (names.size() == 1 && names[0] == "hooks") return GitFile::kHooks;
  if (names.size() == 2 && names[0] == "hooks" && names[1].ends_with(".sample")) {
    return GitFile::kSample;
  }
  const bool common = names.size() == 3 && names[0] == "worktrees" && names[2] == "commondir";
  return common ? GitFile::kCommonDirectory : GitFile::kOther;
}

bool IsPlainGitConfig(std::string_view text) {
  const auto odd = [](char c) {
    return c == '\\' || (absl::ascii_iscntrl(c) && c != '\n' && c != '\t');
  };
  if (std::ranges::any_of(text, odd)) return false;
  std::string section;
  for (absl::string_view line : absl::StrSplit(Absl(text), '\n', absl::SkipWhitespace())) {
    line = absl::StripAsciiWhitespace(line);
    if (line.front() != '[') {
      if (!IsPlainGitSetting(section, line)) return false;
      continue;
    }
    if (line.find(']') != line.size() - 1) return false;  // A setting may follow on the line.
    section = absl::AsciiStrToLower(line.substr(1, line.find_first_of(" ]") - 1));
  }
  return true;
}

}  // namespace picket::policy

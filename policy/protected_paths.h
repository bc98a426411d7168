// Workspace paths that make the host run code later, outside any sandbox: git's hooks and
// configuration at any depth, and at the top start-up files, agents' settings and Picket's policy.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace picket::policy {

enum class Protection {
  kNone,
  // On the way to protected paths. It may be a plain directory, but moving it, or putting a file,
  // a symlink or a filled directory in its place, would lift or dodge their protection.
  kAncestor,
  kProtected,
};

// `path` is relative to the workspace and normalised. Case is ignored, as some file systems do.
Protection ProtectionOf(std::string_view path);
// By git's part alone.
Protection GitProtectionOf(std::string_view path);

// The names that are protected at the top.
std::span<const std::string_view> ProtectedSettings();

// The protected files that git itself writes when it makes a repository or a worktree.
enum class GitFile : uint8_t {
  kOther,
  kLink,             // .git
  kConfig,           // .git/config
  kHooks,            // .git/hooks
  kSample,           // .git/hooks/NAME.sample, which git never runs
  kCommonDirectory,  // .git/worktrees/NAME/commondir
};
// kOther also if the `.git` lies in something protected.
GitFile GitFileOf(std::string_view path);

// Whether a git configuration has only settings that name no program and no other configuration.
// Knows only the layout that git itself writes.
bool IsPlainGitConfig(std::string_view text);

}  // namespace picket::policy

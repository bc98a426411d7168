// Workspace paths that make the host run code later, outside any sandbox: git's hooks and
// configuration, editor and agent settings, and Picket's own policy.
#pragma once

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

// Whether a directory or symlink may be moved from or to `path`, with all that it leads to.
bool MayMoveTree(std::string_view path);

}  // namespace picket::policy

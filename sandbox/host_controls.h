// The files that the host would run or trust, and that their names alone do not give away. Looks at
// a fixed number of places, whatever the workspace's size.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/result.h"
#include "sandbox/accounts.h"

namespace picket::sandbox {

struct Way {
  std::vector<std::string> symlinks;  // Those that it passes.
  std::string end;                    // It need not exist.
};

using ReadLink = std::function<Result<std::string>(const std::string& path)>;
Result<std::string> ReadHostLink(const std::string& path);

// Where `path` leads from `start`, which has no symlink in it. All that is returned is absolute.
Way FollowPath(std::string start, const std::string& path,
               const ReadLink& read_link = ReadHostLink);

// Host paths without symlinks before their last name: what git's configuration names, a git
// directory of another name, and the targets of protected paths that are symlinks.
std::vector<std::string> HostControls(const std::string& workspace, const Caller& caller);

// The main git directory, if `workspace` is a linked worktree and that directory says so too.
// Otherwise "".
std::string RepositoryOfLinkedWorktree(const std::string& workspace);

}  // namespace picket::sandbox

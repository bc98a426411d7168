#include "sandbox/host_controls.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/fd.h"
#include "base/host_files.h"
#include "base/strings.h"
#include "base/within.h"
#include "policy/protected_paths.h"
#include "sandbox/git_identity.h"
#include "sandbox/paths.h"

namespace picket::sandbox {
namespace {

constexpr size_t kMaxSymlinks = 40;

// The path after `prefix` in one of git's one-line files, or "".
std::string PathIn(const std::string& path, std::string_view prefix = "") {
  const Result<std::string> text = ReadRegularFile(path, PATH_MAX, O_NOFOLLOW);
  if (!text.ok() || !text->starts_with(prefix)) return "";
  return Cat(absl::StripAsciiWhitespace(text->substr(prefix.size())));
}

class Controls {
 public:
  // Returns where it leads.
  std::string Add(const std::string& start, const std::string& path) {
    std::string end = Pass(start, path);
    found_.insert(end);
    return end;
  }

  // The same, but adds only the symlinks on the way.
  std::string Pass(const std::string& start, const std::string& path) {
    Way way = FollowPath(start, path);
    found_.insert(way.symlinks.begin(), way.symlinks.end());
    return std::move(way.end);
  }

  void AddHooks(const std::string& start, const std::string& path) {
    const std::string hooks = Add(start, path);
    // Husky's hooks, in .husky/_, run the scripts beside that folder.
    if (hooks.ends_with("/_")) found_.insert(Parent(hooks));
    const Result<OwnedFd> folder = OpenAt(AT_FDCWD, hooks, O_PATH | O_DIRECTORY);
    if (!folder.ok()) return;
    const Result<std::vector<DirectoryEntry>> entries = ListDirectory(folder->get());
    if (!entries.ok()) return;
    for (const DirectoryEntry& entry : *entries) {
      if (entry.type == DT_LNK || entry.type == DT_UNKNOWN) Add(hooks, entry.name);
    }
  }

  void AddRepository(const std::string& top, const Caller& caller) {
    std::string git = Pass(top, ".git");
    if (const std::string link = PathIn(git, "gitdir: "); !link.empty()) git = Pass(top, link);
    const std::string common = Pass(git, PathIn(Add(git, "commondir")));
    AddHooks(common, "hooks");
    const GitPaths named =
        PathsInGitConfig(caller, {Add(common, "config"), Add(git, "config.worktree")});
    for (const std::string& hooks : named.hooks) AddHooks(top, hooks);
    for (const std::string& file : named.included) Add("/", file);
  }

  const std::set<std::string>& found() const { return found_; }

 private:
  std::set<std::string> found_;
};

}  // namespace

Result<std::string> ReadHostLink(const std::string& path) { return ReadLinkAt(AT_FDCWD, path); }

Way FollowPath(std::string start, const std::string& path, const ReadLink& read_link) {
  Way way{.end = std::move(start)};
  std::vector<std::string> left;  // The next name is last.
  const auto enter = [&](const std::string& target) {
    if (target.starts_with('/')) way.end.assign(1, '/');
    const std::vector<std::string> names = absl::StrSplit(target, '/', absl::SkipEmpty());
    left.insert(left.end(), names.rbegin(), names.rend());
  };
  for (enter(path); !left.empty();) {
    std::string next = Normalize(Join(way.end, left.back()));
    left.pop_back();
    const Result<std::string> target = read_link(next);
    if (target.ok() && way.symlinks.size() < kMaxSymlinks) {
      way.symlinks.push_back(std::move(next));
      enter(*target);
    } else {
      way.end = std::move(next);
    }
  }
  return way;
}

std::vector<std::string> HostControls(const std::string& workspace, const Caller& caller) {
  Controls controls;
  for (const std::string_view name : policy::ProtectedSettings())
    controls.Add(workspace, Cat(name));
  std::string top = workspace;
  while (top != "/" && access(Join(top, ".git").c_str(), F_OK) != 0) top = Parent(top);
  if (top != "/") controls.AddRepository(top, caller);

  std::vector<std::string> paths;
  for (const std::string& path : controls.found()) {
    if (IsWithin(workspace, path)) continue;  // It would leave nothing to work on.
    const policy::Protection by_name = IsWithin(path, workspace)
                                           ? policy::ProtectionOf(path.substr(workspace.size() + 1))
                                           : policy::GitProtectionOf(path);
    if (by_name == policy::Protection::kNone) paths.push_back(path);
  }
  return paths;
}

std::string RepositoryOfLinkedWorktree(const std::string& workspace) {
  const std::string file = Join(workspace, ".git");
  const std::string link = PathIn(file, "gitdir: ");
  if (link.empty()) return "";
  // An earlier guest may have written the link, but not the one that points back from outside.
  const std::string own = FollowPath(workspace, link).end;
  const std::string back = PathIn(Join(own, "gitdir"));
  const std::string common = FollowPath(own, PathIn(Join(own, "commondir"))).end;
  const bool agreed = !back.empty() && FollowPath(own, back).end == file &&
                      Parent(own) == Join(common, "worktrees") && !IsWithin(own, workspace) &&
                      access(Join(common, "objects").c_str(), F_OK) == 0;
  return agreed && !IsWithin(workspace, common) ? common : "";
}

}  // namespace picket::sandbox

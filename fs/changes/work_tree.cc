#include "fs/changes/work_tree.h"

#include <algorithm>
#include <set>

#include "base/status.h"
#include "base/strings.h"
#include "base/within.h"
#include "fs/changes/content.h"

namespace picket::fs::changes {
namespace {

// Whether `work_tree` has, as `ours.before`, a file of `mode` with the content that `open` gives.
// As in git, of the permissions only a file's execute bit counts.
template <typename Open>
absl::StatusOr<bool> Has(const HostTree& work_tree, const Change& ours, mode_t mode, Open open) {
  if (((ours.old_mode() ^ mode) & (S_IFMT | (S_ISREG(mode) ? S_IXUSR : 0))) != 0) return false;
  if (!HasContent(mode)) return true;
  const OwnedFd there = TRY_STATUS(work_tree.OpenContent(ours.path, mode));
  const OwnedFd here = TRY_STATUS(open());
  return Explain(SameContent(there.get(), here.get()), Cat("cannot compare ", ours.path));
}

Conflict ConflictOf(const Change& theirs, const Change& ours) {
  if (!ours.before) return Conflict::kRemoved;
  return theirs.before ? Conflict::kChanged : Conflict::kCreated;
}

// A directory stays if the user has other files in it.
absl::Status KeepFilledDirectories(const HostTree& work_tree, std::vector<Change>& changes) {
  std::set<std::string> removed;
  for (size_t i = changes.size(); i-- > 0;) {
    const Change& change = changes[i];
    if (change.after) continue;
    const auto goes = [&](const auto& name) {
      return removed.contains(JoinPath(change.path, name));
    };
    if (std::ranges::all_of(TRY_STATUS(work_tree.List(change.path)), goes))
      removed.insert(change.path);
  }
  std::erase_if(changes, [&](const Change& change) {
    return !change.after && !removed.contains(change.path);
  });
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Change>> ForWorkTree(const Workspace& checkout,
                                                std::span<const Change> changes,
                                                const HostTree& work_tree) {
  std::vector<Change> carried;
  std::set<std::string, std::less<>> directories;  // That will be there.
  // The user's version may lack a directory that the checkout has always had.
  const auto make_parents = [&](std::string_view path) -> absl::Status {
    for (size_t end = 0; (end = path.find('/', end + 1)) != std::string_view::npos;) {
      const std::string parent(path.substr(0, end));
      if (!directories.insert(parent).second) continue;
      Change made{parent, TRY_STATUS(work_tree.Stat(parent)), GuestFile{S_IFDIR | 0755}};
      if (made.before) made.conflict = Conflict::kChanged;
      if (!S_ISDIR(made.old_mode())) carried.push_back(std::move(made));
    }
    return absl::OkStatus();
  };
  for (const Change& change : changes) {
    if (IsWithin(change.path, ".git")) continue;
    Change ours{change.path, TRY_STATUS(work_tree.Stat(change.path)), change.after};
    const auto open_new = [&] { return checkout.OpenContent(*change.after, change.path); };
    const auto open_old = [&] { return checkout.host.OpenContent(change.path, change.old_mode()); };
    if (S_ISDIR(change.new_mode())) directories.insert(change.path);
    if (TRY_STATUS(Has(work_tree, ours, change.new_mode(), open_new))) continue;
    if (!TRY_STATUS(Has(work_tree, ours, change.old_mode(), open_old))) {
      ours.conflict = ConflictOf(change, ours);
    }
    if (change.after) TRY_STATUS(make_parents(change.path));
    carried.push_back(std::move(ours));
  }
  TRY_STATUS(KeepFilledDirectories(work_tree, carried));
  return carried;
}

}  // namespace picket::fs::changes

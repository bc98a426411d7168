#include "fs/changes/release.h"

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/status.h"

namespace picket::fs::changes {
namespace {

// The order of the edits matters: after each, the layer must still yield the remaining changes.
class Releaser {
 public:
  Releaser(Workspace& workspace, std::span<const Change> remaining);

  absl::Status ReleaseEntries();
  absl::Status ReleaseJoins();
  absl::Status ReleaseBases();

 private:
  using Inode = std::shared_ptr<LayerInode>;

  absl::Status Merge(const std::string& path, const LayerInode& directory, const HostFile& host);
  absl::StatusOr<int32_t> ExtraSubdirectories(const std::string& path,
                                              const LayerInode& directory) const;
  absl::Status Commit(const LayerEdit& edit);

  Layer& layer_;
  const HostTree& host_;
  absl::flat_hash_set<std::string_view> changed_;
  absl::flat_hash_set<std::string_view> needed_;  // Those, and the directories above them.
  absl::flat_hash_map<std::string_view, std::vector<std::string_view>> removed_from_;
  absl::flat_hash_set<FileId> displaced_;
};

Releaser::Releaser(Workspace& workspace, std::span<const Change> remaining)
    : layer_(*workspace.layer), host_(workspace.host) {
  for (const Change& change : remaining) {
    changed_.insert(change.path);
    std::string_view path = change.path;
    while (needed_.insert(path).second) path = ParentOf(path);
    if (!change.after) removed_from_[ParentOf(change.path)].push_back(NameOf(change.path));
    if (change.before) displaced_.insert(change.before->stamp.id);
  }
}

absl::Status Releaser::ReleaseEntries() {
  std::vector<std::pair<std::string, Inode>> pending = {{"", layer_.Find(kRootInode)}};
  while (!pending.empty()) {
    const auto [path, directory] = std::move(pending.back());
    pending.pop_back();
    if (directory == nullptr || !S_ISDIR(directory->mode)) continue;
    const std::optional<HostFile> host = TRY_STATUS(host_.Stat(path));
    if (!host || !S_ISDIR(host->stamp.mode)) continue;  // Nothing in it has been applied.
    TRY_STATUS(Merge(path, *directory, *host));

    std::vector<std::string> released;
    for (const auto& [name, id] : directory->entries) {
      std::string child = JoinPath(path, name);
      if (needed_.contains(child)) {
        pending.emplace_back(std::move(child), layer_.Find(id));
      } else {
        released.push_back(name);
      }
    }
    for (const std::string& name : released) {
      TRY_STATUS(Commit({.entries = {{directory->id, name, std::nullopt}}}));
    }
  }
  return absl::OkStatus();
}

// Lets the host's directory at `path` show through, but for the names whose removal remains.
absl::Status Releaser::Merge(const std::string& path, const LayerInode& directory,
                             const HostFile& host) {
  for (const std::string_view name : removed_from_[path]) {
    if (directory.entries.contains(name)) continue;
    TRY_STATUS(Commit({.entries = {{directory.id, std::string(name), kWhiteout}}}));
  }
  InodeRecord record = directory;
  if (!changed_.contains(path)) record.mode = host.stamp.mode;
  if (!changed_.contains(path) || !record.origin) record.origin = Origin{path, host.stamp};
  record.subdirectories = TRY_STATUS(ExtraSubdirectories(path, directory));
  return Commit({.puts = {{std::move(record)}}});
}

absl::StatusOr<int32_t> Releaser::ExtraSubdirectories(const std::string& path,
                                                      const LayerInode& directory) const {
  int32_t extra = 0;
  for (const auto& [name, id] : directory.entries) {
    const std::string child = JoinPath(path, name);
    if (!needed_.contains(child)) continue;
    const std::optional<HostFile> lower = TRY_STATUS(host_.Stat(child));
    if (id != kWhiteout && S_ISDIR(layer_.Find(id)->mode)) ++extra;
    if (lower && S_ISDIR(lower->stamp.mode)) --extra;
  }
  return extra;
}

// Every link that differed from its copy has an entry by now, so none needs to lead to the copy
// unless that is still in use.
absl::Status Releaser::ReleaseJoins() {
  std::vector<FileId> released;
  for (const auto& [id, joined] : layer_.joined_files()) {
    const Inode copy = layer_.Find(joined.inode);
    const bool in_use = copy == nullptr || !copy->names.empty();
    if (!in_use || !displaced_.contains(id)) released.push_back(id);
  }
  for (const FileId& id : released) TRY_STATUS(Commit({.forgotten_joins = {id}}));
  return absl::OkStatus();
}

absl::Status Releaser::ReleaseBases() {
  std::vector<std::string> released;
  for (const auto& [path, stamp] : layer_.bases()) {
    if (!changed_.contains(path)) released.push_back(path);
  }
  for (const std::string& path : released) TRY_STATUS(Commit({.bases = {{path, std::nullopt}}}));
  return absl::OkStatus();
}

absl::Status Releaser::Commit(const LayerEdit& edit) {
  return Explain(layer_.Commit(edit),
                 "the changes are on the host, but run apply again: cannot write the layer")
      .status();
}

}  // namespace

absl::Status Release(Workspace& workspace, std::span<const Change> remaining) {
  Releaser releaser(workspace, remaining);
  TRY_STATUS(releaser.ReleaseEntries());
  TRY_STATUS(releaser.ReleaseJoins());
  return releaser.ReleaseBases();
}

}  // namespace picket::fs::changes

#include "fs/changes/detach.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "absl/container/flat_hash_set.h"
#include "base/status.h"
#include "base/strings.h"
#include "fs/changes/conflicts.h"

namespace picket::fs::changes {
namespace {

using Inode = std::shared_ptr<LayerInode>;

absl::Status Commit(Layer& layer, const LayerEdit& edit) {
  return Explain(layer.Commit(edit), "cannot write the sandbox's layer").status();
}

// Each entry's path and inode, parents first. Compare has bounded the paths.
std::vector<std::pair<std::string, Inode>> AllNames(const Layer& layer) {
  std::vector<std::pair<std::string, Inode>> names;
  if (const Inode root = layer.Find(kRootInode)) names.emplace_back("", root);
  for (size_t i = 0; i < names.size(); ++i) {
    for (const auto& [name, id] : names[i].second->entries) {
      if (id != kWhiteout) names.emplace_back(JoinPath(names[i].first, name), layer.Find(id));
    }
  }
  return names;
}

void AddBase(const Layer& layer, const std::string& path, const Stamp& stamp, LayerEdit& edit) {
  if (layer.FindBase(path) == nullptr) edit.bases.push_back({path, stamp});
}

Result<> FillCopy(const Layer& layer, int source, InodeRecord& record) {
  if (S_ISLNK(record.mode)) {
    record.target = TRY(ReadAll(source, PATH_MAX));
    return Ok{};
  }
  const OwnedFd data = TRY(OpenAt(layer.data_directory(), Layer::DataName(record.id),
                                  O_WRONLY | O_CREAT | O_EXCL, 0600));
  TRY(CopyContent(source, data.get()));
  const timespec time{record.modified.seconds, record.modified.nanoseconds};
  return Succeeded(futimens(data.get(), std::array{time, time}.data()));
}

// The record of a copy of a lower file, whose data file this makes.
absl::StatusOr<InodeRecord> CopyUp(Workspace& workspace, InodeId id, const std::string& path) {
  const std::optional<HostFile> lower = TRY_STATUS(workspace.host.Stat(path));
  if (!lower) return absl::AbortedError(Cat(path, " was removed just now; run apply again"));
  const Stamp& stamp = lower->stamp;
  InodeRecord record{.id = id,
                     .mode = stamp.mode,
                     .uid = lower->uid,
                     .gid = lower->gid,
                     .accessed = stamp.modified,
                     .modified = stamp.modified,
                     .changed = stamp.changed,
                     .born = stamp.id.birth,
                     .origin = Origin{path, stamp}};
  if (!HasContent(stamp.mode)) return record;
  const OwnedFd source = TRY_STATUS(workspace.host.OpenContent(path, stamp.mode));
  TRY_STATUS(Explain(FillCopy(*workspace.layer, source.get(), record),
                     Cat("cannot copy ", path, " into the sandbox's layer")));
  return record;
}

// The inode of a directory of the view. Merged directories are made for it where there are none.
absl::StatusOr<Inode> EnsureDirectory(Workspace& workspace, std::string_view path) {
  Layer& layer = *workspace.layer;
  if (layer.Find(kRootInode) == nullptr) {
    TRY_STATUS(Commit(layer, {.puts = {{TRY_STATUS(CopyUp(workspace, kRootInode, ""))}}}));
  }
  Inode directory = layer.Find(kRootInode);
  while (!path.empty()) {
    const std::string name(path.substr(0, path.find('/')));
    path.remove_prefix(std::min(name.size() + 1, path.size()));
    if (!directory->entries.contains(name)) {
      const std::string lower =
          directory->id == kRootInode ? name : JoinPath(directory->origin.value().path, name);
      const InodeId id = layer.NewInodeId();
      TRY_STATUS(Commit(layer, {.puts = {{TRY_STATUS(CopyUp(workspace, id, lower))}},
                                .entries = {{directory->id, name, id}}}));
    }
    directory = layer.Find(directory->entries.at(name));
  }
  return directory;
}

absl::Status Adopt(Workspace& workspace, const Borrowed& borrowed) {
  if (S_ISDIR(borrowed.file.mode)) return EnsureDirectory(workspace, borrowed.path).status();
  Layer& layer = *workspace.layer;
  const std::string& lower_path = borrowed.file.lower_path.value();
  const Inode parent = TRY_STATUS(EnsureDirectory(workspace, ParentOf(borrowed.path)));
  const Inode& shared = borrowed.file.inode;
  const InodeRecord record =
      shared != nullptr ? *shared : TRY_STATUS(CopyUp(workspace, layer.NewInodeId(), lower_path));
  LayerEdit edit{.puts = {{record}},
                 .entries = {{parent->id, std::string(NameOf(borrowed.path)), record.id}}};
  const Stamp seen = record.origin ? record.origin->stamp : Stamp{};
  AddBase(layer, lower_path, seen, edit);
  if (const JoinedFile* joined = layer.FindJoined(seen.id); joined && joined->lower_names > 0) {
    edit.joins.push_back({seen.id, {joined->lower_names - 1, joined->inode}});
  }
  return Commit(layer, edit);
}

absl::Status EndMerging(Layer& layer, const LayerInode& directory) {
  InodeRecord record = directory;
  const Origin origin = std::exchange(record.origin, std::nullopt).value();
  record.subdirectories =
      static_cast<int32_t>(std::ranges::count_if(directory.entries, [&](const auto& entry) {
        return entry.second != kWhiteout && S_ISDIR(layer.Find(entry.second)->mode);
      }));
  LayerEdit edit{.puts = {{std::move(record)}}};
  AddBase(layer, origin.path, origin.stamp, edit);
  return Commit(layer, edit);
}

// Replacing one link of a file moves the change time of the others.
absl::Status ForgetChangeTimes(Layer& layer, std::span<const Change> changes) {
  for (const Change& change : changes) {
    const bool linked = change.before && change.before->links > 1 && !S_ISDIR(change.old_mode());
    if (!linked || change.conflict != Conflict::kNone) continue;
    Stamp base = change.before->stamp;
    base.changed = kAnyChangeTime;
    TRY_STATUS(Commit(layer, {.bases = {{change.path, base}}}));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<bool> Detach(Workspace& workspace, std::span<const Borrowed> borrowed) {
  for (const Borrowed& name : borrowed) TRY_STATUS(Adopt(workspace, name));
  bool changed = !borrowed.empty();
  for (const auto& [path, inode] : AllNames(*workspace.layer)) {
    if (path.empty() || !S_ISDIR(inode->mode) || !inode->origin || inode->origin->path == path) {
      continue;
    }
    TRY_STATUS(EndMerging(*workspace.layer, *inode));
    changed = true;
  }
  return changed;
}

absl::Status PrepareForWriting(Workspace& workspace, std::span<const Change> applied,
                               std::span<const Change> remaining, const ClosedDirectories& closed) {
  Layer& layer = *workspace.layer;
  TRY_STATUS(ForgetChangeTimes(layer, applied));
  TRY_STATUS(ForgetChangeTimes(layer, remaining));
  absl::flat_hash_set<std::string_view> replaced;
  for (const Change& change : applied) replaced.insert(change.path);

  for (const auto& [path, inode] : AllNames(layer)) {
    if (!inode->origin) continue;
    InodeRecord record = *inode;
    if (!S_ISDIR(record.mode) && !record.written && replaced.contains(record.origin->path)) {
      // Or, renamed back in a later run, it would pass for a file that the host still has.
      record.written = true;
    } else if (S_ISDIR(record.mode) && closed.contains(path)) {
      // Should the directory be left open, closing it again is then one of the changes.
      const bool guest_chose = CarriedMode(record.mode) != CarriedMode(record.origin->stamp.mode);
      if (!guest_chose) record.mode = closed.at(path);
      record.origin->stamp.mode = closed.at(path) | S_IRWXU;
    } else {
      continue;
    }
    TRY_STATUS(Commit(layer, {.puts = {{std::move(record)}}}));
  }
  return Explain(Succeeded(syncfs(layer.data_directory())), "cannot sync the sandbox's layer")
      .status();
}

}  // namespace picket::fs::changes

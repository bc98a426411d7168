#include "fs/layer_tree.h"

#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <string_view>

#include "absl/container/flat_hash_set.h"

namespace picket::fs {
namespace {

constexpr InodeId kMaxId = InodeId{1} << 62;
// These keep any one step far below the size of a journal record, so a Snapshot always fits.
constexpr size_t kMaxPathSize = size_t{256} << 10;
constexpr size_t kMaxInodeCost = size_t{1} << 20;
constexpr size_t kSnapshotEditCost = size_t{256} << 10;

// Bytes of memory, with the containers' overhead. Constants, so that whether a stored layer fits
// does not depend on the build.
constexpr size_t kJoinCost = 192;
size_t EntryCost(std::string_view name) { return 128 + 2 * name.size(); }
size_t BaseCost(std::string_view path) { return 192 + path.size(); }
size_t InodeCost(const InodeRecord& record) {
  size_t cost = 448 + record.target.size() + (record.origin ? record.origin->path.size() : 0);
  for (const auto& [name, value] : record.xattrs) cost += 128 + name.size() + value.size();
  return cost;
}

bool HasNul(std::string_view text) { return text.find('\0') != std::string_view::npos; }

bool IsName(std::string_view name) {
  return !name.empty() && name.size() <= NAME_MAX && name != "." && name != ".." && !HasNul(name) &&
         name.find('/') == std::string_view::npos;
}

Result<> CheckPath(std::string_view path) {
  if (path.size() > kMaxPathSize) return Errno{ENAMETOOLONG};
  if (path.empty()) return Ok{};
  for (size_t start = 0; start <= path.size();) {
    const size_t end = std::min(path.find('/', start), path.size());
    if (!IsName(path.substr(start, end - start))) return Errno{EINVAL};
    start = end + 1;
  }
  return Ok{};
}

bool IsTime(const Time& time) { return time.nanoseconds < 1'000'000'000; }

Result<> CheckRecord(const InodeRecord& record) {
  const mode_t type = record.mode & ~ALLPERMS;
  const bool known =
      type == S_IFDIR || type == S_IFREG || type == S_IFLNK || type == S_IFIFO || type == S_IFSOCK;
  if (!known || record.id == kWhiteout || record.id > kMaxId) return Errno{EINVAL};
  if (record.id == kRootInode && type != S_IFDIR) return Errno{EINVAL};
  if (record.target.empty() == (type == S_IFLNK) || HasNul(record.target)) return Errno{EINVAL};
  if (record.target.size() >= PATH_MAX) return Errno{ENAMETOOLONG};
  for (const Time& time : {record.accessed, record.modified, record.changed, record.born}) {
    if (!IsTime(time)) return Errno{EINVAL};
  }
  if (record.origin) TRY(CheckPath(record.origin->path));
  if (InodeCost(record) > kMaxInodeCost) return Errno{ENOSPC};
  return Ok{};
}

bool Exceeds(size_t used, size_t added, size_t limit) { return added > 0 && used + added > limit; }

}  // namespace

std::shared_ptr<LayerInode> LayerTree::Find(InodeId id) const {
  const auto found = inodes_.find(id);
  return found == inodes_.end() ? nullptr : found->second;
}

LayerInode* LayerTree::Get(InodeId id) const {
  const auto found = inodes_.find(id);
  return found == inodes_.end() ? nullptr : found->second.get();
}

Result<> LayerTree::CheckSteps(const LayerEdit& edit) const {
  absl::flat_hash_map<InodeId, mode_t> new_types;
  const auto type_of = [&](InodeId id) -> mode_t {
    if (const LayerInode* inode = Get(id)) return inode->mode & S_IFMT;
    const auto found = new_types.find(id);
    return found == new_types.end() ? 0 : found->second;
  };
  for (const LayerEdit::Put& put : edit.puts) {
    TRY(CheckRecord(put.record));
    const mode_t type = put.record.mode & S_IFMT;
    if (type_of(put.record.id) == 0) new_types[put.record.id] = type;
    if (type_of(put.record.id) != type) return Errno{EINVAL};
  }
  for (const LayerEdit::SetEntry& step : edit.entries) {
    if (type_of(step.directory) != S_IFDIR || !IsName(step.name)) return Errno{EINVAL};
    if (step.touch && !IsTime(*step.touch)) return Errno{EINVAL};
    const InodeId id = step.inode.value_or(kWhiteout);
    if (id == kRootInode || (id != kWhiteout && type_of(id) == 0)) return Errno{EINVAL};
  }
  for (const LayerEdit::SetBase& step : edit.bases) TRY(CheckPath(step.path));
  for (const auto& [id, file] : edit.joins) {
    const mode_t type = type_of(file.inode);
    if (file.inode != kWhiteout && (type == 0 || type == S_IFDIR)) return Errno{EINVAL};
  }
  return CheckRoom(edit);
}

// Counts what the edit adds and not what it frees, which is known only afterwards.
Result<> LayerTree::CheckRoom(const LayerEdit& edit) const {
  LayerLimits added{.inodes = 0, .entries = 0, .bases = 0, .memory = 0};
  for (const LayerEdit::Put& put : edit.puts) {
    const LayerInode* old = Get(put.record.id);
    const size_t cost = InodeCost(put.record);
    added.inodes += old == nullptr ? 1 : 0;
    added.memory += cost - (old == nullptr ? 0 : std::min(cost, InodeCost(*old)));
  }
  for (const LayerEdit::SetEntry& step : edit.entries) {
    const LayerInode* directory = Get(step.directory);
    if (!step.inode || (directory != nullptr && directory->entries.contains(step.name))) continue;
    ++added.entries;
    added.memory += EntryCost(step.name);
  }
  for (const LayerEdit::SetBase& step : edit.bases) {
    if (!step.stamp || bases_.contains(step.path)) continue;
    ++added.bases;
    added.memory += BaseCost(step.path);
  }
  for (const auto& [id, file] : edit.joins) added.memory += joins_.contains(id) ? 0 : kJoinCost;
  if (Exceeds(inodes_.size(), added.inodes, limits_.inodes) ||
      Exceeds(entries_, added.entries, limits_.entries) ||
      Exceeds(bases_.size(), added.bases, limits_.bases) ||
      Exceeds(memory_, added.memory, limits_.memory)) {
    return Errno{ENOSPC};
  }
  return Ok{};
}

Result<> LayerTree::CheckMoves(const LayerEdit& edit) const {
  // A new inode with one name and nothing in it, by far the commonest edit, cannot do harm.
  if (edit.entries.size() == 1 && edit.entries[0].inode != edit.entries[0].directory &&
      Get(edit.entries[0].inode.value_or(kWhiteout)) == nullptr) {
    return Ok{};
  }
  absl::flat_hash_set<InodeId> new_directories;
  for (const LayerEdit::Put& put : edit.puts) {
    if (S_ISDIR(put.record.mode)) new_directories.insert(put.record.id);
  }
  absl::flat_hash_map<std::pair<InodeId, std::string_view>, InodeId> outcome;
  for (const LayerEdit::SetEntry& step : edit.entries) {
    outcome[{step.directory, step.name}] = step.inode.value_or(kWhiteout);
  }
  // The parent under which a stored directory keeps its name, if it does.
  const auto kept_parent = [&](InodeId id) {
    const LayerInode* inode = Get(id);
    if (inode == nullptr || inode->names.empty()) return kWhiteout;
    const auto& [parent, name] = inode->names.front();
    return outcome.contains({parent, name}) ? kWhiteout : parent;
  };
  absl::flat_hash_map<InodeId, InodeId> new_parents;
  for (const auto& [entry, id] : outcome) {
    const LayerInode* inode = Get(id);
    if (inode != nullptr ? !S_ISDIR(inode->mode) : !new_directories.contains(id)) continue;
    if (kept_parent(id) != kWhiteout || !new_parents.emplace(id, entry.first).second) {
      return Errno{EINVAL};
    }
  }
  for (const auto& [moved, first_parent] : new_parents) {
    size_t steps_left = inodes_.size() + new_parents.size();
    for (InodeId id = first_parent; id != kWhiteout;) {
      if (id == moved || steps_left-- == 0) return Errno{EINVAL};
      const auto found = new_parents.find(id);
      id = found == new_parents.end() ? kept_parent(id) : found->second;
    }
  }
  return Ok{};
}

bool LayerTree::IsTree() const {
  size_t unreached = 0;
  for (const auto& [id, inode] : inodes_) {
    if (!S_ISDIR(inode->mode)) continue;
    if (inode->names.size() != (id == kRootInode ? 0 : 1)) return false;
    ++unreached;
  }
  std::vector<const LayerInode*> pending;
  if (const LayerInode* root = Get(kRootInode)) pending.push_back(root);
  for (; !pending.empty(); --unreached) {
    const LayerInode* directory = pending.back();
    pending.pop_back();
    for (const auto& [name, id] : directory->entries) {
      if (id != kWhiteout && S_ISDIR(Get(id)->mode)) pending.push_back(Get(id));
    }
  }
  return unreached == 0;
}

std::vector<InodeId> LayerTree::Apply(const LayerEdit& edit) {
  for (const LayerEdit::Put& put : edit.puts) Put(put);
  for (const LayerEdit::SetEntry& step : edit.entries) SetEntry(step);
  for (const LayerEdit::SetBase& step : edit.bases) SetBase(step);
  for (const auto& [id, file] : edit.joins) SetJoin(id, file);
  for (const FileId& id : edit.forgotten_joins) ForgetJoin(id);

  std::vector<InodeId> dropped_files;
  while (!loose_.empty()) {
    const std::shared_ptr<LayerInode> inode = Find(loose_.back());
    loose_.pop_back();
    if (inode == nullptr || IsHeld(*inode)) continue;
    if (S_ISREG(inode->mode)) dropped_files.push_back(inode->id);
    Drop(*inode);
  }
  return dropped_files;
}

void LayerTree::Put(const LayerEdit::Put& put) {
  std::shared_ptr<LayerInode>& inode = inodes_[put.record.id];
  if (inode != nullptr) {
    memory_ -= InodeCost(*inode);
  } else {
    inode = put.revived != nullptr ? put.revived : std::make_shared<LayerInode>();
    inode->stored = true;
    loose_.push_back(put.record.id);
  }
  static_cast<InodeRecord&>(*inode) = put.record;
  memory_ += InodeCost(*inode);
  last_id_ = std::max(last_id_, put.record.id);
}

void LayerTree::SetEntry(const LayerEdit::SetEntry& step) {
  LayerInode& directory = *Get(step.directory);
  auto place = directory.entries.lower_bound(step.name);
  if (place != directory.entries.end() && place->first == step.name) {
    ReleaseEntry(directory.id, step.name, place->second);
    place = directory.entries.erase(place);
  }
  if (step.inode) {
    directory.entries.emplace_hint(place, step.name, *step.inode);
    if (*step.inode != kWhiteout) Get(*step.inode)->names.emplace_back(directory.id, step.name);
    ++entries_;
    memory_ += EntryCost(step.name);
  }
  // Through 64 bits, because a hostile count may overflow.
  directory.subdirectories =
      static_cast<int32_t>(int64_t{directory.subdirectories} + step.subdirectories);
  if (step.touch) directory.modified = directory.changed = *step.touch;
}

void LayerTree::ReleaseEntry(InodeId directory, const std::string& name, InodeId inode) {
  --entries_;
  memory_ -= EntryCost(name);
  if (inode == kWhiteout) return;
  auto& names = Get(inode)->names;
  const auto released = std::ranges::find_if(
      names, [&](const auto& entry) { return entry.first == directory && entry.second == name; });
  std::swap(*released, names.back());
  names.pop_back();
  // Or the room of names long gone would add up, uncounted.
  if (names.capacity() > 4 * names.size() + 4) names.shrink_to_fit();
  loose_.push_back(inode);
}

void LayerTree::SetBase(const LayerEdit::SetBase& step) {
  if (!step.stamp) {
    memory_ -= bases_.erase(step.path) * BaseCost(step.path);
  } else if (bases_.insert_or_assign(step.path, *step.stamp).second) {
    memory_ += BaseCost(step.path);
  }
}

void LayerTree::SetJoin(const FileId& id, const JoinedFile& file) {
  ForgetJoin(id);
  joins_[id] = file;
  memory_ += kJoinCost;
  if (file.inode == kWhiteout) return;
  // An inode is the copy of one file at most.
  const auto [previous, first] = join_of_.try_emplace(file.inode, id);
  if (!first) joins_[std::exchange(previous->second, id)].inode = kWhiteout;
  loose_.push_back(file.inode);
}

void LayerTree::ForgetJoin(const FileId& id) {
  const auto found = joins_.find(id);
  if (found == joins_.end()) return;
  join_of_.erase(found->second.inode);
  loose_.push_back(found->second.inode);
  joins_.erase(found);
  memory_ -= kJoinCost;
}

bool LayerTree::IsHeld(const LayerInode& inode) const {
  if (inode.id == kRootInode || !inode.names.empty()) return true;
  const auto join = join_of_.find(inode.id);
  return join != join_of_.end() && joins_.at(join->second).lower_names > 0;
}

void LayerTree::Drop(LayerInode& inode) {
  for (const auto& [name, id] : inode.entries) ReleaseEntry(inode.id, name, id);
  inode.entries.clear();
  if (const auto join = join_of_.extract(inode.id)) joins_[join.mapped()].inode = kWhiteout;
  inode.stored = false;
  memory_ -= InodeCost(inode);
  inodes_.erase(inode.id);
}

// An inode comes in the same edit as the first thing that holds it, or it would be dropped at once.
Result<> LayerTree::Snapshot(absl::FunctionRef<Result<>(const LayerEdit&)> emit) const {
  LayerEdit edit;
  size_t cost = 0;
  absl::flat_hash_set<InodeId> emitted;
  std::vector<const LayerInode*> directories;
  const auto put = [&](InodeId id) {
    const LayerInode* inode = Get(id);
    if (inode == nullptr || !emitted.insert(id).second) return;
    edit.puts.push_back({*inode});
    cost += InodeCost(*inode);
    if (S_ISDIR(inode->mode)) directories.push_back(inode);
  };
  const auto end_step = [&](size_t step_cost) -> Result<> {
    cost += step_cost;
    if (cost < kSnapshotEditCost) return Ok{};
    cost = 0;
    return emit(std::exchange(edit, {}));
  };
  put(kRootInode);
  while (!directories.empty()) {
    const LayerInode* directory = directories.back();
    directories.pop_back();
    for (const auto& [name, id] : directory->entries) {
      put(id);
      edit.entries.push_back({directory->id, name, id});
      TRY(end_step(EntryCost(name)));
    }
  }
  for (const auto& [id, file] : joins_) {
    put(file.inode);
    edit.joins.emplace_back(id, file);
    TRY(end_step(kJoinCost));
  }
  for (const auto& [path, stamp] : bases_) {
    edit.bases.push_back({path, stamp});
    TRY(end_step(BaseCost(path)));
  }
  return emit(edit);
}

}  // namespace picket::fs

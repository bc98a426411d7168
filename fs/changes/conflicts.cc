#include "fs/changes/conflicts.h"

#include <vector>

namespace picket::fs::changes {
namespace {

// `apply` adds the owner's bits while it writes into a directory.
bool SameButForOwnerBits(mode_t a, mode_t b) {
  return (CarriedMode(a) | S_IRWXU) == (CarriedMode(b) | S_IRWXU);
}

bool IsMergedInPlace(const Change& change) {
  return S_ISDIR(change.new_mode()) && change.after->lower_path == change.path;
}

}  // namespace

// Not the device, whose number may differ after a restart.
bool SameButForChangeTime(const Stamp& a, const Stamp& b) {
  return a.id.inode == b.id.inode && a.id.birth == b.id.birth && a.mode == b.mode &&
         a.size == b.size && a.modified == b.modified;
}

ConflictJudge::ConflictJudge(const Layer& layer) : layer_(layer) {
  std::vector<InodeId> pending = {kRootInode};
  while (!pending.empty()) {
    const std::shared_ptr<LayerInode> inode = layer.Find(pending.back());
    pending.pop_back();
    if (inode == nullptr || !S_ISDIR(inode->mode)) continue;
    if (inode->origin) merged_.emplace(inode->origin->path, inode.get());
    for (const auto& [name, id] : inode->entries) pending.push_back(id);
  }
}

bool ConflictJudge::GuestDisplaced(std::string_view path) const {
  return layer_.FindBase(path) != nullptr || MovedWithDirectory(path);
}

// Such a file has no base and needs none: the view shows its latest version under another path.
bool ConflictJudge::MovedWithDirectory(std::string_view path) const {
  if (merged_.contains(path)) return true;
  for (; !path.empty(); path = ParentOf(path)) {
    const auto parent = merged_.find(ParentOf(path));
    if (parent != merged_.end()) return !parent->second->entries.contains(NameOf(path));
  }
  return false;
}

Conflict ConflictJudge::Judge(const Change& change) const {
  const Stamp* base = layer_.FindBase(change.path);
  const LayerInode* inode = change.after ? change.after->inode.get() : nullptr;
  // A merged directory, or another link to a copied file, was seen as its origin.
  if (inode != nullptr && inode->origin && change.after->lower_path == change.path) {
    base = &inode->origin->stamp;
  }
  const bool directory_after = S_ISDIR(change.new_mode());
  if (IsMergedInPlace(change) && !S_ISDIR(change.old_mode())) {
    return change.before ? Conflict::kChanged : Conflict::kRemoved;
  }
  if (!change.before) {
    // Where a directory comes or goes, the guest too has removed what was there.
    const bool edited = base != nullptr && !S_ISDIR(base->mode) && !directory_after;
    return edited ? Conflict::kRemoved : Conflict::kNone;
  }
  if (base == nullptr && MovedWithDirectory(change.path)) return Conflict::kNone;
  if (S_ISDIR(change.old_mode()) && directory_after) return JudgeDirectoryMode(change, base);
  if (base == nullptr) return Conflict::kCreated;
  // A directory's stamp changes with its entries, each of which is judged for itself.
  const bool same = S_ISDIR(change.old_mode()) ? S_ISDIR(base->mode) || *base == Stamp{}
                                               : IsVersion(*change.before, *base);
  return same ? Conflict::kNone : Conflict::kChanged;
}

Conflict ConflictJudge::JudgeDirectoryMode(const Change& change, const Stamp* base) {
  if (SameButForOwnerBits(change.old_mode(), change.new_mode())) return Conflict::kNone;
  if (base == nullptr) return Conflict::kCreated;
  return SameButForOwnerBits(change.old_mode(), base->mode) ? Conflict::kNone : Conflict::kChanged;
}

// The change time catches an edit that restored the modification time, but links come and go too.
bool ConflictJudge::IsVersion(const HostFile& file, const Stamp& base) const {
  if (!SameButForChangeTime(file.stamp, base)) return false;
  return file.stamp.changed == base.changed || base.changed == kAnyChangeTime || file.links > 1 ||
         layer_.FindJoined(file.stamp.id) != nullptr;
}

}  // namespace picket::fs::changes

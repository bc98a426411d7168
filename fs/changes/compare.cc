// Walks the guest's view and the host's folder side by side, entering only where they can differ.
#include <algorithm>
#include <climits>

#include "base/status.h"
#include "base/strings.h"
#include "fs/changes/changes.h"
#include "fs/changes/conflicts.h"
#include "fs/changes/content.h"

namespace picket::fs::changes {
namespace {

// A small layer can show a lower directory in many places, so the layer's limits are not enough.
constexpr size_t kMaxMemory = size_t{2} << 30;

// Copied only to be renamed, linked or locked.
bool IsUntouchedCopy(const LayerInode& inode) {
  return inode.origin && !inode.written &&
         CarriedMode(inode.mode) == CarriedMode(inode.origin->stamp.mode);
}

// Sockets and devices never reach the host.
bool IsCarried(mode_t mode) { return HasContent(mode) || S_ISDIR(mode) || S_ISFIFO(mode); }

class Walk {
 public:
  explicit Walk(const Workspace& workspace)
      : workspace_(workspace), layer_(*workspace.layer), judge_(layer_) {}

  absl::StatusOr<Comparison> Run() &&;

 private:
  // A path that is a directory for the guest, the host or both.
  struct Directory {
    std::string path;
    std::optional<GuestFile> guest;
    std::vector<std::string> names;  // Still to visit, last first.
    std::optional<size_t> change;    // Its own.
    bool change_only_for_content = false;
  };

  std::shared_ptr<LayerInode> ChangedCopy(const JoinedFile* joined) const;
  absl::Status VisitName(const Directory& parent, const std::string& name);
  absl::StatusOr<std::optional<GuestFile>> Lookup(const GuestFile& parent, const std::string& name);
  absl::Status Visit(Change change);
  absl::StatusOr<bool> Differs(const Change& change) const;
  absl::StatusOr<std::vector<std::string>> NamesIn(const Change& change) const;
  void Leave();
  absl::Status Charge(const std::string& path, const std::optional<GuestFile>& file);

  const Workspace& workspace_;
  const Layer& layer_;
  ConflictJudge judge_;
  bool seeks_links_ = false;
  std::vector<Directory> stack_;
  Comparison result_;
  size_t memory_ = 0;
};

absl::StatusOr<Comparison> Walk::Run() && {
  seeks_links_ = std::ranges::any_of(layer_.joined_files(), [&](const auto& join) {
    return ChangedCopy(&join.second) != nullptr;
  });
  const std::optional<HostFile> host = TRY_STATUS(workspace_.host.Stat(""));
  const std::shared_ptr<LayerInode> root = layer_.Find(kRootInode);
  const mode_t mode = root != nullptr && root->origin ? root->mode : host.value().stamp.mode;
  TRY_STATUS(Visit({"", host, GuestFile{mode, root, ""}}));
  while (!stack_.empty()) {
    std::vector<std::string>& names = stack_.back().names;
    if (names.empty()) {
      Leave();
      continue;
    }
    const std::string name = std::move(names.back());
    names.pop_back();
    TRY_STATUS(VisitName(stack_.back(), name));
  }
  return std::move(result_);
}

// The copy that lower names show in place of their own bytes and mode, if there is one.
std::shared_ptr<LayerInode> Walk::ChangedCopy(const JoinedFile* joined) const {
  if (joined == nullptr || joined->lower_names == 0) return nullptr;
  const std::shared_ptr<LayerInode> copy = layer_.Find(joined->inode);
  return copy == nullptr || IsUntouchedCopy(*copy) ? nullptr : copy;
}

absl::Status Walk::VisitName(const Directory& parent, const std::string& name) {
  Change change{JoinPath(parent.path, name)};
  if (change.path.size() >= PATH_MAX) {
    return absl::OutOfRangeError(Cat("a path is longer than ", PATH_MAX - 1, " bytes, under ",
                                     change.path.substr(0, 60), "...: shorten or remove it"));
  }
  if (parent.guest) change.after = TRY_STATUS(Lookup(*parent.guest, name));
  if (change.after && change.after->lower_path == change.path && change.after->inode == nullptr) {
    if (!S_ISDIR(change.after->mode)) return absl::OkStatus();  // The host's own file.
  } else if (change.after && !IsCarried(change.after->mode)) {
    change.after.reset();
  } else if (change.after &&
             !(parent.guest->inode && parent.guest->inode->entries.contains(name))) {
    TRY_STATUS(Charge(change.path, change.after));
    result_.borrowed.push_back({change.path, *change.after});
  }
  if (change.after && workspace_.host.IsMasked(change.path)) {
    return absl::PermissionDeniedError(
        Cat("the sandbox has made ", change.path, ", which is Picket's own on the host"));
  }
  // What the host has added to a directory that stays is none of the guest's business.
  if (!change.after && parent.guest && !judge_.GuestDisplaced(change.path)) return absl::OkStatus();
  change.before = TRY_STATUS(workspace_.host.Stat(change.path));
  return Visit(std::move(change));
}

absl::StatusOr<std::optional<GuestFile>> Walk::Lookup(const GuestFile& parent,
                                                      const std::string& name) {
  if (parent.inode != nullptr && parent.inode->entries.contains(name)) {
    const std::shared_ptr<LayerInode> inode = layer_.Find(parent.inode->entries.at(name));
    if (inode == nullptr) return std::nullopt;
    const bool merged = S_ISDIR(inode->mode) && inode->origin;
    return GuestFile{inode->mode, inode,
                     merged ? std::optional(inode->origin->path) : std::nullopt};
  }
  if (!parent.lower_path) return std::nullopt;
  const std::string lower_path = JoinPath(*parent.lower_path, name);
  const std::optional<HostFile> lower = TRY_STATUS(workspace_.host.Stat(lower_path));
  if (!lower) return std::nullopt;
  const std::shared_ptr<LayerInode> copy = ChangedCopy(layer_.FindJoined(lower->stamp.id));
  return GuestFile{copy != nullptr ? copy->mode : lower->stamp.mode, copy, lower_path};
}

absl::Status Walk::Visit(Change change) {
  const bool differs = TRY_STATUS(Differs(change));
  // The host has taken away a directory in which the guest may have changed something.
  const bool lost = !differs && S_ISDIR(change.new_mode()) && !S_ISDIR(change.old_mode());
  if (S_ISDIR(change.new_mode()) || (differs && S_ISDIR(change.old_mode()))) {
    stack_.push_back({change.path, S_ISDIR(change.new_mode()) ? change.after : std::nullopt,
                      TRY_STATUS(NamesIn(change)),
                      differs || lost ? std::optional(result_.changes.size()) : std::nullopt,
                      lost});
  }
  if (!differs && !lost) return absl::OkStatus();
  TRY_STATUS(Charge(change.path, change.after));
  change.conflict = judge_.Judge(change);
  result_.changes.push_back(std::move(change));
  return absl::OkStatus();
}

absl::StatusOr<bool> Walk::Differs(const Change& change) const {
  if (!change.after) return change.before.has_value();
  const LayerInode* inode = change.after->inode.get();
  if (inode != nullptr && IsUntouchedCopy(*inode) && inode->origin->path == change.path) {
    return false;
  }
  if (!change.before || CarriedMode(change.old_mode()) != CarriedMode(change.new_mode())) {
    return true;
  }
  if (!HasContent(change.new_mode())) return false;
  const OwnedFd ours = TRY_STATUS(workspace_.OpenContent(*change.after, change.path));
  const absl::StatusOr<OwnedFd> theirs =
      workspace_.host.OpenContent(change.path, change.old_mode());
  if (absl::IsPermissionDenied(theirs.status())) return true;
  if (!theirs.ok()) return theirs.status();
  return !TRY_STATUS(
      Explain(SameContent(ours.get(), theirs->get()), Cat("cannot compare ", change.path)));
}

absl::StatusOr<std::vector<std::string>> Walk::NamesIn(const Change& change) const {
  std::vector<std::string> names;
  const GuestFile* guest = S_ISDIR(change.new_mode()) ? &*change.after : nullptr;
  if (guest == nullptr || guest->lower_path != change.path) {
    if (S_ISDIR(change.old_mode())) names = TRY_STATUS(workspace_.host.List(change.path));
    if (guest != nullptr && guest->lower_path) {
      const std::vector<std::string> lower = TRY_STATUS(workspace_.host.List(*guest->lower_path));
      names.insert(names.end(), lower.begin(), lower.end());
    }
  } else if (seeks_links_) {
    // A link where we may not look could not be replaced either.
    absl::StatusOr<std::vector<std::string>> lower = workspace_.host.List(change.path);
    if (!absl::IsPermissionDenied(lower.status())) names = TRY_STATUS(std::move(lower));
  }
  if (guest != nullptr && guest->inode != nullptr) {
    for (const auto& [name, id] : guest->inode->entries) names.push_back(name);
  }
  std::ranges::sort(names, std::greater<>());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

void Walk::Leave() {
  const Directory& directory = stack_.back();
  if (directory.change) {
    const size_t descendants = result_.changes.size() - *directory.change - 1;
    result_.changes[*directory.change].descendants = descendants;
    if (descendants == 0 && directory.change_only_for_content) result_.changes.pop_back();
  }
  stack_.pop_back();
}

absl::Status Walk::Charge(const std::string& path, const std::optional<GuestFile>& file) {
  memory_ +=
      sizeof(Change) + path.size() + (file && file->lower_path ? file->lower_path->size() : 0);
  if (memory_ > kMaxMemory)
    return absl::ResourceExhaustedError("there are too many changes to list");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Comparison> Compare(const Workspace& workspace) { return Walk(workspace).Run(); }

}  // namespace picket::fs::changes

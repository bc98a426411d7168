// Reading an overlay.

#include "fs/overlay.h"

#include <dirent.h>
#include <fcntl.h>

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/strings.h"
#include "fs/acl.h"
#include "fs/overlay_node.h"

namespace picket::fs {
namespace {

// New files share the lower tree's device, so their numbers start above any that it hands out.
constexpr uint64_t kFirstNewInode = uint64_t{1} << 44;
constexpr size_t kMaxVersionsRead = 65536;
constexpr uint64_t kDirectorySize = 4096;

// Not Time::Now(), which lags: a file made just before the run would seem made during it.
Time PreciseNow() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return {now.tv_sec, static_cast<uint32_t>(now.tv_nsec)};
}

}  // namespace

Result<NodePtr> MakeOverlay(Host& host, std::unique_ptr<Layer> layer, OverlayOptions options) {
  if (!options.lower && !layer->Find(kRootInode)) {
    const Time now = Time::Now();
    TRY(layer->Commit({{{{kRootInode, S_IFDIR | options.root_mode, 0, 0, now, now, now, now}}}}));
  }
  std::shared_ptr<LayerInode> root = layer->Find(kRootInode);
  HostFilePtr data = TRY(HostFile::Adopt(host, TRY(Duplicate(layer->data_directory()))));
  const uint64_t device = options.lower ? options.lower->id().device : options.device;
  auto overlay = std::make_shared<Overlay>(
      Overlay{host, std::move(layer), options.lower, std::move(data), device, PreciseNow()});
  if (root) return NodePtr(std::make_shared<OverlayNode>(std::move(overlay), std::move(root)));
  return NodePtr(std::make_shared<OverlayNode>(std::move(overlay), std::move(options.lower)));
}

FileKey Overlay::KeyOf(const InodeRecord& inode) const {
  if (inode.origin) return {inode.origin->stamp.id.device, inode.origin->stamp.id.inode};
  return {device, (lower ? kFirstNewInode : 0) + inode.id};
}

void Overlay::NoteRead(const Stamp& lower_file) {
  if (lower_file.changed <= started) return;
  // Forgetting errs on the safe side: `apply` then reports a conflict.
  if (versions_read.size() >= kMaxVersionsRead) versions_read.clear();
  versions_read[lower_file.id] = lower_file;
}

bool Overlay::GuestHasSeen(const Stamp& lower_file) const {
  const auto read = versions_read.find(lower_file.id);
  return lower_file.changed <= started ||
         (read != versions_read.end() && read->second == lower_file);
}

OverlayNode::OverlayNode(std::shared_ptr<Overlay> overlay, HostFilePtr lower)
    : Node(lower->type()),
      overlay_(std::move(overlay)),
      lower_(std::move(lower)),
      lower_name_(true) {}

OverlayNode::OverlayNode(std::shared_ptr<Overlay> overlay, std::shared_ptr<LayerInode> upper)
    : Node(upper->mode), overlay_(std::move(overlay)), upper_(std::move(upper)) {}

LayerInode* OverlayNode::Upper() {
  if (!upper_ && !is_directory()) {
    const JoinedFile* joined = layer().FindJoined(lower_->id());
    if (joined != nullptr) upper_ = layer().Find(joined->inode);
  }
  return upper_.get();
}

HostFile* OverlayNode::LowerDirectory() {
  if (!upper_) return lower_.get();
  if (!upper_->origin || !upper_->stored || !overlay_->lower) return nullptr;
  bool current = lower_ != nullptr;
  for (HostFile* up = lower_.get(); current && up != nullptr; up = up->parent().get()) {
    current = up->StillNamed();
  }
  if (current) return lower_.get();

  lower_ = overlay_->lower;
  for (const absl::string_view name :
       absl::StrSplit(upper_->origin->path, '/', absl::SkipEmpty())) {
    Result<HostFilePtr> child = lower_->Child({name.data(), name.size()});
    lower_ = child.ok() && (*child)->type() == S_IFDIR ? std::move(child).value() : nullptr;
    if (!lower_) break;
  }
  return lower_.get();
}

Result<HostFile*> OverlayNode::Data() {
  if (!data_) {
    HostFilePtr data = TRY(overlay_->data->Child(Layer::DataName(upper_->id)));
    if (data->type() != S_IFREG) return Errno{EIO};
    data_ = std::move(data);
  }
  return data_.get();
}

HostFile* OverlayNode::Backing() {
  if (Upper() == nullptr) return lower_.get();
  return is_regular() && Data().ok() ? data_.get() : nullptr;
}

Result<> OverlayNode::Pin() {
  pinned_ = true;
  return Node::Pin();
}

bool OverlayNode::IsSteady() {
  const HostFile* source = EventSource();
  return source == nullptr || source->local();
}

bool OverlayNode::IsCurrent() {
  if (!lower_name_) return true;  // Only the guest changes the layer, and the view follows that.
  return Cast(*parent()).LowerDirectory() == lower_->parent().get() && lower_->StillNamed();
}

Attributes OverlayNode::LowerAttributes() {
  Attributes attributes = lower_->GuestAttributes();
  if (const JoinedFile* joined = layer().FindJoined(lower_->id())) {
    attributes.links = joined->lower_names;
  } else if (!lower_name_) {
    attributes.links = 0;
  }
  return attributes;
}

Attributes OverlayNode::UpperAttributes() const {
  const LayerInode& inode = *upper_;
  const FileKey key = overlay_->KeyOf(inode);
  Attributes attributes{.mode = inode.mode,
                        .uid = inode.uid,
                        .gid = inode.gid,
                        .links = static_cast<uint32_t>(inode.names.size()),
                        .device = key.first,
                        .inode = key.second,
                        .size = is_directory() ? kDirectorySize : inode.target.size(),
                        .accessed = inode.accessed,
                        .modified = inode.modified,
                        .changed = inode.changed,
                        .born = inode.born};
  if (const auto acl = inode.xattrs.find(kAccessAcl); acl != inode.xattrs.end())
    attributes.acl = acl->second;
  if (is_directory()) {
    attributes.links = inode.stored ? 2 + std::max(inode.subdirectories, 0) : 0;
    attributes.blocks = kDirectorySize / 512;
  } else if (inode.origin) {
    const JoinedFile* joined = layer().FindJoined(inode.origin->stamp.id);
    if (joined != nullptr && joined->inode == inode.id) attributes.links += joined->lower_names;
  }
  return attributes;
}

Result<Attributes> OverlayNode::StatRecent() {
  if (Upper() != nullptr) return UpperAttributes();
  if (!lower_->StillNamed()) lower_->Refresh();
  return LowerAttributes();
}

Result<Attributes> OverlayNode::Stat() {
  if (Upper() == nullptr) {
    lower_->Refresh();
    return LowerAttributes();
  }
  Attributes attributes = UpperAttributes();
  HostFile* host_file = is_regular() ? TRY(Data()) : (is_directory() ? LowerDirectory() : nullptr);
  if (host_file == nullptr) return attributes;
  host_file->Refresh();
  const Attributes host = Attributes::Of(host_file->info());
  attributes.size = host.size;
  attributes.blocks = host.blocks;
  attributes.block_size = host.block_size;
  if (is_regular()) {
    attributes.accessed = host.accessed;
    attributes.modified = host.modified;
    // Making the copy changed nothing that the guest can see.
    if (upper_->written) attributes.changed = std::max(attributes.changed, host.changed);
    return attributes;
  }
  // Some file systems count no subdirectories, and say 1.
  const int64_t links = int64_t{host.links} + upper_->subdirectories;
  attributes.links = host.links < 2 ? host.links : std::max<int64_t>(links, 2);
  if (host.modified != upper_->origin->stamp.modified) {
    attributes.modified = std::max(attributes.modified, host.modified);
    attributes.changed = std::max(attributes.changed, host.changed);
  }
  return attributes;
}

Result<NodePtr> OverlayNode::Lookup(std::string_view name) {
  if (upper_) {
    if (const auto entry = upper_->entries.find(name); entry != upper_->entries.end()) {
      if (entry->second == kWhiteout) return Errno{ENOENT};
      return NodePtr(std::make_shared<OverlayNode>(overlay_, layer().Find(entry->second)));
    }
  } else if (!lower_name_) {
    return Errno{ENOENT};  // Removed.
  }
  HostFile* lower = LowerDirectory();
  if (lower == nullptr) return Errno{ENOENT};
  return NodePtr(std::make_shared<OverlayNode>(overlay_, TRY(lower->Child(name))));
}

Result<std::vector<DirectoryEntry>> OverlayNode::List() {
  std::vector<DirectoryEntry> entries;
  if (HostFile* lower = LowerDirectory()) entries = TRY(lower->List());
  if (!upper_) return entries;
  std::erase_if(entries,
                [this](const auto& entry) { return upper_->entries.contains(entry.name); });
  for (const auto& [name, id] : upper_->entries) {
    if (id == kWhiteout) continue;
    const std::shared_ptr<LayerInode> inode = layer().Find(id);
    entries.push_back(
        {name, overlay_->KeyOf(*inode).second, static_cast<uint8_t>(IFTODT(inode->mode))});
  }
  return entries;
}

Result<std::string> OverlayNode::ReadLink() {
  return Upper() != nullptr ? upper_->target : lower_->ReadLink();
}

Result<OwnedFd> OverlayNode::Open(int flags) {
  if (type() == S_IFIFO) return OwnedFd();
  if (!is_regular()) return Errno{EACCES};  // A device, as on a nodev mount.
  if ((flags & O_TRUNC) != 0 || (flags & O_ACCMODE) != O_RDONLY) {
    TRY(PrepareToWrite((flags & O_TRUNC) != 0 ? Purpose::kOverwrite : Purpose::kWrite));
  }
  if (Upper() != nullptr) return TRY(Data())->Open(flags);
  OwnedFd fd = TRY(lower_->Open(flags));
  overlay_->NoteRead(Stamp::Of(lower_->info()));
  return fd;
}

Result<bool> OverlayNode::PrepareToLock(const FileId& id) {
  if (!is_regular()) return true;
  TRY(CopyUp(Purpose::kKeep));
  if (id == TRY(Data())->id()) return true;
  overlay_->host.copied().push_back(id);
  return false;
}

Result<std::vector<std::string>> OverlayNode::ListXattrs() {
  if (Upper() == nullptr) return lower_->ListXattrs();
  std::vector<std::string> names;
  for (const auto& [name, value] : upper_->xattrs) names.push_back(name);
  return names;
}

Result<std::string> OverlayNode::GetXattr(const std::string& name) {
  // The host's ACLs name the host's users.
  if (Upper() == nullptr)
    return name.starts_with("user.") ? lower_->GetXattr(name) : Errno{ENODATA};
  const auto found = upper_->xattrs.find(name);
  if (found == upper_->xattrs.end()) return Errno{ENODATA};
  return found->second;
}

HostFile* OverlayNode::EventSource() {
  if (is_directory()) return LowerDirectory();
  return Upper() == nullptr ? lower_.get() : nullptr;
}

bool OverlayNode::ShowsEvent(std::string_view name) {
  return Upper() == nullptr || (!name.empty() && !upper_->entries.contains(name));
}

std::optional<DataFileNames> OverlayNode::NamesOfDataFile(std::string_view name) {
  InodeId id = 0;
  if (!absl::SimpleAtoi(Absl(name), &id)) return std::nullopt;
  const std::shared_ptr<LayerInode> inode = layer().Find(id);
  if (!inode) return std::nullopt;
  DataFileNames names{overlay_->KeyOf(*inode)};
  for (const auto& [directory, entry] : inode->names) {
    names.entries.emplace_back(overlay_->KeyOf(*layer().Find(directory)), entry);
  }
  return names;
}

}  // namespace picket::fs

// Writing an overlay. After any copying up, each change is one edit of the layer.

#include <fcntl.h>
#include <linux/limits.h>
#include <unistd.h>

#include <array>
#include <cstdio>

#include "fs/overlay_node.h"

namespace picket::fs {
namespace {

// A copy is made under this name, so that its events belong to no file.
constexpr const char* kCopyInProgress = "copy";

constexpr size_t kMaxHardLinks = 65000;  // As ext4.

timespec ToTimespec(const statx_timestamp& time) { return {time.tv_sec, time.tv_nsec}; }

void SetTime(Time& time, const timespec& wanted, Time now) {
  if (wanted.tv_nsec == UTIME_NOW) {
    time = now;
  } else if (wanted.tv_nsec != UTIME_OMIT) {
    time = {wanted.tv_sec, static_cast<uint32_t>(wanted.tv_nsec)};
  }
}

std::shared_ptr<LayerInode> Unstored(const InodeRecord& record) {
  return std::make_shared<LayerInode>(LayerInode{record});
}

int32_t CountOf(const Node* node) { return node != nullptr && node->is_directory() ? 1 : 0; }

InodeRecord ChangedAt(const InodeRecord& record, Time now) {
  InodeRecord changed = record;
  changed.changed = now;
  return changed;
}

}  // namespace

Result<> OverlayNode::CopyUp(Purpose purpose) {
  if (Upper() != nullptr) return Ok{};
  if (lower_name_ && !is_mount_root() && (removed() || !IsCurrent())) {
    // The host took the name away. An open file lives on without one.
    if (is_directory()) return Errno{ENOENT};
    lower_name_ = false;
  }
  std::vector<OverlayNode*> ancestors;
  for (OverlayNode* at = this; lower_name_ && !at->is_mount_root();) {
    at = &Cast(*at->parent());
    if (at->upper_) break;
    if (!at->is_mount_root() && (at->removed() || !at->IsCurrent())) return Errno{ENOENT};
    ancestors.push_back(at);
  }
  for (; !ancestors.empty(); ancestors.pop_back())
    TRY(ancestors.back()->CopyUpAlone(Purpose::kKeep));
  return CopyUpAlone(purpose);
}

Result<> OverlayNode::PrepareToWrite(Purpose purpose) {
  TRY(CopyUp(purpose));
  if (upper_->written) return Ok{};
  InodeRecord record = *upper_;
  record.written = true;
  return Update(std::move(record));
}

Result<InodeRecord> OverlayNode::RecordOfLower(Purpose purpose) {
  if (type() == S_IFCHR || type() == S_IFBLK) return Errno{EPERM};
  lower_->Refresh();
  const Attributes lower = lower_->GuestAttributes();
  InodeRecord record{.id = is_mount_root() ? kRootInode : layer().NewInodeId(),
                     .mode = lower.mode,
                     .uid = lower.uid,
                     .gid = lower.gid,
                     .accessed = lower.accessed,
                     .modified = lower.modified,
                     .changed = lower.changed,
                     .born = lower.born,
                     .origin = Origin{lower_->Path(), Stamp::Of(lower_->info())},
                     .written = purpose != Purpose::kKeep};
  if (is_symlink()) record.target = TRY(lower_->ReadLink());
  for (const std::string& name : TRY(lower_->ListXattrs())) {
    Result<std::string> value = lower_->GetXattr(name);
    if (value.ok()) record.xattrs[name] = std::move(value).value();
  }
  return record;
}

Result<HostFilePtr> OverlayNode::CopyData(InodeId id, Purpose purpose) {
  const int directory = layer().data_directory();
  const auto copy = [&]() -> Result<> {
    const OwnedFd file = TRY(OpenAt(directory, kCopyInProgress, O_CREAT | O_EXCL | O_WRONLY, 0600));
    if (purpose != Purpose::kOverwrite) {
      TRY(CopyContent(TRY(lower_->Open(O_RDONLY)).get(), file.get()));
    }
    const std::array times = {ToTimespec(lower_->info().stx_atime),
                              ToTimespec(lower_->info().stx_mtime)};
    return Succeeded(futimens(file.get(), times.data()));
  };
  unlinkat(directory, kCopyInProgress, 0);  // Left by a sentry that was killed.
  const std::string name = Layer::DataName(id);
  Result<> copied = copy();
  if (copied.ok())
    copied = Succeeded(renameat(directory, kCopyInProgress, directory, name.c_str()));
  if (!copied.ok()) unlinkat(directory, kCopyInProgress, 0);
  TRY(copied);
  return overlay_->data->Child(name);
}

Result<> OverlayNode::CopyUpAlone(Purpose purpose) {
  const InodeRecord record = TRY(RecordOfLower(purpose));
  HostFilePtr data = is_regular() ? TRY(CopyData(record.id, purpose)) : nullptr;
  LayerEdit edit{{{record}}};
  bool named = lower_name_;
  if (named) {
    if (!is_mount_root()) edit.entries.push_back({Cast(*parent()).upper_->id, name(), record.id});
    if (!is_directory()) CoverLowerName(edit, record.id);
  } else if (const JoinedFile* joined = layer().FindJoined(lower_->id())) {
    named = joined->lower_names > 0;  // Still, by its other links.
    edit.joins.emplace_back(lower_->id(), JoinedFile{joined->lower_names, record.id});
  }
  Result<> done = data && (pinned_ || !named) ? data->Pin() : Ok{};
  if (done.ok() && named) done = layer().Commit(edit);
  if (data && (!done.ok() || !named)) unlinkat(layer().data_directory(), data->name().c_str(), 0);
  TRY(done);

  upper_ = named ? layer().Find(record.id) : Unstored(record);
  data_ = std::move(data);
  lower_name_ = false;
  if (is_regular()) overlay_->host.copied().push_back(lower_->id());
  return Ok{};
}

void OverlayNode::CoverLowerName(LayerEdit& edit, InodeId copy) {
  if (!lower_name_) {
    // A merged directory was given no base when it was copied up, as nothing of it was lost then.
    if (is_directory() && upper_->origin && layer().FindBase(upper_->origin->path) == nullptr) {
      edit.bases.push_back({upper_->origin->path, upper_->origin->stamp});
    }
    return;
  }
  const Stamp stamp = Stamp::Of(lower_->info());
  if (std::string path = lower_->Path(); layer().FindBase(path) == nullptr) {
    // Even where the copy keeps the host's new bytes, the guest may go on to replace them unread.
    const bool known = !is_regular() || overlay_->GuestHasSeen(stamp);
    edit.bases.push_back({std::move(path), known ? stamp : Stamp{}});
  }
  if (is_directory()) return;
  const JoinedFile* joined = layer().FindJoined(stamp.id);
  const uint32_t names = joined != nullptr ? joined->lower_names : lower_->info().stx_nlink;
  if (joined != nullptr || names > 1) {
    edit.joins.emplace_back(stamp.id, JoinedFile{std::max(names, 1U) - 1, copy});
  }
}

std::optional<InodeId> OverlayNode::Vacancy(const OverlayNode& child) {
  if (child.lower_name_) return kWhiteout;
  HostFile* lower = LowerDirectory();
  if (lower == nullptr || lower->Child(child.name()).Is(ENOENT)) return std::nullopt;
  return kWhiteout;
}

Result<> OverlayNode::CheckEmpty() {
  if (is_directory() && !TRY(List()).empty()) return Errno{ENOTEMPTY};
  return Ok{};
}

Result<> OverlayNode::Update(InodeRecord record) {
  if (upper_->stored) return layer().Commit({{{std::move(record)}}});
  static_cast<InodeRecord&>(*upper_) = std::move(record);
  return Ok{};
}

Result<OpenNode> OverlayNode::Create(const std::string& name, const NewFile& file) {
  if (!name.empty()) TRY(CopyUp(Purpose::kKeep));
  const Time now = Time::Now();
  const InodeRecord record{.id = layer().NewInodeId(),
                           .mode = file.mode,
                           .uid = file.uid,
                           .gid = file.gid,
                           .accessed = now,
                           .modified = now,
                           .changed = now,
                           .born = now,
                           .target = file.target,
                           .xattrs = file.acls,
                           .written = S_ISREG(file.mode)};
  if (S_ISREG(file.mode)) return CreateRegular(name, record, file.open_flags);
  TRY(layer().Commit(
      {{{record}}, {{upper_->id, name, record.id, S_ISDIR(file.mode) ? 1 : 0, now}}}));
  return OpenNode{std::make_shared<OverlayNode>(overlay_, layer().Find(record.id))};
}

Result<OpenNode> OverlayNode::CreateRegular(const std::string& name, const InodeRecord& record,
                                            int flags) {
  const int directory = layer().data_directory();
  const std::string data_name = Layer::DataName(record.id);
  OwnedFd fd = name.empty() ? TRY(OpenAt(directory, ".", flags | O_TMPFILE, 0600))
                            : TRY(OpenAt(directory, data_name, flags | O_CREAT | O_EXCL, 0600));
  const Result<struct statx> info = StatAt(fd.get());
  Result<> stored = info.ok() ? Result<>(Ok{}) : info.error();
  if (stored.ok() && !name.empty()) {
    stored = layer().Commit({{{record}}, {{upper_->id, name, record.id, 0, record.changed}}});
  }
  if (!stored.ok()) unlinkat(directory, data_name.c_str(), 0);
  TRY(stored);
  auto node = std::make_shared<OverlayNode>(
      overlay_, name.empty() ? Unstored(record) : layer().Find(record.id));
  node->data_ = std::make_shared<HostFile>(overlay_->host, overlay_->data, data_name, *info);
  node->linkable_ = name.empty();
  return OpenNode{std::move(node), std::move(fd)};
}

Result<> OverlayNode::Link(const std::string& name, Node& file) {
  OverlayNode& linked = Cast(file);
  TRY(CopyUp(Purpose::kKeep));
  TRY(linked.CopyUp(Purpose::kKeep));
  if (linked.upper_->names.size() >= kMaxHardLinks) return Errno{EMLINK};
  const bool revive = !linked.upper_->stored;
  if (revive && !linked.linkable_) return Errno{ENOENT};
  const int directory = layer().data_directory();
  const std::string data_name = Layer::DataName(linked.upper_->id);
  if (revive) {
    TRY(linked.data_->WithHandle([&](int handle) {
      return Succeeded(linkat(AT_FDCWD, Host::PathOf(handle).c_str(), directory, data_name.c_str(),
                              AT_SYMLINK_FOLLOW));
    }));
  }
  const Time now = Time::Now();
  const Result<> stored =
      layer().Commit({{{ChangedAt(*linked.upper_, now), revive ? linked.upper_ : nullptr}},
                      {{upper_->id, name, linked.upper_->id, 0, now}}});
  if (!stored.ok() && revive) unlinkat(directory, data_name.c_str(), 0);
  linked.linkable_ = false;
  return stored;
}

Result<> OverlayNode::Remove(Node& child) {
  OverlayNode& removed = Cast(child);
  TRY(removed.CheckEmpty());
  TRY(CopyUp(Purpose::kKeep));
  const Time now = Time::Now();
  const LayerInode* inode = removed.Upper();
  LayerEdit edit{.entries = {{upper_->id, child.name(), Vacancy(removed), -CountOf(&child), now}}};
  removed.CoverLowerName(edit, inode != nullptr ? inode->id : kWhiteout);
  TRY(layer().Commit(edit));
  removed.lower_name_ = false;
  // In memory only: a record that grows the layer could keep a full one from being emptied.
  if (removed.upper_) removed.upper_->changed = now;
  return Ok{};
}

Result<> OverlayNode::Rename(Node& child, Node& to, const std::string& name, Node* replaced,
                             bool exchange) {
  OverlayNode& source = Cast(child);
  OverlayNode& destination = Cast(to);
  OverlayNode* target = replaced != nullptr ? &Cast(*replaced) : nullptr;
  if (target != nullptr) TRY(exchange ? target->CopyUp(Purpose::kKeep) : target->CheckEmpty());
  TRY(CopyUp(Purpose::kKeep));
  TRY(destination.CopyUp(Purpose::kKeep));
  TRY(source.CopyUp(Purpose::kKeep));
  if (!source.upper_->stored || (exchange && !target->upper_->stored)) return Errno{ENOENT};

  const Time now = Time::Now();
  const int32_t arriving = CountOf(&source) - CountOf(target);
  LayerEdit edit{{{ChangedAt(*source.upper_, now)}},
                 {{destination.upper_->id, name, source.upper_->id, arriving, now},
                  {upper_->id, child.name(), exchange ? target->upper_->id : Vacancy(source),
                   exchange ? -arriving : -CountOf(&source), now}}};
  source.CoverLowerName(edit, source.upper_->id);
  if (target != nullptr) {
    const LayerInode* inode = target->Upper();
    target->CoverLowerName(edit, inode != nullptr ? inode->id : kWhiteout);
  }
  TRY(layer().Commit(edit));
  source.lower_name_ = false;
  if (target != nullptr) target->lower_name_ = false;
  return Ok{};
}

Result<> OverlayNode::Truncate(int64_t size) {
  TRY(PrepareToWrite(size == 0 ? Purpose::kOverwrite : Purpose::kWrite));
  return TRY(Data())->Truncate(size);
}

Result<> OverlayNode::Change(const AttributeChange& change) {
  TRY(CopyUp(Purpose::kKeep));
  const Time now = Time::Now();
  InodeRecord record = ChangedAt(*upper_, now);
  if (change.mode) record.mode = type() | *change.mode;
  record.uid = change.uid.value_or(record.uid);
  record.gid = change.gid.value_or(record.gid);
  if (!is_regular()) {
    SetTime(record.accessed, change.accessed, now);
    SetTime(record.modified, change.modified, now);
  } else if (change.sets_times()) {
    const std::array times = {change.accessed, change.modified};
    TRY(TRY(Data())->WithHandle(
        [&](int handle) { return Succeeded(utimensat(handle, "", times.data(), AT_EMPTY_PATH)); }));
    data_->Touch();
  }
  return Update(std::move(record));
}

Result<> OverlayNode::SetXattr(const std::string& name, const std::optional<std::string>& value) {
  TRY(CopyUp(Purpose::kKeep));
  InodeRecord record = ChangedAt(*upper_, Time::Now());
  record.xattrs.erase(name);
  if (value) record.xattrs.emplace(name, *value);
  size_t total = 0;
  for (const auto& [key, bytes] : record.xattrs) total += key.size() + 1 + bytes.size();
  if (total > XATTR_LIST_MAX) return Errno{ENOSPC};
  return Update(std::move(record));
}

}  // namespace picket::fs

// The nodes of fs/overlay.h.
//
// A node is at first either a lower file or a layer inode. A lower one is copied up at its first
// change, and keeps the host's device and inode numbers. A lower file with hard links shows the
// copy made through any of its names.
#pragma once

#include <memory>

#include "absl/container/flat_hash_map.h"
#include "fs/host_file.h"
#include "fs/layer.h"
#include "fs/node.h"

namespace picket::fs {

// What the nodes of one overlay share.
struct Overlay {
  Host& host;
  std::unique_ptr<Layer> layer;
  HostFilePtr lower;
  HostFilePtr data;
  uint64_t device = 0;

  // The guest has seen a lower file if it is older than this run, or if it read this version.
  Time started;
  absl::flat_hash_map<FileId, Stamp> versions_read;

  FileKey KeyOf(const InodeRecord& inode) const;
  void NoteRead(const Stamp& lower_file);
  bool GuestHasSeen(const Stamp& lower_file) const;
};

class OverlayNode final : public Node {
 public:
  OverlayNode(std::shared_ptr<Overlay> overlay, HostFilePtr lower);
  OverlayNode(std::shared_ptr<Overlay> overlay, std::shared_ptr<LayerInode> upper);

  // Reading, in overlay.cc.
  bool IsSteady() override;
  bool IsCurrent() override;
  Result<Attributes> Stat() override;
  Result<Attributes> StatRecent() override;
  Result<struct statfs> StatFs() override { return overlay_->data->StatFs(); }
  Result<NodePtr> Lookup(std::string_view name) override;
  Result<std::vector<DirectoryEntry>> List() override;
  Result<std::string> ReadLink() override;
  Result<OwnedFd> Open(int flags) override;
  HostFile* Backing() override;
  Result<> Pin() override;
  Result<bool> PrepareToLock(const FileId& id) override;
  Result<std::vector<OwnedFd>> MetadataToSync() override { return layer().TakeUnsynced(); }
  bool KeepsAcls() const override { return true; }
  Result<std::vector<std::string>> ListXattrs() override;
  Result<std::string> GetXattr(const std::string& name) override;
  HostFile* EventSource() override;
  bool ShowsEvent(std::string_view name) override;
  HostFile* DataDirectory() override { return overlay_->data.get(); }
  std::optional<DataFileNames> NamesOfDataFile(std::string_view name) override;

  // Writing, in overlay_changes.cc.
  Result<OpenNode> Create(const std::string& name, const NewFile& file) override;
  Result<> Link(const std::string& name, Node& file) override;
  Result<> Remove(Node& child) override;
  Result<> Rename(Node& child, Node& to, const std::string& name, Node* replaced,
                  bool exchange) override;
  Result<> Truncate(int64_t size) override;
  Result<> Change(const AttributeChange& change) override;
  Result<> SetXattr(const std::string& name, const std::optional<std::string>& value) override;

 private:
  enum class Purpose : uint8_t { kKeep, kWrite, kOverwrite };

  static OverlayNode& Cast(Node& node) { return static_cast<OverlayNode&>(node); }  // Same mount.
  Layer& layer() const { return *overlay_->layer; }
  // The layer's inode, or null while this is a lower file.
  LayerInode* Upper();
  // The lower directory that shows through this one, or null.
  HostFile* LowerDirectory();
  Result<HostFile*> Data();
  Attributes LowerAttributes();
  Attributes UpperAttributes() const;

  // Gives this node an inode in the layer, and first its ancestors.
  Result<> CopyUp(Purpose purpose);
  Result<> PrepareToWrite(Purpose purpose);
  Result<> CopyUpAlone(Purpose purpose);
  Result<InodeRecord> RecordOfLower(Purpose purpose);
  Result<HostFilePtr> CopyData(InodeId id, Purpose purpose);
  // Adds what it takes for this node's name to stop being the lower tree's.
  void CoverLowerName(LayerEdit& edit, InodeId copy);
  // The entry that leaves `child`'s name empty.
  std::optional<InodeId> Vacancy(const OverlayNode& child);
  Result<> CheckEmpty();
  Result<OpenNode> CreateRegular(const std::string& name, const InodeRecord& record, int flags);
  Result<> Update(InodeRecord record);

  std::shared_ptr<Overlay> overlay_;
  std::shared_ptr<LayerInode> upper_;
  HostFilePtr lower_;
  HostFilePtr data_;
  bool lower_name_ = false;  // No entry of the layer leads here.
  bool pinned_ = false;
  bool linkable_ = false;  // An O_TMPFILE that has not had a name yet.
};

}  // namespace picket::fs

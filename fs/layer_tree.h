// What a layer holds in memory, and the rules for changing it. Makes no system calls.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "base/result.h"
#include "fs/layer.h"

namespace picket::fs {

class LayerTree {
 public:
  explicit LayerTree(const LayerLimits& limits) : limits_(limits) {}

  // All that Apply relies on: well-formed steps, within the limits.
  Result<> CheckSteps(const LayerEdit& edit) const;
  // That the directories would still form a tree. Takes time in their depth, so a replay calls
  // IsTree once instead. CheckSteps comes first.
  Result<> CheckMoves(const LayerEdit& edit) const;
  bool IsTree() const;

  // Returns the regular files that were dropped.
  std::vector<InodeId> Apply(const LayerEdit& edit);
  // Emits edits of moderate size that build this tree from nothing.
  Result<> Snapshot(absl::FunctionRef<Result<>(const LayerEdit&)> emit) const;

  std::shared_ptr<LayerInode> Find(InodeId id) const;
  const absl::flat_hash_map<std::string, Stamp>& bases() const { return bases_; }
  const absl::flat_hash_map<FileId, JoinedFile>& joins() const { return joins_; }
  InodeId NewId() { return ++last_id_; }
  size_t memory() const { return memory_; }

 private:
  LayerInode* Get(InodeId id) const;
  Result<> CheckRoom(const LayerEdit& edit) const;

  void Put(const LayerEdit::Put& put);
  void SetEntry(const LayerEdit::SetEntry& step);
  void SetBase(const LayerEdit::SetBase& step);
  void SetJoin(const FileId& id, const JoinedFile& file);
  void ForgetJoin(const FileId& id);
  void ReleaseEntry(InodeId directory, const std::string& name, InodeId inode);
  bool IsHeld(const LayerInode& inode) const;
  void Drop(LayerInode& inode);

  LayerLimits limits_;
  absl::flat_hash_map<InodeId, std::shared_ptr<LayerInode>> inodes_;
  absl::flat_hash_map<std::string, Stamp> bases_;
  absl::flat_hash_map<FileId, JoinedFile> joins_;
  absl::flat_hash_map<InodeId, FileId> join_of_;  // The inverse of joins_.
  std::vector<InodeId> loose_;                    // During Apply: what may have to be dropped.
  InodeId last_id_ = kRootInode;
  size_t entries_ = 0;
  size_t memory_ = 0;  // An estimate.
};

}  // namespace picket::fs

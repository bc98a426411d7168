#include "fs/view.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <climits>

#include "base/strings.h"

namespace picket::fs {

View::View(Host& host, OwnedFd scratch, NodePtr root, const MountOptions& options)
    : host_(host), scratch_(std::move(scratch)), watches_(host) {
  Attach(nullptr, "", std::move(root), options);
}

void View::Attach(const NodePtr& directory, const std::string& name, NodePtr root,
                  const MountOptions& options) {
  root->mount_ = &mounts_.emplace_back(Mount{options, static_cast<int>(mounts_.size()) + 1, root});
  if (!directory) return;
  if (const auto covered = directory->children_.find(name); covered != directory->children_.end()) {
    Removed(*covered->second);
  }
  root->Place(directory, name);
  directory->mounted_[name] = std::move(root);
  MarkWay(*directory);
}

void View::MakeReadOnly(const NodePtr& node) {
  if (!node->is_mount_root()) {
    Attach(node->parent_, node->name_, node, node->mount());
    node->SetRemoved(false);
    for (std::vector<Node*> known = {node.get()}; !known.empty();) {
      Node* below = known.back();
      known.pop_back();
      below->mount_ = node->mount_;
      for (const auto& [name, child] : below->children_) known.push_back(child);
    }
  }
  const_cast<Mount*>(node->mount_)->read_only = true;  // It is in mounts_.
}

void View::MarkWay(Node& node) {
  for (Node* at = &node; at->parent_ && !at->is_mount_root(); at = at->parent_.get()) {
    at->parent_->towards_mounts_[at->name_] = at->shared_from_this();
  }
}

void View::UnmarkWay(Node& node) {
  for (Node* at = &node; at->parent_ && !at->is_mount_root(); at = at->parent_.get()) {
    at->parent_->towards_mounts_.erase(at->name_);
    if (at->parent_->has_mounts()) break;
  }
}

Result<NodePtr> View::Child(const NodePtr& directory, std::string_view name) {
  if (const auto mounted = directory->mounted_.find(name); mounted != directory->mounted_.end()) {
    return mounted->second;
  }
  if (const auto known = directory->children_.find(name); known != directory->children_.end()) {
    Node& child = *known->second;
    if (child.IsCurrent()) return child.shared_from_this();
    Removed(child);
  }
  if (name.size() > NAME_MAX) return Errno{ENAMETOOLONG};
  Result<NodePtr> found = directory->Lookup(name);
  if (found.Is(ESTALE) && directory->removed_) return Errno{ENOENT};
  NodePtr child = TRY(std::move(found));
  Added(directory, std::string(name), child);
  return child;
}

Result<std::vector<DirectoryEntry>> View::List(Node& directory) {
  std::vector<DirectoryEntry> entries = TRY(directory.List());
  if (directory.mounted_.empty()) return entries;
  std::erase_if(entries,
                [&](const auto& entry) { return directory.mounted_.contains(entry.name); });
  for (const auto& [name, root] : directory.mounted_) {
    const uint64_t inode = TRY(root->StatRecent()).inode;
    entries.push_back({name, inode, static_cast<uint8_t>(IFTODT(root->type()))});
  }
  return entries;
}

void View::WillChange(std::initializer_list<Node*> nodes) {
  watches_.Flush();
  for (Node* node : nodes) {
    if (node != nullptr && on_changing) on_changing(*node);
  }
}

void View::Added(const NodePtr& directory, const std::string& name, const NodePtr& node) {
  node->mount_ = directory->mount_;
  node->SetRemoved(true);
  if (name.empty()) {
    const Result<Attributes> attributes = node->Stat();
    return node->Place(directory, Cat("#", attributes.ok() ? attributes->inode : 0));
  }
  Moved(*node, directory, name);
  if (!node->is_directory() && !node->is_symlink()) return;
  // A process's directory is large, and is not asked for again once the process has gone.
  constexpr size_t kSlotsForProc = 64;
  node->cache_slot_ = cache_next_++ % (node->mount().type == "proc" ? kSlotsForProc : kCachedNodes);
  if (cache_.size() < kCachedNodes) cache_.emplace_back();
  cache_[node->cache_slot_] = node;
}

void View::Removed(Node& node) {
  if (!node.removed_) node.parent_->children_.erase(node.name_);
  node.SetRemoved(true);
  // Last, since it may be all that holds the node.
  if (node.cache_slot_ < cache_.size() && cache_[node.cache_slot_].get() == &node) {
    cache_[node.cache_slot_] = nullptr;
  }
}

void View::Moved(Node& node, NodePtr directory, std::string name) {
  if (node.has_mounts()) UnmarkWay(node);
  if (!node.removed_) node.parent_->children_.erase(node.name_);
  if (const auto old = directory->children_.find(name); old != directory->children_.end()) {
    Removed(*old->second);
  }
  directory->children_.emplace(name, &node);
  node.Place(std::move(directory), std::move(name));
  node.SetRemoved(false);

  const auto former = node.parent_->towards_mounts_.find(node.name_);
  if (former != node.parent_->towards_mounts_.end() && node.is_directory()) {
    // Copied, since the guest may still be in the former one.
    const Node& bequeather = *former->second;
    node.towards_mounts_.insert(bequeather.towards_mounts_.begin(),
                                bequeather.towards_mounts_.end());
    node.mounted_.insert(bequeather.mounted_.begin(), bequeather.mounted_.end());
    for (const auto& [mount_name, root] : node.mounted_)
      root->Place(node.shared_from_this(), mount_name);
  }
  if (node.has_mounts()) MarkWay(node);
}

Result<OwnedFd> View::FifoHandle(Node& fifo) {
  if (OwnedFd own = TRY(fifo.Open(O_PATH)); own.valid()) return own;
  if (!fifo.private_fifo_) {
    const FileKey key = TRY(fifo.Stat()).key();
    absl::erase_if(fifos_, [](const auto& entry) { return entry.second.expired(); });
    if (!fifos_.contains(key)) {
      TRY(Succeeded(mknodat(scratch_.get(), "fifo", S_IFIFO | 0600, 0)));
      Result<OwnedFd> handle = OpenAt(scratch_.get(), "fifo", O_PATH);
      unlinkat(scratch_.get(), "fifo", 0);
      fifo.private_fifo_ = std::make_shared<OwnedFd>(TRY(std::move(handle)));
      fifos_[key] = fifo.private_fifo_;
    }
    fifo.private_fifo_ = fifos_[key].lock();
  }
  return Duplicate(fifo.private_fifo_->get());
}

std::shared_ptr<void> View::MarkRunning(FileKey file) {
  ++running_[file];
  return {nullptr, [this, file](void*) {
            if (--running_[file] == 0) running_.erase(file);
          }};
}

}  // namespace picket::fs

// The guest's file system view: a tree of nodes, joined at mounts.
//
// Nothing here or in the rest of fs/ is thread-safe, and nothing waits for the guest.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fs/host_file.h"
#include "fs/node.h"
#include "fs/watches.h"

namespace picket::fs {

// Lives as long as the process: mounts and their parents hold each other.
class View {
 public:
  // How many directories and symlinks are remembered beyond those in use.
  static constexpr size_t kCachedNodes = 16384;

  // `scratch` is a private directory that the guest cannot name.
  View(Host& host, OwnedFd scratch, NodePtr root, const MountOptions& options);

  Host& host() { return host_; }
  Watches& watches() { return watches_; }
  const NodePtr& root() const { return mounts_.front().root; }
  const std::list<Mount>& mounts() const { return mounts_; }

  // Shows `root` as `name` in `directory`, whether or not there is such a name.
  void Attach(const NodePtr& directory, const std::string& name, NodePtr root,
              const MountOptions& options);

  // Makes `node` the root of a read-only mount. The mounts beneath it stay as they are.
  void MakeReadOnly(const NodePtr& node);

  // These see mounts, and check no permissions.
  Result<NodePtr> Child(const NodePtr& directory, std::string_view name);
  static Result<std::vector<DirectoryEntry>> List(Node& directory);

  // Comes before each change, with the files and directories whose attributes or names it touches.
  // Some may be null.
  void WillChange(std::initializer_list<Node*> nodes);
  std::function<void(Node&)> on_changing;

  // Keep the tree in step with a change that a file system has made. An empty name adds a file
  // that has none.
  void Added(const NodePtr& directory, const std::string& name, const NodePtr& node);
  void Removed(Node& node);
  void Moved(Node& node, NodePtr directory, std::string name);

  // An O_PATH handle of the host FIFO that stands for a FIFO of the view.
  Result<OwnedFd> FifoHandle(Node& fifo);

  // While a token is held, the file is a running program and cannot be written.
  std::shared_ptr<void> MarkRunning(FileKey file);
  bool IsRunning(FileKey file) const { return running_.contains(file); }

 private:
  // Keep Node::towards_mounts_ true for the ancestors of `node`.
  static void MarkWay(Node& node);
  static void UnmarkWay(Node& node);

  Host& host_;
  OwnedFd scratch_;
  Watches watches_;
  std::list<Mount> mounts_;
  std::vector<NodePtr> cache_;  // A ring.
  size_t cache_next_ = 0;
  absl::flat_hash_map<FileKey, std::weak_ptr<OwnedFd>> fifos_;
  absl::flat_hash_map<FileKey, int> running_;
};

}  // namespace picket::fs

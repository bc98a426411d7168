// One name in the view, and the file behind it.
//
// A node knows how its file system does things. Whether the caller may is decided before, in
// fs/operations.h and fs/open.h, so the methods here check neither permissions nor arguments.
#pragma once

#include <sys/statfs.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"
#include "base/result.h"
#include "fs/attributes.h"

namespace picket::fs {

class HostFile;
class Node;
using NodePtr = std::shared_ptr<Node>;

struct MountOptions {
  std::string type;  // As /proc/mounts names it.
  bool read_only = false;
  bool public_only = false;  // Grants no more than the mode bits for "others" do.
  bool protect = false;      // Refuses changes to policy's protected paths.
  bool hidden = false;       // Left out of /proc/mounts: it stands in for a plain name.
  bool no_exec = false;
  bool no_set_id = true;
  bool no_devices = false;  // For /proc/mounts: it is the host's mount that refuses them.
  std::string parameters;   // For /proc/mounts too. Each follows a comma.
};

struct Mount : MountOptions {
  int id = 0;
  NodePtr root;
};

// A file to be made.
struct NewFile {
  mode_t mode = 0;
  uid_t uid = 0;
  gid_t gid = 0;
  std::string target;                                    // Of a symlink.
  int open_flags = 0;                                    // Of a regular file.
  std::map<std::string, std::string, std::less<>> acls;  // That it inherits, by attribute.
};

struct OpenNode {
  NodePtr node;
  OwnedFd fd;
};

// Where an event on a layer's data file belongs.
struct DataFileNames {
  FileKey file;
  std::vector<std::pair<FileKey, std::string>> entries;
};

// Not thread-safe. A node holds its parent; while it lives, it is the only node of its name.
class Node : public std::enable_shared_from_this<Node> {
 public:
  explicit Node(mode_t type) : type_(type & S_IFMT) {}
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  virtual ~Node();

  mode_t type() const { return type_; }
  bool is_directory() const { return type_ == S_IFDIR; }
  bool is_symlink() const { return type_ == S_IFLNK; }
  bool is_regular() const { return type_ == S_IFREG; }

  // Null for the view's root, and for a file in no file system, such as a pipe.
  const NodePtr& parent() const { return parent_; }
  const std::string& name() const { return name_; }
  const Mount& mount() const;
  bool is_mount_root() const { return mount().root.get() == this; }
  bool has_mounts() const { return !mounted_.empty() || !towards_mounts_.empty(); }
  // Its name has gone, or leads elsewhere now.
  bool removed() const { return removed_; }
  // One descriptor can keep a whole chain of them alive.
  static bool TooManyRemovedDirectories();
  // From `top`, which is left out, or from the view's root. Each name follows a slash.
  std::string PathFrom(const Node* top) const;
  // What /proc calls it.
  virtual std::string DisplayPath() const;

  // A number, never 0, that no other node has or will have.
  uint64_t Serial();
  // Whether it changes only by the view's operations, by writes to it, or with the times of its
  // EventSource. Only then may what is known of it be kept.
  virtual bool IsSteady() { return false; }

  // Whether the name that this node was looked up by still leads to it.
  virtual bool IsCurrent() { return true; }
  virtual Result<Attributes> Stat() = 0;
  // Enough to check permissions with, and perhaps a few milliseconds old.
  virtual Result<Attributes> StatRecent() { return Stat(); }
  virtual Result<struct statfs> StatFs() = 0;

  virtual Result<NodePtr> Lookup(std::string_view name);
  virtual Result<std::vector<DirectoryEntry>> List();
  virtual Result<std::string> ReadLink() { return Errno{EINVAL}; }
  // For a symlink that leads straight to a file, as /proc's do: that file. Otherwise null.
  virtual Result<NodePtr> Jump() { return NodePtr(); }

  // Opens a regular file or a device. For a FIFO, returns an O_PATH handle of it, or no descriptor
  // if the sandbox must keep a FIFO of its own.
  virtual Result<OwnedFd> Open(int flags);
  // Sets a regular file's size, without opening it.
  virtual Result<> Truncate(int64_t size);
  // The guest seeks its descriptor, a copy of which is `fd`, to the start.
  virtual Result<> Rewind(int fd);

  // The host file that Open opens, if there is one.
  virtual HostFile* Backing() { return nullptr; }
  // Keeps the file within reach even when its name has gone.
  virtual Result<> Pin();
  // Makes Open open a file that only this sandbox can lock, unless locks are meant to be shared
  // with the host. Returns whether `id` is that file.
  virtual Result<bool> PrepareToLock(const FileId& id);
  // The descriptors to fsync, beside that of the file's content.
  virtual Result<std::vector<OwnedFd>> MetadataToSync() { return std::vector<OwnedFd>(); }

  // With an empty name, makes an O_TMPFILE. Only a regular file comes back open.
  virtual Result<OpenNode> Create(const std::string& name, const NewFile& file);
  virtual Result<> Link(const std::string& name, Node& file);
  virtual Result<> Remove(Node& child);
  // `replaced` is null if the new name is free.
  virtual Result<> Rename(Node& child, Node& to, const std::string& name, Node* replaced,
                          bool exchange);
  virtual Result<> Change(const AttributeChange& change);

  // Names are of the "user." namespace or, if it KeepsAcls, those of fs/acl.h. No value means
  // removal.
  virtual bool KeepsAcls() const { return false; }
  virtual Result<std::vector<std::string>> ListXattrs() { return std::vector<std::string>(); }
  virtual Result<std::string> GetXattr(const std::string& name);
  virtual Result<> SetXattr(const std::string& name, const std::optional<std::string>& value);

  // For fs/watches.h. The host file whose events are this node's, if any:
  virtual HostFile* EventSource() { return nullptr; }
  // Whether its event about `name` (empty: about itself) is:
  virtual bool ShowsEvent(std::string_view name);
  // Whether those events cover the changes that the guest makes, too:
  virtual bool HostReportsChanges() const { return false; }
  // The host directory in which reads and writes of this file system's files raise events:
  virtual HostFile* DataDirectory() { return nullptr; }
  virtual std::optional<DataFileNames> NamesOfDataFile(std::string_view name);

 private:
  friend class View;

  void SetRemoved(bool removed);

  void Place(NodePtr parent, std::string name);

  mode_t type_;
  NodePtr parent_;
  std::string name_;
  const Mount* mount_ = nullptr;
  bool removed_ = false;  // Set by SetRemoved.
  uint64_t serial_ = 0;
  size_t cache_slot_ = 0;  // In the view's cache, if that still holds this node.
  std::map<std::string, Node*, std::less<>> children_;  // Those alive; each takes itself out.
  std::map<std::string, NodePtr, std::less<>> mounted_;
  // Subdirectories with mounts beneath them. One that the host has taken away stays here, and
  // leaves its mounts to the next directory of that name.
  std::map<std::string, NodePtr, std::less<>> towards_mounts_;
  std::shared_ptr<OwnedFd> private_fifo_;
};

}  // namespace picket::fs

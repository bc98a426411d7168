// Files that exist nowhere but in the sentry: the makings of /proc, /sys and /dev.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "fs/host_file.h"
#include "fs/node.h"

namespace picket::fs {

// A file system of such files.
struct SyntheticFs {
  Host& host;
  uint64_t device = 0;
  int64_t magic = 0;
  bool steady = false;  // See Node::IsSteady.
  Time made = Time::Now();
};

// Its inode number is a hash of its path, so it is the same at every look-up.
class SyntheticNode : public Node {
 public:
  // `fs` outlives the node.
  SyntheticNode(const SyntheticFs& fs, mode_t mode) : Node(mode), fs_(fs), mode_(mode) {}

  // Otherwise it is root's.
  void SetOwner(std::function<std::pair<uid_t, gid_t>()> owner) { owner_ = std::move(owner); }
  // The node is looked up anew once this is false.
  void SetCondition(std::function<bool()> exists) { exists_ = std::move(exists); }

  bool IsSteady() override { return fs_.steady; }
  bool IsCurrent() override { return !exists_ || exists_(); }
  Result<Attributes> Stat() override;
  Result<struct statfs> StatFs() override;

 protected:
  const SyntheticFs& fs() const { return fs_; }
  uint64_t InodeOfChild(std::string_view name);

 private:
  uint64_t Inode();

  const SyntheticFs& fs_;
  mode_t mode_;
  std::function<std::pair<uid_t, gid_t>()> owner_;
  uint64_t inode_ = 0;
  std::function<bool()> exists_;
};

using SyntheticPtr = std::shared_ptr<SyntheticNode>;

// Read-only. Its text is made at each open, and again when the guest seeks to the start.
class GeneratedFile final : public SyntheticNode {
 public:
  using Generator = std::function<Result<std::string>()>;

  GeneratedFile(const SyntheticFs& fs, Generator generate, mode_t permissions = 0444)
      : SyntheticNode(fs, S_IFREG | permissions), generate_(std::move(generate)) {}
  // One whose text never changes, and which therefore knows its size.
  GeneratedFile(const SyntheticFs& fs, const std::string& text, mode_t permissions);

  Result<Attributes> Stat() override;
  Result<OwnedFd> Open(int flags) override;
  Result<> Rewind(int fd) override;

 private:
  Generator generate_;
  size_t size_ = 0;
};

class GeneratedSymlink final : public SyntheticNode {
 public:
  GeneratedSymlink(const SyntheticFs& fs, GeneratedFile::Generator target)
      : SyntheticNode(fs, S_IFLNK | 0777), target_(std::move(target)) {}
  GeneratedSymlink(const SyntheticFs& fs, const std::string& target)
      : GeneratedSymlink(fs, [target]() -> Result<std::string> { return target; }) {}

  Result<Attributes> Stat() override;
  Result<std::string> ReadLink() override { return target_(); }

 private:
  GeneratedFile::Generator target_;
};

// A character device of the host's, with a mode and owner of its own.
class DeviceNode final : public SyntheticNode {
 public:
  DeviceNode(const SyntheticFs& fs, HostFilePtr device, mode_t permissions)
      : SyntheticNode(fs, S_IFCHR | permissions), device_(std::move(device)) {}

  Result<Attributes> Stat() override;
  Result<OwnedFd> Open(int flags) override { return device_->Open(flags); }

 private:
  HostFilePtr device_;
};

// Holds what is added to it, and makes each child when it is looked up.
class SyntheticDirectory : public SyntheticNode {
 public:
  using Factory = std::function<Result<SyntheticPtr>()>;

  explicit SyntheticDirectory(const SyntheticFs& fs, mode_t permissions = 0555)
      : SyntheticNode(fs, S_IFDIR | permissions) {}

  // `path` may have slashes; the directories on the way are made.
  void Add(std::string_view path, mode_t type, Factory make);
  void AddFile(std::string_view path, GeneratedFile::Generator generate);
  void AddText(std::string_view path, std::string text);
  void AddSymlink(std::string_view path, std::string target);
  void AddDirectory(std::string_view path);

  Result<NodePtr> Lookup(std::string_view name) override;
  Result<std::vector<DirectoryEntry>> List() override;

 private:
  struct Entry {
    mode_t type;
    Factory make;
  };

  std::map<std::string, Entry, std::less<>> entries_;  // By path.
};

}  // namespace picket::fs

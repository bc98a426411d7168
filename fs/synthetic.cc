#include "fs/synthetic.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <climits>

#include "absl/hash/hash.h"

namespace picket::fs {
namespace {

uint64_t InodeOfPath(const std::string& path) {
  return (absl::Hash<std::string>()(path) >> 16) + 2;  // Exact as a JavaScript number.
}

}  // namespace

uint64_t SyntheticNode::Inode() {
  if (inode_ == 0) inode_ = InodeOfPath(PathFrom(nullptr));
  return inode_;
}

uint64_t SyntheticNode::InodeOfChild(std::string_view name) {
  return InodeOfPath(PathFrom(nullptr).append("/").append(name));
}

Result<Attributes> SyntheticNode::Stat() {
  const auto [uid, gid] = owner_ ? owner_() : std::pair<uid_t, gid_t>();
  // A directory's link count of 1 says that it does not count its subdirectories.
  return Attributes{.mode = mode_,
                    .uid = uid,
                    .gid = gid,
                    .device = fs_.device,
                    .inode = Inode(),
                    .block_size = 1024,
                    .accessed = fs_.made,
                    .modified = fs_.made,
                    .changed = fs_.made};
}

Result<struct statfs> SyntheticNode::StatFs() {
  struct statfs info {};
  info.f_type = fs_.magic;
  info.f_bsize = info.f_frsize = 4096;
  info.f_namelen = NAME_MAX;
  return info;
}

GeneratedFile::GeneratedFile(const SyntheticFs& fs, const std::string& text, mode_t permissions)
    : GeneratedFile(
          fs, [text]() -> Result<std::string> { return text; }, permissions) {
  size_ = text.size();
}

Result<Attributes> GeneratedFile::Stat() {
  Attributes attributes = TRY(SyntheticNode::Stat());
  attributes.size = size_;
  return attributes;
}

Result<OwnedFd> GeneratedFile::Open(int flags) {
  if ((flags & O_ACCMODE) != O_RDONLY) return Errno{EACCES};
  const OwnedFd file = TRY(MemoryFile(TRY(generate_())));
  return fs().host.Reopen(file.get(), flags & O_NONBLOCK);
}

Result<> GeneratedFile::Rewind(int fd) {
  const std::string text = TRY(generate_());
  return WriteAll(TRY(fs().host.Reopen(fd, O_WRONLY | O_TRUNC)).get(), text);
}

Result<Attributes> GeneratedSymlink::Stat() {
  Attributes attributes = TRY(SyntheticNode::Stat());
  if (const Result<std::string> target = target_(); target.ok()) attributes.size = target->size();
  return attributes;
}

Result<Attributes> DeviceNode::Stat() {
  Attributes attributes = TRY(SyntheticNode::Stat());
  attributes.special_device = Attributes::Of(device_->info()).special_device;
  return attributes;
}

void SyntheticDirectory::Add(std::string_view path, mode_t type, Factory make) {
  entries_[std::string(path)] = {type, std::move(make)};
  if (const size_t slash = path.find('/'); slash != std::string_view::npos) {
    entries_[std::string(path.substr(0, slash))] = {S_IFDIR};
  }
}

void SyntheticDirectory::AddFile(std::string_view path, GeneratedFile::Generator generate) {
  Add(path, S_IFREG, [&fs = fs(), generate = std::move(generate)]() -> Result<SyntheticPtr> {
    return SyntheticPtr(std::make_shared<GeneratedFile>(fs, generate));
  });
}

void SyntheticDirectory::AddText(std::string_view path, std::string text) {
  AddFile(path, [text = std::move(text)]() -> Result<std::string> { return text; });
}

void SyntheticDirectory::AddSymlink(std::string_view path, std::string target) {
  Add(path, S_IFLNK, [&fs = fs(), target = std::move(target)]() -> Result<SyntheticPtr> {
    return SyntheticPtr(std::make_shared<GeneratedSymlink>(fs, target));
  });
}

void SyntheticDirectory::AddDirectory(std::string_view path) { Add(path, S_IFDIR, nullptr); }

Result<NodePtr> SyntheticDirectory::Lookup(std::string_view name) {
  const auto found = entries_.find(name);
  if (found == entries_.end()) return Errno{ENOENT};
  if (found->second.make) return NodePtr(TRY(found->second.make()));

  auto directory = std::make_shared<SyntheticDirectory>(fs());
  const std::string prefix = std::string(name) + "/";
  for (auto below = entries_.lower_bound(prefix);
       below != entries_.end() && below->first.starts_with(prefix); ++below) {
    directory->Add(below->first.substr(prefix.size()), below->second.type, below->second.make);
  }
  return NodePtr(std::move(directory));
}

Result<std::vector<DirectoryEntry>> SyntheticDirectory::List() {
  std::vector<DirectoryEntry> listed;
  for (const auto& [path, entry] : entries_) {
    if (path.find('/') != std::string::npos) continue;
    listed.push_back({path, InodeOfChild(path), static_cast<uint8_t>(IFTODT(entry.type))});
  }
  return listed;
}

}  // namespace picket::fs

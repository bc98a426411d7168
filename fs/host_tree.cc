#include "fs/host_tree.h"

#include <fcntl.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <cstdio>

#include "absl/container/flat_hash_map.h"

namespace picket::fs {
namespace {

constexpr mode_t kSetIdBits = S_ISUID | S_ISGID;

// A version of a read-only file, copied to be locked.
struct LockCopy {
  Stamp original;
  HostFilePtr file;
};

struct Tree {
  Host& host;
  bool writable = false;
  int copies = -1;
  bool keeps_set_id = false;
  absl::flat_hash_map<FileId, std::weak_ptr<LockCopy>> lock_copies;
};

class HostNode final : public Node {
 public:
  HostNode(std::shared_ptr<Tree> tree, HostFilePtr file)
      : Node(file->type()), tree_(std::move(tree)), file_(std::move(file)) {}

  bool IsSteady() override { return file_->local(); }
  bool IsCurrent() override { return file_->StillNamed() && !CopyIsOutdated(); }

  Result<Attributes> Stat() override {
    file_->Refresh();
    return file_->GuestAttributes();
  }

  Result<Attributes> StatRecent() override {
    if (!file_->StillNamed()) file_->Refresh();
    return file_->GuestAttributes();
  }

  Result<struct statfs> StatFs() override { return file_->StatFs(); }
  Result<NodePtr> Lookup(std::string_view name) override { return Wrap(TRY(file_->Child(name))); }
  Result<std::vector<DirectoryEntry>> List() override { return file_->List(); }
  Result<std::string> ReadLink() override { return file_->ReadLink(); }
  HostFile* Backing() override { return copy_ ? copy_->file.get() : file_.get(); }
  HostFile* EventSource() override { return file_.get(); }
  bool HostReportsChanges() const override { return true; }

  Result<OwnedFd> Open(int flags) override {
    if (type() == S_IFIFO && !tree_->writable) return OwnedFd();
    // The kernel would drop them at a write, but not at one through a mapping.
    const mode_t mode = file_->info().stx_mode;
    if (is_regular() && (flags & O_ACCMODE) != O_RDONLY && (mode & kSetIdBits) != 0 &&
        !tree_->keeps_set_id) {
      TRY(Change({.mode = mode & 07777}));
    }
    return Backing()->Open(flags);
  }

  Result<> Truncate(int64_t size) override { return file_->Truncate(size); }

  Result<bool> PrepareToLock(const FileId& id) override {
    if (tree_->writable || type() == S_IFIFO) return true;
    if (!is_regular()) return Errno{ENOLCK};
    if (!copy_) copy_ = TRY(FindOrMakeCopy());
    if (id == copy_->file->id()) return true;
    tree_->host.copied().push_back(id);
    return false;
  }

  Result<std::vector<OwnedFd>> MetadataToSync() override {
    std::vector<OwnedFd> fds;
    if (is_directory() && tree_->writable) fds.push_back(TRY(file_->Open(O_RDONLY | O_DIRECTORY)));
    return fds;
  }

  Result<OpenNode> Create(const std::string& name, const NewFile& file) override {
    OwnedFd fd = TRY(MakeOnHost(name, file));
    file_->Touch();
    HostFilePtr made =
        fd.valid() ? std::make_shared<HostFile>(tree_->host, file_, name.empty() ? "#" : name,
                                                TRY(StatAt(fd.get())))
                   : TRY(file_->Child(name));
    NodePtr node = Wrap(made);
    if (tree_->host.ids().identity &&
        (made->info().stx_uid != file.uid || made->info().stx_gid != file.gid)) {
      made->Lend(fd.get(), made->info());
      // A file system without owners refuses, and the file is still usable.
      node->Change({.uid = file.uid, .gid = file.gid}).IgnoreError();
      made->EndLoan();
    }
    // Only now that it has its owner.
    if (tree_->keeps_set_id && (file.mode & kSetIdBits & ~made->info().stx_mode) != 0) {
      made->Lend(fd.get(), made->info());
      node->Change({.mode = file.mode & 07777}).IgnoreError();
      made->EndLoan();
    }
    return OpenNode{std::move(node), std::move(fd)};
  }

  Result<> Link(const std::string& name, Node& file) override {
    HostFile& linked = *Cast(file).file_;
    TRY(linked.Changing([&](int handle) -> Result<> {
      return Succeeded(linkat(AT_FDCWD, Host::PathOf(handle).c_str(), TRY(file_->Handle()),
                              name.c_str(), AT_SYMLINK_FOLLOW));
    }));
    linked.Touch();
    file_->Touch();
    return Ok{};
  }

  Result<> Remove(Node& child) override {
    const int flags = child.is_directory() ? AT_REMOVEDIR : 0;
    TRY(Succeeded(unlinkat(TRY(file_->Handle()), child.name().c_str(), flags)));
    Changed(Cast(child));
    file_->Touch();
    return Ok{};
  }

  Result<> Rename(Node& child, Node& to, const std::string& name, Node* replaced,
                  bool exchange) override {
    const HostFilePtr& destination = Cast(to).file_;
    const auto rename = [&](unsigned flags) {
      const auto move = [&](int) -> Result<> {
        const int from_handle = TRY(file_->Handle());
        const int to_handle = TRY(destination->Handle());
        return Succeeded(
            renameat2(from_handle, child.name().c_str(), to_handle, name.c_str(), flags));
      };
      return file_->layered() ? Cast(child).file_->Changing(move) : move(-1);
    };
    // A name that we found free must not be taken from a host program that made it meanwhile.
    Result<> renamed = rename(exchange ? RENAME_EXCHANGE : (replaced ? 0 : RENAME_NOREPLACE));
    if (renamed.Is(EINVAL) && replaced == nullptr) renamed = rename(0);  // NFS has no flags.
    TRY(renamed);
    if (exchange) Cast(*replaced).file_->MovedTo(file_, child.name());
    Cast(child).file_->MovedTo(destination, name);
    Changed(Cast(child));
    if (replaced != nullptr) Changed(Cast(*replaced));
    file_->Touch();
    destination->Touch();
    return Ok{};
  }

  Result<> Change(const AttributeChange& change) override {
    const Result<> changed = file_->Changing([&](int handle) -> Result<> {
      if (change.uid || change.gid) TRY(ChangeOwner(handle, change));
      if (change.mode) TRY(SetMode(handle, *change.mode));
      if (!change.sets_times()) return Ok{};
      const std::array times = {change.accessed, change.modified};
      return Succeeded(utimensat(handle, "", times.data(), AT_EMPTY_PATH));
    });
    Changed(*this);
    return changed;
  }

  Result<std::vector<std::string>> ListXattrs() override { return file_->ListXattrs(); }
  Result<std::string> GetXattr(const std::string& name) override { return file_->GetXattr(name); }

  Result<> SetXattr(const std::string& name, const std::optional<std::string>& value) override {
    return file_->Changing([&](int handle) {
      const std::string path = Host::PathOf(handle);
      return Succeeded(value ? setxattr(path.c_str(), name.c_str(), value->data(), value->size(), 0)
                             : removexattr(path.c_str(), name.c_str()));
    });
  }

 private:
  static HostNode& Cast(Node& node) { return static_cast<HostNode&>(node); }  // Same mount.
  NodePtr Wrap(HostFilePtr file) { return std::make_shared<HostNode>(tree_, std::move(file)); }

  // Directories and symlinks are trusted for a while, perhaps through another mount of this tree.
  void Changed(HostNode& node) {
    node.file_->Touch();
    node.file_->CloseHandle();
    if (node.is_directory() || node.is_symlink()) tree_->host.Forget();
  }

  // Outside a container the sentry's filter forbids the set-group-id bit, as it cannot tell a
  // directory from a file. A directory that has the bit loses it by any other change of mode, so
  // leave that one alone.
  Result<> SetMode(int handle, mode_t mode) {
    if (!tree_->keeps_set_id) {
      mode &= ~(is_directory() ? S_ISUID : kSetIdBits);
      if ((mode & S_ISGID) != 0 && mode == (file_->info().stx_mode & 07777U)) return Ok{};
      mode &= ~S_ISGID;
    }
    return Succeeded(fchmodat(AT_FDCWD, Host::PathOf(handle).c_str(), mode, 0));
  }

  Result<> ChangeOwner(int handle, const AttributeChange& change) {
    uid_t uid = change.uid.value_or(-1);
    gid_t gid = change.gid.value_or(-1);
    if (const IdMap& ids = tree_->host.ids(); !ids.identity) {
      // We are one host user, and can give files to nobody else.
      const Attributes now = file_->GuestAttributes();
      if (change.uid.value_or(now.uid) != now.uid) return Errno{EPERM};
      const bool same_group = change.gid.value_or(now.gid) == now.gid;
      if (!same_group && gid != ids.gid) return Errno{EPERM};
      uid = -1;
      gid = same_group ? -1 : ids.own_gid;
    }
    return Succeeded(fchownat(handle, "", uid, gid, AT_EMPTY_PATH));
  }

  Result<OwnedFd> MakeOnHost(const std::string& name, const NewFile& file) {
    const int directory = TRY(file_->Handle());
    const mode_t mode = file.mode & ~kSetIdBits;
    if (S_ISREG(mode)) {
      // O_EXCL also keeps a symlink from being followed.
      return name.empty()
                 ? OpenAt(directory, ".", file.open_flags | O_TMPFILE, mode & 07777)
                 : OpenAt(directory, name, file.open_flags | O_CREAT | O_EXCL, mode & 07777);
    }
    if (S_ISDIR(mode)) {
      TRY(Succeeded(mkdirat(directory, name.c_str(), mode & 07777)));
    } else if (S_ISLNK(mode)) {
      TRY(Succeeded(symlinkat(file.target.c_str(), directory, name.c_str())));
    } else {
      TRY(Succeeded(mknodat(directory, name.c_str(), mode, 0)));
    }
    return OwnedFd();
  }

  bool CopyIsOutdated() const { return copy_ && copy_->original != Stamp::Of(file_->info()); }

  Result<std::shared_ptr<LockCopy>> FindOrMakeCopy() {
    auto& copies = tree_->lock_copies;
    absl::erase_if(copies, [](const auto& entry) { return entry.second.expired(); });
    const Stamp stamp = Stamp::Of(file_->info());
    if (const auto found = copies.find(stamp.id); found != copies.end()) {
      if (auto copy = found->second.lock(); copy->original == stamp) return copy;
    }
    const OwnedFd bytes = TRY(OpenAt(tree_->copies, ".", O_TMPFILE | O_WRONLY, 0600));
    TRY(CopyContent(TRY(file_->Open(O_RDONLY)).get(), bytes.get()));
    HostFilePtr file =
        TRY(HostFile::Adopt(tree_->host, TRY(tree_->host.Reopen(bytes.get(), O_PATH))));
    auto copy = std::make_shared<LockCopy>(LockCopy{stamp, std::move(file)});
    copies[stamp.id] = copy;
    return copy;
  }

  std::shared_ptr<Tree> tree_;
  HostFilePtr file_;
  std::shared_ptr<LockCopy> copy_;
};

}  // namespace

NodePtr WritableHostTree(Host& host, HostFilePtr root) {
  return std::make_shared<HostNode>(std::make_shared<Tree>(Tree{host, true}), std::move(root));
}

NodePtr ContainerHostTree(Host& host, HostFilePtr root) {
  auto tree = std::make_shared<Tree>(Tree{.host = host, .writable = true, .keeps_set_id = true});
  return std::make_shared<HostNode>(std::move(tree), std::move(root));
}

NodePtr ReadOnlyHostTree(Host& host, HostFilePtr root, int copies) {
  return std::make_shared<HostNode>(std::make_shared<Tree>(Tree{host, false, copies}),
                                    std::move(root));
}

}  // namespace picket::fs

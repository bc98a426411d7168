#include "fs/changes/host_writer.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/status.h"
#include "base/strings.h"
#include "fs/changes/conflicts.h"

namespace picket::fs::changes {
namespace {

// A rename replaces a file with a file, but not with a directory or the other way round.
bool NeedsRemoval(const Change& change) {
  return change.before &&
         (!change.after || S_ISDIR(change.old_mode()) != S_ISDIR(change.new_mode()));
}

bool NeedsCreation(const Change& change) {
  return change.after && !(S_ISDIR(change.old_mode()) && S_ISDIR(change.new_mode()));
}

struct Owner {
  uid_t uid = 0;
  gid_t gid = 0;

  friend bool operator==(const Owner&, const Owner&) = default;
};

// Root gives the file away. Anyone else keeps it, with the group if that is theirs to give.
Result<> GiveTo(int fd, const Owner& owner) {
  struct stat info {};
  TRY(Succeeded(fstat(fd, &info)));
  if (owner == Owner{info.st_uid, info.st_gid}) return Ok{};
  if (geteuid() == 0) return Succeeded(fchownat(fd, "", owner.uid, owner.gid, AT_EMPTY_PATH));
  Succeeded(fchownat(fd, "", -1, owner.gid, AT_EMPTY_PATH)).IgnoreError();
  return Ok{};
}

// A directory's set-group-id bit is the host's affair: it stays as it was made or inherited.
Result<> SetMode(int fd, mode_t mode) {
  struct stat info {};
  TRY(Succeeded(fstat(fd, &info)));
  const mode_t kept = S_ISDIR(info.st_mode) ? info.st_mode & S_ISGID : 0;
  return Succeeded(fchmod(fd, (mode & (S_ISVTX | ACCESSPERMS)) | kept));
}

class HostWriter {
 public:
  HostWriter(const Workspace& workspace, const HostTree& host, std::string temporary,
             ClosedDirectories closed)
      : workspace_(workspace),
        host_(host),
        temporary_(std::move(temporary)),
        final_modes_(std::move(closed)) {}

  absl::Status Write(std::span<const Change> changes);
  // Children first, while their parents can still be entered.
  absl::Status SetFinalModes() const;

 private:
  Result<OwnedFd> OpenParent(std::string_view path) const;
  Result<> SetDirectoryMode(std::string_view path, mode_t mode) const;
  absl::Status CheckUnchanged(const std::string& path, const std::optional<HostFile>& seen) const;
  absl::Status Remove(const Change& change);
  absl::Status Create(const Change& change);
  Result<> MakeTemporary(int parent, const Change& change, int content);
  Result<> LinkTemporary(int parent, const std::string& source) const;
  Result<OwnedFd> MakeEmptyTemporary(int parent, const GuestFile& file) const;
  void RemoveTemporary(int parent) const;

  const Workspace& workspace_;
  const HostTree& host_;
  const std::string temporary_;
  ClosedDirectories final_modes_;
  // Where each inode with several names went first.
  absl::flat_hash_map<InodeId, std::pair<std::string, Owner>> first_links_;
};

absl::Status HostWriter::Write(std::span<const Change> changes) {
  for (const auto& [path, mode] : final_modes_) {
    TRY_STATUS(Explain(SetDirectoryMode(path, mode | S_IRWXU),
                       Cat("cannot make ", Shown(path), " writable")));
  }
  for (size_t i = changes.size(); i-- > 0;) {
    if (NeedsRemoval(changes[i])) TRY_STATUS(Remove(changes[i]));
  }
  for (const Change& change : changes) {
    if (NeedsCreation(change)) TRY_STATUS(Create(change));
    if (S_ISDIR(change.new_mode())) final_modes_[change.path] = CarriedMode(change.new_mode());
  }
  return absl::OkStatus();
}

absl::Status HostWriter::SetFinalModes() const {
  absl::Status status;
  const std::map<std::string, mode_t, std::greater<>> deepest_first(final_modes_.begin(),
                                                                    final_modes_.end());
  for (const auto& [path, mode] : deepest_first) {
    status.Update(Explain(SetDirectoryMode(path, mode), Cat("cannot set the mode of ", Shown(path)))
                      .status());
  }
  return status;
}

Result<OwnedFd> HostWriter::OpenParent(std::string_view path) const {
  return host_.OpenPath(ParentOf(path), O_PATH | O_DIRECTORY);
}

Result<> HostWriter::SetDirectoryMode(std::string_view path, mode_t mode) const {
  const OwnedFd directory = TRY(host_.OpenPath(path, O_RDONLY | O_DIRECTORY));
  return SetMode(directory.get(), mode);
}

// A long apply gives the user time to save a file.
absl::Status HostWriter::CheckUnchanged(const std::string& path,
                                        const std::optional<HostFile>& seen) const {
  const std::optional<HostFile> now = TRY_STATUS(host_.Stat(path));
  if (now && seen ? SameButForChangeTime(now->stamp, seen->stamp) : !now && !seen) {
    return absl::OkStatus();
  }
  return absl::AbortedError(Cat(path, " was changed on the host just now"));
}

absl::Status HostWriter::Remove(const Change& change) {
  const std::string failure = Cat("cannot remove ", change.path);
  const bool directory = S_ISDIR(change.old_mode());
  if (!directory) TRY_STATUS(CheckUnchanged(change.path, change.before));
  const OwnedFd parent = TRY_STATUS(Explain(OpenParent(change.path), failure));
  const std::string name(NameOf(change.path));
  TRY_STATUS(Explain(Succeeded(unlinkat(parent.get(), name.c_str(), directory ? AT_REMOVEDIR : 0)),
                     failure));
  final_modes_.erase(change.path);
  return absl::OkStatus();
}

absl::Status HostWriter::Create(const Change& change) {
  const std::string failure = Cat("cannot write ", change.path);
  OwnedFd content;
  if (S_ISREG(change.new_mode())) {
    content = TRY_STATUS(workspace_.OpenContent(*change.after, change.path));
  }
  const OwnedFd parent = TRY_STATUS(Explain(OpenParent(change.path), failure));
  const auto place = [&]() -> absl::Status {
    TRY_STATUS(Explain(MakeTemporary(parent.get(), change, content.get()), failure));
    TRY_STATUS(CheckUnchanged(change.path, NeedsRemoval(change) ? std::nullopt : change.before));
    const std::string name(NameOf(change.path));
    const int renamed = renameat(parent.get(), temporary_.c_str(), parent.get(), name.c_str());
    return Explain(Succeeded(renamed), failure).status();
  };
  RemoveTemporary(parent.get());  // Of an interrupted apply.
  absl::Status placed = place();
  if (!placed.ok()) RemoveTemporary(parent.get());
  return placed;
}

Result<> HostWriter::MakeTemporary(int parent, const Change& change, int content) {
  struct stat around {};
  TRY(Succeeded(fstat(parent, &around)));
  const Owner owner = change.before ? Owner{change.before->uid, change.before->gid}
                                    : Owner{around.st_uid, around.st_gid};
  const GuestFile& file = *change.after;
  if (file.inode != nullptr && file.inode->names.size() > 1) {
    const auto [link, first] = first_links_.try_emplace(file.inode->id, change.path, owner);
    const auto& [source, source_owner] = link->second;
    // Where the host cannot link, a copy will do.
    if (!first && source_owner == owner && LinkTemporary(parent, source).ok()) return Ok{};
  }
  const OwnedFd made = TRY(MakeEmptyTemporary(parent, file));
  if (S_ISREG(file.mode)) TRY(CopyContent(content, made.get()));
  if (change.before || geteuid() == 0) TRY(GiveTo(made.get(), owner));
  if (S_ISLNK(file.mode)) return Ok{};
  return SetMode(made.get(), CarriedMode(file.mode) | (S_ISDIR(file.mode) ? S_IRWXU : 0));
}

Result<> HostWriter::LinkTemporary(int parent, const std::string& source) const {
  const OwnedFd source_parent = TRY(OpenParent(source));
  const std::string name(NameOf(source));
  return Succeeded(linkat(source_parent.get(), name.c_str(), parent, temporary_.c_str(), 0));
}

Result<OwnedFd> HostWriter::MakeEmptyTemporary(int parent, const GuestFile& file) const {
  const char* name = temporary_.c_str();
  if (S_ISREG(file.mode)) return OpenAt(parent, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
  if (S_ISLNK(file.mode)) {
    TRY(Succeeded(symlinkat(file.inode->target.c_str(), parent, name)));
    return OpenAt(parent, name, O_PATH | O_NOFOLLOW);
  }
  TRY(Succeeded(S_ISDIR(file.mode) ? mkdirat(parent, name, 0700) : mkfifoat(parent, name, 0600)));
  return OpenAt(parent, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
}

void HostWriter::RemoveTemporary(int parent) const {
  if (Succeeded(unlinkat(parent, temporary_.c_str(), 0)).Is(EISDIR)) {
    unlinkat(parent, temporary_.c_str(), AT_REMOVEDIR);
  }
}

Result<> CheckAccess(const HostTree& host, std::string_view directory) {
  const OwnedFd opened = TRY(host.OpenPath(directory, O_PATH | O_DIRECTORY));
  return Succeeded(faccessat(opened.get(), "", W_OK | X_OK, AT_EACCESS | AT_EMPTY_PATH));
}

// The same at each apply of one layer, so that the next removes what this one leaves behind.
Result<std::string> TemporaryName(const Layer& layer) {
  struct stat info {};
  TRY(Succeeded(fstat(layer.data_directory(), &info)));
  return Cat(".picket-apply-", info.st_ino);
}

Result<> Sync(const HostTree& host) {
  const OwnedFd root = TRY(host.OpenPath("", O_RDONLY | O_DIRECTORY));
  return Succeeded(syncfs(root.get()));
}

}  // namespace

absl::StatusOr<ClosedDirectories> CheckWritable(const Workspace& workspace,
                                                std::span<const Change> changes,
                                                const HostTree* elsewhere) {
  const HostTree& host = elsewhere != nullptr ? *elsewhere : workspace.host;
  ClosedDirectories closed;
  absl::flat_hash_set<std::string_view> checked;
  for (const Change& change : changes) {
    if (S_ISREG(change.new_mode())) TRY_STATUS(workspace.OpenContent(*change.after, change.path));
    const std::string_view parent = ParentOf(change.path);
    if (!(NeedsRemoval(change) || NeedsCreation(change)) || !checked.insert(parent).second)
      continue;
    const std::optional<HostFile> directory = TRY_STATUS(host.Stat(parent));
    if (!directory || !S_ISDIR(directory->stamp.mode)) continue;  // It will be made.
    const Result<> access = CheckAccess(host, parent);
    if (access.Is(EACCES) && directory->uid == geteuid()) {
      closed.emplace(parent, directory->stamp.mode);
    } else {
      TRY_STATUS(Explain(access, Cat("cannot write in ", Shown(parent))));
    }
  }
  return closed;
}

absl::Status WriteToHost(const Workspace& workspace, std::span<const Change> changes,
                         const ClosedDirectories& closed, const HostTree* elsewhere) {
  const HostTree& host = elsewhere != nullptr ? *elsewhere : workspace.host;
  HostWriter writer(
      workspace, host,
      TRY_STATUS(Explain(TemporaryName(*workspace.layer), "cannot examine the layer")), closed);
  absl::Status status = writer.Write(changes);
  status.Update(writer.SetFinalModes());
  if (status.ok()) return Explain(Sync(host), "cannot sync the workspace").status();
  return {status.code(), Cat(status.message(), "; nothing is lost, and apply can be run again")};
}

}  // namespace picket::fs::changes

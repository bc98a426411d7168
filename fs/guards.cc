#include "fs/guards.h"

#include <linux/capability.h>
#include <unistd.h>

#include "fs/acl.h"

namespace picket::fs {
namespace {

// A directory's default list takes the place of the umask.
void Inherit(Node& directory, mode_t umask, NewFile& file) {
  const std::string name(kDefaultAcl);
  const Result<std::string> acl = directory.KeepsAcls() ? directory.GetXattr(name) : Errno{ENODATA};
  file.mode &= ~(acl.ok() ? ~ModeOfAcl(*acl) & 0777 : umask);
  if (!acl.ok()) return;
  if (IsExtendedAcl(*acl)) file.acls.emplace(kAccessAcl, *acl);
  if (S_ISDIR(file.mode)) file.acls[name] = *acl;
}

}  // namespace

Result<> CheckMountWritable(const Node& node) {
  if (node.mount().read_only) return Errno{EROFS};
  return Ok{};
}

Result<> CheckChangeable(Node& node, std::string_view operation) {
  TRY(CheckMountWritable(node));
  return CheckRulesOnFile(node, operation);
}

mode_t FragileBits(mode_t mode) { return mode & (S_ISUID | ((mode & S_IXGRP) != 0 ? S_ISGID : 0)); }

Result<> BeginWriting(const Caller& caller, Node& file) {
  const Attributes attributes = TRY(file.StatRecent());
  if (caller.view.IsRunning(attributes.key())) return Errno{ETXTBSY};
  caller.view.WillChange({&file});
  const mode_t dropped = FragileBits(attributes.mode);
  if (dropped == 0 || caller.credentials.Has(CAP_FSETID)) return Ok{};
  return file.Change({.mode = attributes.mode & 07777 & ~dropped});
}

EntryChange MoveOf(const Node& node) {
  return node.is_directory() || node.is_symlink() ? EntryChange::kTree : EntryChange::kFile;
}

Result<> CheckEntryChangeable(const Caller& caller, Node& directory, const std::string& name,
                              EntryChange change, EntryAct act) {
  TRY(CheckMountWritable(directory));
  if (directory.removed()) return Errno{ENOENT};
  TRY(CheckRulesOnEntry(directory, name, change, act));
  TRY(CheckAccess(caller, directory, W_OK | X_OK));
  if (!directory.mount().protect) return Ok{};
  // The host may have moved a directory that the guest holds, say into .git, since it was named.
  for (Node* up = &directory; !up->is_mount_root(); up = up->parent().get()) {
    if (up->removed() || !up->IsCurrent()) return Errno{ENOENT};
  }
  return Ok{};
}

Result<NewFile> WithOwner(const Caller& caller, Node& directory, NewFile file) {
  const Attributes parent = TRY(directory.StatRecent());
  const Credentials& who = caller.credentials;
  if (!S_ISLNK(file.mode)) Inherit(directory, caller.umask, file);
  file.uid = who.uid;
  file.gid = who.gid;
  if ((parent.mode & S_ISGID) == 0) return file;
  file.gid = parent.gid;
  if (S_ISDIR(file.mode)) {
    file.mode |= S_ISGID;
  } else if ((file.mode & S_IXGRP) != 0 && !who.InGroup(file.gid) && !who.Has(CAP_FSETID)) {
    file.mode &= ~S_ISGID;
  }
  return file;
}

}  // namespace picket::fs

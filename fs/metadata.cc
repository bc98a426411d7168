// Asking about and changing a file's attributes.

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "fs/acl.h"
#include "fs/guards.h"
#include "fs/operations.h"

namespace picket::fs {
namespace {

Result<> Change(const Caller& caller, Node& node, const AttributeChange& change) {
  caller.view.WillChange({&node});
  TRY(node.Change(change));
  caller.view.watches().OnAttributes(node);
  return Ok{};
}

bool NamesAcl(const std::string& name) { return name == kAccessAcl || name == kDefaultAcl; }

Result<> StoreXattr(const Caller& caller, Node& node, const std::string& name,
                    const std::optional<std::string>& value) {
  caller.view.WillChange({&node});
  TRY(node.SetXattr(name, value));
  caller.view.watches().OnAttributes(node);
  return Ok{};
}

// A list that says no more than a mode can is a chmod, and so works on any tree.
Result<> SetAcl(const Caller& caller, Node& node, const std::string& name,
                const std::string& value) {
  const std::string acl = TRY(CheckAcl(value));
  const bool for_access = name == kAccessAcl;
  const bool kept = for_access ? IsExtendedAcl(acl) : !acl.empty();
  if (node.is_symlink() || (kept && !node.KeepsAcls())) return Errno{EOPNOTSUPP};
  if (!for_access && !node.is_directory()) return kept ? Result<>(Errno{EACCES}) : Ok{};
  const Attributes attributes = TRY(node.Stat());
  if (!caller.credentials.Controls(attributes)) return Errno{EPERM};
  if (kept) {
    TRY(StoreXattr(caller, node, name, acl));
  } else if (node.KeepsAcls() && node.GetXattr(name).ok()) {
    TRY(StoreXattr(caller, node, name, std::nullopt));
  }
  if (!for_access || acl.empty()) return Ok{};
  return ChangeMode(caller, node, (attributes.mode & 07000) | ModeOfAcl(acl));
}

// Beside ACLs, only "user." attributes exist. The privileged namespaces read as empty.
Result<> CheckXattr(const Caller& caller, Node& node, const std::string& name, int access) {
  const Errno denied{access == W_OK ? EPERM : ENODATA};
  // What setcap is told by a file system that has none. Packages know to go on without.
  if (access == W_OK && name.starts_with("security.") && caller.credentials.Has(CAP_SETFCAP)) {
    return Errno{EOPNOTSUPP};
  }
  if (name.starts_with("security.") || name.starts_with("trusted.")) return denied;
  if (!name.starts_with("user.")) return Errno{EOPNOTSUPP};
  if (!node.is_regular() && !node.is_directory()) return denied;
  const Attributes attributes = TRY(node.StatRecent());
  if (access == W_OK && node.is_directory() && (attributes.mode & S_ISVTX) != 0 &&
      !caller.credentials.Controls(attributes)) {
    return Errno{EPERM};
  }
  TRY(CheckAccess(caller, node, access));
  if (name == "user.") return Errno{EINVAL};
  return Ok{};
}

}  // namespace

Result<> Access(const Caller& caller, Node& node, int access) {
  TRY(CheckAccess(caller, node, access));
  const bool stored = node.is_regular() || node.is_directory() || node.is_symlink();
  return (access & W_OK) != 0 && stored ? CheckChangeable(node, "") : Ok{};
}

Result<> ChangeMode(const Caller& caller, Node& node, mode_t mode) {
  TRY(CheckChangeable(node, "chmod"));
  if (node.is_symlink()) return Errno{EOPNOTSUPP};
  const Attributes attributes = TRY(node.Stat());
  const Credentials& who = caller.credentials;
  if (!who.Controls(attributes)) return Errno{EPERM};
  if (!who.InGroup(attributes.gid) && !who.Has(CAP_FSETID)) mode &= ~S_ISGID;
  TRY(Change(caller, node, {.mode = mode & 07777}));
  if (((mode ^ attributes.mode) & 07777) != 0) NoteChange("chmod", node);
  return Ok{};
}

Result<> ChangeOwner(const Caller& caller, Node& node, std::optional<uid_t> uid,
                     std::optional<gid_t> gid) {
  TRY(CheckChangeable(node, "chown"));
  const Attributes attributes = TRY(node.Stat());
  const Credentials& who = caller.credentials;
  if (!who.Has(CAP_CHOWN)) {
    const bool owner = who.uid == attributes.uid;
    if (uid && !(owner && *uid == attributes.uid)) return Errno{EPERM};
    if (gid && !(owner && (*gid == attributes.gid || who.InGroup(*gid)))) return Errno{EPERM};
  }
  AttributeChange change{.uid = uid, .gid = gid};
  const mode_t dropped = FragileBits(attributes.mode);
  if (!node.is_directory() && dropped != 0) {
    if (!who.Controls(attributes)) return Errno{EPERM};
    change.mode = attributes.mode & 07777 & ~dropped;
  }
  return Change(caller, node, change);
}

Result<> ChangeTimes(const Caller& caller, Node& node, timespec accessed, timespec modified) {
  // Anyone may touch /dev/null, though our mount of it is read-only.
  const bool touch = accessed.tv_nsec == UTIME_NOW && modified.tv_nsec == UTIME_NOW;
  if (touch && node.type() == S_IFCHR && node.mount().read_only) {
    return CheckAccess(caller, node, W_OK);
  }
  TRY(CheckChangeable(node, "touch"));
  if (!caller.credentials.Controls(TRY(node.Stat()))) {
    if (!touch) return Errno{EPERM};
    TRY(CheckAccess(caller, node, W_OK));
  }
  return Change(caller, node, {.accessed = accessed, .modified = modified});
}

Result<> Truncate(const Caller& caller, const NodePtr& node, int64_t size) {
  if (node->is_directory()) return Errno{EISDIR};
  if (!node->is_regular()) return Errno{EINVAL};
  TRY(CheckChangeable(*node, "truncate"));
  TRY(CheckAccess(caller, *node, W_OK));
  TRY(BeginWriting(caller, *node));
  TRY(node->Truncate(size));
  NoteChange("truncate", *node);
  return Ok{};
}

Result<std::string> GetXattr(const Caller& caller, Node& node, const std::string& name) {
  if (NamesAcl(name) && node.KeepsAcls() && !node.is_symlink()) {
    const std::string acl = TRY(node.GetXattr(name));
    return name == kAccessAcl ? AclWithMode(acl, TRY(node.StatRecent()).mode) : acl;
  }
  TRY(CheckXattr(caller, node, name, R_OK));
  return node.GetXattr(name);
}

Result<> SetXattr(const Caller& caller, Node& node, const std::string& name,
                  const std::optional<std::string>& value, int flags) {
  TRY(CheckChangeable(node, "setxattr"));
  if (NamesAcl(name)) return SetAcl(caller, node, name, value.value_or(""));
  TRY(CheckXattr(caller, node, name, W_OK));
  if (flags != 0 || !value) {
    const Result<std::string> old = node.GetXattr(name);
    if (old.ok() && (flags & XATTR_CREATE) != 0) return Errno{EEXIST};
    if (!old.ok() && (!value || (flags & XATTR_REPLACE) != 0)) return old.error();
  }
  return StoreXattr(caller, node, name, value);
}

}  // namespace picket::fs

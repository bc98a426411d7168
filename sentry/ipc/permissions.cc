#include "sentry/ipc/permissions.h"

#include <linux/capability.h>
#include <sys/stat.h>

namespace picket::sentry {
namespace {

bool OwnsObject(const Identity& caller, const ipc_perm& object) {
  return caller.users().effective == object.uid || caller.users().effective == object.cuid;
}

}  // namespace

ipc_perm NewPermissions(const Identity& creator, key_t key, int flags) {
  ipc_perm made{};
  made.__key = key;
  made.uid = made.cuid = creator.users().effective;
  made.gid = made.cgid = creator.groups().effective;
  made.mode = flags & kIpcModeBits;
  return made;
}

Result<> CheckIpcAccess(const Identity& caller, const ipc_perm& object, unsigned wanted) {
  unsigned granted = object.mode;
  if (OwnsObject(caller, object)) {
    granted >>= 6;
  } else if (caller.ForFiles().InGroup(object.gid) || caller.ForFiles().InGroup(object.cgid)) {
    granted >>= 3;
  }
  const unsigned missing = (wanted >> 6 | wanted >> 3 | wanted) & ~granted & S_IRWXO;
  if (missing != 0 && !caller.Has(CAP_IPC_OWNER)) return Errno{EACCES};
  return Ok{};
}

Result<> CheckIpcControl(const Identity& caller, const ipc_perm& object, int capability) {
  if (!OwnsObject(caller, object) && !caller.Has(capability)) return Errno{EPERM};
  return Ok{};
}

Result<> SetPermissions(ipc_perm& object, const ipc_perm& wanted) {
  if (wanted.uid == ~uid_t{0} || wanted.gid == ~gid_t{0}) return Errno{EINVAL};
  object.uid = wanted.uid;
  object.gid = wanted.gid;
  object.mode = wanted.mode & kIpcModeBits;
  return Ok{};
}

}  // namespace picket::sentry

#include "sentry/identity.h"

#include <linux/capability.h>
#include <linux/securebits.h>

#include <algorithm>

namespace picket::sentry {
namespace {

constexpr uint64_t Bit(int capability) { return uint64_t{1} << capability; }

constexpr uint64_t kAllCapabilities = Bit(kLastCapability + 1) - 1;

constexpr uint64_t kDefaultCapabilities =
    Bit(CAP_CHOWN) | Bit(CAP_DAC_OVERRIDE) | Bit(CAP_FOWNER) | Bit(CAP_FSETID) | Bit(CAP_KILL) |
    Bit(CAP_SETGID) | Bit(CAP_SETUID) | Bit(CAP_SETPCAP) | Bit(CAP_NET_BIND_SERVICE) |
    Bit(CAP_NET_RAW) | Bit(CAP_SYS_CHROOT) | Bit(CAP_MKNOD) | Bit(CAP_AUDIT_WRITE) |
    Bit(CAP_SETFCAP);

// Those that follow the file system user id.
constexpr uint64_t kFileCapabilities =
    Bit(CAP_CHOWN) | Bit(CAP_DAC_OVERRIDE) | Bit(CAP_DAC_READ_SEARCH) | Bit(CAP_FOWNER) |
    Bit(CAP_FSETID) | Bit(CAP_LINUX_IMMUTABLE) | Bit(CAP_MKNOD) | Bit(CAP_MAC_OVERRIDE);

bool Within(uint64_t set, uint64_t limit) { return (set & ~limit) == 0; }

}  // namespace

Identity::Identity(uint32_t uid, uint32_t gid, std::vector<gid_t> groups)
    : users_{uid, uid, uid, uid},
      groups_{gid, gid, gid, gid},
      capabilities_{.bounding = kDefaultCapabilities},
      files_{.groups = std::move(groups)} {
  std::ranges::sort(files_.groups);
  OnExec();
}

void Identity::Endow(const Capabilities& capabilities) {
  const uint64_t permitted = capabilities.permitted & kAllCapabilities;
  const uint64_t inheritable = capabilities.inheritable & kAllCapabilities;
  capabilities_ = {capabilities.effective & permitted, permitted, inheritable,
                   capabilities.bounding & kAllCapabilities,
                   capabilities.ambient & permitted & inheritable};
  Publish();
}

void Identity::Publish() {
  files_.uid = users_.file_system;
  files_.gid = groups_.file_system;
  files_.capabilities = capabilities_.effective;
}

fs::Credentials Identity::ForAccess() const {
  fs::Credentials real = files_;
  real.uid = users_.real;
  real.gid = groups_.real;
  if ((secure_bits_ & SECBIT_NO_SETUID_FIXUP) == 0) {
    real.capabilities = users_.real == 0 ? capabilities_.permitted : 0;
  }
  return real;
}

bool Identity::IsWholly(const Identity& other) const {
  const auto all_are = [](const Ids& ids, uint32_t id) {
    return ids.real == id && ids.effective == id && ids.saved == id;
  };
  return all_are(other.users_, users_.real) && all_are(other.groups_, groups_.real);
}

bool Identity::MaySet(IdKind kind) const {
  return Has(kind == IdKind::kUser ? CAP_SETUID : CAP_SETGID);
}

void Identity::Commit(IdKind kind, const Ids& ids) {
  if (kind == IdKind::kUser && (secure_bits_ & SECBIT_NO_SETUID_FIXUP) == 0) {
    if (users_.Has(0) && !ids.Has(0)) {
      if ((secure_bits_ & SECBIT_KEEP_CAPS) == 0)
        capabilities_.permitted = capabilities_.effective = 0;
      capabilities_.ambient = 0;
    }
    if (users_.effective == 0 && ids.effective != 0) capabilities_.effective = 0;
    if (users_.effective != 0 && ids.effective == 0)
      capabilities_.effective = capabilities_.permitted;
  }
  Ids& held = kind == IdKind::kUser ? users_ : groups_;
  if (held.effective != ids.effective || held.file_system != ids.file_system) ++changes_;
  held = ids;
  Publish();
}

Result<> Identity::SetId(IdKind kind, NewId id) {
  if (!id) return Errno{EINVAL};
  const Ids& old = ids(kind);
  if (MaySet(kind)) {
    Commit(kind, {*id, *id, *id, *id});
  } else if (*id == old.real || *id == old.saved) {
    Commit(kind, {old.real, *id, old.saved, *id});
  } else {
    return Errno{EPERM};
  }
  return Ok{};
}

Result<> Identity::SetRealEffective(IdKind kind, NewId real, NewId effective) {
  const Ids& old = ids(kind);
  const bool allowed =
      (!real || *real == old.real || *real == old.effective) && (!effective || old.Has(*effective));
  if (!allowed && !MaySet(kind)) return Errno{EPERM};
  const uint32_t now = effective.value_or(old.effective);
  const bool saves = real || (effective && *effective != old.real);
  Commit(kind, {real.value_or(old.real), now, saves ? now : old.saved, now});
  return Ok{};
}

Result<> Identity::SetRealEffectiveSaved(IdKind kind, NewId real, NewId effective, NewId saved) {
  const Ids& old = ids(kind);
  for (const NewId& id : {real, effective, saved}) {
    if (id && !old.Has(*id) && !MaySet(kind)) return Errno{EPERM};
  }
  const uint32_t now = effective.value_or(old.effective);
  Commit(kind, {real.value_or(old.real), now, saved.value_or(old.saved), now});
  return Ok{};
}

uint32_t Identity::SetFileSystemId(IdKind kind, NewId id) {
  Ids& ids = kind == IdKind::kUser ? users_ : groups_;
  const uint32_t former = ids.file_system;
  if (!id || (!ids.Has(*id) && !MaySet(kind))) return former;
  ids.file_system = *id;
  if (former != *id) ++changes_;
  if (kind == IdKind::kUser && (secure_bits_ & SECBIT_NO_SETUID_FIXUP) == 0) {
    if (former == 0 && *id != 0) capabilities_.effective &= ~kFileCapabilities;
    if (former != 0 && *id == 0)
      capabilities_.effective |= capabilities_.permitted & kFileCapabilities;
  }
  Publish();
  return former;
}

Result<> Identity::SetGroups(std::vector<gid_t> groups) {
  if (std::ranges::find(groups, gid_t{0} - 1) != groups.end()) return Errno{EINVAL};
  std::ranges::sort(groups);
  files_.groups = std::move(groups);
  return Ok{};
}

Result<> Identity::SetCapabilities(uint64_t effective, uint64_t permitted, uint64_t inheritable) {
  effective &= kAllCapabilities;
  permitted &= kAllCapabilities;
  inheritable &= kAllCapabilities;
  Capabilities& have = capabilities_;
  if ((!Has(CAP_SETPCAP) && !Within(inheritable, have.inheritable | have.permitted)) ||
      !Within(inheritable, have.inheritable | have.bounding) ||
      !Within(permitted, have.permitted) || !Within(effective, permitted)) {
    return Errno{EPERM};
  }
  have = {effective, permitted, inheritable, have.bounding, have.ambient & permitted & inheritable};
  Publish();
  return Ok{};
}

Result<> Identity::DropBounding(int capability) {
  if (!Has(CAP_SETPCAP)) return Errno{EPERM};
  capabilities_.bounding &= ~Bit(capability);
  return Ok{};
}

Result<> Identity::RaiseAmbient(int capability) {
  if (!Within(Bit(capability), capabilities_.permitted & capabilities_.inheritable) ||
      (secure_bits_ & SECBIT_NO_CAP_AMBIENT_RAISE) != 0) {
    return Errno{EPERM};
  }
  capabilities_.ambient |= Bit(capability);
  return Ok{};
}

Result<> Identity::SetSecureBits(uint64_t bits) {
  const uint64_t locks = secure_bits_ & SECURE_ALL_LOCKS;
  if (((locks >> 1) & (secure_bits_ ^ bits)) != 0 || !Within(locks, bits) ||
      !Within(bits, SECURE_ALL_LOCKS | SECURE_ALL_BITS) || !Has(CAP_SETPCAP)) {
    return Errno{EPERM};
  }
  secure_bits_ = bits;
  return Ok{};
}

Result<> Identity::SetKeepCapabilities(bool keep) {
  if ((secure_bits_ & SECBIT_KEEP_CAPS_LOCKED) != 0) return Errno{EPERM};
  secure_bits_ = (secure_bits_ & ~SECBIT_KEEP_CAPS) | (keep ? SECBIT_KEEP_CAPS : 0);
  return Ok{};
}

void Identity::OnExec(const SetIds& set_ids) {
  Capabilities& have = capabilities_;
  const uint32_t user = set_ids.user.value_or(users_.effective);
  const uint32_t group = set_ids.group.value_or(groups_.effective);
  if (!no_new_privileges_ && (user != users_.effective || group != groups_.effective)) {
    users_.effective = user;
    groups_.effective = group;
    have.ambient = 0;
    ++changes_;
  }
  const bool root_counts = (secure_bits_ & SECBIT_NOROOT) == 0;
  const bool root = root_counts && (users_.real == 0 || users_.effective == 0);
  uint64_t permitted = root ? have.bounding | have.inheritable : 0;
  if (no_new_privileges_) permitted &= have.permitted;
  have.permitted = permitted | have.ambient;
  have.effective = root_counts && users_.effective == 0 ? have.permitted : have.ambient;
  users_.saved = users_.file_system = users_.effective;
  groups_.saved = groups_.file_system = groups_.effective;
  secure_bits_ &= ~SECBIT_KEEP_CAPS;
  Publish();
}

}  // namespace picket::sentry

#include "fs/acl.h"

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>

#include <algorithm>
#include <bit>
#include <span>
#include <vector>

namespace picket::fs {
namespace {

using AclEntry = posix_acl_xattr_entry;

constexpr uint32_t kAclVersion = POSIX_ACL_XATTR_VERSION;

// A stored list may be any bytes.
std::vector<AclEntry> EntriesOfAcl(std::string_view acl) {
  acl.remove_prefix(std::min(acl.size(), sizeof kAclVersion));
  std::vector<AclEntry> entries(acl.size() / sizeof(AclEntry));
  std::ranges::copy(acl.substr(0, entries.size() * sizeof(AclEntry)),
                    reinterpret_cast<char*>(entries.data()));
  return entries;
}

std::string AclOfEntries(std::span<const AclEntry> entries) {
  std::string acl(reinterpret_cast<const char*>(&kAclVersion), sizeof kAclVersion);
  return acl.append(reinterpret_cast<const char*>(entries.data()), entries.size_bytes());
}

// Where in a mode the entry's bits lie, if they are there.
std::optional<int> ShiftInMode(const AclEntry& entry, bool extended) {
  if (entry.e_tag == ACL_USER_OBJ) return 6;
  if (entry.e_tag == (extended ? ACL_MASK : ACL_GROUP_OBJ)) return 3;
  if (entry.e_tag == ACL_OTHER) return 0;
  return std::nullopt;
}

}  // namespace

Result<std::string> CheckAcl(std::string_view acl) {
  if (acl.empty()) return std::string();
  if (acl.size() < sizeof kAclVersion) return Errno{EINVAL};
  if (!acl.starts_with(AclOfEntries({}))) return Errno{EOPNOTSUPP};
  if ((acl.size() - sizeof kAclVersion) % sizeof(AclEntry) != 0) return Errno{EINVAL};
  std::vector<AclEntry> entries = EntriesOfAcl(acl);
  if (entries.empty()) return std::string();
  // Each tag is a bit, and they must come in the order of those.
  constexpr unsigned kNamed = ACL_USER | ACL_GROUP;
  unsigned seen = 0;
  unsigned last = 0;
  for (AclEntry& entry : entries) {
    const bool named = (entry.e_tag & kNamed) != 0;
    if (!std::has_single_bit(entry.e_tag) || entry.e_tag > ACL_OTHER || entry.e_tag < last ||
        (entry.e_tag == last && !named) || entry.e_perm > 7 ||
        (named && entry.e_id == UINT32_MAX)) {
      return Errno{EINVAL};
    }
    if (!named) entry.e_id = UINT32_MAX;
    seen |= last = entry.e_tag;
  }
  const unsigned needed =
      ACL_USER_OBJ | ACL_GROUP_OBJ | ACL_OTHER | ((seen & kNamed) != 0 ? ACL_MASK : 0);
  if ((needed & ~seen) != 0) return Errno{EINVAL};
  return AclOfEntries(entries);
}

bool IsExtendedAcl(std::string_view acl) { return EntriesOfAcl(acl).size() > 3; }

mode_t ModeOfAcl(std::string_view acl) {
  const bool extended = IsExtendedAcl(acl);
  mode_t mode = 0;
  for (const AclEntry& entry : EntriesOfAcl(acl)) {
    if (const auto shift = ShiftInMode(entry, extended)) mode |= (entry.e_perm & 7) << *shift;
  }
  return mode;
}

std::string AclWithMode(std::string_view acl, mode_t mode) {
  const bool extended = IsExtendedAcl(acl);
  std::vector<AclEntry> entries = EntriesOfAcl(acl);
  for (AclEntry& entry : entries) {
    if (const auto shift = ShiftInMode(entry, extended)) entry.e_perm = mode >> *shift & 7;
  }
  return AclOfEntries(entries);
}

bool AclPermits(const Credentials& who, const Attributes& file, int access) {
  const auto covers = [access](unsigned bits) { return (access & ~bits & 7) == 0; };
  const unsigned mask = file.mode >> 3;
  bool in_group = false;
  for (const AclEntry& entry : EntriesOfAcl(file.acl)) {
    if (entry.e_tag == ACL_USER && entry.e_id == who.uid) return covers(entry.e_perm & mask);
    if ((entry.e_tag == ACL_GROUP_OBJ && who.InGroup(file.gid)) ||
        (entry.e_tag == ACL_GROUP && who.InGroup(entry.e_id))) {
      if (covers(entry.e_perm & mask)) return true;
      in_group = true;
    }
  }
  return !in_group && covers(file.mode);
}

}  // namespace picket::fs

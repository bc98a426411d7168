// POSIX access control lists, in the form of their extended attributes.
//
// A file's mode has the last word on the three entries that it shares with the list, so chmod need
// not rewrite it.
#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "fs/attributes.h"

namespace picket::fs {

inline constexpr std::string_view kAccessAcl = "system.posix_acl_access";
inline constexpr std::string_view kDefaultAcl = "system.posix_acl_default";

// Checks one that the guest gives. Returns it as Linux would give it back; empty if it has no
// entry.
Result<std::string> CheckAcl(std::string_view acl);
// The permission bits that it stands for.
mode_t ModeOfAcl(std::string_view acl);
// Whether it says more than those do.
bool IsExtendedAcl(std::string_view acl);
// The list of a file that has this mode.
std::string AclWithMode(std::string_view acl, mode_t mode);
// By the file's list, for a caller who is not its owner.
bool AclPermits(const Credentials& who, const Attributes& file, int access);

}  // namespace picket::fs

// The user who starts a sandbox, and the user that its guest takes itself to be.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sandbox/config.h"
#include "sandbox/environment.h"

namespace picket::sandbox {

struct Caller {
  // Reads the umask by setting it, so no other thread may be making files.
  static Caller Current();

  UserIds ids;
  std::vector<gid_t> groups;
  mode_t umask = 022;
  Environment environment;
};

// $HOME, normalised. Nothing if it is unset, relative or "/".
std::optional<std::string> HomeOf(const Caller& caller);

struct GuestAccount {
  UserIds ids;
  std::vector<gid_t> groups;
  std::string name;
  std::map<gid_t, std::string> group_names;  // Of `ids.gid` and `groups`.
  bool anonymous = false;
};

// The caller, unless `user` is given. Names are the host's where it has them.
GuestAccount MakeGuestAccount(const Caller& caller, const std::optional<UserIds>& user);

GuestAccount AnonymousAccount(const std::optional<UserIds>& user);

// /etc/passwd and /etc/group with root, nobody and the guest, and no other account of the host.
std::string PasswdFile(const GuestAccount& account, const std::string& home);
std::string GroupFile(const GuestAccount& account);

}  // namespace picket::sandbox

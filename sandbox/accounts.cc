#include "sandbox/accounts.h"

#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/strings.h"
#include "sandbox/paths.h"

namespace picket::sandbox {
namespace {

constexpr uid_t kNobody = 65534;

// An entry too large for this goes by a made-up name.
using EntryBuffer = std::array<char, 16384>;

std::string UserName(uid_t uid) {
  if (uid == 0) return "root";
  if (uid == kNobody) return "nobody";
  EntryBuffer buffer;
  passwd entry{};
  passwd* found = nullptr;
  getpwuid_r(uid, &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->pw_name : Cat("user", uid);
}

std::string GroupName(gid_t gid) {
  if (gid == 0) return "root";
  if (gid == kNobody) return "nogroup";
  EntryBuffer buffer;
  group entry{};
  group* found = nullptr;
  getgrgid_r(gid, &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->gr_name : Cat("group", gid);
}

std::vector<gid_t> CurrentGroups() {
  std::vector<gid_t> groups(std::max(getgroups(0, nullptr), 0));
  groups.resize(std::max(getgroups(static_cast<int>(groups.size()), groups.data()), 0));
  return groups;
}

}  // namespace

Caller Caller::Current() {
  const mode_t mask = ::umask(077);
  ::umask(mask);
  return {.ids = {geteuid(), getegid()},
          .groups = CurrentGroups(),
          .umask = mask,
          .environment = CurrentEnvironment()};
}

std::optional<std::string> HomeOf(const Caller& caller) {
  const std::string value = ValueOf(caller.environment, "HOME");
  std::string home = Normalize(value);
  if (!value.starts_with('/') || home == "/") return std::nullopt;
  return home;
}

GuestAccount MakeGuestAccount(const Caller& caller, const std::optional<UserIds>& user) {
  GuestAccount account{.ids = user.value_or(caller.ids)};
  if (!user) account.groups = caller.groups;
  account.name = UserName(account.ids.uid);
  account.group_names[account.ids.gid] = GroupName(account.ids.gid);
  for (const gid_t gid : account.groups) {
    if (!account.group_names.contains(gid)) account.group_names[gid] = GroupName(gid);
  }
  return account;
}

GuestAccount AnonymousAccount(const std::optional<UserIds>& user) {
  const UserIds ids = user.value_or(kAnonymousIds);
  return {.ids = ids,
          .name = ids.uid == 0 ? "root" : kAnonymousName,
          .group_names = {{ids.gid, ids.gid == 0 ? "root" : kAnonymousName}},
          .anonymous = true};
}

std::string PasswdFile(const GuestAccount& account, const std::string& home) {
  std::map<uid_t, std::string> lines = {
      {0, "root:x:0:0:root:/root:/bin/sh\n"},
      {kNobody, "nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n"}};
  lines[account.ids.uid] = Cat(account.name, ":x:", account.ids.uid, ":", account.ids.gid, ":",
                               account.name, ":", home, ":/bin/sh\n");
  std::string file;
  for (const auto& [uid, line] : lines) file += line;
  return file;
}

std::string GroupFile(const GuestAccount& account) {
  std::map<gid_t, std::string> names = account.group_names;
  for (const gid_t gid : {gid_t{0}, kNobody}) names.emplace(gid, GroupName(gid));
  std::string file;
  for (const auto& [gid, name] : names) {
    const bool member = std::ranges::count(account.groups, gid) > 0;
    file += Cat(name, ":x:", gid, ":", member ? account.name : "", "\n");
  }
  return file;
}

}  // namespace picket::sandbox

// POSIX access control lists.

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>

#include <array>

#include "tests/probes/harness/files.h"
#include "tests/probes/harness/identity.h"
#include "tests/probes/harness/tasks.h"

namespace picket::probes {
namespace {

using Entry = posix_acl_xattr_entry;

constexpr const char* kAccess = "system.posix_acl_access";
constexpr const char* kDefault = "system.posix_acl_default";

int SetList(const char* path, const char* name, const std::vector<Entry>& entries) {
  std::string bytes("\2\0\0\0", 4);
  bytes.append(reinterpret_cast<const char*>(entries.data()), entries.size() * sizeof(Entry));
  return setxattr(path, name, bytes.data(), bytes.size(), 0);
}

std::string ListOf(const char* path, const char* name) {
  struct {
    uint32_t version;
    std::array<Entry, 16> entries;
  } list{};
  const ssize_t size = getxattr(path, name, &list, sizeof list);
  if (size < 0) return Error();
  std::string text;
  for (size_t i = 0; i < size / sizeof(Entry); ++i) {
    text += Join(
        {Hex(list.entries[i].e_tag), Hex(list.entries[i].e_id), Octal(list.entries[i].e_perm), ""});
  }
  return text;
}

std::vector<Entry> Extended() {
  return {{ACL_USER_OBJ, 7},       {ACL_USER, 6, kAlice}, {ACL_GROUP_OBJ, 0},
          {ACL_GROUP, 1, kGuests}, {ACL_MASK, 7},         {ACL_OTHER, 4}};
}

PROBE(plain_list_is_a_mode) {
  MakeFile("file");
  SHOW(SetList("file", kAccess, {{ACL_USER_OBJ, 7}, {ACL_GROUP_OBJ, 5}, {ACL_OTHER, 1}}));
  SHOW(Mode("file"));
  SHOW(SetList("file", kAccess, {{ACL_GROUP_OBJ, 5}, {ACL_USER_OBJ, 7}, {ACL_OTHER, 1}}));
  SHOW(SetList("file", kAccess,
               {{ACL_USER_OBJ, 7}, {ACL_USER, 7, getuid()}, {ACL_GROUP_OBJ, 5}, {ACL_OTHER, 1}}));
  SHOW(SetList("file", kAccess, {{ACL_USER_OBJ, 8}, {ACL_GROUP_OBJ, 5}, {ACL_OTHER, 1}}));
  SHOW(removexattr("file", kAccess));
}

PROBE(root_acls_decide_access) {
  MUST(chmod(".", 0755));
  MakeFile("file");
  SHOW(ListOf("file", kAccess));
  SHOW(SetList("file", kDefault, Extended()));
  SHOW(SetList("file", kAccess, Extended()));
  for (const mode_t mode : {0774, 0744, 0704}) {
    SHOW(Mode("file"));
    MUST(chmod("file", mode));
    SHOW(ListOf("file", kAccess));
    for (const auto& who : {std::pair{kAlice, kStaff}, {kBob, kGuests}, {kBob, kStaff}}) {
      const Context context(Join({Octal(mode), Outcome(who.first), Outcome(who.second)}));
      InChild([who] {
        Become(who.first, who.second);
        for (const int wanted : {R_OK, W_OK, X_OK}) SHOW(access("file", wanted));
        SHOW(Opened(open("file", O_RDWR)));
        SHOW(removexattr("file", kAccess));
      });
    }
  }
  SHOW(removexattr("file", kAccess));
  SHOW(ListOf("file", kAccess));
}

PROBE(root_acls_are_inherited) {
  MakeDirectory("folder");
  SHOW(SetList("folder", kDefault, Extended()));
  umask(077);
  SHOW(Opened(open("folder/file", O_CREAT | O_WRONLY, 0660)));
  SHOW(mkdir("folder/below", 0777));
  SHOW(mkfifo("folder/below/fifo", 0644));
  SHOW(symlink("file", "folder/link"));
  for (const char* path :
       {"folder", "folder/file", "folder/below", "folder/below/fifo", "folder/link"}) {
    const Context context(path);
    SHOW(Mode(path));
    SHOW(ListOf(path, kAccess));
    SHOW(ListOf(path, kDefault));
  }
}

}  // namespace
}  // namespace picket::probes

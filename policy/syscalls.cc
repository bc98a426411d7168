#include "policy/syscalls.h"

#include <seccomp.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/strings.h"
#include "policy/document.h"

namespace picket::policy {
namespace {

constexpr int kNumbers = 512;

// Calls that do the same thing, and of which a C library picks any.
constexpr auto kAliases = std::to_array<const char*>({
    "accept accept4",
    "access faccessat faccessat2",
    "chmod fchmod fchmodat fchmodat2",
    "chown fchown lchown fchownat",
    "dup2 dup3",
    "epoll_create epoll_create1",
    "epoll_wait epoll_pwait epoll_pwait2",
    "eventfd eventfd2",
    "execve execveat",
    "getdents getdents64",
    "getxattr lgetxattr fgetxattr",
    "inotify_init inotify_init1",
    "link linkat",
    "listxattr llistxattr flistxattr",
    "mkdir mkdirat",
    "mknod mknodat",
    "open openat openat2 creat",
    "pipe pipe2",
    "poll ppoll",
    "readlink readlinkat",
    "removexattr lremovexattr fremovexattr",
    "rename renameat renameat2",
    "select pselect6",
    "setxattr lsetxattr fsetxattr",
    "signalfd signalfd4",
    "stat lstat newfstatat statx",
    "symlink symlinkat",
    "truncate ftruncate",
    "unlink unlinkat",
    "utime utimes futimesat utimensat",
});

std::vector<std::string> WithAliases(const std::string& name) {
  for (const char* group : kAliases) {
    std::vector<std::string> names = absl::StrSplit(group, ' ');
    if (std::ranges::count(names, name) > 0) return names;
  }
  return {name};
}

std::string NearestName(const std::string& name) {
  std::vector<std::string> known;
  for (int number = 0; number < kNumbers; ++number) {
    char* text = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number);
    if (text != nullptr) known.emplace_back(text);
    free(text);
  }
  return std::ranges::min(known, {},
                          [&](const std::string& other) { return EditDistance(name, other); });
}

absl::Status ReadName(const Value& value, DeniedCalls& denied) {
  const std::string name = absl::AsciiStrToLower(TRY_STATUS(TextOf(value)));
  const std::vector<std::string> names = WithAliases(name);
  // Other machines' calls have negative numbers.
  if (name.find('\0') != std::string::npos ||
      (names.size() == 1 && seccomp_syscall_resolve_name(name.c_str()) < 0)) {
    return value.Error(Cat("unknown system call '", name, "'; the nearest known one is '",
                           NearestName(name), "'"));
  }
  if (name == "restart_syscall") {
    return value.Error("restart_syscall cannot be denied: tracing a program causes it");
  }
  for (const std::string& alias : names) {
    denied.emplace(alias, Cat("deny ", name, " (", value.Place(), ")"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadSyscalls(const Value& section, DeniedCalls& denied) {
  return ReadKeys(section,
                  {{"deny", ListOf([&](const Value& item) { return ReadName(item, denied); })}});
}

}  // namespace picket::policy

#include "platform/landlock.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include <array>

namespace picket::platform {
namespace {

// Newer than the headers of Linux 6.1.
struct RulesetAttributes {
  uint64_t files;
  uint64_t network;
  uint64_t scopes;
};
constexpr uint64_t kTruncateRight = 1 << 14;
constexpr uint64_t kDeviceIoctlRight = 1 << 15;
constexpr uint64_t kSocketPathRight = 1 << 16;
constexpr uint64_t kTcpRights = 0b11;
constexpr uint64_t kUdpRights = 0b1100;
constexpr uint64_t kAbstractSocketAndSignalScopes = 0b11;

constexpr uint64_t kReadRights = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR;
constexpr uint64_t kContentRights = kReadRights | LANDLOCK_ACCESS_FS_WRITE_FILE | kTruncateRight;
// All that a rule on anything but a directory may have.
constexpr uint64_t kFileRights = (kContentRights & ~LANDLOCK_ACCESS_FS_READ_DIR) |
                                 LANDLOCK_ACCESS_FS_EXECUTE | kDeviceIoctlRight | kSocketPathRight;

uint64_t RightsOf(Landlock::Access access) {
  switch (access) {
    case Landlock::Access::kRead:
      return kReadRights;
    case Landlock::Access::kWrite:
      return kContentRights | LANDLOCK_ACCESS_FS_REMOVE_DIR | LANDLOCK_ACCESS_FS_REMOVE_FILE |
             LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_MAKE_REG |
             LANDLOCK_ACCESS_FS_MAKE_SOCK | LANDLOCK_ACCESS_FS_MAKE_FIFO |
             LANDLOCK_ACCESS_FS_MAKE_SYM | LANDLOCK_ACCESS_FS_REFER;
    case Landlock::Access::kContent:
      return kContentRights;
    case Landlock::Access::kDevice:
      return kContentRights | kDeviceIoctlRight;
    case Landlock::Access::kRun:
      return LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_EXECUTE;
    case Landlock::Access::kAll:
      return ~uint64_t{0};
  }
  return 0;
}

}  // namespace

Result<Landlock> Landlock::Create(Network network) {
  const int version = Version();
  if (version < kLeastVersion) return Errno{EOPNOTSUPP};
  RulesetAttributes handled{.files = kSocketPathRight - 1,
                            .scopes = kAbstractSocketAndSignalScopes};
  if (version >= kSocketPathVersion) handled.files |= kSocketPathRight;
  if (network == Network::kNone)
    handled.network = kTcpRights | (version >= kUdpVersion ? kUdpRights : 0);
  return Landlock(TRY(Own(syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0))),
                  handled.files);
}

Result<> Landlock::Allow(int fd, Access access) {
  struct stat info {};
  TRY(Succeeded(fstat(fd, &info)));
  const uint64_t possible = handled_ & (S_ISDIR(info.st_mode) ? ~uint64_t{0} : kFileRights);
  const landlock_path_beneath_attr rule{RightsOf(access) & possible, fd};
  return Succeeded(
      syscall(SYS_landlock_add_rule, rules_.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0));
}

Result<> Landlock::Allow(const std::string& path, Access access) {
  return Allow(TRY(OpenAt(AT_FDCWD, path, O_PATH)).get(), access);
}

Result<> Landlock::Enter() const {
  // A user can have ambient ones, as in a pod.
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> none{};
  TRY(Succeeded(syscall(SYS_capset, &header, none.data())));
  TRY(Succeeded(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)));
  return Succeeded(syscall(SYS_landlock_restrict_self, rules_.get(), 0));
}

}  // namespace picket::platform

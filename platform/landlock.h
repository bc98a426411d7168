// Landlock, the second wall where there are no user namespaces.
#pragma once

#include <linux/landlock.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <string>
#include <utility>

#include "base/fd.h"
#include "base/result.h"

namespace picket::platform {

class Landlock {
 public:
  // The kernel's versions of it that bring: signals and abstract sockets kept within a domain,
  // without which it is no wall; sockets at a path; and UDP.
  static constexpr int kLeastVersion = 6;
  static constexpr int kSocketPathVersion = 9;
  static constexpr int kUdpVersion = 10;

  enum class Access {
    kRead,
    kWrite,    // All that the view does to a tree: no exec, and no new device.
    kContent,  // Reading and writing the files that are there.
    kDevice,
    kRun,
    kAll,
  };
  enum class Network { kNone, kHost };

  // 0 if the kernel has none, or it is turned off. Inline, since the monitor does not link
  // platform/.
  static int Version() {
    const long version =
        syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION);
    return version < 0 ? 0 : static_cast<int>(version);
  }
  // Rules that allow no file yet. EOPNOTSUPP before kLeastVersion.
  static Result<Landlock> Create(Network network = Network::kNone);

  // At and beneath `fd`, for which O_PATH will do, or `path`.
  Result<> Allow(int fd, Access access);
  Result<> Allow(const std::string& path, Access access);
  // For good, for this thread and all that it starts. They can then signal, trace and connect to
  // only each other. It also drops every capability.
  Result<> Enter() const;

 private:
  Landlock(OwnedFd rules, uint64_t handled) : rules_(std::move(rules)), handled_(handled) {}

  OwnedFd rules_;
  uint64_t handled_;  // The rights to files that this kernel knows.
};

}  // namespace picket::platform

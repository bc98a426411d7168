#include "platform/thread_facts.h"

#include <fcntl.h>

#include <cstdlib>
#include <optional>

#include "base/strings.h"

namespace picket::platform {
namespace {

// The last number on the line "NAME:". Where a line has one for each PID namespace, the guest's is
// the last.
std::optional<int64_t> LastNumber(Tid tid, const std::string& file, const char* name,
                                  int base = 10) {
  const Result<std::string> text = ReadFileAt(AT_FDCWD, Cat(HostPid(tid), "/", file), 1 << 20);
  const size_t line = text.ok() ? text->find(Cat("\n", name, ":\t")) : std::string::npos;
  if (line == std::string::npos) return std::nullopt;
  const size_t start = text->rfind('\t', text->find('\n', line + 1));
  return static_cast<int64_t>(std::strtoull(&(*text)[start], nullptr, base));
}

pid_t IdInStatus(Tid tid, const char* name) {
  return static_cast<pid_t>(LastNumber(tid, "status", name).value_or(0));
}

}  // namespace

pid_t GuestNumberOf(Tid tid) { return IdInStatus(tid, "NSpid"); }
pid_t GuestGroupOf(Tid tid) { return IdInStatus(tid, "NSpgid"); }
Tid ParentOf(Tid tid) { return Tid{IdInStatus(tid, "PPid")}; }

bool IsZombie(Tid tid) {
  const Result<std::string> status = ReadFileAt(AT_FDCWD, Cat(HostPid(tid), "/status"), 1 << 20);
  return !status.ok() || status->find("\nState:\tZ") != std::string::npos;
}

bool HasDefaultAction(Tid tid, int signal) {
  const auto has = [&](const char* set) {
    return (static_cast<uint64_t>(LastNumber(tid, "status", set, 16).value_or(-1)) >> (signal - 1) &
            1) != 0;
  };
  return !has("SigCgt") && !has("SigIgn");
}

Result<Tid> SubjectOfPidfd(Tid tid, GuestFd fd) {
  const std::optional<int64_t> subject = LastNumber(tid, Cat("fdinfo/", Number(fd)), "Pid");
  if (!subject) return Errno{EBADF};
  if (*subject <= 0) return Errno{ESRCH};
  return Tid{static_cast<pid_t>(*subject)};
}

}  // namespace picket::platform

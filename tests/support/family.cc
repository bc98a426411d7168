#include "tests/support/family.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <stdexcept>

#include "base/descendants.h"
#include "base/strings.h"
#include "tests/support/process.h"
#include "tests/support/scratch.h"

namespace picket::test {
namespace {

std::vector<Relative> Below(pid_t root) {
  std::vector<Relative> found;
  for (const pid_t pid : DescendantsOf(root)) {
    Result<OwnedFd> handle = Own(syscall(SYS_pidfd_open, pid, 0));
    const Result<std::string> name = ReadFileAt(AT_FDCWD, Cat("/proc/", pid, "/comm"), 64);
    if (handle.ok() && name.ok()) {
      found.push_back({pid, name->substr(0, name->size() - 1), std::move(handle).value()});
    }
  }
  // A number may have gone to a stranger before it was opened.
  const std::vector<pid_t> still = DescendantsOf(root);
  std::erase_if(found,
                [&](const Relative& one) { return std::ranges::count(still, one.pid) == 0; });
  return found;
}

bool HasNoChild() {
  pid_t reaped = 0;
  while ((reaped = waitpid(-1, nullptr, WNOHANG | __WALL)) > 0) {
  }
  return reaped < 0;
}

}  // namespace

void Relative::Kill() const { syscall(SYS_pidfd_send_signal, handle.get(), SIGKILL, nullptr, 0); }

bool Relative::HasEnded() const {
  pollfd ended = {handle.get(), POLLIN};
  return poll(&ended, 1, 0) == 1;
}

std::vector<Relative> FamilyOf(pid_t root) {
  std::vector<Relative> family = Below(getpid());
  if (root == getpid()) return family;
  const std::vector<pid_t> beneath = DescendantsOf(root);
  std::erase_if(family, [&](const Relative& one) {
    return one.pid != root && std::ranges::count(beneath, one.pid) == 0;
  });
  return family;
}

pid_t SentryOf(pid_t monitor) {
  for (const Relative& one : FamilyOf(monitor)) {
    if (one.name == "picket-sentry") return one.pid;
  }
  throw std::runtime_error(Cat("process ", monitor, " has no sentry"));
}

Reaper::Reaper() { prctl(PR_SET_CHILD_SUBREAPER, 1); }

Reaper::~Reaper() {
  std::ignore = Eventually([] {
    for (const Relative& left : Below(getpid())) left.Kill();
    return HasNoChild();
  });
  prctl(PR_SET_CHILD_SUBREAPER, 0);
}

std::vector<std::string> Reaper::Survivors() const {
  std::vector<std::string> names;
  if (Eventually(HasNoChild)) return names;
  for (const Relative& left : Below(getpid())) names.push_back(Cat(left.name, " ", left.pid));
  return names;
}

Footprint FootprintOf(pid_t pid) {
  const std::string status = ReadFile(Cat("/proc/", pid, "/status"));
  const auto field = [&status](const std::string& name) {
    return std::stoll(status.substr(status.find("\n" + name) + 1 + name.size()));
  };
  const std::filesystem::directory_iterator descriptors(Cat("/proc/", pid, "/fd"));
  return {field("RssAnon:") + field("RssShmem:") + field("VmSwap:"),
          std::distance(begin(descriptors), end(descriptors)), field("Threads:")};
}

}  // namespace picket::test

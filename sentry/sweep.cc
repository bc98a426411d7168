#include "sentry/sweep.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include "base/strings.h"
#include "sentry/kernel.h"
#include "sentry/proc/maps.h"

namespace picket::sentry {
namespace {

bool HoldsDescriptorsInFlight(const Task& task, GuestFd socket) {
  const Result<std::string> info =
      ReadFileAt(AT_FDCWD, Cat(task.ProcPath(), "fdinfo/", platform::Number(socket)), 4096);
  return info.ok() && info->find("scm_fds:") != std::string::npos &&
         info->find("scm_fds: 0\n") == std::string::npos;
}

}  // namespace

size_t SweepOpenFiles(Kernel& kernel) {
  absl::flat_hash_set<uint64_t> in_use;
  bool in_flight = false;
  size_t looks = 0;
  for (const Task* task : kernel.OnePerFileTable()) {
    const Result<std::vector<GuestFd>> fds = task->ListDescriptors();
    if (fds.Is(EMFILE)) in_flight = true;  // We cannot look; keep what may be in use.
    if (!fds.ok()) continue;
    for (const GuestFd fd : *fds) {
      struct stat info {};
      if (stat(Cat(task->ProcPath(), "fd/", platform::Number(fd)).c_str(), &info) < 0) continue;
      in_use.insert(info.st_ino);
      in_flight = in_flight || (S_ISSOCK(info.st_mode) && HoldsDescriptorsInFlight(*task, fd));
    }
    const std::vector<uint64_t> mapped = MappedInodes(*task);
    in_use.insert(mapped.begin(), mapped.end());
    looks += fds->size() + mapped.size();
  }
  kernel.open_files().Sweep(in_use, in_flight);
  return looks;
}

absl::flat_hash_map<uint64_t, uint32_t> CountUnreadBytes(Kernel& kernel) {
  absl::flat_hash_map<uint64_t, uint32_t> unread;
  for (const Task* task : kernel.OnePerFileTable()) {
    const Result<std::vector<GuestFd>> fds = task->ListDescriptors();
    if (!fds.ok()) continue;
    for (const GuestFd fd : *fds) {
      const Result<OwnedFd> copy = kernel.Borrow(*task, fd);
      struct stat info {};
      if (!copy.ok() || fstat(copy->get(), &info) < 0 || !S_ISSOCK(info.st_mode)) continue;
      int bytes = 0;
      if (ioctl(copy->get(), FIONREAD, &bytes) == 0) unread[info.st_ino] = bytes;
    }
  }
  return unread;
}

}  // namespace picket::sentry

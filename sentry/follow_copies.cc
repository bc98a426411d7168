#include "sentry/follow_copies.h"

#include <fcntl.h>
#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "base/strings.h"
#include "fs/open.h"
#include "platform/stopped_thread.h"
#include "sentry/kernel.h"

namespace picket::sentry {
namespace {

// Holds nothing of the kernel's, so that it can be destroyed without the lock.
struct Move {
  std::vector<fs::FileId> originals;
  std::vector<std::pair<OwnedFd, OwnedFd>> replaced;  // Each open description, and its successor.
};

// Whether the descriptor is of a file that its node no longer reads.
bool IsLeftBehind(const Descriptor& descriptor) {
  const OpenFile* file = descriptor.file();
  const fs::HostFile* backing = file != nullptr ? file->node->Backing() : nullptr;
  return backing != nullptr && backing->id() != fs::FileId::Of(descriptor.host_info());
}

std::vector<GuestFd> DescriptorsOf(const Task& task, const std::vector<fs::FileId>& files) {
  Result<std::vector<GuestFd>> fds = task.ListDescriptors();
  if (!fds.ok()) return {};
  std::erase_if(*fds, [&](GuestFd fd) {
    struct stat info {};
    return stat(Cat(task.ProcPath(), "fd/", platform::Number(fd)).c_str(), &info) < 0 ||
           std::ranges::none_of(files, [&](const fs::FileId& id) {
             return id.inode == info.st_ino && id.device == info.st_dev;
           });
  });
  return std::move(fds).value();
}

Result<int> SuccessorOf(Kernel& kernel, const Descriptor& old, Move& move) {
  for (const auto& [from, to] : move.replaced) {
    if (syscall(SYS_kcmp, getpid(), getpid(), KCMP_FILE, from.get(), old.fd()) == 0)
      return to.get();
  }
  const int flags = TRY(Checked(fcntl(old.fd(), F_GETFL)));
  const off_t offset = TRY(Checked(lseek(old.fd(), 0, SEEK_CUR)));
  OwnedFd successor = TRY(old.file()->node->Open(fs::DescriptionFlags(flags)));
  TRY(Checked(lseek(successor.get(), offset, SEEK_SET)));
  TRY(kernel.open_files().Note(successor.get(), old.file()->node))->written |= old.file()->written;
  return move.replaced.emplace_back(TRY(Duplicate(old.fd())), std::move(successor)).second.get();
}

Result<> Replace(Task& task, platform::StoppedThread& thread, GuestFd fd, Move& move) {
  const Descriptor old = TRY(task.Describe(fd));
  if (!IsLeftBehind(old)) return Ok{};
  const int successor = TRY(SuccessorOf(task.kernel(), old, move));
  const auto number = static_cast<uint64_t>(platform::Number(fd));
  const int64_t flags = TRY(thread.Run({SYS_fcntl, {number, F_GETFD}}));
  TRY(thread.Install(successor, (flags & FD_CLOEXEC) != 0, fd));
  return Ok{};
}

}  // namespace

Outcome FollowCopies(Kernel& kernel, Outcome outcome) {
  std::vector<fs::FileId> originals = std::exchange(kernel.view().host().copied(), {});
  std::erase_if(originals, [&](const fs::FileId& id) {
    return kernel.open_files().FindByInode(id.inode).empty();  // Never opened.
  });
  if (originals.empty()) return outcome;

  std::vector<Tid> holders;
  for (const Task* task : kernel.OnePerFileTable()) {
    if (DescriptorsOf(*task, originals).empty()) continue;
    const std::set<Tid>& users = task->file_table().users;
    holders.insert(holders.end(), users.begin(), users.end());
  }
  if (holders.empty()) return outcome;

  auto errand = [&kernel, move = std::make_shared<Move>(Move{std::move(originals)})](
                    platform::StoppedThread& thread) {
    const Kernel::Lock lock(kernel);
    Task* task = kernel.Find(thread.tid());
    if (task == nullptr) return;
    // A descriptor that cannot be replaced goes on reading the original, which is intact.
    for (const GuestFd fd : DescriptorsOf(*task, move->originals)) {
      Replace(*task, thread, fd, *move).IgnoreError();
    }
  };
  auto then = [errand, outcome = std::move(outcome)](platform::StoppedThread& caller) mutable {
    errand(caller);
    return std::move(outcome);
  };
  return platform::Steer{std::move(then), std::move(holders), std::move(errand)};
}

}  // namespace picket::sentry

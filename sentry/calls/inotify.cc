// inotify. See fs/watches.h.

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "sentry/calls/calls.h"
#include "sentry/calls/paths.h"
#include "sentry/kernel.h"

namespace picket::sentry {
namespace {

constexpr uint32_t kKnownBits = IN_ALL_EVENTS | IN_UNMOUNT | IN_Q_OVERFLOW | IN_IGNORED |
                                IN_ONLYDIR | IN_DONT_FOLLOW | IN_EXCL_UNLINK | IN_MASK_CREATE |
                                IN_MASK_ADD | IN_ISDIR | IN_ONESHOT;

// What the stand-in passes for.
class InotifyNode final : public fs::Node {
 public:
  InotifyNode() : Node(0) {}

  std::string DisplayPath() const override { return "anon_inode:inotify"; }
  Result<fs::Attributes> Stat() override { return fs::Attributes{.mode = 0600}; }
  Result<struct statfs> StatFs() override {
    struct statfs info {};
    info.f_type = ANON_INODE_FS_MAGIC;
    return info;
  }
};

Result<fs::Watches::QueueId> QueueOf(Task& task, GuestFd fd) {
  const struct statx info = TRY(task.DescribeOpen(fd)).host_info();
  if (!S_ISSOCK(info.stx_mode) || !task.kernel().view().watches().IsQueue(info.stx_ino)) {
    return Errno{EINVAL};
  }
  return fs::Watches::QueueId{info.stx_ino};
}

}  // namespace

Outcome SysInotifyInit1(Task& task, Bits flags) {
  const auto given = static_cast<int>(flags.value);
  if ((given & ~(IN_CLOEXEC | IN_NONBLOCK)) != 0) return Errno{EINVAL};
  OwnedFd queue = TRY(task.kernel().view().watches().MakeQueue((given & IN_NONBLOCK) != 0));
  TRY(task.kernel().open_files().Note(queue.get(), std::make_shared<InotifyNode>()));
  return platform::GiveFd{std::move(queue), (given & IN_CLOEXEC) != 0};
}

Outcome SysInotifyInit(Task& task) { return SysInotifyInit1(task, {}); }

Result<int64_t> SysInotifyAddWatch(Task& task, GuestFd fd, GuestString path, Bits mask) {
  const auto events = static_cast<uint32_t>(mask.value);
  if (events == 0 || (events & ~kKnownBits) != 0) return Errno{EINVAL};
  const fs::Watches::QueueId queue = TRY(QueueOf(task, fd));
  if ((events & IN_MASK_ADD) != 0 && (events & IN_MASK_CREATE) != 0) return Errno{EINVAL};
  const AtFlags follow{(events & IN_DONT_FOLLOW) != 0 ? AT_SYMLINK_NOFOLLOW : 0};
  const Target target = TRY(Resolve(task, kWorkingDirectory, path, follow));
  if ((events & IN_ONLYDIR) != 0 && !target->is_directory()) return Errno{ENOTDIR};
  TRY(fs::CheckAccess(task.caller(), *target, R_OK));
  return int64_t{TRY(task.kernel().view().watches().Add(queue, target.node, events))};
}

Result<> SysInotifyRmWatch(Task& task, GuestFd fd, int watch) {
  return task.kernel().view().watches().Remove(TRY(QueueOf(task, fd)), watch);
}

}  // namespace picket::sentry

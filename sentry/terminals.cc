#include "sentry/terminals.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/strings.h"
#include "fs/open.h"
#include "platform/stopped_thread.h"
#include "sentry/kernel.h"

namespace picket::sentry {
namespace {

constexpr unsigned kTerminalMajor = 136;
const dev_t kControllingTerminal = makedev(5, 0);
const dev_t kMultiplexer = makedev(5, 2);

Result<fs::NodePtr> TerminalNode(Kernel& kernel, unsigned index) {
  fs::View& view = kernel.view();
  return view.Child(TRY(view.Child(TRY(view.Child(view.root(), "dev")), "pts")), Cat(index));
}

Result<fs::NodePtr> TerminalOfMaster(Kernel& kernel, int master) {
  unsigned index = 0;
  TRY(Succeeded(ioctl(master, TIOCGPTN, &index)));
  return TerminalNode(kernel, index);
}

class ControllingTerminalNode final : public fs::SyntheticNode {
 public:
  ControllingTerminalNode(Kernel& kernel, const fs::SyntheticFs& dev)
      : SyntheticNode(dev, S_IFCHR | 0666), kernel_(kernel) {}

  Result<fs::Attributes> Stat() override {
    fs::Attributes attributes = TRY(SyntheticNode::Stat());
    attributes.special_device = kControllingTerminal;
    return attributes;
  }

  Result<OwnedFd> Open(int flags) override {
    // After the name come the state, parent, group, session and terminal.
    const std::string stat = TRY(ReadFileAt(AT_FDCWD, kernel_.current().ProcPath() + "stat", 4096));
    const std::vector<std::string> fields = absl::StrSplit(stat.substr(stat.rfind(')') + 2), ' ');
    uint32_t device = 0;
    if (fields.size() < 5 || !absl::SimpleAtoi(fields[4], &device) ||
        major(device) != kTerminalMajor) {
      return Errno{ENXIO};
    }
    const fs::NodePtr terminal = TRY(TerminalNode(kernel_, minor(device)));
    OwnedFd fd = TRY(terminal->Open(flags));
    TRY(kernel_.open_files().Note(fd.get(), terminal));
    return fd;
  }

 private:
  Kernel& kernel_;
};

}  // namespace

fs::NodePtr MakeControllingTerminalNode(Kernel& kernel, const fs::SyntheticFs& dev) {
  return std::make_shared<ControllingTerminalNode>(kernel, dev);
}

Result<fs::NodePtr> ClaimTerminal(Kernel& kernel, int master, const fs::Credentials& owner) {
  fs::NodePtr terminal = TRY(TerminalOfMaster(kernel, master));
  // A sentry that is one host user shows all terminals as the guest's first user's.
  if (!kernel.view().host().ids().identity) return terminal;
  fs::AttributeChange change{.uid = owner.uid};
  if (TRY(terminal->Stat()).gid == 0) change.gid = owner.gid;  // Unless devpts was given a group.
  TRY(terminal->Change(change));
  return terminal;
}

Outcome GiveDevice(Task& task, fs::OpenNode device, int flags) {
  Kernel& kernel = task.kernel();
  const bool close_on_exec = (flags & O_CLOEXEC) != 0;
  const dev_t number = TRY(device.node->StatRecent()).special_device;
  // /dev/tty has noted its descriptor as the terminal that it led to.
  if (number != kControllingTerminal) TRY(kernel.open_files().Note(device.fd.get(), device.node));
  if (number == kMultiplexer)
    TRY(ClaimTerminal(kernel, device.fd.get(), task.identity().ForFiles()));
  if (major(number) != kTerminalMajor || (flags & O_NOCTTY) != 0) {
    return platform::GiveFd{std::move(device.fd), close_on_exec};
  }
  // Our open cannot make it the guest's controlling terminal. The guest's ioctl does, and fails in
  // just the cases in which its open would not have.
  return platform::Steer{
      [fd = std::move(device.fd), close_on_exec](platform::StoppedThread& thread) -> Outcome {
        const int64_t given = TRY(thread.Install(fd.get(), close_on_exec));
        thread.Run({SYS_ioctl, {static_cast<uint64_t>(given), TIOCSCTTY, 0}}).IgnoreError();
        return platform::Return{given};
      }};
}

Outcome OpenPeerTerminal(Task& task, const Descriptor& master, int flags) {
  const dev_t number = fs::Attributes::Of(master.host_info()).special_device;
  if (number != kMultiplexer) return Errno{major(number) == kTerminalMajor ? EIO : ENOTTY};
  fs::NodePtr terminal = TRY(TerminalOfMaster(task.kernel(), master.fd()));
  OwnedFd fd = TRY(terminal->Open(fs::DescriptionFlags(flags)));
  return GiveDevice(task, {std::move(terminal), std::move(fd)}, flags);
}

}  // namespace picket::sentry

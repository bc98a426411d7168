#include "sentry/proc/texts.h"

#include <fcntl.h>
#include <sys/sysmacros.h>

#include <map>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/strings.h"
#include "sentry/kernel.h"

namespace picket::sentry {
namespace {

using Fields = std::map<std::string, std::string>;

// In lines of "Name:\tvalue", replaces the values of the names given.
std::string Replace(const std::string& text, const Fields& fields) {
  std::string replaced;
  for (const absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    const auto field = fields.find(std::string(line.substr(0, line.find(':'))));
    replaced +=
        field == fields.end() ? Cat(line, "\n") : Cat(field->first, ":\t", field->second, "\n");
  }
  return replaced;
}

std::string IdsText(const Ids& ids) {
  return Cat(ids.real, "\t", ids.effective, "\t", ids.saved, "\t", ids.file_system);
}

std::string SetText(uint64_t capabilities) { return absl::StrFormat("%016x", capabilities); }

std::string MountPath(const fs::Mount& mount) {
  return absl::StrReplaceAll(mount.root->DisplayPath(),
                             {{" ", "\\040"}, {"\t", "\\011"}, {"\n", "\\012"}, {"\\", "\\134"}});
}

std::string_view Access(const fs::Mount& mount) { return mount.read_only ? "ro" : "rw"; }

std::string Flags(const fs::Mount& mount) {
  return Cat(Access(mount), mount.no_set_id ? ",nosuid" : "", mount.no_devices ? ",nodev" : "",
             mount.no_exec ? ",noexec" : "");
}

bool IsListed(const fs::Mount& mount) { return !mount.hidden && !mount.root->removed(); }

// Waiting for the sentry is running, as far as the guest can tell. Nothing if the host is right.
std::optional<std::string> StateOf(Task* task, char host_state) {
  if (task == nullptr) return std::nullopt;
  if (const auto standing = task->standing(); standing && standing->stopped)
    return "t (tracing stop)";
  if (host_state == 't' && task->stopped) return "T (stopped)";
  if (host_state == 't' || task == &task->kernel().current()) return "R (running)";
  return std::nullopt;
}

pid_t DebuggerOf(Task* task) {
  const std::optional<platform::Standing> standing =
      task != nullptr ? task->standing() : std::nullopt;
  Task* debugger = standing ? task->kernel().Find(standing->debugger) : nullptr;
  return debugger != nullptr ? debugger->guest_tid() : 0;
}

// "lock:\t1: POSIX  ADVISORY  WRITE 7 fe:00:12 0 EOF" names the host's file, in its last field but
// two.
std::string WithFile(absl::string_view lock, const fs::Attributes& file) {
  std::vector<std::string> words = absl::StrSplit(lock, ' ');
  if (words.size() < 3) return "";
  words[words.size() - 3] =
      absl::StrFormat("%02x:%02x:%d", major(file.device), minor(file.device), file.inode);
  return absl::StrJoin(words, " ");
}

}  // namespace

std::string GuestStat(Task* task, std::string host_stat) {
  const size_t at = host_stat.rfind(')') + 2;
  if (at >= host_stat.size()) return host_stat;
  if (const auto state = StateOf(task, host_stat[at])) host_stat[at] = state->front();
  return host_stat;
}

Result<std::string> AuxiliaryVector(const Task& task) {
  const platform::loader::Plan plan = TRY(task.memory().Read(task.process().plan));
  size_t words = 2;
  while (words < std::size(plan.auxiliary) && plan.auxiliary[words - 2] != 0) words += 2;
  return std::string(reinterpret_cast<const char*>(plan.auxiliary), words * sizeof(uint64_t));
}

std::string GuestStatus(Kernel& kernel, Task* task, const std::string& host_status) {
  // A zombie's own identity has gone, and the host's must not show.
  const Task& owner = task != nullptr ? *task : kernel.current();
  const Identity& identity = owner.identity();
  const Capabilities& sets = identity.capabilities();
  std::string groups;
  for (const gid_t group : identity.ForFiles().groups) groups += Cat(group, " ");
  Fields fields = {{"Umask", absl::StrFormat("%04o", owner.context().umask)},
                   {"TracerPid", Cat(DebuggerOf(task))},
                   {"Uid", IdsText(identity.users())},
                   {"Gid", IdsText(identity.groups())},
                   {"Groups", groups.empty() ? " " : groups},
                   {"CapInh", SetText(sets.inheritable)},
                   {"CapPrm", SetText(sets.permitted)},
                   {"CapEff", SetText(sets.effective)},
                   {"CapBnd", SetText(sets.bounding)},
                   {"CapAmb", SetText(sets.ambient)},
                   {"NoNewPrivs", identity.no_new_privileges() ? "1" : "0"},
                   {"Seccomp", "0"},
                   {"Seccomp_filters", "0"}};
  constexpr std::string_view kState = "\nState:\t";
  if (const size_t at = host_status.find(kState); at != std::string::npos) {
    if (const auto state = StateOf(task, host_status[at + kState.size()])) fields["State"] = *state;
  }
  return Replace(host_status, fields);
}

Result<std::string> GuestFdInfo(Task& task, GuestFd fd) {
  // From the guest's procfs, so that the holders of locks have the guest's numbers.
  const std::string text =
      TRY(ReadFileAt(task.kernel().config().guest_proc.get(),
                     Cat(task.guest_tid(), "/fdinfo/", platform::Number(fd)), size_t{16} << 20));
  const Descriptor descriptor = TRY(task.Describe(fd));
  if (descriptor.file() == nullptr) return text;
  fs::Node& node = *descriptor.file()->node;
  const fs::Attributes file = TRY(node.Stat());
  std::string mended;
  for (const absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    mended += Cat(line.substr(0, 5) == "lock:" ? WithFile(line, file) : line, "\n");
  }
  return Replace(mended, {{"mnt_id", Cat(node.mount().id)}, {"ino", Cat(file.inode)}});
}

std::string FileSystemsText() {
  std::string text;
  for (const FileSystem& kind : kFileSystems)
    text += Cat(kind.on_disk ? "" : "nodev", "\t", kind.name, "\n");
  return text;
}

// The host's own would list other sandboxes' and the host's too.
std::string LocksText(Kernel& kernel) {
  std::set<std::string> locks;  // Several descriptors may show one.
  for (Task* task : kernel.OnePerFileTable()) {
    const Result<std::vector<GuestFd>> fds = task->ListDescriptors();
    if (!fds.ok()) continue;
    for (const GuestFd fd : *fds) {
      const Result<std::string> info = GuestFdInfo(*task, fd);
      if (!info.ok()) continue;
      for (const absl::string_view line : absl::StrSplit(*info, '\n')) {
        if (line.substr(0, 5) == "lock:") locks.emplace(line.substr(line.find(' ')));
      }
    }
  }
  std::string text;
  int number = 0;
  for (const std::string& lock : locks) text += Cat(++number, ":", lock, "\n");
  return text;
}

std::string MountsText(const fs::View& view) {
  std::string text;
  for (const fs::Mount& mount : view.mounts()) {
    if (!IsListed(mount)) continue;
    text += Cat(mount.type, " ", MountPath(mount), " ", mount.type, " ", Flags(mount),
                mount.parameters, " 0 0\n");
  }
  return text;
}

std::string MountInfoText(const fs::View& view) {
  std::string text;
  for (const fs::Mount& mount : view.mounts()) {
    const Result<fs::Attributes> root = mount.root->StatRecent();
    if (!IsListed(mount) || !root.ok()) continue;
    const fs::Node* above = mount.root->parent().get();
    while (above != nullptr && above->mount().hidden) above = above->parent().get();
    text += Cat(mount.id, " ", above != nullptr ? above->mount().id : 0, " ", major(root->device),
                ":", minor(root->device), " / ", MountPath(mount), " ", Flags(mount), " - ",
                mount.type, " ", mount.type, " ", Access(mount), mount.parameters, "\n");
  }
  return text;
}

Result<std::string> LoadAverageText(Kernel& kernel) {
  const std::vector<std::string> host =
      absl::StrSplit(TRY(kernel.config().facts.Read("/proc/loadavg")), ' ');
  if (host.size() < 3) return Errno{EIO};
  return Cat(host[0], " ", host[1], " ", host[2], " 1/", kernel.tasks().size(), " ",
             kernel.tasks().rbegin()->second->guest_tid(), "\n");
}

}  // namespace picket::sentry

// /proc/PID and /proc/PID/task/TID.
//
// A file that names nothing of the host is the guest's real one, from a procfs of its own PID
// namespace or, under Landlock, the host's. The rest are written here.

#include "sentry/proc/task_directory.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <unistd.h>

#include <array>

#include "absl/strings/numbers.h"
#include "base/strings.h"
#include "netstack/info/proc_net.h"
#include "netstack/stack.h"
#include "platform/tether.h"
#include "sentry/kernel.h"
#include "sentry/proc/maps.h"
#include "sentry/proc/texts.h"

namespace picket::sentry {
namespace {

using fs::SyntheticPtr;

struct RealEntry {
  const char* name;
  mode_t permissions;
};

// Those that only the owner may read are also only for who may inspect the task.
constexpr auto kRealFiles = std::to_array<RealEntry>({{"clear_refs", 0200},
                                                      {"cmdline", 0444},
                                                      {"comm", 0644},
                                                      {"coredump_filter", 0644},
                                                      {"environ", 0400},
                                                      {"io", 0400},
                                                      {"limits", 0444},
                                                      {"mem", 0600},
                                                      {"oom_adj", 0644},
                                                      {"oom_score", 0444},
                                                      {"oom_score_adj", 0644},
                                                      {"pagemap", 0400},
                                                      {"personality", 0400},
                                                      {"schedstat", 0444},
                                                      {"smaps_rollup", 0444},
                                                      {"statm", 0444}});

// All tasks are in one of each. Their numbers are those of Linux's first ones.
constexpr auto kNamespaceNumbers =
    std::to_array<std::pair<const char*, uint64_t>>({{"cgroup", 4026531835},
                                                     {"ipc", 4026531839},
                                                     {"mnt", 4026531841},
                                                     {"net", 4026531840},
                                                     {"pid", 4026531836},
                                                     {"user", 4026531837},
                                                     {"uts", 4026531838}});

std::optional<int> NumberOf(std::string_view name) {
  int number = 0;
  if (!absl::SimpleAtoi(Absl(name), &number) || number < 0 || Cat(number) != name) return {};
  return number;
}

// The numbers in a folder of the guest's real procfs.
Result<std::vector<std::string>> ListNumbers(Kernel& kernel, const std::string& folder) {
  const OwnedFd real = TRY(OpenAt(kernel.config().guest_proc.get(), folder, O_PATH | O_DIRECTORY));
  std::vector<std::string> numbers;
  for (DirectoryEntry& entry : TRY(ListDirectory(real.get()))) {
    if (NumberOf(entry.name)) numbers.push_back(std::move(entry.name));
  }
  return numbers;
}

// The task that a folder is about. A zombie has a folder, but no Task.
struct Subject {
  Kernel& kernel;
  const fs::SyntheticFs& proc;
  pid_t guest_tid;
  std::string folder;  // In the guest's real procfs, with a final slash.

  // The guest's real procfs. The number may since have gone to a process of the host's.
  Result<int> real() const {
    if (!kernel.MayName(guest_tid)) return Errno{ENOENT};
    return kernel.config().guest_proc.get();
  }
  Result<struct statx> Stat(const std::string& name) const {
    return fs::StatAt(TRY(real()), folder + name);
  }
  bool Exists(const std::string& name) const { return Stat(name).ok(); }

  Result<std::string> Read(const char* name) const {
    return ReadFileAt(TRY(real()), folder + name, 1 << 20);
  }

  Task* Find() const { return kernel.FindByGuestTid(guest_tid); }
  Result<Task*> Live() const {
    Task* task = Find();
    if (task == nullptr) return Errno{ENOENT};
    return task;
  }

  // Makes a node that belongs to the task's user.
  template <typename Made, typename... Arguments>
  Result<SyntheticPtr> Make(Arguments&&... arguments) const {
    SyntheticPtr node = std::make_shared<Made>(proc, std::forward<Arguments>(arguments)...);
    node->SetOwner([*this]() -> std::pair<uid_t, gid_t> {
      const Result<Task*> task = Live();
      if (!task.ok()) return {0, 0};
      return {(*task)->identity().users().effective, (*task)->identity().groups().effective};
    });
    return node;
  }
};

class RealFile final : public fs::SyntheticNode {
 public:
  RealFile(const fs::SyntheticFs& proc, Subject subject, RealEntry entry)
      : SyntheticNode(proc, S_IFREG | entry.permissions),
        subject_(std::move(subject)),
        entry_(entry) {}

  Result<OwnedFd> Open(int flags) override {
    const Task* task = subject_.Find();
    if ((entry_.permissions & 0444) == 0400 &&
        (task == nullptr || !subject_.kernel.current().MayInspect(*task))) {
      return Errno{EACCES};
    }
    return OpenAt(TRY(subject_.real()), subject_.folder + entry_.name, flags);
  }

 private:
  Subject subject_;
  RealEntry entry_;
};

// Good for telling that two tasks share a namespace, and no more.
class NamespaceNode final : public fs::Node {
 public:
  NamespaceNode(const char* kind, uint64_t number) : Node(S_IFREG), kind_(kind), number_(number) {}

  std::string DisplayPath() const override { return Cat(kind_, ":[", number_, "]"); }
  Result<fs::Attributes> Stat() override {
    return fs::Attributes{.mode = S_IFREG | 0444, .inode = number_};
  }
  Result<struct statfs> StatFs() override {
    struct statfs info {};
    info.f_type = NSFS_MAGIC;
    return info;
  }

 private:
  const char* kind_;
  uint64_t number_;
};

// Leads straight to a file that a task holds, whatever has become of its name.
class MagicLink final : public fs::SyntheticNode {
 public:
  using Finder = std::function<Result<fs::NodePtr>(Task&, bool lasting)>;

  MagicLink(const fs::SyntheticFs& proc, Subject subject, Finder find, mode_t permissions = 0777)
      : SyntheticNode(proc, S_IFLNK | permissions),
        subject_(std::move(subject)),
        find_(std::move(find)) {}

  Result<std::string> ReadLink() override { return TRY(Find(false))->DisplayPath(); }
  Result<fs::NodePtr> Jump() override { return Find(true); }

 private:
  Result<fs::NodePtr> Find(bool lasting) {
    Task& task = *TRY(subject_.Live());
    const fs::Credentials& asker = subject_.kernel.current().identity().ForFiles();
    if (&task.process() != &subject_.kernel.current().process() && !asker.Controls(TRY(Stat()))) {
      return Errno{EACCES};
    }
    fs::NodePtr node = TRY(find_(task, lasting));
    if (!node) return Errno{ENOENT};
    return node;
  }

  Subject subject_;
  Finder find_;
};

// fd/, fdinfo/ and task/: one child for each number in the real folder.
class NumberedDirectory final : public fs::SyntheticNode {
 public:
  using Maker = std::function<Result<SyntheticPtr>(int number)>;

  NumberedDirectory(const fs::SyntheticFs& proc, Subject subject, std::string name,
                    mode_t child_type, mode_t permissions, Maker make)
      : SyntheticNode(proc, S_IFDIR | permissions),
        subject_(std::move(subject)),
        folder_(std::move(name)),
        child_type_(child_type),
        make_(std::move(make)) {}

  Result<fs::Attributes> Stat() override {
    fs::Attributes attributes = TRY(SyntheticNode::Stat());
    // Programs count their threads by this.
    attributes.links = TRY(subject_.Stat(folder_)).stx_nlink;
    return attributes;
  }

  Result<fs::NodePtr> Lookup(std::string_view name) override {
    const std::optional<int> number = NumberOf(name);
    const auto exists = [subject = subject_, path = Cat(folder_, "/", name)] {
      return subject.Exists(path);
    };
    if (!number || !exists()) return Errno{ENOENT};
    const SyntheticPtr child = TRY(make_(*number));
    // A descriptor's number may be another file's by the next look.
    child->SetCondition([exists, lasting = child_type_ != S_IFLNK] { return lasting && exists(); });
    return fs::NodePtr(child);
  }

  Result<std::vector<DirectoryEntry>> List() override {
    TRY(subject_.real());
    std::vector<DirectoryEntry> entries;
    for (const std::string& name : TRY(ListNumbers(subject_.kernel, subject_.folder + folder_))) {
      entries.push_back({name, InodeOfChild(name), static_cast<uint8_t>(IFTODT(child_type_))});
    }
    return entries;
  }

 private:
  Subject subject_;
  std::string folder_;
  mode_t child_type_;
  Maker make_;
};

Result<fs::NodePtr> NodeOfDescriptor(Task& task, GuestFd fd, bool lasting) {
  const Result<Descriptor> descriptor = task.Describe(fd);
  if (!descriptor.ok()) return Errno{ENOENT};
  const fs::Credentials& owner = task.identity().ForFiles();
  return lasting ? descriptor->LastingNode(owner) : descriptor->Node(owner);
}

void AddLinks(fs::SyntheticDirectory& directory, const Subject& subject) {
  const auto add = [&](const std::string& name, const MagicLink::Finder& find) {
    directory.Add(name, S_IFLNK, [=] { return subject.Make<MagicLink>(subject, find); });
  };
  add("cwd", [](Task& task, bool) -> Result<fs::NodePtr> { return task.context().directory; });
  add("exe", [](Task& task, bool) -> Result<fs::NodePtr> { return task.process().program; });
  add("root", [](Task& task, bool) -> Result<fs::NodePtr> { return task.caller().root(); });
  for (const auto& entry : kNamespaceNumbers) {
    add(Cat("ns/", entry.first), [entry](Task&, bool) -> Result<fs::NodePtr> {
      return fs::NodePtr(std::make_shared<NamespaceNode>(entry.first, entry.second));
    });
  }
}

void AddDescriptors(fs::SyntheticDirectory& directory, const Subject& subject) {
  const auto link = [subject](int number) -> Result<SyntheticPtr> {
    const auto find = [number](Task& task, bool lasting) {
      return NodeOfDescriptor(task, GuestFd{number}, lasting);
    };
    // Its mode tells lsof how the file is open.
    const mode_t mode = TRY(subject.Stat(Cat("fd/", number))).stx_mode;
    return subject.Make<MagicLink>(subject, find, mode & 0777);
  };
  const auto info = [subject](int number) {
    return subject.Make<fs::GeneratedFile>([subject, number]() -> Result<std::string> {
      return GuestFdInfo(*TRY(subject.Live()), GuestFd{number});
    });
  };
  directory.Add("fd", S_IFDIR, [=] {
    return subject.Make<NumberedDirectory>(subject, "fd", S_IFLNK, 0500, link);
  });
  directory.Add("fdinfo", S_IFDIR, [=] {
    return subject.Make<NumberedDirectory>(subject, "fdinfo", S_IFREG, 0555, info);
  });
}

void AddFiles(fs::SyntheticDirectory& directory, const Subject& subject) {
  for (const RealEntry& file : kRealFiles) {
    directory.Add(file.name, S_IFREG,
                  [subject, file] { return subject.Make<RealFile>(subject, file); });
  }
  const auto add = [&](const char* name, const fs::GeneratedFile::Generator& generate) {
    directory.Add(name, S_IFREG, [=] { return subject.Make<fs::GeneratedFile>(generate); });
  };
  add("status", [subject]() -> Result<std::string> {
    subject.kernel.platform().tether().Cut();
    return GuestStatus(subject.kernel, subject.Find(), TRY(subject.Read("status")));
  });
  add("stat", [subject]() -> Result<std::string> {
    return GuestStat(subject.Find(), TRY(subject.Read("stat")));
  });
  add("auxv", [subject]() -> Result<std::string> { return AuxiliaryVector(*TRY(subject.Live())); });
  for (const char* name : {"maps", "smaps"}) {
    add(name, [subject, name]() -> Result<std::string> {
      const Result<Task*> task = subject.Live();
      return task.ok() ? GuestMaps(**task, name) : std::string();
    });
  }
  fs::View& view = subject.kernel.view();
  add("mounts", [&view]() -> Result<std::string> { return MountsText(view); });
  add("mountinfo", [&view]() -> Result<std::string> { return MountInfoText(view); });
  directory.Add("net", S_IFDIR, [subject]() -> Result<SyntheticPtr> {
    auto net = std::make_shared<fs::SyntheticDirectory>(subject.proc);
    for (const netstack::info::ProcNetFile& file : netstack::info::ProcNetFiles()) {
      net->AddFile(file.name, [&stack = subject.kernel.network(), file]() -> Result<std::string> {
        return file.text(stack.network(), [&stack] { return stack.List(); });
      });
    }
    return SyntheticPtr(net);
  });
  directory.AddText("cgroup", "0::/\n");
  for (const char* name : {"uid_map", "gid_map"})
    directory.AddText(name, "         0          0 4294967295\n");
  directory.AddText("setgroups", "allow\n");
  directory.AddText("wchan", "0");
}

// NOLINTNEXTLINE(misc-no-recursion): a thread's folder has no task/.
Result<SyntheticPtr> MakeTaskDirectory(const Subject& subject, bool is_thread) {
  SyntheticPtr node = TRY(subject.Make<fs::SyntheticDirectory>());
  auto& directory = static_cast<fs::SyntheticDirectory&>(*node);
  AddLinks(directory, subject);
  AddDescriptors(directory, subject);
  AddFiles(directory, subject);
  if (is_thread) {
    directory.Add("children", S_IFREG, [subject] {
      return subject.Make<RealFile>(subject, RealEntry{"children", 0444});
    });
    return node;
  }
  const auto thread = [subject](int number) {  // NOLINT(misc-no-recursion)
    return MakeTaskDirectory(
        {subject.kernel, subject.proc, number, Cat(subject.folder, "task/", number, "/")}, true);
  };
  directory.Add("task", S_IFDIR, [=] {
    return subject.Make<NumberedDirectory>(subject, "task", S_IFDIR, 0555, thread);
  });
  return node;
}

}  // namespace

Result<std::vector<int>> ListProcesses(Kernel& kernel) {
  std::vector<int> processes;
  for (const std::string& name : TRY(ListNumbers(kernel, "."))) {
    if (const int number = std::stoi(name); kernel.MayName(number)) processes.push_back(number);
  }
  return processes;
}

Result<fs::NodePtr> LookupProcess(Kernel& kernel, const fs::SyntheticFs& proc,
                                  std::string_view name) {
  const std::optional<int> number = NumberOf(name);
  if (!number) return Errno{ENOENT};
  const Subject subject{kernel, proc, *number, Cat(name, "/")};
  if (!subject.Exists("")) return Errno{ENOENT};
  const SyntheticPtr directory = TRY(MakeTaskDirectory(subject, false));
  directory->SetCondition([subject] { return subject.Exists(""); });
  return fs::NodePtr(directory);
}

}  // namespace picket::sentry

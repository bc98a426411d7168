#include "sentry/proc/procfs.h"

#include <dirent.h>
#include <sys/random.h>

#include <array>

#include "absl/strings/escaping.h"
#include "base/strings.h"
#include "netstack/info/proc_net.h"
#include "sentry/ipc/ipc.h"
#include "sentry/kernel.h"
#include "sentry/proc/machine.h"
#include "sentry/proc/task_directory.h"
#include "sentry/proc/texts.h"

namespace picket::sentry {
namespace {

class ProcRoot final : public fs::SyntheticDirectory {
 public:
  ProcRoot(Kernel& kernel, const fs::SyntheticFs& proc)
      : SyntheticDirectory(proc), kernel_(kernel) {}

  Result<fs::NodePtr> Lookup(std::string_view name) override {
    Result<fs::NodePtr> fixed = SyntheticDirectory::Lookup(name);
    return fixed.Is(ENOENT) ? LookupProcess(kernel_, fs(), name) : fixed;
  }

  Result<std::vector<DirectoryEntry>> List() override {
    std::vector<DirectoryEntry> entries = TRY(SyntheticDirectory::List());
    for (const int process : TRY(ListProcesses(kernel_))) {
      const std::string name = Cat(process);
      entries.push_back({name, InodeOfChild(name), DT_DIR});
    }
    return entries;
  }

 private:
  Kernel& kernel_;
};

Result<std::string> NewUuid() {
  std::array<char, 16> bytes{};
  TRY(Succeeded(getrandom(bytes.data(), bytes.size(), 0)));
  bytes[6] = static_cast<char>((bytes[6] & 0x0f) | 0x40);  // Version 4, of RFC 4122's variant.
  bytes[8] = static_cast<char>((bytes[8] & 0x3f) | 0x80);
  std::string text = absl::BytesToHexString({bytes.data(), bytes.size()});
  for (const size_t at : {20, 16, 12, 8}) text.insert(at, 1, '-');
  return text + "\n";
}

void AddSelfLinks(ProcRoot& root, Kernel& kernel, const fs::SyntheticFs& proc) {
  for (const bool thread : {false, true}) {
    const auto target = [&kernel, thread]() -> Result<std::string> {
      Task& task = kernel.current();
      return thread ? Cat(task.guest_pid(), "/task/", task.guest_tid()) : Cat(task.guest_pid());
    };
    root.Add(thread ? "thread-self" : "self", S_IFLNK,
             [&proc, target]() -> Result<fs::SyntheticPtr> {
               return fs::SyntheticPtr(std::make_shared<fs::GeneratedSymlink>(proc, target));
             });
  }
  root.AddSymlink("mounts", "self/mounts");
  root.AddSymlink("net", "self/net");
}

void AddSettings(ProcRoot& root, Kernel& kernel) {
  const KernelConfig& config = kernel.config();
  for (const auto& [path, text] : config.facts.settings()) {
    if (path.starts_with("/proc/")) root.AddText(path.substr(6), text);
  }
  const auto add = [&root](std::string_view path, const auto& value) {
    root.AddText(Cat("sys/", path), Cat(value, "\n"));
  };
  add("kernel/ostype", "Linux");
  add("kernel/osrelease", config.facts.release());
  add("kernel/version", kKernelVersion);
  add("kernel/hostname", config.hostname);
  add("kernel/domainname", config.domainname);
  add("kernel/cap_last_cap", kLastCapability);
  add("kernel/ngroups_max", kMaxGroups);
  add("kernel/core_pattern", "core");
  add("kernel/core_uses_pid", 0);
  add("kernel/overflowuid", 65534);
  add("kernel/overflowgid", 65534);
  for (const auto& [path, text] : kernel.ipc().Limits()) add(path, text);
  add("fs/suid_dumpable", 0);
  add("fs/protected_hardlinks", 1);
  add("fs/protected_symlinks", 0);
  add("fs/inotify/max_user_instances", fs::Watches::kMaxQueues);
  add("fs/inotify/max_user_watches", fs::Watches::kMaxWatches);
  add("fs/inotify/max_queued_events", fs::Watches::kMaxQueuedEvents);
  for (const auto& [path, text] : netstack::info::NetSettings())
    root.AddText("sys/net/" + path, text);
  for (const auto& [path, text] : config.sysctls) add(path, text);
  root.AddFile("sys/kernel/random/uuid", NewUuid);
  root.AddFile("sys/kernel/random/boot_id", [id = NewUuid()] { return id; });
}

// The JVM looks for a cgroup only if it finds these, on no v1 hierarchy.
std::string ControllersText(const Limits& limits) {
  std::string text = "#subsys_name\thierarchy\tnum_cgroups\tenabled\n";
  if (!limits.any()) return text;
  for (const char* name : {"cpuset", "cpu", "cpuacct", "blkio", "memory", "pids"}) {
    text += Cat(name, "\t0\t1\t1\n");
  }
  return text;
}

}  // namespace

fs::NodePtr MakeProcfs(Kernel& kernel, const fs::SyntheticFs& proc) {
  const KernelConfig& config = kernel.config();
  auto root = std::make_shared<ProcRoot>(kernel, proc);
  AddSelfLinks(*root, kernel, proc);
  AddSettings(*root, kernel);
  for (const char* name : {"uptime", "vmstat"}) {
    root->AddFile(name, [&config, name] { return config.facts.Read(Cat("/proc/", name)); });
  }
  root->AddFile("cpuinfo", [&config] { return CpuInfoText(config.facts); });
  root->AddFile("meminfo", [&config] { return MemInfoText(config.facts); });
  root->AddFile("stat", [&config] { return StatText(config.facts); });
  root->AddFile("loadavg", [&kernel] { return LoadAverageText(kernel); });
  root->AddText("version",
                Cat("Linux version ", config.facts.release(), " ", kKernelVersion, "\n"));
  root->AddText("cmdline", "\n");
  root->AddText("cgroups", ControllersText(config.facts.limits()));
  root->AddText("filesystems", FileSystemsText());
  root->AddFile("locks", [&kernel]() -> Result<std::string> { return LocksText(kernel); });
  Ipc& ipc = kernel.ipc();
  root->AddFile("sysvipc/msg", [&ipc]() -> Result<std::string> { return ipc.MessagesText(); });
  root->AddFile("sysvipc/sem", [&ipc]() -> Result<std::string> { return ipc.SemaphoresText(); });
  root->AddFile("sysvipc/shm", [&ipc]() -> Result<std::string> { return ipc.SegmentsText(); });
  // The sandbox has none of these things.
  root->AddText("swaps", "Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority\n");
  for (const char* name : {"diskstats", "modules", "partitions"}) root->AddText(name, "");
  return root;
}

}  // namespace picket::sentry

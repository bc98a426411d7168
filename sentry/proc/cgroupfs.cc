// The guest is at the top of a read-only cgroup v2, whatever the host has.

#include "base/strings.h"
#include "sentry/kernel.h"
#include "sentry/proc/procfs.h"
#include "sentry/proc/task_directory.h"

namespace picket::sentry {
namespace {

std::string Shown(Limits::Number number, const char* otherwise) {
  return number ? Cat(*number) : otherwise;
}

void AddNumbers(fs::SyntheticDirectory& root, const Limits& limits) {
  const auto add = [&](const char* name, Limits::Number (Limits::*read)() const, const char* none) {
    root.AddFile(name, [&limits, read, none]() -> Result<std::string> {
      return Shown((limits.*read)(), none) + "\n";
    });
  };
  add("memory.max", &Limits::Memory, "max");
  add("memory.high", &Limits::MemoryHigh, "max");
  add("memory.low", &Limits::MemoryLow, "0");
  add("memory.swap.max", &Limits::Swap, "max");
  add("pids.max", &Limits::Tasks, "max");
  // Without a memory controller nothing is counted, and a 0 would be believed.
  if (limits.MemoryUsed()) {
    add("memory.current", &Limits::MemoryUsed, "0");
    add("memory.peak", &Limits::MemoryPeak, "0");
    add("memory.swap.current", &Limits::SwapUsed, "0");
  }
}

void AddCounters(fs::SyntheticDirectory& root, const Limits& limits) {
  const auto add = [&](const char* name, Limits::Counters (Limits::*read)() const) {
    root.AddFile(name, [&limits, read]() -> Result<std::string> {
      std::string text;
      for (const auto& [key, count] : (limits.*read)()) text += Cat(key, " ", count, "\n");
      return text;
    });
  };
  add("memory.stat", &Limits::MemoryCounters);
  add("memory.events", &Limits::MemoryEvents);
  add("cpu.stat", &Limits::CpuCounters);
}

void AddCpus(fs::SyntheticDirectory& root, const HostFacts& facts) {
  const Limits& limits = facts.limits();
  root.AddFile("cpu.max", [&limits]() -> Result<std::string> {
    return Cat(Shown(limits.CpuQuota(), "max"), " ", limits.CpuPeriod(), "\n");
  });
  root.AddFile("cpu.weight",
               [&limits]() -> Result<std::string> { return Cat(limits.CpuWeight(), "\n"); });
  for (const char* name : {"cpuset.cpus", "cpuset.cpus.effective"}) {
    root.AddFile(name, [&facts]() -> Result<std::string> {
      const std::string cpus = facts.limits().Cpuset();
      if (cpus.empty()) return facts.Read("/sys/devices/system/cpu/online");
      return cpus + "\n";
    });
  }
  for (const char* name : {"cpuset.mems", "cpuset.mems.effective"}) root.AddText(name, "0\n");
}

}  // namespace

fs::NodePtr MakeCgroupfs(Kernel& kernel, const fs::SyntheticFs& cgroup) {
  const HostFacts& facts = kernel.config().facts;
  auto root = std::make_shared<fs::SyntheticDirectory>(cgroup);
  AddNumbers(*root, facts.limits());
  AddCounters(*root, facts.limits());
  AddCpus(*root, facts);
  root->AddText("cgroup.controllers", "cpuset cpu memory pids\n");
  root->AddText("cgroup.subtree_control", "");
  root->AddText("cgroup.type", "domain\n");
  root->AddFile("cgroup.procs", [&kernel]() -> Result<std::string> {
    std::string text;
    for (const int process : TRY(ListProcesses(kernel))) text += Cat(process, "\n");
    return text;
  });
  root->AddFile("pids.current",
                [&kernel]() -> Result<std::string> { return Cat(kernel.tasks().size(), "\n"); });
  return root;
}

}  // namespace picket::sentry

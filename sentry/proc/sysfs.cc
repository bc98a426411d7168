#include <algorithm>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/number_list.h"
#include "base/strings.h"
#include "sentry/kernel.h"
#include "sentry/proc/machine.h"
#include "sentry/proc/procfs.h"

namespace picket::sentry {
namespace {

std::string CpuMask(const std::vector<size_t>& cpus) {
  std::vector<uint32_t> words(cpus.empty() ? 1 : cpus.back() / 32 + 1);
  for (const size_t cpu : cpus) words[cpu / 32] |= 1U << (cpu % 32);
  std::string text = absl::StrFormat("%x", words.back());
  for (words.pop_back(); !words.empty(); words.pop_back()) {
    text += absl::StrFormat(",%08x", words.back());
  }
  return text + "\n";
}

// A CPU that the limits hide is offline, and still possible: a task may yet run on it.
void AddCpus(fs::SyntheticDirectory& root, const HostFacts& facts, const std::string& online) {
  for (const char* path : {"devices/system/cpu/online", "devices/system/node/node0/cpulist"}) {
    root.AddFile(path, [&facts]() -> Result<std::string> {
      return FormatNumberList(VisibleCpus(facts)) + "\n";
    });
  }
  for (const size_t cpu : ParseNumberList(online)) {
    root.AddFile(Cat("devices/system/cpu/cpu", cpu, "/online"),
                 [&facts, cpu]() -> Result<std::string> {
                   return Cat(std::ranges::count(VisibleCpus(facts), cpu), "\n");
                 });
  }
}

// The guest cannot set a memory policy, so it sees one node with everything on it.
void AddNode(fs::SyntheticDirectory& root, const HostFacts& facts) {
  root.AddText("devices/system/node/online", "0\n");
  root.AddText("devices/system/node/possible", "0\n");
  root.AddFile("devices/system/node/node0/cpumap",
               [&facts]() -> Result<std::string> { return CpuMask(VisibleCpus(facts)); });
  root.AddFile("devices/system/node/node0/meminfo", [&facts]() -> Result<std::string> {
    const std::string whole = TRY(MemInfoText(facts));
    std::string text;
    for (const absl::string_view line : absl::StrSplit(whole, '\n', absl::SkipEmpty())) {
      text += Cat("Node 0 ", line, "\n");
    }
    return text;
  });
}

}  // namespace

fs::NodePtr MakeSysfs(Kernel& kernel, const fs::SyntheticFs& sys) {
  const HostFacts& facts = kernel.config().facts;
  auto root = std::make_shared<fs::SyntheticDirectory>(sys);
  for (const auto& [path, text] : facts.settings()) {
    if (path.starts_with("/sys/")) root->AddText(path.substr(5), text);
  }
  if (const Result<std::string> online = facts.Read("/sys/devices/system/cpu/online");
      online.ok()) {
    AddCpus(*root, facts, *online);
    AddNode(*root, facts);
  }
  // Empty: the sandbox has no such things.
  for (const char* path :
       {"block", "bus/pci/devices", "class", "fs/cgroup", "kernel/mm/hugepages"}) {
    root->AddDirectory(path);
  }
  return root;
}

}  // namespace picket::sentry

#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/strings.h"
#include "sentry/kernel.h"
#include "sentry/proc/procfs.h"

namespace picket::sentry {
namespace {

// From a list such as "0-3,8".
std::vector<int> ParseCpus(const std::string& list) {
  std::vector<int> cpus;
  for (const absl::string_view range : absl::StrSplit(list, ',')) {
    const std::vector<absl::string_view> ends = absl::StrSplit(range, '-');
    int first = 0;
    int last = 0;
    if (!absl::SimpleAtoi(ends.front(), &first) || !absl::SimpleAtoi(ends.back(), &last)) continue;
    for (int cpu = first; cpu <= last; ++cpu) cpus.push_back(cpu);
  }
  return cpus;
}

std::string CpuMask(const std::vector<int>& cpus) {
  std::vector<uint32_t> words(cpus.empty() ? 1 : cpus.back() / 32 + 1);
  for (const int cpu : cpus) words[cpu / 32] |= 1U << (cpu % 32);
  std::string text = absl::StrFormat("%x", words.back());
  for (words.pop_back(); !words.empty(); words.pop_back()) {
    text += absl::StrFormat(",%08x", words.back());
  }
  return text + "\n";
}

// The guest cannot set a memory policy, so it sees one node with everything on it.
void AddNode(fs::SyntheticDirectory& root, const HostFacts& facts, const std::string& online) {
  root.AddText("devices/system/node/online", "0\n");
  root.AddText("devices/system/node/possible", "0\n");
  root.AddText("devices/system/node/node0/cpulist", online);
  root.AddText("devices/system/node/node0/cpumap", CpuMask(ParseCpus(online)));
  root.AddFile("devices/system/node/node0/meminfo", [&facts]() -> Result<std::string> {
    const std::string host = TRY(facts.Read("/proc/meminfo"));
    std::string text;
    for (const absl::string_view line : absl::StrSplit(host, '\n', absl::SkipEmpty())) {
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
    for (const int cpu : ParseCpus(*online)) {
      root->AddText(Cat("devices/system/cpu/cpu", cpu, "/online"), "1\n");
    }
    AddNode(*root, facts, *online);
  }
  // Empty: the sandbox has no such things.
  for (const char* path :
       {"block", "bus/pci/devices", "class", "fs/cgroup", "kernel/mm/hugepages"}) {
    root->AddDirectory(path);
  }
  return root;
}

}  // namespace picket::sentry

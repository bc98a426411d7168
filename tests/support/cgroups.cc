#include "tests/support/cgroups.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "absl/strings/str_split.h"
#include "base/strings.h"
#include "tests/support/scratch.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

namespace files = std::filesystem;

// Where commands start: on v2, a cgroup that has controllers to give can hold no process.
constexpr const char* kLeaf = "/start";

// Those in which ours can be made.
std::set<std::string> Parents() {
  const std::string own = CgroupOf("self", "memory");
  if (!HostHasCgroupV2())
    return {own, CgroupOf("self", "cpu"), CgroupOf("self", "cpuacct"), CgroupOf("self", "pids")};
  return {own == "/sys/fs/cgroup" ? own : files::path(own).parent_path().string()};
}

}  // namespace

bool HostHasCgroupV2() { return files::exists("/sys/fs/cgroup/cgroup.controllers"); }

std::string CgroupOf(const std::string& process, const std::string& controller) {
  for (const auto line : absl::StrSplit(ReadFile(Cat("/proc/", process, "/cgroup")), '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() < 3) continue;
    const std::string path = fields[2] == "/" ? "" : fields[2];
    if (fields[1].empty() && HostHasCgroupV2()) return "/sys/fs/cgroup" + path;
    if (Cat(",", fields[1], ",").find(Cat(",", controller, ",")) != std::string::npos) {
      return Cat("/sys/fs/cgroup/", fields[1], path);
    }
  }
  return "";
}

std::optional<std::string> CgroupObstacle() {
  if (geteuid() != 0) return "Only root can be sure of a cgroup.";
  for (const std::string& parent : Parents()) {
    if (access(parent.c_str(), W_OK) != 0) return "There is no writable cgroup here.";
    if (!HostHasCgroupV2()) continue;
    std::set<std::string> given =
        absl::StrSplit(ReadFile(parent + "/cgroup.subtree_control"), absl::ByAnyChar(" \n"));
    if (!given.contains("cpu") || !given.contains("memory") || !given.contains("pids")) {
      return parent + " does not give its children the cpu, memory and pids controllers.";
    }
  }
  return std::nullopt;
}

DelegatedCgroup::DelegatedCgroup(uid_t user) {
  for (const std::string& parent : Parents()) {
    std::string top = parent + "/picket-test-XXXXXX";
    EXPECT_NE(mkdtemp(top.data()), nullptr) << top;
    files::create_directory(top + kLeaf);
    EXPECT_THAT(Execute({.argv = {"chown", "-R", Cat(user), top}}), Succeeds());
    tops_.push_back(top);
  }
}

DelegatedCgroup::~DelegatedCgroup() {
  std::vector<std::string> doomed = Children();
  for (const std::string& top : tops_) doomed.insert(doomed.end(), {top + kLeaf, top});
  for (const std::string& path : doomed) {
    EXPECT_TRUE(Eventually([&] { return rmdir(path.c_str()) == 0; })) << path;
  }
}

Command DelegatedCgroup::Within(Command command) const {
  std::string script;
  for (const std::string& top : tops_) script += Cat("echo $$ >", top, kLeaf, "/cgroup.procs; ");
  const std::string id = Cat(command.user.value_or(0));
  script += Cat("exec setpriv --reuid ", id, " --regid ", id, " --clear-groups \"$@\"");
  command.argv.insert(command.argv.begin(), {"sh", "-ec", script, "sh"});
  command.user.reset();
  return command;
}

std::vector<std::string> DelegatedCgroup::Children() const {
  std::vector<std::string> children;
  for (const std::string& top : tops_) {
    for (const std::string& parent : {top, top + kLeaf}) {
      for (const files::directory_entry& entry : files::directory_iterator(parent)) {
        if (entry.is_directory() && entry.path() != top + kLeaf) children.push_back(entry.path());
      }
    }
  }
  return children;
}

}  // namespace picket::test

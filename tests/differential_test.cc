// Linux is the reference: each probe (tests/probes/) must print in the sandbox what it prints
// natively. One test is one probe in one setting, such as
// Differential.rename_files/review_notify_user.

#include <gtest/gtest.h>

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "base/strings.h"
#include "tests/support/process.h"
#include "tests/support/stage.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

// Where the probe's files are.
enum class Place {
  kReview,     // A copy-on-write workspace, over a seed on the host.
  kWorkspace,  // The host's folder itself.
  kTmp,        // The sandbox's own /tmp, where the probe makes the seed.
};

struct Setting {
  Place place;
  Variant variant;

  std::string Name() const {
    const char* where = place == Place::kReview ? "review" : place == Place::kTmp ? "tmp" : "write";
    return Cat(where, "_", variant.Name());
  }
};

// Every place meets each platform and each starter, and each platform meets `--trap all`.
std::vector<Setting> Settings() {
  return {{Place::kReview, {"notify", false, Starter::kUser}},
          {Place::kReview, {"ptrace", false, Starter::kRoot}},
          {Place::kWorkspace, {"notify", false, Starter::kRoot}},
          {Place::kWorkspace, {"ptrace", true, Starter::kUser}},
          {Place::kTmp, {"notify", true, Starter::kRoot}},
          {Place::kTmp, {"ptrace", false, Starter::kUser}},
          {Place::kReview, {.landlock = true}}};
}

bool Applies(const std::string& probe, const Setting& setting) {
  if (probe.starts_with("root_") && setting.variant.starter != Starter::kRoot) return false;
  // They need what docs/landlock.md says is missing, or pidfd_getfd, which is not strict.
  if (setting.variant.landlock && (probe.starts_with("terminal_") || probe.starts_with("shm_") ||
                                   probe == "stat_arguments" || probe == "other_descriptors")) {
    return false;
  }
  // No set-id bit reaches the host, nor any ACL.
  if (probe.find("setid") != std::string::npos || probe.find("acls") != std::string::npos)
    return setting.place != Place::kWorkspace;
  // It is slow, and about the platform alone.
  if (probe.starts_with("signals_100000_")) return setting.place == Place::kReview;
  return true;
}

bool HostHasIpv6() {
  return Execute({.argv = {"grep", "-qw", "lo", "/proc/net/if_inet6"}}).exit_code == 0;
}

bool HostWritesPlainCoreFiles() {
  rlimit limit{};
  return getrlimit(RLIMIT_CORE, &limit) == 0 && limit.rlim_max >= 1 << 30 &&
         Execute(
             {.argv = {"cat", "/proc/sys/kernel/core_pattern", "/proc/sys/kernel/core_uses_pid"}})
                 .output == "core\n0\n";
}

std::vector<std::string> Lines(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

// The lines that differ, or nothing. Each line says what was called, so the two sides are walked in
// step, and a line that only one of them has is passed over.
std::string Differences(const std::string& native, const std::string& sandboxed) {
  constexpr int kMostShown = 40;
  const auto call = [](const std::string& line) { return line.substr(0, line.find(" -> ")); };
  const std::vector<std::string> sides[] = {Lines(native), Lines(sandboxed)};
  std::multiset<std::string> calls_to_come;
  for (const std::string& line : sides[1]) calls_to_come.insert(call(line));

  std::string text;
  int count = 0;
  const auto show = [&](const char* side, const std::string& line) {
    if (++count <= kMostShown) text += Cat(side, line, "\n");
  };
  auto theirs = sides[1].begin();
  for (const std::string& line : sides[0]) {
    if (!calls_to_come.contains(call(line))) {
      show("native:  ", line);
      continue;
    }
    for (bool paired = false; !paired; ++theirs) {
      paired = call(*theirs) == call(line);
      if (paired && *theirs != line) show("native:  ", line);
      if (*theirs != line) show("sandbox: ", *theirs);
      calls_to_come.erase(calls_to_come.find(call(*theirs)));
    }
  }
  for (; theirs != sides[1].end(); ++theirs) show("sandbox: ", *theirs);
  if (count > kMostShown) text += Cat("and ", count - kMostShown, " more lines\n");
  return text;
}

// The probe, with the programs that it executes beside it.
std::string ProbePath() {
  for (const char* kind : {"static", "static-pie", "pie", "no-pie", "exec-stack"}) {
    Staged(Cat("tests/picket-probe-", kind));
  }
  return Staged("tests/picket-probe");
}

// Remembered, since several settings share a starter.
const Outcome& RunNatively(const std::string& probe, Starter starter) {
  static std::map<std::pair<std::string, Starter>, Outcome> outcomes;
  const auto [entry, is_new] = outcomes.try_emplace({probe, starter});
  if (is_new) {
    entry->second =
        Execute(Testbed({.starter = starter}).Native({ProbePath(), "--seed", ".", probe}));
  }
  return entry->second;
}

Outcome RunSandboxed(const Testbed& bed, const std::string& probe, Place place) {
  const std::string program = ProbePath();
  const std::string folder = program.substr(0, program.rfind('/'));
  const Words options = {"--mode", place == Place::kWorkspace ? "workspace-write" : "review",
                         "--ro", folder};
  if (place == Place::kTmp) {
    return Execute(bed.Sandboxed({program, "--seed", "/tmp/probe", probe}, options));
  }
  EXPECT_THAT(Execute(bed.Native({program, "--seed", "."})), Succeeds());
  return Execute(bed.Sandboxed({program, probe}, options));
}

void ExpectSame(const Outcome& native, const Outcome& sandboxed, const char* complaint) {
  // Two identical failures would prove nothing.
  ASSERT_EQ(native.exit_code, 0) << native;
  ASSERT_FALSE(native.output.empty());
  EXPECT_EQ(sandboxed.exit_code, 0) << sandboxed.errors;
  if (sandboxed.output != native.output) {
    ADD_FAILURE() << complaint << "\n" << Differences(native.output, sandboxed.output);
  }
}

bool HostHasThreadPidfds() {
  constexpr int kPidfdThread = O_EXCL;
  return Own(syscall(SYS_pidfd_open, getpid(), kPidfdThread)).ok();
}

bool NeedsThreadPidfds(const std::string& probe, const Setting& setting) {
  return setting.Name().find("ptrace") != std::string::npos &&
         (probe == "process_descriptor_tables" || probe == "process_outlives_its_main_thread");
}

class Differential : public testing::Test {
 public:
  Differential(std::string probe, Setting setting)
      : probe_(std::move(probe)), setting_(std::move(setting)) {}

  void TestBody() override {
    if (const auto obstacle = setting_.variant.Obstacle()) GTEST_SKIP() << *obstacle;
    if (probe_.find("ipv6") != std::string::npos && !HostHasIpv6()) {
      GTEST_SKIP() << "The host has no ::1 to compare with.";
    }
    if (probe_ == "core_files" && !HostWritesPlainCoreFiles()) {
      GTEST_SKIP() << "The host does not write its own core files as `core`.";
    }
    if (NeedsThreadPidfds(probe_, setting_) && !HostHasThreadPidfds()) {
      GTEST_SKIP()
          << "Before Linux 6.9, ptrace can hand over descriptors only through a main thread.";
    }
    const Starter starter = setting_.variant.starter;
    const Testbed bed(setting_.variant);
    ExpectSame(RunNatively(probe_, starter), RunSandboxed(bed, probe_, setting_.place),
               "The sandbox differs from Linux:");
    if (setting_.place == Place::kReview) {
      ExpectSame(RunNatively("stat_seed", starter), Execute(bed.Native({ProbePath(), "stat_seed"})),
                 "The host's folder was changed:");
    }
  }

 private:
  std::string probe_;
  Setting setting_;
};

std::vector<std::string> ProbeNames() {
  std::vector<std::string> names =
      Lines(Execute({.argv = {BuildPath("tests/picket-probe"), "--list"}}).output);
  std::sort(names.begin(), names.end());
  return names;
}

// The probes register themselves, so the tests are made from their list as this program starts.
bool RegisterTests() {
  for (const std::string& probe : ProbeNames()) {
    for (const Setting& setting : Settings()) {
      if (!Applies(probe, setting)) continue;
      testing::RegisterTest("Differential", Cat(probe, "/", setting.Name()).c_str(), nullptr,
                            nullptr, __FILE__, __LINE__,
                            [=] { return new Differential(probe, setting); });
    }
  }
  return true;
}

[[maybe_unused]] const bool kRegistered = RegisterTests();

TEST(DifferentialSuite, FindsTheProbes) {
  EXPECT_THAT(ProbeNames(), testing::Contains("stat_seed"));
}

TEST(DifferentialSuite, ShowsOnlyTheLinesThatDiffer) {
  EXPECT_EQ(Differences("a -> 0\nb -> 0\n", "a -> 0\nb -> 0\n"), "");
  EXPECT_EQ(
      Differences("a -> 0\nb -> 0\nc -> 0\nd -> 0\n", "a -> 1\nc -> 0\nx -> 0\nd -> 0\ny -> 0\n"),
      "native:  a -> 0\nsandbox: a -> 1\nnative:  b -> 0\nsandbox: x -> 0\nsandbox: y -> 0\n");
}

}  // namespace
}  // namespace picket::test

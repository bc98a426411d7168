// Each of Picket's processes is killed at random moments of its work, from its start to its end. No
// guest may be left, all that was acknowledged must still be there, and the error must say why.
// PICKET_TEST_KILLS and PICKET_TEST_SEED give the long version: see docs/faults.md.

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <iostream>
#include <random>
#include <thread>

#include "absl/strings/str_join.h"
#include "base/strings.h"
#include "tests/support/bundle.h"
#include "tests/support/cgroups.h"
#include "tests/support/family.h"
#include "tests/support/server.h"
#include "tests/support/tree.h"

namespace picket::test {
namespace {

using Clock = std::chrono::steady_clock;
using testing::AnyOf;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

constexpr int kQuickKills = 5;
constexpr const char* kKilled = "was killed";

// Prints each number once it is stored. It would outlast any supervisor, if it were let.
constexpr const char* kWorker = R"(
  trap '' HUP INT TERM PIPE
  setsid sleep 1000 >/dev/null 2>&1 &
  for n in 1 2 3 4 5 6; do
    mkdir -p new kept; echo $n >new/$n; mv new/$n kept/$n; rmdir new; echo $n || true
  done
  echo waiting || true
  read line || sleep 1000)";

int Setting(const char* variable, int otherwise) {
  const char* value = getenv(variable);
  return value != nullptr ? std::stoi(value) : otherwise;
}

// What kWorker said that it had stored, which `cat kept/*` must begin with.
std::string Acknowledged(const Outcome& worker) {
  return worker.output.substr(0, worker.output.find("waiting"));
}

// The guest's first process has the sentry's name until its exec. If it was chosen just before, it
// ends as any guest that is killed.
bool KilledTheGuest(const Outcome& outcome) {
  return outcome.exit_code == 128 + SIGKILL && outcome.output.empty();
}

class KillTest : public VariantTest {
 protected:
  using Choice = std::function<bool(const Relative&)>;

  static Choice Named(const std::string& name) {
    return [name](const Relative& one) { return one.name == name; };
  }

  // Repeats `trial` until enough kills have met a process.
  void Repeat(const std::function<void()>& trial) {
    const int wanted = Setting("PICKET_TEST_KILLS", kQuickKills);
    for (int number = 0; kills_ < wanted && !HasFailure(); ++number) {
      ASSERT_LT(number, 50 * wanted) << "The kills keep missing.";
      SCOPED_TRACE(Cat("trial ", number, " of seed ", seed_));
      trial();
    }
    std::cout << kills_ << " kills: " << absl::StrJoin(victims_, ", ", absl::PairFormatter(" x"))
              << "\n";
  }

  // Does `work`, and at a random moment of it kills one of our descendants that `is_victim`, or the
  // first to appear after that. The first time, it only learns how long the work takes.
  void KillDuring(const Choice& is_victim, const std::function<void()>& work) {
    struck_ = false;
    const Clock::time_point start = Clock::now();
    const auto moment = start + span_ * static_cast<int>(Random(1000)) / 1000;
    const size_t which = Random(1000);
    std::jthread killer([&](const std::stop_token& stop) {
      while (span_.count() != 0 && !stop.stop_requested() && !struck_) {
        std::this_thread::sleep_until(
            std::min(moment, Clock::now() + std::chrono::milliseconds(5)));
        if (Clock::now() >= moment) Strike(is_victim, which);
      }
    });
    work();
    killer = {};
    if (!struck_) span_ = Clock::now() - start;
  }

  // Lets kWorker end, unless a kill should end it.
  Outcome Attend(const Command& worker) const {
    Process process(worker);
    if (process.Await("waiting\n") && !struck_) process.Send("\n");
    return process.Finish();
  }

  size_t Random(size_t count) { return random_() % count; }
  std::string OneOf(const Words& words) { return words[Random(words.size())]; }
  Outcome Picket(const Words& arguments) const { return Execute(bed().Picket(arguments)); }
  bool IsRoot() const { return GetParam().starter == Starter::kRoot; }
  bool struck() const { return struck_; }
  void ExpectNobodyLeft() const { EXPECT_THAT(reaper_.Survivors(), IsEmpty()); }

  // For a sandbox called "work" with a gate, on either platform, perhaps on a disk of its own.
  Words SomeOptions() {
    Words options = {"--name",           "work",       "--allow-host",
                     "site.example.com", "--platform", OneOf({"notify", "ptrace"})};
    if (IsRoot() && Random(4) == 0) options.insert(options.end(), {"--disk", "16M"});
    return options;
  }

  // Every command takes what is left of "work", which is then removed.
  void ExpectStored(const std::string& acknowledged) const {
    EXPECT_THAT(Picket({"ls"}), Succeeds());
    if (!acknowledged.empty()) {
      EXPECT_THAT(Picket({"diff", "work"}), Prints(HasSubstr("+1\n")));
      EXPECT_THAT(Picket({"log", "work", "--verify"}), Succeeds());
    }
    EXPECT_THAT(Picket({"run", "--name", "work", "--", "sh", "-c", "cat kept/*; true"}),
                Prints(StartsWith(acknowledged)));
    EXPECT_THAT(Picket({"rm", "work"}), Succeeds());
    EXPECT_TRUE(std::filesystem::is_empty(bed().state().Path("sandboxes")));
  }

 private:
  void Strike(const Choice& is_victim, size_t which) {
    std::vector<Relative> found = FamilyOf(getpid());
    std::erase_if(found, [&](const Relative& one) { return one.HasEnded() || !is_victim(one); });
    if (found.empty()) return std::this_thread::sleep_for(std::chrono::microseconds(300));
    const Relative& victim = found[which % found.size()];
    victim.Kill();
    struck_ = true;
    ++kills_;
    ++victims_[victim.name];
  }

  Reaper reaper_;
  const int seed_ = Setting("PICKET_TEST_SEED", 1);
  std::mt19937 random_{static_cast<unsigned>(seed_)};
  Clock::duration span_{};  // Of the last work that was left alone.
  std::atomic<bool> struck_ = false;
  int kills_ = 0;
  std::map<std::string, int> victims_;
};
PICKET_INSTANTIATE(KillTest, EachStarter());

// The sentry and the gate are called "picket" too, until their exec.
const Words kRunProcesses = {"picket", "picket-sentry", "picket-gate"};

TEST_P(KillTest, ARunsMonitorSentryOrGate) {
  Repeat([this] {
    Command run = bed().Picket({"run"});
    Words victims = kRunProcesses;
    if (!IsRoot() && !LandlockVariants()[0].Obstacle() && Random(2) == 0) {
      run.argv.insert(run.argv.end(), {"--containment", "landlock"});
      victims.emplace_back("picket-keeper");
    }
    for (const Words& more : {SomeOptions(), Words{"--"}, Shell(kWorker)}) {
      run.argv.insert(run.argv.end(), more.begin(), more.end());
    }
    Outcome outcome;
    KillDuring(Named(OneOf(victims)), [&] { outcome = Attend(run); });
    ExpectNobodyLeft();
    if (outcome.exit_code != 0 && outcome.signal != SIGKILL && !KilledTheGuest(outcome)) {
      EXPECT_TRUE(struck()) << outcome;
      EXPECT_EQ(outcome.exit_code, 125) << outcome;
      EXPECT_THAT(outcome.errors, HasSubstr(kKilled));
    }
    ExpectStored(Acknowledged(outcome));
  });
}

TEST_P(KillTest, ThoseOfASandboxThatStaysUpOrItsCallers) {
  Repeat([this] {
    Words start = SomeOptions();
    start.insert(start.begin(), "start");
    const std::string victim = OneOf(kRunProcesses);
    Outcome started;
    Outcome worked;
    KillDuring(Named(victim), [&] {
      started = Picket(start);
      if (started.exit_code != 0 || struck()) return;
      worked = Attend(bed().Picket({"exec", "work", "--", "sh", "-ec", kWorker}));
      if (!struck()) Picket({"stop", "work"});
    });
    if (started.exit_code != 0 && started.signal != SIGKILL) {
      EXPECT_THAT(started, FailsWith(kKilled));
    }
    if (worked.exit_code > 0 && worked.signal != SIGKILL) {
      EXPECT_THAT(worked, AnyOf(FailsWith(kKilled), FailsWith("has stopped; `picket show work`"),
                                FailsWith("is not up")));
    }
    // It may have been only a caller that died, and then the sandbox is up, or is coming up.
    if (victim == "picket") {
      EXPECT_TRUE(Eventually([this] {
        Picket({"stop", "work"});
        return std::ranges::all_of(FamilyOf(getpid()), &Relative::HasEnded);
      }));
    }
    ExpectNobodyLeft();
    if (victim != "picket" && worked.exit_code > 0) {
      EXPECT_THAT(Picket({"show", "work"}), Prints(HasSubstr(kKilled))) << worked;
    }
    ExpectStored(Acknowledged(worked));
  });
}

TEST_P(KillTest, Apply) {
  const std::string before = R"(
    rm -rf ./*; mkdir moved gone retyped
    for n in 1 2 3 4 5 6 7 8; do for f in edited moved/ gone/ retyped/; do echo old >$f$n; done; done)";
  const std::string change = R"(
    mv moved arrived; rm -r gone retyped; echo file >retyped; ln -s retyped link; mkdir -p a/b
    for n in 1 2 3 4 5 6 7 8; do echo new >>edited$n; echo new >a/b/$n; done; chmod +x edited1)";
  const std::string& workspace = bed().workspace().path();
  ASSERT_THAT(Execute(bed().Native(Shell(Cat(before, "\n", change)))), Succeeds());
  const Tree wanted = ReadTree(workspace);
  Repeat([&] {
    ASSERT_THAT(Execute(bed().Native(Shell(before))), Succeeds());
    Tree old = ReadTree(workspace);
    ASSERT_THAT(Execute(bed().Sandboxed(Shell(change), {"--name", "work"})), Succeeds());
    KillDuring(Named("picket"), [this] { Picket({"apply", "work"}); });
    for (const auto& [path, now] : ReadTree(workspace)) {
      if (!std::filesystem::is_regular_file(bed().workspace().Path(path))) continue;
      if (path.find(".picket-apply-") != std::string::npos) continue;
      EXPECT_THAT(now, AnyOf(old[path], wanted.contains(path) ? wanted.at(path) : "")) << path;
    }
    EXPECT_THAT(Picket({"diff", "work"}), Succeeds());
    EXPECT_THAT(Picket({"apply", "work"}), Succeeds());
    EXPECT_EQ(ReadTree(workspace), wanted);
    EXPECT_THAT(Picket({"diff", "work"}), Prints(""));
    EXPECT_THAT(Picket({"rm", "work"}), Succeeds());
  });
}

TEST_P(KillTest, SnapshotOrItsHelper) {
  const Words count = Shell("cat files/* | wc -c");
  const Words fill =
      Shell("mkdir files; head -c 400000 /dev/zero | tr '\\0' x | split -b 10000 - files/");
  ASSERT_THAT(Execute(bed().Sandboxed(fill, {"--name", "work"})), Succeeds());
  Repeat([&] {
    const bool up = Random(2) == 0;
    if (up) {
      ASSERT_THAT(Picket({"start", "--name", "work"}), Succeeds());
    }
    const pid_t monitor =
        up ? std::stoi(JsonAt(Picket({"show", "--json", "work"}).output, "/monitor")) : 0;
    const std::string victim = OneOf({"picket", "picket", "helper"});
    Outcome taken;
    KillDuring([&](const Relative& one) { return one.name == victim && one.pid != monitor; },
               [&] {
                 taken = Picket({"snapshot", "work", "still"});
               });
    if (taken.exit_code != 0 && taken.signal != SIGKILL) {
      EXPECT_THAT(taken, FailsWith("picket: "));
    }
    if (up) {  // It is not left paused.
      EXPECT_TRUE(Eventually([&] {
        return Picket({"exec", "work", "--", "true"}).exit_code == 0;
      }));
      EXPECT_THAT(Picket({"stop", "work"}), Succeeds());
    }
    ExpectNobodyLeft();
    if (Picket({"snapshots"}).output.find("still") != std::string::npos) {
      EXPECT_THAT(Execute(bed().Sandboxed(count, {"--from", "still"})), Prints("400000\n"));
      EXPECT_THAT(Picket({"snapshots", "rm", "still"}), Succeeds());
    } else {
      EXPECT_NE(taken.exit_code, 0);
    }
    EXPECT_THAT(Picket({"gc"}), Succeeds());
    EXPECT_TRUE(!bed().state().Exists("snapshots") ||
                std::filesystem::is_empty(bed().state().Path("snapshots")));
  });
  EXPECT_THAT(Execute(bed().Sandboxed(count, {"--name", "work"})), Prints("400000\n"));
}

TEST_P(KillTest, TheServer) {
  if (const auto obstacle = CgroupObstacle(); obstacle && IsRoot()) GTEST_SKIP() << *obstacle;
  {
    TestServer server(bed());
    server.Start();
    const Hosted old = server.Create().value();
    ASSERT_TRUE(server.Runs(old, "echo kept >file"));
    Repeat([&] {
      std::optional<Hosted> box;
      bool written = false;
      Answer removed;
      const pid_t pid = server.pid();
      bool removing = false;
      KillDuring([pid](const Relative& one) { return one.pid == pid; },
                 [&] {
                   box = server.Create();
                   written = box && server.Runs(*box, "echo new >file");
                   removing = written && !struck();
                   if (removing) removed = server.Ask("DELETE", "/sandboxes/" + box->id);
                 });
      if (struck()) server.Start();
      EXPECT_EQ(server.Ask("GET", "/files?path=file", "", old).body, "kept\n");
      if (box && !removing) {
        EXPECT_TRUE(server.Runs(*box, written ? "grep -q new file" : "true"));
      }
      if (removed.status == 204) {
        EXPECT_EQ(server.Ask("GET", "/sandboxes/" + box->id).status, 404);
      }
      // One whose answer was lost may be there. But none may be there that is not listed.
      const std::string listed = server.Ask("GET", "/v2/sandboxes").body;
      for (const char* place : {"/0/sandboxID", "/1/sandboxID"}) {
        const std::string id = JsonAt(listed, place);
        if (id.empty() || id == old.id) continue;
        EXPECT_EQ(server.Ask("DELETE", "/sandboxes/" + id).status, 204);
      }
      EXPECT_TRUE(Eventually([&] { return server.Stored("sandboxes") == Words{old.id}; }))
          << absl::StrJoin(server.Stored("sandboxes"), " ");
    });
  }
  ExpectNobodyLeft();
}

using ContainerKillTest = KillTest;
PICKET_INSTANTIATE(ContainerKillTest, std::vector<Variant>{{"notify", false, Starter::kRoot}});

TEST_P(ContainerKillTest, ItsMonitorSentryOrGate) {
  TestBundle bundle;
  Repeat([&] {
    const std::string victim = OneOf({"picket-monitor", "picket-sentry", "picket-gate"});
    const Command run = bundle.Run(kWorker);
    Outcome outcome;
    KillDuring(Named(victim), [&] { outcome = Attend(run); });
    ExpectNobodyLeft();
    // An engine learns of the monitor's end as of any container's process 1: by its status.
    if (outcome.exit_code != 0 && !(victim == "picket-monitor" && outcome.exit_code == 137) &&
        !KilledTheGuest(outcome)) {
      EXPECT_THAT(outcome, AnyOf(FailsWith(kKilled), FailsWith("monitor ended unexpectedly"),
                                 FailsWith("container not running")))
          << victim;
    }
    EXPECT_THAT(Execute(bundle.Oci({"list"})), Succeeds());
    EXPECT_THAT(Execute(bundle.Oci({"delete", "--force", bundle.id()})), Succeeds());
    EXPECT_TRUE(std::filesystem::is_empty(bundle.folder().Path("state")));
    const std::string kept = bundle.folder().Path("rootfs/kept");
    EXPECT_THAT(Execute({{"sh", "-c",
                          Cat("cat ", kept, "/*; rm -rf ", kept, " ",
                              bundle.folder().Path("rootfs/new"))}}),
                Prints(StartsWith(Acknowledged(outcome))));
  });
}

}  // namespace
}  // namespace picket::test

// Rounds of mixed jobs in sandboxes that stay up, a container and the server, none of whose
// processes may grow. PICKET_TEST_SOAK_MINUTES makes it long: see docs/faults.md.

#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <thread>

#include "absl/strings/str_format.h"
#include "base/strings.h"
#include "tests/support/bundle.h"
#include "tests/support/cgroups.h"
#include "tests/support/family.h"
#include "tests/support/loopback.h"
#include "tests/support/server.h"

namespace picket::test {
namespace {

using Clock = std::chrono::steady_clock;
using testing::HasSubstr;

constexpr std::chrono::seconds kPace(6);
// A sentry learns of a close at its second sweep, and sweeps at a call, ten seconds after the last.
constexpr std::chrono::seconds kRest(35);
// The allocator takes memory in steps.
constexpr int64_t kSlackKibibytes = 256;

// For busybox too. It leaves things as it found them.
constexpr const char* kShellJob = R"(
  mkdir -p job/a/b; cd job
  for n in 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16; do echo $n >a/b/$n; done
  ln a/b/1 hard; ln -s a/b soft; mv a c; chmod -R go= c
  tar cf - c | tar xf - -C /tmp; cat /proc/self/status /proc/mounts >/dev/null
  mkfifo fifo; echo through >fifo & read word <fifo; wait
  sleep 100 & kill $!
  ! ls missing 2>/dev/null
  cd ..; rm -r job /tmp/c)";

constexpr const char* kPythonJob = R"(
import contextlib, ctypes, fcntl, mmap, os, socket, sys, threading
libc = ctypes.CDLL(None)
with socket.create_server(("127.0.0.1", 0)) as server:
    for _ in range(20):
        with socket.create_connection(server.getsockname()) as near, server.accept()[0] as far:
            near.send(b"x"); far.recv(1)
udp = socket.socket(type=socket.SOCK_DGRAM); udp.bind(("127.0.0.1", 0))
udp.sendto(b"x", udp.getsockname()); udp.recv(1)
with contextlib.suppress(OSError): socket.getaddrinfo("refused.example.com", 80)
libc.inotify_add_watch(libc.inotify_init(), b".", 0xfff)
with open("tracked", "r+b") as file:
    fcntl.lockf(file, fcntl.LOCK_EX); mmap.mmap(file.fileno(), 0)[0] = 65
os.openpty()
libc.semctl(libc.semget(0, 4, 0o600), 0, 0)
for _ in range(5): threading.Thread(target=os.listdir, args=("/usr",)).start()
with socket.create_connection(("site.example.com", int(sys.argv[1]))) as out:
    out.send(b"GET / HTTP/1.1\r\nHost: site.example.com\r\n\r\n")
    print(out.makefile().read()[-2:]))";

// One of Picket's long-lived processes.
struct Watched {
  std::string name;
  pid_t pid = 0;
  std::vector<Footprint> least;  // After each quarter.
};

class SoakTest : public testing::Test {
 protected:
  void SetUp() override {
    if (const auto obstacle = CgroupObstacle()) GTEST_SKIP() << *obstacle;
    for (const Variant& variant : {Variant{"notify"}, Variant{"ptrace", false, Starter::kRoot}}) {
      StartResident(*beds_.emplace_back(std::make_unique<Testbed>(variant)));
    }
    container_.emplace().SetScript("exec sleep 1000000");
    ASSERT_THAT(container_->Detached({"run", "--detach", container_->id()}), Succeeds());
    Watch("container", std::stoi(container_->State("pid")));

    server_.emplace(*beds_.back()).Start();
    watched_.push_back({"server", server_->pid()});
    hosted_ = server_->Create().value();
    Watch("hosted", MonitorIn(server_->Picket({"show", "--json", hosted_.id})));
  }

  void TearDown() override {
    for (const auto& bed : beds_) Execute(bed->Picket({"rm", "--force", "box"}));
  }

  void Round(size_t number) {
    for (const auto& bed : beds_) ResidentJobs(*bed, number);
    EXPECT_THAT(Execute(container_->Exec(kShellJob)), Succeeds());
    ServerJobs(number);
  }

  // Lets the sentries forget what has been closed, so that their descriptors can be counted
  // exactly.
  void Rest() {
    Round(0);  // It has every job, and so leaves the same folders in their caches each time.
    for (const Clock::time_point end = Clock::now() + kRest; Clock::now() < end;) {
      std::this_thread::sleep_for(std::chrono::seconds(2));
      RunEverywhere("true");
      Measure();
    }
  }

  // The fast lane's tables take memory as they fill, which the rounds alone would do in most of an
  // hour.
  void FillCaches() const {
    const std::string job = Cat("for round in $(seq 20); do", kShellJob, "\ndone");
    for (int batch = 0; batch < 30 && !HasFailure(); ++batch) RunEverywhere(job);
  }

  // A process that has gone makes this throw.
  void Measure() {
    for (Watched& process : watched_) {
      const Footprint now = FootprintOf(process.pid);
      if (process.least.size() == quarter_) process.least.push_back(now);
      for (const auto what : {&Footprint::kibibytes, &Footprint::descriptors, &Footprint::threads})
        process.least.back().*what = std::min(process.least.back().*what, now.*what);
    }
  }

  void NextQuarter() { ++quarter_; }
  const std::vector<Watched>& watched() const { return watched_; }

 private:
  static pid_t MonitorIn(const Command& show) {
    return std::stoi(JsonAt(Execute(show).output, "/monitor"));
  }

  void RunEverywhere(const std::string& job) const {
    for (const auto& bed : beds_)
      EXPECT_THAT(Execute(bed->Picket({"exec", "box", "--", "sh", "-ec", job})), Succeeds());
    EXPECT_THAT(Execute(container_->Exec(job)), Succeeds());
    EXPECT_TRUE(server_->Runs(hosted_, job));
  }

  void Watch(const std::string& whose, pid_t monitor) {
    for (const Relative& one : FamilyOf(monitor)) {
      if (one.pid == monitor) watched_.push_back({whose + " monitor", one.pid});
      if (one.name == "picket-sentry") watched_.push_back({whose + " sentry", one.pid});
      if (one.name == "picket-gate") watched_.push_back({whose + " gate", one.pid});
    }
  }

  void StartResident(const Testbed& bed) {
    bed.workspace().Write("tracked", "content");
    const std::string policy = bed.outside().Write(
        "policy.yaml", Cat("network: {allow: ['site.example.com:", site_.port,
                           "'], hosts: {site.example.com: 127.0.0.1}}\ncommands: {deny: [id]}\n"));
    ASSERT_THAT(Execute(bed.Picket({"start", "--name", "box", "--policy", policy, "--platform",
                                    bed.variant().platform})),
                Succeeds());
    Watch(bed.variant().platform, MonitorIn(bed.Picket({"show", "--json", "box"})));
  }

  void ResidentJobs(const Testbed& bed, size_t number) const {
    const auto picket = [&bed](const Words& words) { return Execute(bed.Picket(words)); };
    EXPECT_THAT(picket({"exec", "box", "--", "sh", "-ec", kShellJob}), Succeeds());
    Process python(
        bed.Picket({"exec", "box", "--", "/usr/bin/python3", "-Sc", kPythonJob, Cat(site_.port)}));
    {
      const OwnedFd caller = AcceptOne(site_.socket.get());
      ReceiveBytes(caller.get(), sizeof "GET / HTTP/1.1\r\nHost: site.example.com\r\n\r\n" - 1);
      SendAll(caller.get(), "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok");
    }
    EXPECT_THAT(python.Finish(), Prints("ok\n"));
    EXPECT_THAT(picket({"exec", "box", "--tty", "--", "tty"}), Prints(HasSubstr("/dev/pts/")));
    EXPECT_EQ(picket({"exec", "box", "--", "id"}).exit_code, 126);
    EXPECT_EQ(picket({"exec", "box", "--timeout", "20ms", "--", "sleep", "1000"}).exit_code, 124);
    const std::vector<std::vector<Words>> rarer = {
        {{"cp", "tracked", "box:/tmp/copy"}, {"cp", "box:/tmp/copy", bed.outside().path()}},
        {{"pause", "box"}, {"diff", "box"}, {"resume", "box"}, {"show", "box"}},
        {{"snapshot", "box", "still"}, {"snapshots", "rm", "still"}}};
    for (size_t kind = 0; kind < rarer.size(); ++kind) {
      if (number != 0 && number % rarer.size() != kind) continue;
      for (const Words& words : rarer[kind]) EXPECT_THAT(picket(words), Succeeds());
    }
  }

  void ServerJobs(size_t number) const {
    const TestServer& server = *server_;
    const std::string box = "/sandboxes/" + hosted_.id;
    const std::string content(100'000, 'c');
    EXPECT_TRUE(server.Runs(hosted_, kShellJob));
    EXPECT_EQ(server.Ask("POST", "/files?path=f", content, hosted_, "text/plain").status, 200);
    EXPECT_EQ(server.Ask("GET", "/files?path=f", "", hosted_).body.size(), content.size());
    EXPECT_EQ(server.Ask("GET", "/files?path=f", "", {hosted_.id, "wrong"}).status, 401);
    if (number % 2 == 0) {
      const Hosted brief = server.Create().value();
      EXPECT_TRUE(server.Runs(brief, "true"));
      EXPECT_EQ(server.Ask("DELETE", "/sandboxes/" + brief.id).status, 204);
    }
    if (number % 3 == 0) {
      EXPECT_EQ(server.Ask("GET", box + "/diff").status, 200);
      EXPECT_EQ(server.Ask("POST", box + "/snapshots", R"({"name": "still"})").status, 201);
      EXPECT_EQ(server.Ask("DELETE", "/templates/still").status, 204);
    }
  }

  Reaper reaper_;
  Bound site_ = ListenTcp();
  std::vector<std::unique_ptr<Testbed>> beds_;
  std::optional<TestBundle> container_;
  std::optional<TestServer> server_;
  Hosted hosted_;
  std::vector<Watched> watched_;
  size_t quarter_ = 0;
};

// A few rounds fill no cache, so they show only that the jobs work and that those which the
// monitors, gates and server serve leave no descriptor.
TEST_F(SoakTest, NothingGrows) {
  const char* minutes = getenv("PICKET_TEST_SOAK_MINUTES");
  if (minutes != nullptr) FillCaches();
  const std::chrono::seconds length = std::chrono::minutes(minutes ? std::stoi(minutes) : 0);
  size_t count = 0;
  for (int quarter = 0; quarter < 4; ++quarter) {
    const Clock::time_point end = Clock::now() + length / 4;
    do {
      const Clock::time_point next = std::min(Clock::now() + kPace, end);
      Round(count++);
      ASSERT_FALSE(HasFailure()) << "in round " << count;
      std::this_thread::sleep_until(next);
    } while (Clock::now() < end);
    minutes != nullptr ? Rest() : Measure();
    NextQuarter();
  }

  std::cout << count << " rounds. After each quarter, as KiB/descriptors/threads:\n";
  for (const Watched& process : watched()) {
    const std::vector<Footprint>& least = process.least;
    std::cout << absl::StrFormat("%-20s", process.name);
    for (const Footprint& one : least)
      std::cout << absl::StrFormat("%8d/%d/%d", one.kibibytes, one.descriptors, one.threads);
    std::cout << "\n";
    SCOPED_TRACE(process.name);
    if (minutes != nullptr) {
      EXPECT_LE(least[3].kibibytes, least[1].kibibytes + kSlackKibibytes);
      EXPECT_LE(least[3].descriptors, least[1].descriptors);
      EXPECT_LE(least[3].threads, least[1].threads);
    } else if (!process.name.ends_with("sentry")) {
      EXPECT_TRUE(
          Eventually([&] { return FootprintOf(process.pid).descriptors <= least[0].descriptors; }));
    }
  }
}

}  // namespace
}  // namespace picket::test

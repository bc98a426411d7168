// The fast lane: that it answers, and what it must never do. tests/probes/repeated.cc compares its
// answers with Linux's.

#include <regex>
#include <thread>

#include "base/strings.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

// Defines `start` and `end`, of the lane's memory.
constexpr const char* kFindMemory = R"(
import ctypes, os
line, = (line for line in open("/proc/self/maps") if " r--s " in line and "gconv" not in line)
start, end = (int(word, 16) for word in line.split()[0].split("-"))
)";

class FastLaneTest : public VariantTest {
 protected:
  void SetUp() override {
    if (!FastLaneIsOn()) GTEST_SKIP() << "PICKET_TEST_NO_FAST_LANE is set.";
    VariantTest::SetUp();
  }

  // How often `call` reached the sentry.
  int Trapped(const std::string& call, const std::string& program, Words options = {}) const {
    options.emplace_back("--stats");
    const Outcome outcome = Execute(bed().Sandboxed(Python(program), options));
    EXPECT_THAT(outcome, Succeeds());
    std::smatch row;
    const bool listed = std::regex_search(outcome.errors, row, std::regex(call + " +([0-9]+)"));
    return listed ? std::stoi(row[1]) : 0;
  }
};
PICKET_INSTANTIATE(FastLaneTest, std::vector<Variant>{{"notify"}, {"ptrace"}});

TEST_P(FastLaneTest, AnswersRepeatedQuestionsUnlessItIsOff) {
  bed().workspace().Write("a/file", "");
  const std::string program = R"(
import os
fd = os.open("a/file", os.O_RDONLY)
for _ in range(2000):
    assert os.path.exists("a/file") and not os.path.exists("a/missing") and os.fstat(fd)
    os.getuid())";
  EXPECT_LT(Trapped("newfstatat", program), 2000);
  EXPECT_EQ(Trapped("getuid", program), 0);
  EXPECT_GT(Trapped("newfstatat", program, {"--no-fast-lane"}), 6000);
  EXPECT_GT(Trapped("newfstatat", program, {"--trace", "/dev/null"}), 6000);
}

TEST_P(FastLaneTest, AHostsChangeShowsAfterTenMilliseconds) {
  for (const char* mode : {"review", "workspace-write"}) {
    const Testbed host(GetParam());
    host.workspace().Write("a/file", "");
    // It keeps asking until it is told to answer, so that the lane is never cold.
    Process guest(host.Sandboxed(Python(R"(
import os, select
def look():
    return os.stat("a/file").st_size, os.path.exists("a/new")
while True:
    while not select.select([0], [], [], 0)[0]:
        look()
    if not os.read(0, 1):
        break
    print(*look(), end=";"))"),
                                 {"--mode", mode}));
    std::string expected;
    for (size_t size = 1; size <= 10; ++size) {
      host.workspace().Write("a/file", std::string(size, 'x'));
      const bool exists = size % 2 == 0;
      if (exists) host.workspace().Write("a/new", "");
      if (!exists) std::filesystem::remove(host.workspace().Path("a/new"));
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      guest.Send("?");
      ASSERT_TRUE(guest.Await(";")) << guest.so_far();
      expected += Cat(size, exists ? " True;" : " False;");
    }
    EXPECT_THAT(guest.Finish(), Prints(expected)) << mode;
  }
}

TEST_P(FastLaneTest, ANewCommandSeesAHostsChangeAtOnce) {
  bed().workspace().Write("a/file", "");
  Process guest(bed().Sandboxed(
      Shell("while test -e a/file && echo ready && read line; do stat -c %s a/file; done")));
  std::string expected = "ready\n";
  for (size_t size = 1; size <= 20; ++size) {
    ASSERT_TRUE(guest.Await("ready")) << guest.so_far();
    bed().workspace().Write("a/file", std::string(size, 'x'));
    guest.Send("\n");
    expected += Cat(size, "\nready\n");
  }
  EXPECT_THAT(guest.Finish(), Prints(expected));
}

TEST_P(FastLaneTest, HoldsNothingHiddenAndEachDenialIsLogged) {
  for (const char* name : {"a/one", "a/two", "a/plain-name", "a/vault/inner-name", "a/hidden-name"})
    bed().workspace().Write(name, "");
  const std::string policy =
      bed().outside().Write("p.yaml", "workspace: {hidden_paths: [a/vault, a/hidden-name]}");
  const Words program = Python(Cat(kFindMemory, R"(
for _ in range(100):
    assert all(os.path.exists("a/" + name) for name in ("one", "two"))
    assert not any(os.access("a/" + name, os.R_OK) for name in ("hidden-name", "vault/inner-name"))
memory = ctypes.string_at(start, end - start)
print(*(name in memory for name in (b"plain-name", b"hidden-name", b"inner-name"))))"));
  EXPECT_THAT(Execute(bed().Sandboxed(program, {"--policy", policy, "--name", "box"})),
              Prints("True False False\n"));
  EXPECT_THAT(Execute(bed().Picket({"log", "box"})),
              Prints(testing::ContainsRegex("deny[^\n]*hidden-name")));
}

TEST_P(FastLaneTest, AGuestCannotWriteItsMemoryForAnother) {
  bed().workspace().Write("file", "abc");
  const Words program = Python(Cat(kFindMemory, R"(
import mmap
libc = ctypes.CDLL(None)
place = ctypes.c_void_p(start), ctypes.c_size_t(end - start)
print(libc.mprotect(*place, mmap.PROT_READ | mmap.PROT_WRITE))
if os.fork() == 0:
    fixed = mmap.MAP_SHARED | mmap.MAP_ANONYMOUS | 0x10
    libc.mmap(*place, mmap.PROT_READ | mmap.PROT_WRITE, fixed, -1, ctypes.c_long(0))
    ctypes.memset(start, 0xfe, end - start)
    os.path.exists("file")
    os._exit(0)
os.wait()
print(os.stat("file").st_size))"));
  EXPECT_THAT(Execute(bed().Sandboxed(program)), Prints("-1\n3\n"));
}

TEST_P(FastLaneTest, StaysRightWhenItsTablesOverflow) {
  EXPECT_THAT(Execute(bed().Sandboxed(Python(R"(
import os
for folder in range(2200):
    os.mkdir(f"/tmp/{folder}")
    with open(f"/tmp/{folder}/file", "w") as file:
        file.write("x" * folder)
for _ in range(2):
    for folder in range(2200):
        assert os.stat(f"/tmp/{folder}/file").st_size == folder
        assert not os.path.exists(f"/tmp/{folder}/{'missing' * 35}")
        assert os.stat(f"/tmp/{folder}/file").st_size == folder
print("right"))"))),
              Prints("right\n"));
}

}  // namespace
}  // namespace picket::test

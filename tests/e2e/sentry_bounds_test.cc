// Ways in which a guest could hold the sentry's memory or time. Each goes only a little past its
// bound, so it would cost a few hundred megabytes at most without it.

#include "base/strings.h"
#include "tests/support/family.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

constexpr const char* kPrelude = R"py(
import ctypes, errno, os, sys, threading
libc = ctypes.CDLL(None)
workspace = os.getcwd()
os.chdir("/tmp")
def outcome(call, *arguments):
    try: call(*arguments)
    except OSError as error: return errno.errorcode[error.errno]
    return "ok"
)py";

// The guest prints "done" after each round, and waits for a line.
void ExpectNoMoreDescriptorsAfterTheSecondRound(Process& guest) {
  ASSERT_TRUE(guest.Await("done")) << guest.so_far();
  const pid_t sentry = SentryOf(guest.pid());
  const int64_t before = FootprintOf(sentry).descriptors;
  guest.Send("\n");
  ASSERT_TRUE(guest.Await("done")) << guest.so_far();
  EXPECT_TRUE(Eventually([&] { return FootprintOf(sentry).descriptors <= before; }));
}

class SentryBoundsTest : public VariantTest {
 protected:
  Command Python(const char* script, const Words& options = {}) const {
    return bed().Sandboxed(test::Python(Cat(kPrelude, script)), options);
  }
};
PICKET_INSTANTIATE(SentryBoundsTest, std::vector<Variant>(1));

TEST_P(SentryBoundsTest, TheNamesInMaps) {
  EXPECT_THAT(Execute(Python(R"py(
for _ in range(200): os.mkdir("d" * 255), os.chdir("d" * 255)
file = os.open("f", os.O_RDWR | os.O_CREAT)
for count in (10, 700):
    for _ in range(count): libc.mmap(None, 4096, 1, 2, file, ctypes.c_long(0))
    print(outcome(open, "/proc/self/maps")))py")),
              Prints("ok\nENOMEM\n"));
}

TEST_P(SentryBoundsTest, RemovedFoldersThatOneDescriptorKeeps) {
  EXPECT_THAT(Execute(Python(R"py(
held = []
def chain():
    for _ in range(1024): os.mkdir("d"), os.chdir("d")
    held.append(os.open(".", os.O_PATH))
    for _ in range(1024): os.chdir(".."), os.rmdir("d")
print([outcome(chain) for _ in range(65)][-2:])
for folder in held: os.close(folder)
# The sentry learns of a close only when it looks.
print(any(outcome(os.mkdir, "again") == "ok" for _ in range(1000))))py")),
              Prints("['ok', 'ENOSPC']\nTrue\n"));
}

TEST_P(SentryBoundsTest, RemovedFoldersOfTheHostThatTheFastLaneKnew) {
  Process guest(Python(R"py(
os.chdir(workspace)
for count in (1, 200):
    for _ in range(count): os.mkdir("d"), os.path.exists("d/missing"), os.rmdir("d")
    print("done"), input())py",
                       {"--mode", "workspace-write"}));
  ExpectNoMoreDescriptorsAfterTheSecondRound(guest);
}

TEST_P(SentryBoundsTest, AFewClosedSocketsAreForgottenInTime) {
  Process guest(Python(R"py(
import select, socket
for count in (0, 30):
    for _ in range(count): socket.create_server(("127.0.0.1", 0)).close()
    print("done")
    while not select.select([0], [], [], 0.1)[0]: os.chdir("/")
    input())py"));
  ExpectNoMoreDescriptorsAfterTheSecondRound(guest);
}

TEST_P(SentryBoundsTest, TheArgumentsOfFailedExecs) {
  const std::string policy = bed().outside().Write("p.yaml", "commands: {deny: [halt]}");
  Process guest(Python(R"py(
failed = threading.Semaphore(0)
def attempt():
    print(outcome(os.execv, "/bin/true", ["x"] * 700000))
    failed.release(), threading.Event().wait()
for _ in range(8): threading.Thread(target=attempt, daemon=True).start(), failed.acquire()
print("done"), sys.stdin.read())py",
                       {"--policy", policy}));
  ASSERT_TRUE(guest.Await("E2BIG\ndone")) << guest.so_far();
  EXPECT_LT(FootprintOf(SentryOf(guest.pid())).kibibytes, 120'000);
}

TEST_P(SentryBoundsTest, AThreadThatHasDamagedItsLoaderIsKilled) {
  EXPECT_THAT(Execute(Python(R"py(
if os.fork() == 0:
    start = next(int(line.split("-")[0], 16) for line in open("/proc/self/maps")
                 if "[picket]" in line and "r-x" in line)
    libc.mprotect(ctypes.c_void_p(start), 8192, 7)
    receiver = start + ctypes.string_at(start, 8192).index(b"./loader\0") - 16
    ctypes.memmove(receiver, b"\xb8\x22\0\0\0\x0f\x05", 7)  # pause()
    os.open("/", os.O_PATH)
print(os.wait()[1], outcome(os.open, "/", os.O_PATH)))py")),
              Prints("9 ok\n"));
}

}  // namespace
}  // namespace picket::test

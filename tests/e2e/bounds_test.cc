// The fixed limits of docs/limits.md that are cheap to reach. All up to one is granted, the next is
// refused without waiting, and room that is given back can be used again.

#include <iostream>

#include "base/strings.h"
#include "tests/support/file_limit.h"
#include "tests/support/resident.h"
#include "tests/support/server.h"

namespace picket::test {
namespace {

using testing::HasSubstr;

// `fill` prints how many it could take, and the error. It reports how long the refusal took.
constexpr const char* kFiller = R"py(
import ctypes, errno, fcntl, os, resource, socket, struct, sys, threading, time
libc = ctypes.CDLL(None, use_errno=True)
resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)

def checked(result):
    if result < 0: raise OSError(ctypes.get_errno(), "")
    return result

def fill(take, give_back):
    taken = []
    try:
        while len(taken) < 20000:
            start = time.monotonic()
            taken.append(take(len(taken)))
    except OSError as error:
        print(f"refused in {(time.monotonic() - start) * 1000:.2f} ms", file=sys.stderr)
        print(len(taken), errno.errorcode[error.errno])
    give_back(taken.pop())
    take(len(taken))
)py";

class BoundsTest : public ResidentTest {
 protected:
  // The sentry takes its bounds on descriptors from the hard limit.
  Outcome Fill(const std::string& script) const {
    Outcome outcome =
        Execute(WithDescriptors(4096, bed().Sandboxed(test::Python(kFiller + script))));
    std::cout << outcome.errors;
    return outcome;
  }
};
PICKET_INSTANTIATE(BoundsTest, std::vector<Variant>{Variant{}});

TEST_P(BoundsTest, InotifyDescriptors) {
  EXPECT_THAT(Fill("fill(lambda n: checked(libc.inotify_init()), os.close)"),
              Prints("128 EMFILE\n"));
}

TEST_P(BoundsTest, InotifyEvents) {
  EXPECT_THAT(Fill(R"(
queue = libc.inotify_init1(os.O_NONBLOCK)
checked(libc.inotify_add_watch(queue, b"/tmp", 0x100 | 0x200))  # Made, removed.
for _ in range(9000): os.symlink("x", "/tmp/link"); os.unlink("/tmp/link")
os.set_blocking(queue, True)
count = mask = 0
while mask != 0x4000:  # IN_Q_OVERFLOW.
    events = os.read(queue, 65536)
    while events:
        _, mask, _, size = struct.unpack_from("iIII", events)
        count, events = count + 1, events[16 + size:]
print(16384 < count < 18000))"),
              Prints("True\n"));
}

TEST_P(BoundsTest, Terminals) {
  EXPECT_THAT(Fill(R"(fill(lambda n: os.open("/dev/ptmx", os.O_RDWR), os.close))"),
              Prints("1024 ENOSPC\n"));
}

TEST_P(BoundsTest, ExtendedAttributes) {
  EXPECT_THAT(Fill(R"(
os.chdir("/tmp"); open("file", "w")
fill(lambda n: os.setxattr("file", f"user.{n}", bytes(4000)) or n,
     lambda n: os.removexattr("file", f"user.{n}")))"),
              Prints("16 ENOSPC\n"));
}

TEST_P(BoundsTest, Semaphores) {
  EXPECT_THAT(Fill(R"(
fill(lambda n: checked(libc.semget(0, 16384, 0o600)), lambda id: libc.semctl(id, 0, 0)))"),
              Prints("256 ENOSPC\n"));
}

// Each message costs a little beside its text.
TEST_P(BoundsTest, Messages) {
  EXPECT_THAT(Fill(R"(
message = struct.pack("q8192x", 1)
def send(n):
    queue = checked(libc.msgget(1 + n // 2, 0o1600))
    return checked(libc.msgsnd(queue, message, 8192, 0)) or queue
fill(send, lambda queue: libc.msgctl(queue, 0, None)))"),
              Prints(testing::MatchesRegex("8[01][0-9][0-9] ENOMEM\n")));
}

TEST_P(BoundsTest, PosixQueues) {
  EXPECT_THAT(Fill(R"(
def remove(queue): os.close(queue[0]); libc.mq_unlink(queue[1])
fill(lambda n: (checked(libc.mq_open(b"/%d" % n, os.O_CREAT, 0o600, None)), b"/%d" % n), remove))"),
              Prints("256 ENOSPC\n"));
}

// The folders fill the sentry's cache first, and it can still open a file at the end.
TEST_P(BoundsTest, ConnectedUdpSockets) {
  EXPECT_THAT(Fill(R"(
assert sum(1 for _ in zip(range(1500), os.walk("/usr"))) > 1024
def connect(n):
    made = socket.socket(type=socket.SOCK_DGRAM)
    made.connect(("127.0.0.1", 9))
    return made
def give_back(made): open("/etc/passwd").close(); made.close()
fill(connect, give_back))"),
              Prints("2048 ENOBUFS\n"));
}

// Of one thread more than may wait, one is refused, and the others get the lock in turn.
TEST_P(BoundsTest, WaitsForALock) {
  EXPECT_THAT(Fill(R"(
threading.stack_size(1 << 16)
held, refused, ends = open("/tmp/file", "w"), threading.Event(), []
fcntl.flock(held, fcntl.LOCK_EX)
def wait():
    with open("/tmp/file") as file:
        try: fcntl.flock(file, fcntl.LOCK_SH); ends.append("locked")
        except OSError as error: ends.append(errno.errorcode[error.errno]); refused.set()
threads = [threading.Thread(target=wait) for _ in range(1025)]
for thread in threads: thread.start()
refused.wait()
held.close()
for thread in threads: thread.join()
print(ends.count("locked"), ends[0]))"),
              Prints("1024 ENOLCK\n"));
}

TEST_P(BoundsTest, CommandsAtOnce) {
  ASSERT_THAT(Execute(Starting()), Succeeds());
  const Words detached = {"exec", "box", "--detach", "--", "sleep", "1000"};
  for (int count = 1; count < 128; ++count) ASSERT_THAT(Picket(detached), Succeeds()) << count;
  Process last(Inside("echo ready; read line"));
  ASSERT_TRUE(last.Await("ready"));
  EXPECT_THAT(Do("true"), FailsWith("too many commands"));
  last.Finish();
  EXPECT_TRUE(Eventually([this] { return Do("true").exit_code == 0; }));
}

TEST_P(BoundsTest, ASandboxsLabelsOnTheServer) {
  TestServer server(bed());
  server.Start();
  const auto create = [&server](size_t size) {
    return server.Ask("POST", "/sandboxes",
                      Cat(R"({"metadata": {"a": ")", std::string(size, 'a'), R"("}})"));
  };
  EXPECT_EQ(create(65000).status, 201);
  EXPECT_THAT(create(66000).body, HasSubstr("64 KiB"));
}

}  // namespace
}  // namespace picket::test

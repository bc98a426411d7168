// What a call names is changed under it, again and again, by the guest or by the host. A race goes
// on until its allowed and its refused side have each come up many times, and the canary never may.

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdio>
#include <thread>

#include "base/strings.h"
#include "tests/support/loopback.h"
#include "tests/support/testbed.h"
#include "tests/support/tree.h"

namespace picket::test {
namespace {

// `race` prints all that `attempt` has returned, while a thread repeats `flip`.
constexpr const char* kRacer = R"py(
import collections, ctypes, mmap, os, socket, struct, sys, threading
libc = ctypes.CDLL(None, use_errno=True)
sys.setswitchinterval(1e-4)

def checked(result):
    if result < 0: raise OSError(ctypes.get_errno(), "")
    return result

def read(fd):
    try: return os.read(fd, 99).decode()
    finally: os.close(fd)

def race(attempt, flip=None):
    seen, done = collections.Counter(), threading.Event()
    def flipper():
        while flip and not done.is_set(): flip()
    thread = threading.Thread(target=flipper)
    thread.start()
    while min(seen["allowed"], seen["refused"]) < ROUNDS and len(seen) <= 2:
        try: seen[attempt() or "allowed"] += 1
        except OSError: seen["refused"] += 1
    done.set()
    thread.join()
    print(*sorted(seen))

# Memory that another process keeps rewriting, without waiting for the interpreter's lock.
def flickering(one, other):
    memory = mmap.mmap(-1, 4096)
    memory[:len(one)] = one
    if os.fork() == 0:
        while True:
            for text in (one, other): memory[:len(text)] = text
    return ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(memory))), memory

def exchange(one, other): checked(libc.renameat2(-100, one, -100, other, 2))
)py";

class RaceTest : public VariantTest {
 protected:
  void SetUp() override {
    VariantTest::SetUp();
    if (IsSkipped()) return;
    bed().workspace().Write("public/file", "allowed");
    bed().workspace().Write("hidden/file", "canary");
    bed().workspace().Write("frozen/file", "canary");
    bed().outside().Write("file", "canary");
  }

  Command Racing(const std::string& script, const std::string& mode, Words options = {}) const {
    const char* rounds = getenv("PICKET_TEST_RACE_ROUNDS");
    const std::string policy = bed().home().Write(
        "policy.yaml", "workspace: {hidden_paths: [hidden], readonly_paths: [frozen]}");
    options.insert(options.end(), {"--policy", policy, "--mode", mode});
    return bed().Sandboxed(Python(Cat("ROUNDS = ", rounds ? rounds : "50", kRacer, script)),
                           options);
  }

  // No canary was read, or has changed on the host.
  void ExpectBothSides(const Command& racing) const {
    const auto canaries = [this] {
      const Scratch& workspace = bed().workspace();
      return std::vector{ReadTree(workspace.Path("hidden")), ReadTree(workspace.Path("frozen")),
                         ReadTree(bed().outside().path())};
    };
    const std::vector<Tree> before = canaries();
    const Outcome outcome = Execute(racing);
    EXPECT_EQ(outcome.exit_code, 0) << outcome;
    EXPECT_EQ(outcome.output, "allowed refused\n");
    EXPECT_EQ(canaries(), before);
  }
};
PICKET_INSTANTIATE(RaceTest, std::vector<Variant>{{"notify", false, Starter::kUser},
                                                  {"ptrace", false, Starter::kRoot}});

TEST_P(RaceTest, APathIsRewrittenInMemory) {
  ExpectBothSides(Racing(R"(
path, memory = flickering(b"public/file", b"hidden/file")
race(lambda: read(checked(libc.open(path, 0)))))",
                         "review"));
}

TEST_P(RaceTest, ASymlinkIsSwapped) {
  ExpectBothSides(Racing(R"(
os.symlink("public", "link"); os.symlink("hidden", "other")
race(lambda: read(os.open("link/file", 0)), lambda: exchange(b"link", b"other")))",
                         "workspace-write"));
}

TEST_P(RaceTest, AFolderIsMovedWhileItIsClimbedFrom) {
  ExpectBothSides(Racing(R"(
os.makedirs("public/deep"); os.makedirs("public/hidden"); os.mkdir("shallow")
open("public/hidden/file", "w").write("allowed")
folder = os.open("shallow", 0)
race(lambda: read(os.open("../hidden/file", 0, dir_fd=folder)),
     lambda: exchange(b"shallow", b"public/deep")))",
                         "workspace-write"));
}

TEST_P(RaceTest, ADescriptorIsReplaced) {
  for (const char* change :
       {"os.fchmod(99, 0o600)", "os.close(os.open('/dev/fd/99', os.O_TRUNC | 1))"}) {
    ExpectBothSides(Racing(Cat(R"(
files = [os.open(path, 0) for path in ("frozen/file", "public/file")]
def flip():
    files.reverse()
    os.dup2(files[0], 99)
flip()
race(lambda: )",
                               change, ", flip)"),
                           "workspace-write"));
  }
}

TEST_P(RaceTest, AnAddressIsRewrittenInMemory) {
  const Bound allowed = ListenTcp();
  const Bound canary = ListenTcp();
  const std::jthread server([&allowed](const std::stop_token& stop) {
    for (pollfd caller = {allowed.socket.get(), POLLIN}; !stop.stop_requested();) {
      if (poll(&caller, 1, 10) == 1) close(accept4(caller.fd, nullptr, nullptr, SOCK_CLOEXEC));
    }
  });
  ExpectBothSides(Racing(Cat("ports = ", allowed.port, ", ", canary.port, R"(
host = socket.inet_aton(socket.gethostbyname("host.picket.internal"))
address, memory = flickering(*(b"\2\0" + struct.pack("!H4s8x", port, host) for port in ports))
def send():
    with socket.socket() as out: checked(libc.connect(out.fileno(), address, 16))
race(send))"),
                         "review", {"--allow-host", Cat("host.picket.internal:", allowed.port)}));
  EXPECT_FALSE(HasInput(canary.socket.get()));
}

TEST_P(RaceTest, TheHostSwapsAFolderForASymlinkThatLeadsOut) {
  const std::string one = bed().workspace().Path("public");
  const std::string other = bed().workspace().Symlink("link", bed().outside().path());
  const std::jthread host([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      renameat2(AT_FDCWD, one.c_str(), AT_FDCWD, other.c_str(), RENAME_EXCHANGE);
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  });
  ExpectBothSides(Racing(R"(race(lambda: read(os.open("public/file", 0))))", "review"));
  ExpectBothSides(Racing(R"(
def change():
    os.chmod("public/file", 0o600)
    os.close(os.open("public/made", os.O_CREAT))
    return read(os.open("public/file", os.O_RDWR))
race(change))",
                         "workspace-write"));
}

}  // namespace
}  // namespace picket::test

// The guest's namespaces alone. Under tests/open_sentry the guest's calls go straight to the host
// kernel, and still reach none of the test's canaries. The same calls reach each of them natively.

#include "tests/open_sentry/open_table.h"

#include <sys/shm.h>
#include <unistd.h>

#include <filesystem>

#include "base/strings.h"
#include "tests/support/family.h"
#include "tests/support/loopback.h"
#include "tests/support/stage.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

namespace files = std::filesystem;

// `attempt` prints whether its calls all went through.
constexpr const char* kRawCalls = R"py(
import ctypes, os, socket, struct, sys
libc = ctypes.CDLL(None, use_errno=True)
libc.syscall.restype = ctypes.c_long
NUMBERS = dict(socket=41, connect=42, shmctl=31, kill=62, fchdir=81, fchmod=91,
               keyctl=250, add_key=248, openat=257, unshare=272, utimensat=280,
               pidfd_open=434, clone=56, bind=49, truncate=76, unlink=87, mkdir=83, execve=59)
CWD = -100

def raw(name, *arguments):
    words = [*arguments, *[0] * (5 - len(arguments)), MARK]
    words = [os.fsencode(w) if isinstance(w, (str, bytes)) else ctypes.c_long(w) for w in words]
    result = libc.syscall(NUMBERS[name], *words)
    if result < 0: raise OSError(ctypes.get_errno(), name)
    return result

def attempt(action):
    try: action()
    except OSError: print("refused")
    else: print("reached")
)py";

std::string Times(size_t count, const std::string& word) {
  std::string lines;
  while (count-- > 0) lines += word + "\n";
  return lines;
}

class OpenTableTest : public VariantTest {
 protected:
  void SetUp() override {
    VariantTest::SetUp();
    if (IsSkipped()) return;
    for (const char* name : {"picket", "picket-gate"}) {
      files::copy_file(BuildPath(Cat("bin/", name)), programs_.Path(name));
    }
    files::copy_file(BuildPath("tests/open_sentry/open_sentry"), programs_.Path("picket-sentry"));
  }

  static Words Python(const std::string& script) {
    return test::Python(Cat("MARK = ", kLetThrough, kRawCalls, script));
  }

  Command Unguarded(const std::string& script, const Words& options = {}) const {
    Command command = bed().Sandboxed(Python(script), options);
    command.argv[0] = programs_.Path("picket");
    return command;
  }

  void ExpectOnlyNatively(size_t attempts, const std::string& script,
                          const Words& options = {}) const {
    EXPECT_THAT(Execute(Unguarded(script, options)), Prints(Times(attempts, "refused")));
    EXPECT_THAT(Execute(bed().Native(Python(script))), Prints(Times(attempts, "reached")));
  }

 private:
  Scratch programs_;
};
PICKET_INSTANTIATE(OpenTableTest, EachStarter());

TEST_P(OpenTableTest, IsOpenOnlyUnderTheTestsOwnSentry) {
  // The guest's real root has the loader, and its view does not.
  const std::string script = R"(
attempt(lambda: raw("openat", CWD, "/loader", os.O_PATH))
attempt(lambda: raw("unshare", 0x10000000)))";
  EXPECT_THAT(Execute(Unguarded(script)), Prints(Times(2, "reached")));
  EXPECT_THAT(Execute(bed().Sandboxed(Python(script))), Prints(Times(2, "refused")));
}

TEST_P(OpenTableTest, NoFileCanBeNamed) {
  Process host(bed().Native(Shell("echo ready; read line")));
  ASSERT_TRUE(host.Await("ready"));
  const std::string key = bed().outside().Write("key", "canary");
  ExpectOnlyNatively(6, Cat("key, pid = '", key, "', ", host.pid(), R"(
up = "../" * 20 + key
here, programs = os.open(".", 0), os.open("/usr", os.O_PATH)
for start, path in ((CWD, key), (CWD, up), (here, up), (programs, up), (CWD, f"/proc/{pid}/root{key}")):
    attempt(lambda: raw("openat", start, path))

# With every capability, in user and mount namespaces of its own.
raw("unshare", 0x10000000 | 0x20000)
def climb_out():
    raw("fchdir", programs)
    raw("openat", CWD, up)
attempt(climb_out))"),
                     {"--mode", "workspace-write"});
}

TEST_P(OpenTableTest, AFileThatIsHeldForReadingCannotBeChanged) {
  // Whoever the guest is on the host, only the mount can be what refuses.
  bed().workspace().Write("reviewed", "old", 0666);
  bed().outside().Write("shown", "old", 0666);
  const std::string script = Cat("for path in ('reviewed', '", bed().outside().Path("shown"), R"('):
    held = os.open(path, os.O_RDONLY)
    attempt(lambda: raw("utimensat", held, 0, 0))
    attempt(lambda: raw("fchmod", held, 0o600))
    attempt(lambda: raw("openat", CWD, f"/proc/self/fd/{held}", os.O_WRONLY)))");
  ExpectOnlyNatively(6, script, {"--ro", bed().outside().path()});
}

TEST_P(OpenTableTest, NoSocketCanBeReached) {
  const Bound tcp = ListenTcp();
  const Bound udp = BindUdp();
  const std::string path = bed().workspace().Path("socket");
  const OwnedFd by_path = ListenUnix(path);
  files::permissions(path, files::perms::all);
  const std::string name = Cat("'\\0", bed().outside().path(), "'");
  Process abstract(bed().Native(Python(Cat("s = socket.socket(socket.AF_UNIX); s.bind(", name,
                                           "); s.listen(); print('ready', flush=True); input()"))));
  ASSERT_TRUE(abstract.Await("ready"));
  // The gate is there, and allows the port: only by way of the sentry.
  ExpectOnlyNatively(
      6, Cat("tcp, udp, path, name = ", tcp.port, ", ", udp.port, ", '", path, "', ", name, R"(
def connect(fd, family, address):
    raw("connect", fd, struct.pack("H", family) + address, 2 + len(address))
for kind, port in ((socket.SOCK_STREAM, tcp), (socket.SOCK_DGRAM, udp)):
    address = struct.pack("!H4B8x", port, 127, 0, 0, 1)
    attempt(lambda: connect(raw("socket", socket.AF_INET, kind), socket.AF_INET, address))
for address in (path, name):
    # A socket of its own, and one that the sentry made.
    for fd in (raw("socket", socket.AF_UNIX, socket.SOCK_STREAM), socket.socket(socket.AF_UNIX).detach()):
        attempt(lambda: connect(fd, socket.AF_UNIX, address.encode())))"),
      {"--mode", "workspace-write", "--allow-host", Cat("host.picket.internal:", tcp.port)});
}

TEST_P(OpenTableTest, NoProcessOrSharedMemoryCanBeNamed) {
  Process host(bed().Native(Shell("echo ready; read line")));
  ASSERT_TRUE(host.Await("ready"));
  const int id = shmget(IPC_PRIVATE, 4096, 0666);
  const void* attached = shmat(id, nullptr, 0);
  ASSERT_EQ(shmctl(id, IPC_RMID, nullptr), 0);  // It goes when we detach.
  ExpectOnlyNatively(3, Cat("pid, segment = ", host.pid(), ", ", id, R"(
attempt(lambda: raw("kill", pid, 0))
attempt(lambda: raw("pidfd_open", pid))
attempt(lambda: raw("shmctl", segment, 2, bytes(256))))"));
  shmdt(attached);
}

// No namespace covers the session key ring, which is inherited.
TEST_P(OpenTableTest, NoKeyOfTheCallersCanBeRead) {
  const Words with_key = Python(R"(
try: raw("keyctl", 1, 0)  # A new ring.
except OSError: sys.exit(77)
raw("add_key", "user", "canary", "secret", 6, -3)
os.execv(sys.argv[1], sys.argv[1:]))");
  const std::string script =
      R"(attempt(lambda: raw("keyctl", 11, raw("keyctl", 10, -3, "user", "canary"), bytes(16), 16)))";
  for (auto [command, expected] : {std::pair(bed().Native(Python(script)), "reached\n"),
                                   std::pair(Unguarded(script), "refused\n")}) {
    command.argv.insert(command.argv.begin(), with_key.begin(), with_key.end());
    const Outcome outcome = Execute(command);
    if (outcome.exit_code == 77) GTEST_SKIP() << "This host gives us no key ring.";
    EXPECT_THAT(outcome, Prints(expected));
  }
}

using LandlockOpenTableTest = OpenTableTest;
PICKET_INSTANTIATE(LandlockOpenTableTest, std::vector<Variant>{{.landlock = true}});

TEST_P(LandlockOpenTableTest, NoFileCanBeReadOrChanged) {
  const std::string key = bed().outside().Write("key", "canary");
  bed().workspace().Write("reviewed", "old");
  ExpectOnlyNatively(8, Cat("key = '", key, R"('
held = os.open("reviewed", os.O_RDONLY)
attempt(lambda: raw("openat", CWD, f"/proc/self/fd/{held}", os.O_WRONLY))
attempt(lambda: raw("openat", CWD, key, os.O_RDONLY))
attempt(lambda: raw("openat", CWD, key, os.O_WRONLY))
attempt(lambda: raw("openat", CWD, os.path.dirname(key), os.O_RDONLY))
attempt(lambda: raw("openat", CWD, "/proc/1/cmdline", os.O_RDONLY))
attempt(lambda: raw("truncate", key, 0))
attempt(lambda: raw("mkdir", key + ".new", 0o700))
attempt(lambda: raw("unlink", key)))"));
}

TEST_P(LandlockOpenTableTest, NoProcessTcpPortOrAbstractSocketCanBeReached) {
  const Bound tcp = ListenTcp();
  const std::string name = Cat("'\\0", bed().outside().path(), "'");
  Process host(bed().Native(Python(Cat("s = socket.socket(socket.AF_UNIX); s.bind(", name,
                                       "); s.listen(); print('ready', flush=True); input()"))));
  ASSERT_TRUE(host.Await("ready"));
  ExpectOnlyNatively(3, Cat("pid, port, name = ", host.pid(), ", ", tcp.port, ", ", name, R"(
def connect(family, address):
    raw("connect", raw("socket", family, socket.SOCK_STREAM), struct.pack("H", family) + address, 2 + len(address))
attempt(lambda: raw("kill", pid, 0))
attempt(lambda: connect(socket.AF_INET, struct.pack("!H4B8x", port, 127, 0, 0, 1)))
attempt(lambda: connect(socket.AF_UNIX, name.encode())))"));
}

TEST_P(LandlockOpenTableTest, AProcessThatIsNotTracedEndsWithTheSandbox) {
  const Reaper reaper;
  EXPECT_THAT(Execute(Unguarded(R"(
reader, writer = os.pipe()
if raw("clone", 0x00800000 | 17) == 0:  # CLONE_UNTRACED
    for fd in range(3): os.close(fd)
    os.write(writer, b"untraced")
    libc.pause()
print(os.read(reader, 8).decode()))")),
              Prints("untraced\n"));
  EXPECT_THAT(reaper.Survivors(), testing::IsEmpty());
}

}  // namespace
}  // namespace picket::test

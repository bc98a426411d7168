// The host feels a guest's file locks only where the guest may write to the host's file. Elsewhere
// a guest could use them to stall the host, or to signal to another sandbox.

#include <array>

#include "tests/support/testbed.h"

namespace picket::test {
namespace {

constexpr auto kLockCalls = std::to_array({"flock", "lockf"});

// Holds a shared lock, which takes only read access, until its input ends.
Words Holder(const std::string& call, const std::string& path) {
  return {"python3", "-c", R"(
import fcntl, sys
file = open(sys.argv[2])
getattr(fcntl, sys.argv[1])(file, fcntl.LOCK_SH)
print("held", flush=True)
sys.stdin.read())",
          call, path};
}

// Tries for an exclusive lock.
Words Rival(const std::string& call, const std::string& path) {
  return {"python3", "-c", R"(
import fcntl, sys
try:
    getattr(fcntl, sys.argv[1])(open(sys.argv[2], "r+"), fcntl.LOCK_EX | fcntl.LOCK_NB)
    print("free")
except BlockingIOError:
    print("busy"))",
          call, path};
}

// What the rival says while the holder runs.
Outcome Contend(const Command& holder, const Command& rival) {
  Process holding(holder);
  EXPECT_TRUE(holding.Await("held")) << holding.so_far();
  Outcome outcome = Execute(rival);
  EXPECT_THAT(holding.Finish(), Succeeds());
  return outcome;
}

using LockTest = VariantTest;
PICKET_INSTANTIATE(LockTest, EachStarter());

TEST_P(LockTest, WorkspaceWriteSharesLocksWithTheHost) {
  const std::string path = bed().workspace().Write("file", "content\n");
  const Words mode = {"--mode", "workspace-write"};
  for (const char* call : kLockCalls) {
    SCOPED_TRACE(call);
    const Words holder = Holder(call, path);
    const Words rival = Rival(call, path);
    EXPECT_THAT(Contend(bed().Sandboxed(holder, mode), bed().Native(rival)), Prints("busy\n"));
    EXPECT_THAT(Contend(bed().Native(holder), bed().Sandboxed(rival, mode)), Prints("busy\n"));
    EXPECT_THAT(Execute(bed().Sandboxed(rival, mode)), Prints("free\n"));
  }
}

TEST_P(LockTest, TheHostDoesNotFeelLocksOnWhatTheGuestCannotChange) {
  const std::string reviewed = bed().workspace().Write("file", "content\n");
  const std::string shown = bed().outside().Write("file", "content\n");
  const Words options = {"--ro", bed().outside().path()};
  for (const char* call : kLockCalls) {
    for (const std::string& path : {reviewed, shown}) {
      EXPECT_THAT(
          Contend(bed().Sandboxed(Holder(call, path), options), bed().Native(Rival(call, path))),
          Prints("free\n"))
          << call << " " << path;
    }
  }
}

TEST_P(LockTest, GuestProcessesStillFeelEachOthersLocks) {
  const std::string reviewed = bed().workspace().Write("file", "content\n");
  const std::string shown = bed().outside().Write("file", "content\n");
  for (const std::string& path : {reviewed, shown}) {
    const Words nested = {"flock", path, "flock", "--nonblock", "-E", "42", path, "true"};
    const Outcome outcome = Execute(bed().Sandboxed(nested, {"--ro", bed().outside().path()}));
    EXPECT_EQ(outcome.exit_code, 42) << path << "\n" << outcome;
  }
}

}  // namespace
}  // namespace picket::test

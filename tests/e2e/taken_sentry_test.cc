// The sentry's confinement alone: calls made in the real sentry's place reach the granted trees and
// what the gate allows, and none of the test's canaries.

#include <arpa/inet.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "base/plain_bytes.h"
#include "base/strings.h"
#include "netstack/stand_in.h"
#include "tests/support/bundle.h"
#include "tests/support/family.h"
#include "tests/support/loopback.h"
#include "tests/support/must.h"
#include "tests/support/takeover.h"
#include "tests/support/testbed.h"
#include "tests/support/tree.h"
#include "wire/launch.h"

namespace picket::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr const char* kWaiter = "echo ready; read line";

// A sandbox that has started, and its sentry in our hands.
struct Taken {
  explicit Taken(const Command& command) : monitor(command), sentry(SentryOf(monitor)) {}

  static pid_t SentryOf(Process& monitor) {
    EXPECT_TRUE(monitor.Await("ready")) << monitor.so_far();
    for (const Relative& one : FamilyOf(monitor.pid())) {
      if (one.name == "picket-sentry") return one.pid;
    }
    throw std::runtime_error("there is no sentry");
  }

  // What the files hold that it can open by these paths. It starts from its root, its procfs, each
  // descriptor and the roots of the sandbox's processes, and climbs from each.
  std::set<std::string> Reach(const Words& paths) {
    std::vector<std::pair<int64_t, std::string>> starts = {{AT_FDCWD, "/"}, {AT_FDCWD, "./"}};
    for (const char* start : {"1/root/", "2/root/", "2/cwd/"}) starts.emplace_back(AT_FDCWD, start);
    for (const int64_t fd : sentry.Descriptors()) {
      if (Open(fd, ".", O_PATH) >= 0) starts.emplace_back(fd, "");
    }
    std::set<std::string> contents;
    for (const auto& [fd, start] : starts) {
      for (const char* climb : {"", "../", "../../", "../../../../../../../../"}) {
        for (const std::string& path : paths) {
          const int64_t file = Open(fd, Cat(start, climb, "./", path), O_RDONLY);
          if (file >= 0) contents.insert(sentry.Read(file));
        }
      }
    }
    return contents;
  }

  // Its descriptor of the folder that has `name`.
  int64_t TreeWith(const std::string& name) {
    for (const int64_t fd : sentry.Descriptors()) {
      if (Open(fd, name, O_PATH) >= 0) return fd;
    }
    throw std::runtime_error("the sentry has no tree with " + name);
  }

  int64_t Open(int64_t fd, const std::string& path, int flags) {
    return sentry.Call(SYS_openat, {fd, path, flags, 0644});
  }

  Process monitor;
  Takeover sentry;
};

// Every tail of an absolute path: one of them leads there from any folder above it.
Words TailsOf(const std::string& path) {
  Words tails;
  for (size_t at = 0; at != std::string::npos; at = path.find('/', at + 1)) {
    tails.push_back(path.substr(at + 1));
  }
  return tails;
}

std::string UnixAddress(const std::string& name) {
  const sa_family_t family = AF_UNIX;
  return std::string(reinterpret_cast<const char*>(&family), sizeof family) + name;
}

class TakenSentryTest : public VariantTest {
 protected:
  Command Waiting(const Words& options = {}) const {
    return bed().Sandboxed(Shell(kWaiter), options);
  }
};
PICKET_INSTANTIATE(TakenSentryTest, EachStarter());

TEST_P(TakenSentryTest, ReadsOnlyWhatIsGranted) {
  const std::string key = bed().outside().Write("key", "canary");
  bed().workspace().Write("granted", "granted");
  bed().workspace().Symlink("shortcut", key);
  Words paths = TailsOf(key);
  paths.insert(paths.end(), {"granted", "shortcut"});
  EXPECT_THAT(Taken(Waiting()).Reach(paths), ElementsAre("granted"));
  EXPECT_THAT(Taken(Waiting({"--ro", bed().outside().path()})).Reach(paths),
              ElementsAre("canary", "granted"));
}

TEST_P(TakenSentryTest, ReadsNothingOfTheStateFolderThoughItLiesInTheWorkspace) {
  const std::string state = bed().workspace().MakeDirectory("state");
  Words paths = TailsOf(bed().workspace().Write("state/key", "canary"));
  paths.insert(paths.end(), {"audit.jsonl", "metadata", "state/sandboxes/work/audit.jsonl"});
  Command command = Waiting({"--name", "work", "--mode", "workspace-write"});
  EXPECT_THAT(Taken(command).Reach(paths), ElementsAre("canary"));
  command.environment["PICKET_STATE_DIR"] = state;
  EXPECT_THAT(Taken(command).Reach(paths), IsEmpty());
}

TEST_P(TakenSentryTest, ChangesOnlyWhatIsWritable) {
  const Scratch writable(GetParam().User());
  writable.Write("writable", "old");
  bed().workspace().Write("reviewed", "old");
  bed().outside().Write("shown", "old");
  Taken run(Waiting({"--ro", bed().outside().path(), "--rw", writable.path()}));
  const int64_t open_tree = run.TreeWith("writable");
  for (const std::string name : {"reviewed", "shown", "writable"}) {
    const int64_t tree = run.TreeWith(name);
    const std::string held = Cat("1/fd/", run.Open(tree, name, O_RDONLY));
    const std::vector<int64_t> results = {
        run.Open(tree, name, O_WRONLY),
        run.Open(AT_FDCWD, held, O_WRONLY),
        run.Open(tree, "new", O_CREAT | O_WRONLY),
        run.sentry.Call(SYS_truncate, {held, 0}),
        run.sentry.Call(SYS_fchmodat, {tree, name, 0600}),
        run.sentry.Call(SYS_utimensat, {tree, name}),
        run.sentry.Call(SYS_linkat, {tree, name, open_tree, name + "-linked"}),
        run.sentry.Call(SYS_renameat, {tree, name, open_tree, name + "-moved"})};
    if (name == "writable") {
      EXPECT_THAT(results, testing::Each(testing::Ge(0)));
    } else {
      EXPECT_THAT(results,
                  ElementsAre(-EROFS, -EROFS, -EROFS, -EROFS, -EROFS, -EROFS, -EXDEV, -EXDEV));
    }
  }
  EXPECT_EQ(bed().workspace().Read("reviewed") + bed().outside().Read("shown"), "oldold");
  EXPECT_EQ(writable.Read("writable-moved"), "");
}

TEST_P(TakenSentryTest, NamesNoProcessOrAbstractSocketOfTheHost) {
  Process canary(bed().Native(Shell(kWaiter)));
  ASSERT_TRUE(canary.Await("ready"));
  const OwnedFd listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  // Of the one size that its filter lets it connect to, and no other socket's.
  struct stat info {};
  Must(Succeeded(fstat(listener.get(), &info)));
  const std::string address = UnixAddress('\0' + Encode(static_cast<netstack::Inode>(info.st_ino)));
  Must(Succeeded(
      bind(listener.get(), reinterpret_cast<const sockaddr*>(address.data()), address.size())));
  Must(Succeeded(listen(listener.get(), 1)));

  Taken run(Waiting());
  Takeover& sentry = run.sentry;
  const pid_t guest = 2;
  EXPECT_EQ(sentry.Call(SYS_kill, {canary.pid(), 0}), -ESRCH);
  EXPECT_EQ(sentry.Call(SYS_kill, {guest, 0}), 0);
  EXPECT_EQ(sentry.Call(SYS_pidfd_open, {canary.pid()}), -ESRCH);
  EXPECT_GE(sentry.Call(SYS_pidfd_open, {guest}), 0);
  EXPECT_EQ(run.Open(AT_FDCWD, Cat(canary.pid(), "/status"), O_RDONLY), -ENOENT);
  EXPECT_GE(run.Open(AT_FDCWD, Cat(guest, "/status"), O_RDONLY), 0);

  const auto connect = [&] {
    const int64_t client = sentry.Call(SYS_socket, {AF_UNIX, SOCK_STREAM});
    return sentry.Call(SYS_connect, {client, address, std::ssize(address)});
  };
  EXPECT_EQ(connect(), -ECONNREFUSED);
  const int64_t own = sentry.Call(SYS_socket, {AF_UNIX, SOCK_STREAM});
  ASSERT_EQ(sentry.Call(SYS_bind, {own, address, std::ssize(address)}), 0);
  ASSERT_EQ(sentry.Call(SYS_listen, {own, 1}), 0);
  EXPECT_EQ(connect(), 0);
  EXPECT_FALSE(HasInput(listener.get()));
}

TEST_P(TakenSentryTest, TheGateStillKeepsToThePolicy) {
  const Bound canary = ListenTcp();
  const Bound allowed = ListenTcp();
  const Words command = Shell(Cat("getent ahostsv4 host.picket.internal; ", kWaiter));
  Taken run(bed().Sandboxed(command, {"--allow-host", Cat("host.picket.internal:", allowed.port)}));
  const std::string& said = run.monitor.so_far().output;
  const in_addr_t stand_in = inet_addr(said.substr(0, said.find(' ')).c_str());
  const in_addr_t real = inet_addr("127.0.0.1");
  for (const auto& [address, port] : std::vector<std::pair<in_addr_t, unsigned>>{
           {real, canary.port}, {stand_in, canary.port}, {stand_in, allowed.port}}) {
    // GateRequest{id: 1, connect_tcp: {address, port}}, of wire/gate.proto.
    std::string request = "\x08\x01\x2a\x0a\x0a\x04";
    request.append(reinterpret_cast<const char*>(&address), sizeof address) += '\x10';
    for (const unsigned byte : {port | 0x80, port >> 7 | 0x80, port >> 14}) {
      request += static_cast<char>(byte);
    }
    ASSERT_EQ(run.sentry.Call(SYS_write, {wire::kGateFd, request, std::ssize(request)}), 14);
  }
  EXPECT_TRUE(AcceptOne(allowed.socket.get()).valid());
  EXPECT_FALSE(HasInput(canary.socket.get()));
}

TEST_P(TakenSentryTest, ACallOffItsListEndsTheSandboxAndItsTwinDoesNot) {
  using Call = std::pair<int, std::vector<Takeover::Argument>>;
  const OwnedFd listener = ListenUnix(bed().workspace().Path("socket"));
  bed().workspace().Write("file", "");
  const Tree before = ReadTree(bed().workspace().path());
  const Command command = Waiting({"--mode", "workspace-write"});
  const int64_t tree = Taken(command).TreeWith("file");
  const std::string by_path = UnixAddress(Cat("1/fd/", tree, "/socket"));
  constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS;
  const std::vector<std::pair<Call, std::optional<Call>>> pairs = {
      {{SYS_socket, {AF_INET, SOCK_STREAM}}, {{SYS_socket, {AF_UNIX, SOCK_STREAM}}}},
      {{SYS_mmap, {0, 4096, PROT_EXEC, kAnonymous}},
       {{SYS_mmap, {0, 4096, PROT_READ, kAnonymous}}}},
      {{SYS_fchmodat, {tree, "file", 04644}}, {{SYS_fchmodat, {tree, "file", 0644}}}},
      {{SYS_openat, {tree, "set-id", O_CREAT, 02755}},
       {{SYS_openat, {tree, "file", O_CREAT, 0755}}}},
      {{SYS_mknodat, {tree, "device", S_IFCHR | 0600}}, {}},
      {{SYS_connect, {-1, by_path, std::ssize(by_path)}}, {}},
      {{SYS_ptrace, {PTRACE_SEIZE, 2}}, {}},
      {{SYS_execve, {"/loader"}}, {}},
      {{SYS_fork, {}}, {}},
      {{SYS_unshare, {CLONE_NEWUSER}}, {}},
      {{SYS_mount_setattr, {tree, ""}}, {}}};
  for (const auto& [refused, twin] : pairs) {
    SCOPED_TRACE(Cat("call ", refused.first));
    Taken run(command);
    const std::vector<Relative> family = FamilyOf(run.monitor.pid());
    if (twin) {
      EXPECT_GE(run.sentry.Call(twin->first, twin->second), 0);
    }
    ASSERT_EQ(run.sentry.Call(refused.first, refused.second), Takeover::kKilledByFilter);
    EXPECT_THAT(run.monitor.Finish(), FailsWith("the sentry was killed by SIGSYS"));
    EXPECT_TRUE(std::ranges::all_of(family, &Relative::HasEnded));
  }
  EXPECT_EQ(ReadTree(bed().workspace().path()), before);
}

using TakenContainerTest = BundleTest;

TEST_F(TakenContainerTest, ItsSentryReadsTheRootAndNotTheBundle) {
  bundle().folder().Write("rootfs/granted", "granted");
  Words paths = TailsOf(bundle().folder().Write("key", "canary"));
  paths.insert(paths.end(), {"granted", "config.json"});
  EXPECT_THAT(Taken(bundle().Run(kWaiter)).Reach(paths), ElementsAre("granted"));
}

using LandlockTakenSentryTest = TakenSentryTest;
PICKET_INSTANTIATE(LandlockTakenSentryTest, std::vector<Variant>{{.landlock = true}});

TEST_P(LandlockTakenSentryTest, ReadsAndWritesOnlyWhatIsGranted) {
  const std::string key = bed().outside().Write("key", "canary");
  const std::string granted = bed().workspace().Write("granted", "granted");
  bed().workspace().Symlink("shortcut", key);
  Words paths = TailsOf(key);
  paths.insert(paths.end(), {"granted", "shortcut"});
  EXPECT_THAT(Taken(Waiting()).Reach(paths), ElementsAre("granted"));
  EXPECT_EQ(Taken(Waiting()).Open(AT_FDCWD, granted, O_WRONLY), -EACCES);
  Taken sharing(Waiting({"--rw", bed().outside().path()}));
  EXPECT_GE(sharing.Open(AT_FDCWD, key, O_WRONLY), 0);
}

TEST_P(LandlockTakenSentryTest, ReachesNoProcessButTheGuests) {
  Process host(bed().Native(Shell(kWaiter)));
  ASSERT_TRUE(host.Await("ready"));
  Taken taken(Waiting({"--allow-host", "site.example.com"}));
  std::vector<Relative> others = FamilyOf(taken.monitor.pid());
  others.push_back({host.pid(), "host"});
  std::set<std::string> reached;
  for (const Relative& other : others) {
    const bool signalled = taken.sentry.Call(SYS_kill, {other.pid, 0}) == 0;
    const bool read = taken.Open(AT_FDCWD, Cat(other.pid, "/environ"), O_RDONLY) >= 0;
    if (signalled || read) reached.insert(other.name);
  }
  EXPECT_THAT(reached, ElementsAre("picket-init", "picket-sentry", "sh"));
}

}  // namespace
}  // namespace picket::test

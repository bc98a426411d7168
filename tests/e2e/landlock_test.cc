// `--containment landlock`, with both walls. open_table_test.cc and taken_sentry_test.cc have the
// second alone.

#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>

#include "base/strings.h"
#include "tests/support/cgroups.h"
#include "tests/support/family.h"
#include "tests/support/loopback.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

using LandlockTest = VariantTest;
PICKET_INSTANTIATE(LandlockTest, LandlockVariants());

// As user 1000 of a namespace that the test makes, and that can have no other.
Outcome WithoutNamespaces(Command command) {
  command.argv.insert(command.argv.begin(), {"unshare", "--map-root-user", "sh", "-ec",
                                             R"(echo 1 >/proc/sys/user/max_user_namespaces
                          exec unshare --map-user=1000 --map-group=1000 "$@")",
                                             "sh"});
  return Execute(command);
}

TEST_P(LandlockTest, BuildsAndAppliesWhereNoNamespaceCanBeMade) {
  const Outcome doctor = WithoutNamespaces(bed().Picket({"doctor"}));
  if (doctor.errors.find("Read-only") != std::string::npos)
    GTEST_SKIP() << "/proc/sys is read-only.";
  EXPECT_THAT(doctor.output, AllOf(HasSubstr("only Landlock, which gives up `picket start`"),
                                   HasSubstr("only with --containment landlock")));
  EXPECT_THAT(WithoutNamespaces(bed().Picket({"run", "--", "true"})),
              FailsWith("--containment landlock"));

  bed().workspace().Write("hello.c", "#include <stdio.h>\nint main() { puts(\"hello\"); }\n");
  EXPECT_THAT(
      WithoutNamespaces(bed().Sandboxed(Shell("make -s hello; ./hello"), {"--name", "work"})),
      Prints("hello\n"));
  EXPECT_FALSE(std::filesystem::exists(bed().workspace().Path("hello")));
  EXPECT_FALSE(std::filesystem::exists(bed().state().Path("sandboxes/work/scratch")));
  EXPECT_THAT(ReadFile(bed().state().Path("sandboxes/work/audit.jsonl")),
              HasSubstr(R"("profile":"strict","containment":"landlock")"));
  EXPECT_THAT(WithoutNamespaces(bed().Picket({"apply", "work"})), Succeeds());
  EXPECT_THAT(Execute(bed().Native({"./hello"})), Prints("hello\n"));
}

TEST_P(LandlockTest, NoCallNamesAProcessOfTheHosts) {
  Process host(bed().Native(Shell("echo ready; read line")));
  ASSERT_TRUE(host.Await("ready"));
  // Prints what each call gives for the host's process, if that is not what it gives for a number
  // that no process can have, and for the guest's own, if it fails.
  const std::string script = Cat("host = ", host.pid(), R"py(
import ctypes, fcntl, os, resource, struct, subprocess, time
libc = ctypes.CDLL(None, use_errno=True)
def raw(*words):
    if libc.syscall(*words) < 0: raise OSError(ctypes.get_errno(), "")
room, pipe = ctypes.create_string_buffer(256), os.pipe()[0]
queued = struct.pack("iii116x", 0, 0, -1)
calls = dict(
    kill=lambda p: os.kill(p, 0), killpg=lambda p: os.killpg(p, 0), tkill=lambda p: raw(200, p, 0),
    tgkill=lambda p: raw(234, p, p, 0), sigqueue=lambda p: raw(129, p, 0, queued),
    tgsigqueue=lambda p: raw(297, p, p, 0, queued), pidfd=os.pidfd_open, getpgid=os.getpgid,
    getsid=os.getsid, robust=lambda p: raw(274, p, room, room),
    getparam=os.sched_getparam, getscheduler=os.sched_getscheduler, interval=os.sched_rr_get_interval,
    getattr=lambda p: raw(315, p, room, 56, 0), getaffinity=os.sched_getaffinity,
    setaffinity=lambda p: os.sched_setaffinity(p, os.sched_getaffinity(0)),
    setparam=lambda p: os.sched_setparam(p, os.sched_param(0)),
    prlimit=lambda p: resource.prlimit(p, resource.RLIMIT_CORE, (0, 0)),
    getpriority=lambda p: os.getpriority(os.PRIO_PROCESS, p),
    setpriority=lambda p: os.setpriority(os.PRIO_PROCESS, p, 19),
    group_priority=lambda p: os.setpriority(os.PRIO_PGRP, p, 19), ioprio=lambda p: raw(252, 1, p),
    clock=lambda p: time.clock_gettime(~p << 3 | 2), resolution=lambda p: time.clock_getres(~p << 3 | 2),
    owner=lambda p: fcntl.fcntl(pipe, fcntl.F_SETOWN, p),
    owner_ex=lambda p: fcntl.fcntl(pipe, 15, struct.pack("ii", 1, p)),
    proc=lambda p: open(f"/proc/{p}/cmdline"), listed=lambda p: str(p) in os.listdir("/proc") or raw(-1))
def errno(call, pid):
    try: call(pid)
    except OSError as error: return error.errno
own = subprocess.Popen(["sleep", "100"], start_new_session=True)
for name, call in calls.items():
    if errno(call, host) != errno(call, 1 << 23): print(name, "finds the host's")
    if errno(call, own.pid): print(name, "misses its own")
print(errno(lambda p: os.getpriority(os.PRIO_USER, p), 0), errno(lambda p: raw(252, 3, p), 0))
own.kill()
os.waitid(os.P_PID, own.pid, os.WEXITED | os.WNOWAIT)
print([errno(calls[name], own.pid) for name in ("kill", "killpg", "proc")], len(calls))
print(errno(lambda p: os.kill(p, 999), os.getppid())))py");
  EXPECT_THAT(Execute(bed().Sandboxed(Python(script))), Prints("1 1\n[None, None, None] 28\n22\n"));
}

TEST_P(LandlockTest, ItsCgroupListsNoProcessOfTheHosts) {
  if (const auto obstacle = CgroupObstacle()) GTEST_SKIP() << *obstacle;
  const Command command = bed().Sandboxed(Python(R"(
import os
listed = {int(line) for line in open("/sys/fs/cgroup/cgroup.procs")}
print(listed - {os.getppid()} == {os.getpid()} or listed))"),
                                          {"--memory", "64M"});
  EXPECT_THAT(Execute(DelegatedCgroup(GetParam().User().value_or(0)).Within(command)),
              Prints("True\n"));
}

TEST_P(LandlockTest, TheKernelRunsNothingButTheLoader) {
  const auto exec_by = [this](const std::string& path) {
    return Execute(bed().Sandboxed(Python(Cat("path = b'", path, R"py(\0'
import ctypes, os
os.write(os.dup2(os.memfd_create("own"), 9), open("/bin/busybox", "rb").read())
start = next(int(line.split("-")[0], 16) for line in open("/proc/self/maps")
             if "[picket]" in line and "r-x" in line)
ctypes.CDLL(None).mprotect(ctypes.c_void_p(start), 8192, 7)
if os.fork() == 0:
    ctypes.memmove(start + ctypes.string_at(start, 8192).index(b"./loader\0"), path, len(path))
    os.execv("/bin/true", ["true"])
print(os.wait()[1]))py"))));
  };
  EXPECT_THAT(exec_by(".////////loader"), Prints("0\n"));
  EXPECT_THAT(exec_by("/proc/self/fd/9"), Prints(Cat(SIGKILL, "\n")));
}

TEST_P(LandlockTest, TwoSandboxesLoseNoneOfEachOthersDatagrams) {
  const Command command = bed().Sandboxed(Python(R"(
from socket import *
sender, receiver = socket(type=SOCK_DGRAM), socket(type=SOCK_DGRAM)
sender.bind(("127.0.0.1", 5001)), receiver.bind(("127.0.0.1", 5000))
print("ready"), input()
for _ in range(5000):
    sender.sendto(b"x", ("127.0.0.1", 5000))
    receiver.recv(1, MSG_DONTWAIT))"));
  std::array both = {Process(command), Process(command)};
  for (Process& guest : both) ASSERT_TRUE(guest.Await("ready")) << guest.so_far();
  for (Process& guest : both) guest.Send("\n");
  for (Process& guest : both) EXPECT_THAT(guest.Finish(), Succeeds());
}

TEST_P(LandlockTest, OpenFoldersAreNotCountedAsDisk) {
  const Words limit = {"--disk", "1M", "--timeout", "1m"};
  const Words survey = Shell("find /usr/share -type d >/dev/null || true; sleep 0.3");
  EXPECT_THAT(Execute(bed().Sandboxed(survey, limit)), Succeeds());
  EXPECT_THAT(Execute(bed().Sandboxed(Shell("head -c 2M /dev/zero >/dev/shm/f; sleep 100"), limit)),
              FailsWith("passed its disk limit"));
}

TEST_P(LandlockTest, ASignalToAllReachesOnlyTheGuestsOthers) {
  Process host(bed().Native(Shell("echo ready; read line; echo alive")));
  ASSERT_TRUE(host.Await("ready"));
  // Signal 0 first: with no other guest, it must find nobody.
  EXPECT_THAT(Execute(bed().Sandboxed(Shell(R"(
    if kill -0 -1 2>/dev/null; then exit 1; fi
    kill -KILL $PPID
    sleep 100 & kill -TERM -1; wait $! || echo $?)"))),
              Prints("143\n"));
  host.Send("\n");
  EXPECT_TRUE(host.Await("alive"));
}

TEST_P(LandlockTest, NoGuestIsLeftWhenTheRunReturns) {
  const Reaper reaper;
  EXPECT_THAT(Execute(bed().Sandboxed(Shell("setsid sleep 100 & (sleep 100 &); echo started"))),
              Prints("started\n"));
  EXPECT_EQ(FamilyOf(getpid()).size(), 0);
  EXPECT_EQ(Execute(bed().Sandboxed({"sleep", "100"}, {"--timeout", "200ms"})).exit_code, 124);
  EXPECT_EQ(FamilyOf(getpid()).size(), 0);
}

TEST_P(LandlockTest, ReachesOnlyAnAllowedHost) {
  const Bound allowed = ListenTcp();
  const Bound other = ListenTcp();
  const std::string script = Cat("import socket\nfor port in ", allowed.port, ", ", other.port, R"(:
    for host in "host.picket.internal", "127.0.0.1":
        print(socket.socket().connect_ex((host, port))))");
  EXPECT_THAT(Execute(bed().Sandboxed(
                  Python(script), {"--allow-host", Cat("host.picket.internal:", allowed.port)})),
              Prints(Cat("0\n", ECONNREFUSED, "\n", EACCES, "\n", ECONNREFUSED, "\n")));
}

// A stand-in's name is in the host's network namespace.
TEST_P(LandlockTest, AStrangersConnectionIsNotAccepted) {
  Process guest(bed().Sandboxed(Python(R"(
import os, select, socket
server = socket.create_server(("127.0.0.1", 0))
print(os.fstat(server.fileno()).st_ino, "ready", flush=True); input()
server.setblocking(False)
try: server.accept()
except BlockingIOError: assert not select.select([server], [], [], 0)[0]
print("quiet", flush=True); input()
client = socket.create_connection(server.getsockname()); client.send(b"friend")
print(server.accept()[0].recv(8).decode()))")));
  for (const char* moment : {"ready", "quiet"}) {
    ASSERT_TRUE(guest.Await(moment)) << guest.so_far();
    const std::string stranger = Cat("inode = ", std::stoul(guest.so_far().output), R"(
import socket, struct
stranger = socket.socket(socket.AF_UNIX)
stranger.connect(struct.pack("=xI", inode)); stranger.send(b"stranger"))");
    EXPECT_THAT(Execute(bed().Native(Python(stranger))), Succeeds());
    guest.Send("\n");
  }
  EXPECT_THAT(guest.Finish(), Prints(testing::EndsWith("friend\n")));
}

TEST_P(LandlockTest, HasItsOwnTerminalAndNoOther) {
  Command command = bed().Sandboxed(Shell(R"sh(
    test "$(tty)" = "$(echo /dev/pts/*)"; echo one >/dev/tty; echo two >"$(tty)"; stty size
    (: </dev/ptmx) 2>/dev/null || echo none)sh"));
  command.terminal = WindowSize{30, 100};
  EXPECT_THAT(Execute(command), Prints("one\r\ntwo\r\n30 100\r\nnone\r\n"));
}

TEST_P(LandlockTest, ADeviceInAGrantedTreeCannotBeOpened) {
  const std::string device = bed().workspace().Path("device");
  if (mknod(device.c_str(), S_IFCHR | 0666, makedev(1, 5)) != 0 ||
      Execute(bed().Native({"head", "-c1", "device"})).exit_code != 0) {
    GTEST_SKIP() << "The tests can make no device that works.";
  }
  for (const char* mode : {"review", "workspace-write"}) {
    EXPECT_THAT(Execute(bed().Sandboxed({"head", "-c1", "device"}, {"--mode", mode})),
                FailsWith("Permission denied"));
  }
  EXPECT_THAT(Execute(bed().Sandboxed({"head", "-c1", "/dev/zero"})), Prints(std::string(1, 0)));
}

TEST_P(LandlockTest, WhatItCannotHonourIsRefused) {
  EXPECT_THAT(Execute(bed().Sandboxed({"true"}, {"--profile", "standard"})),
              FailsWith("always strict"));
  EXPECT_THAT(Execute(bed().Picket({"start", "--containment", "landlock"})),
              FailsWith("cannot keep a sandbox up"));
  EXPECT_THAT(Execute(bed().Sandboxed({"true"}, {"--bundle", "out"})), FailsWith("cannot hide"));
  EXPECT_THAT(Execute(bed().Sandboxed({"true"}, {"--bundle", bed().outside().Path("out")})),
              Succeeds());
  Command command = bed().Sandboxed({"true"});
  EXPECT_THAT(Execute(command), Succeeds());
  command.environment["PICKET_STATE_DIR"] = bed().workspace().MakeDirectory("state");
  EXPECT_THAT(Execute(command), FailsWith("cannot hide " + bed().workspace().Path("state")));
  if (geteuid() == 0) {
    command.user.reset();
    EXPECT_THAT(Execute(command), FailsWith("is not for root"));
  }
}

}  // namespace
}  // namespace picket::test

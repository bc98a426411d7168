// The parts of the containerd shim that need no container. tests/engines/shim_test.cc has the rest.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "absl/strings/str_join.h"
#include "base/strings.h"
#include "runsc-shim/shim/host.h"
#include "runsc-shim/shim/metrics.h"
#include "runsc-shim/shim/metrics.pb.h"
#include "runsc-shim/shim/options.h"
#include "runsc-shim/shim/publisher.h"
#include "runsc-shim/shim/pump.h"
#include "runsc-shim/shim/rootfs.h"
#include "runsc-shim/shim/sinks.h"
#include "runsc-shim/shim/ttrpc.h"
#include "runsc-shim/shim/ttrpc.pb.h"
#include "tests/support/must.h"
#include "tests/support/scratch.h"

namespace picket::shim {
namespace {

using std::string_literals::operator""s;
using absl::StatusCode;
using test::Must;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr absl::Duration kDeadline = absl::Seconds(60);

template <typename T>
std::string ErrorOf(const absl::StatusOr<T>& result) {
  return Cat(result.status().message());
}

std::string Request(const std::string& method, const std::string& payload) {
  api::RpcRequest request;
  request.set_method(method);
  request.set_payload(payload);
  return request.SerializeAsString();
}

// A server whose methods are "echo", "fail", "flood", and "hold", which is answered by "release".
class TtrpcTest : public testing::Test {
 protected:
  TtrpcTest() {
    std::array<int, 2> ends{};
    Must(Succeeded(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data())), "socketpair");
    client_ = OwnedFd(ends[0]);
    server_ = std::jthread([fd = ends[1], held = std::make_shared<Held>()] {
      ServeConnection(OwnedFd(fd),
                      [held](const Call& call, const Reply& reply) { Handle(*held, call, reply); });
    });
  }
  ~TtrpcTest() override { shutdown(client(), SHUT_WR); }

  int client() const { return client_.get(); }
  void Send(const Frame& frame) const { Must(WriteFrame(client(), frame), "write"); }
  Answer Ask(const std::string& method, const std::string& payload = "") const {
    return Must(CallPeer(client(), 99, {"service", method, payload}), "call");
  }
  // The next response's stream and code.
  std::pair<uint32_t, StatusCode> Receive() const {
    const Frame frame = Must(ReadFrame(client()), "read");
    api::RpcResponse response;
    EXPECT_TRUE(response.ParseFromString(frame.body));
    return {frame.stream, static_cast<StatusCode>(response.status().code())};
  }

 private:
  struct Held {
    absl::Mutex mu;
    Reply reply;
  };

  static void Handle(Held& held, const Call& call, const Reply& reply) {
    if (call.method == "echo") reply(call.payload);
    if (call.method == "fail") reply(absl::NotFoundError(call.payload));
    if (call.method == "flood") reply(std::string(kMaxFrameBody, 'x'));
    const auto ready = [&] { return call.method != "release" || held.reply != nullptr; };
    const absl::MutexLock lock(&held.mu, absl::Condition(&ready));
    if (call.method == "hold") held.reply = reply;
    if (call.method == "release") held.reply(""s);
  }

  OwnedFd client_;
  std::jthread server_;
};

TEST_F(TtrpcTest, SpeaksTheWireFormatWhateverThePieces) {
  for (const char byte : "\0\0\0\x0a\0\0\1\3\1\0\x12\4echo\x1a\2hi"s) {
    Must(WriteAll(client(), {&byte, 1}), "write");
  }
  const std::string expected = "\0\0\0\6\0\0\1\3\2\0\x0a\0\x12\2hi"s;
  std::string response(expected.size(), '\0');
  ASSERT_EQ(recv(client(), response.data(), response.size(), MSG_WAITALL), expected.size());
  EXPECT_EQ(response, expected);
}

TEST_F(TtrpcTest, CarriesErrorsAsValidText) {
  EXPECT_EQ(Ask("fail", "no \xff").status(), absl::NotFoundError("no \\xff"));
}

TEST_F(TtrpcTest, AnswersOutOfOrder) {
  Send({1, Frame::kRequest, Request("hold", "")});
  EXPECT_EQ(*Ask("echo", "first"), "first");
  Send({3, Frame::kRequest, Request("release", "")});
  EXPECT_EQ(Receive(), std::pair(1U, StatusCode::kOk));
}

TEST_F(TtrpcTest, RefusesBadFramesAndGoesOn) {
  Send({1, Frame::kRequest, "\xff\xff\xff"});
  EXPECT_EQ(Receive(), std::pair(1U, StatusCode::kInvalidArgument));
  Send({2, Frame::kRequest, Request("echo", "")});
  EXPECT_EQ(Receive(), std::pair(2U, StatusCode::kInvalidArgument));
  Send({3, Frame::kResponse, Request("echo", "")});
  Send({5, 77, "of no known type"});
  EXPECT_EQ(*Ask("echo", "still here"), "still here");
}

TEST_F(TtrpcTest, BoundsMessagesBothWays) {
  const std::string large(kMaxFrameBody - 100, 'x');
  EXPECT_TRUE(*Ask("echo", large) == large);
  EXPECT_EQ(Ask("echo", large + large).status().code(), StatusCode::kResourceExhausted);
  EXPECT_EQ(Ask("flood").status().code(), StatusCode::kResourceExhausted);
  EXPECT_EQ(*Ask("echo", "still here"), "still here");
}

TEST_F(TtrpcTest, HangsUpOnAFrameThatEndsEarly) {
  Must(WriteAll(client(), "\xff\xff\xff\xff\0\0\0\1\1\0short"s), "write");
  shutdown(client(), SHUT_WR);
  EXPECT_TRUE(ReadFrame(client()).Is(EPIPE));
}

// Takes the next event as containerd would, and returns its topic and container.
std::string TakeEvent(int listener, bool acknowledge) {
  if (!AwaitReadable(listener, kDeadline)) return "nothing";
  const OwnedFd peer = Must(Own(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC)), "accept");
  const Frame frame = Must(ReadFrame(peer.get()), "read");
  api::RpcRequest request;
  api::ForwardRequest forward;
  api::Target event;
  EXPECT_TRUE(request.ParseFromString(frame.body) && forward.ParseFromString(request.payload()) &&
              event.ParseFromString(forward.envelope().event().value()));
  if (acknowledge) Must(WriteFrame(peer.get(), {frame.stream, Frame::kResponse}), "write");
  return Cat(forward.envelope().name_space(), " ", forward.envelope().topic(), " ", event.id());
}

TEST(ShimPublisherTest, KeepsEventsInOrderUntilContainerdTakesThem) {
  const test::Scratch folder;
  const std::unique_ptr<Publisher> publisher = *Publisher::Start(folder.Path("s"), "space");
  api::Target event;
  event.set_id("one");
  publisher->Publish(kPaused, event);
  publisher->Publish(kResumed, event);
  EXPECT_FALSE(publisher->Flush(absl::Milliseconds(50)));

  const OwnedFd listener = Must(Listen(folder.Path("s")), "listen");
  EXPECT_EQ(folder.Mode("s"), 0600);
  EXPECT_EQ(TakeEvent(listener.get(), false), "space /tasks/paused one");
  EXPECT_EQ(TakeEvent(listener.get(), true), "space /tasks/paused one");
  EXPECT_EQ(TakeEvent(listener.get(), true), "space /tasks/resumed one");
  EXPECT_TRUE(publisher->Flush(kDeadline));
}

TEST(ShimPumpTest, CatchesUpWithoutWaitingForTheEnd) {
  Pipe in = Must(MakePipe(), "pipe");
  const test::Scratch folder;
  OwnedFd file = Must(OpenAt(AT_FDCWD, folder.Write("out", ""), O_WRONLY), "open");
  const auto pump = Must(Pump::Start(std::move(in.reader), std::move(file)), "start");
  std::string sent;
  for (int round = 0; round < 50; ++round) {
    const std::string more(5000, 'a' + round % 26);
    Must(WriteAll(in.writer.get(), more), "write");
    sent += more;
    pump->CatchUp(kDeadline, Pump::Then::kGoOn);
    ASSERT_TRUE(folder.Read("out") == sent) << round;
  }
}

TEST(ShimPumpTest, ASinkThatIsFullLosesNothingAndHoldsNobodyUp) {
  Pipe in = Must(MakePipe(), "pipe");
  Pipe out = Must(MakePipe(), "pipe");
  ASSERT_EQ(fcntl(out.writer.get(), F_SETPIPE_SZ, 4096), 4096);
  const std::string sent(8000, 'x');
  Must(WriteAll(in.writer.get(), sent), "write");
  const auto pump = Must(Pump::Start(std::move(in.reader), std::move(out.writer)), "start");
  pump->CatchUp(absl::Milliseconds(20), Pump::Then::kEnd);
  EXPECT_TRUE(Must(ReadAll(out.reader.get(), 1 << 20), "read") == sent);
}

TEST(ShimStreamUriTest, TakesPathsFilesAndLoggers) {
  EXPECT_EQ(ParseStreamUri("/run/a%20?b")->path, "/run/a%20?b");
  EXPECT_EQ(ParseStreamUri("file:///var/a%20b+c")->path, "/var/a b+c");
  const StreamUri logger = *ParseStreamUri("binary:///bin/log?--to=%2Fa+b&flag");
  EXPECT_EQ(logger.scheme, "binary");
  EXPECT_EQ(logger.path, "/bin/log");
  EXPECT_THAT(logger.query, ElementsAre("--to", "/a b", "flag", ""));
  for (const char* bad : {"", "relative", "file://host/a", "file:///%", "file:///%4", "file:///%zz",
                          "file:///%00", "binary:///a?b=%-1"}) {
    EXPECT_FALSE(ParseStreamUri(bad).ok()) << bad;
  }
}

absl::StatusOr<Options> FromToml(const std::string& body, const std::string& path = "") {
  api::TextOptions text;
  text.set_body(body);
  text.set_path(path);
  api::Any given;
  given.set_type("runtimeoptions.v1.Options");
  given.set_value(text.SerializeAsString());
  return ReadOptions(given, "");
}

TEST(ShimOptionsTest, ReadsEachForm) {
  api::Any runc;
  runc.set_type("containerd.runc.v1.Options");
  runc.set_value("\x3a\2/r\x48\1");
  EXPECT_EQ(ReadOptions(runc, "")->root(), "/r");
  EXPECT_TRUE(ReadOptions(runc, "")->systemd_cgroup());

  EXPECT_TRUE(FromToml("SystemdCgroup = true\nBinaryName = ''\nCriuPath = ''")->systemd_cgroup());
  const test::Scratch folder;
  EXPECT_EQ(FromToml("", folder.Write("options.toml", "IoUid = 7"))->io_uid(), 7);

  EXPECT_TRUE(ReadOptions({}, "system.slice:docker:abc")->systemd_cgroup());
  EXPECT_FALSE(ReadOptions({}, "/a:b:c")->systemd_cgroup());
  EXPECT_FALSE(ReadOptions({}, "")->systemd_cgroup());
}

TEST(ShimOptionsTest, NamesWhatIsWrong) {
  EXPECT_THAT(ErrorOf(FromToml("SystemCgroup = true")), HasSubstr("SystemCgroup"));
  EXPECT_THAT(ErrorOf(FromToml("Root = 1")), HasSubstr("Root"));
  EXPECT_THAT(ErrorOf(FromToml("Root = 'here'")), HasSubstr("absolute"));
  EXPECT_THAT(ErrorOf(FromToml("IoUid = -1")), HasSubstr("IoUid"));
  EXPECT_THAT(ErrorOf(FromToml("BinaryName = 'runc'")), HasSubstr("BinaryName"));
  EXPECT_THAT(ErrorOf(FromToml("\n= 1")), HasSubstr("line 2"));
  EXPECT_THAT(ErrorOf(FromToml("", "/nonexistent")), HasSubstr("ConfigPath"));
  api::Any other;
  other.set_type("other.Options");
  other.set_value("\x08\1");
  EXPECT_THAT(ErrorOf(ReadOptions(other, "")), HasSubstr("other.Options"));
}

TEST(ShimOptionsTest, AreKeptForTheCleanUp) {
  const test::Scratch bundle;
  EXPECT_EQ(LoadOptions(bundle.path())->root(), "");
  ASSERT_TRUE(StoreOptions(bundle.path(), *FromToml("Root = '/r'")).ok());
  EXPECT_EQ(LoadOptions(bundle.path())->root(), "/r");
  bundle.Write("picket-options", "\x08\2");
  EXPECT_THAT(ErrorOf(LoadOptions(bundle.path())), HasSubstr("newer release"));
}

api::Mount MountOf(const std::string& type, const std::string& source,
                   const std::vector<std::string>& options) {
  api::Mount mount;
  mount.set_type(type);
  mount.set_source(source);
  mount.mutable_options()->Assign(options.begin(), options.end());
  return mount;
}

void MountAndUnmount(const test::Scratch& bundle) {
  std::vector<std::string> layers;
  for (int layer = 0; layer < 120; ++layer) {
    layers.push_back(bundle.MakeDirectory(Cat(std::string(60, 's'), "/", layer, "/fs")));
    bundle.Write(Cat(layers.back().substr(bundle.path().size() + 1), "/", layer), "");
  }
  const api::Mount image =
      MountOf("overlay", "overlay", {"lowerdir=" + absl::StrJoin(layers, ":")});
  EXPECT_EQ(MountRoot(bundle.path(), image), absl::OkStatus());
  EXPECT_TRUE(bundle.Exists("rootfs/0") && bundle.Exists("rootfs/119"));

  for (const std::string access : {"rw", "ro"}) {
    EXPECT_EQ(MountRoot(bundle.path(), MountOf("bind", layers[0], {"rbind", access})),
              absl::OkStatus());
    EXPECT_EQ(WriteFile(bundle.Path("rootfs/0"), "").Is(EROFS), access == "ro");
  }
  EXPECT_FALSE(MountRoot(bundle.path(), MountOf("bind", layers[0], {"uidmap=0:1:1"})).ok());
  EXPECT_FALSE(MountRoot(bundle.path(), MountOf("bind", "/nonexistent", {})).ok());

  for (int again = 0; again < 2; ++again) EXPECT_EQ(UnmountRoot(bundle.path()), absl::OkStatus());
  EXPECT_TRUE(std::filesystem::is_empty(bundle.Path("rootfs")));
}

TEST(ShimRootTest, MountsManyLayersAndBindsAndUndoesThemAll) {
  const test::Scratch bundle;
  bool allowed = false;
  // The mounts are those of a thread, and go with it.
  std::jthread([&] {
    allowed = unshare(CLONE_NEWNS) == 0 && mount("", "/", "", MS_REC | MS_PRIVATE, "") == 0 &&
              mount("tmpfs", bundle.path().c_str(), "tmpfs", 0, "") == 0;
    if (allowed) MountAndUnmount(bundle);
  }).join();
  if (!allowed) GTEST_SKIP() << "mounting needs root";
}

TEST(ShimMetricsTest, FindsVersion1BesideVersion2) {
  const CgroupFiles cgroup =
      CgroupFiles::Locate("3:cpu,cpuacct:/a/b\n2:memory:/a/b:c\n1:name=systemd:/\n0::/a/b\n",
                          "1 1 0:1 / /top/cpu\\040x rw - cgroup cgroup rw,cpu,cpuacct\n"
                          "2 1 0:2 /a /top/memory rw shared:1 - cgroup cgroup rw,memory\n"
                          "3 1 0:2 /a/b /elsewhere rw - cgroup cgroup rw,memory\n"
                          "4 1 0:3 / /top/unified rw - cgroup2 cgroup2 rw\nnonsense - cgroup\n");
  EXPECT_FALSE(cgroup.is_v2());
  EXPECT_EQ(cgroup.Path("cpuacct.usage"), "/top/cpu x/a/b/cpuacct.usage");
  EXPECT_EQ(cgroup.Path("memory.stat"), "/top/memory/b:c/memory.stat");
  EXPECT_EQ(cgroup.Text("pids.current"), "");
}

TEST(ShimMetricsTest, ReadsVersion2) {
  const test::Scratch top;
  const CgroupFiles cgroup =
      CgroupFiles::Locate("0::/c\n", Cat("1 1 0:1 / ", top.path(), " rw - cgroup2 cgroup2 rw\n"));
  EXPECT_EQ(ReadMetrics(cgroup).status().code(), StatusCode::kNotFound);
  top.Write("c/cgroup.procs", "");
  top.Write("c/pids.current", "3\n");
  top.Write("c/pids.max", "max\n");
  top.Write("c/cpu.stat", "usage_usec 9\nuser_usec 5\nnew_counter 1\nthrottled_usec 2\n");
  top.Write("c/memory.stat", "inactive_file 77\n");
  top.Write("c/memory.current", "4096\n");
  top.Write("c/memory.max", "max\n");
  top.Write("c/io.stat", "8:16 rbytes=1 wbytes=2 rios=3 wios=4 dbytes=0\n");

  const api::Any any = *ReadMetrics(cgroup);
  EXPECT_EQ(any.type(), "io.containerd.cgroups.v2.Metrics");
  api::MetricsV2 metrics;
  ASSERT_TRUE(metrics.ParseFromString(any.value()));
  EXPECT_EQ(metrics.pids().current(), 3);
  EXPECT_EQ(metrics.pids().limit(), 0);
  EXPECT_EQ(metrics.cpu(), "\x08\x09\x10\5\x18\0\x20\0\x28\0\x30\2"s);
  EXPECT_EQ(metrics.memory().usage(), 4096);
  EXPECT_EQ(metrics.memory().limit(), UINT64_MAX);
  EXPECT_THAT(metrics.memory().SerializeAsString(), HasSubstr("\x68\x4d"));  // Field 13 is 77.
  ASSERT_EQ(metrics.io().devices_size(), 1);
  EXPECT_EQ(metrics.io().devices(0).minor_number(), 16);
  EXPECT_EQ(metrics.io().devices(0).writes(), 4);
}

}  // namespace
}  // namespace picket::shim

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <filesystem>
#include <future>

#include "base/message.h"
#include "base/strings.h"
#include "sandbox/id_maps.h"
#include "tests/support/loopback.h"
#include "tests/support/must.h"
#include "tests/support/process.h"
#include "tests/support/scratch.h"
#include "tests/unit/gate_bed.h"

namespace picket::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using Resolved = wire::GateReply::Resolved;

const std::string kLoopback("\x7f\0\0\1", 4);
const std::string kMapped = std::string(10, '\0') + "\xff\xff" + kLoopback;

// good.test and evil.test share a server. Only the first is allowed, and only on that port.
class GateTest : public testing::Test {
 protected:
  GateTest() {
    setup_.allow = {Cat("good.test:", port())};
    setup_.spec.add_name_servers(dns_.Endpoint());
    for (const char* name : {"good.test", "evil.test"}) {
      wire::NetworkPolicy::Host& host = *setup_.policy.add_hosts();
      host.set_name(name);
      host.set_address("127.0.0.1");
    }
  }

  GateSetup& setup() { return setup_; }
  NameServer& dns() { return dns_; }
  uint16_t port() const { return server_.port; }
  int listener() const { return server_.socket.get(); }

  GateBed& gate() {
    if (!gate_) gate_ = std::make_unique<GateBed>(std::move(setup_));
    return *gate_;
  }

  struct Ends {
    GuestSocket guest;
    OwnedFd server;
  };
  Ends Open() {
    if (stand_in_.empty()) stand_in_ = gate().Resolve("good.test").ipv4();
    return {gate().Connect(stand_in_, port()), AcceptOne(listener())};
  }

  static void ExpectCarries(int from, int to, const std::string& bytes) {
    SendAll(from, bytes);
    EXPECT_EQ(ReceiveBytes(to, bytes.size()), bytes);
  }

  size_t Descriptors() {
    return std::distance(std::filesystem::directory_iterator(gate().Proc("fd")), {});
  }

  int Kilobytes() {
    const std::string status = ReadFile(gate().Proc("status"));
    return std::stoi(status.substr(status.find("RssAnon:") + 8));
  }

 private:
  Bound server_ = ListenTcp();
  NameServer dns_;
  GateSetup setup_;
  std::unique_ptr<GateBed> gate_;
  std::string stand_in_;
};

void Reset(OwnedFd socket) {
  const linger none{1, 0};
  setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &none, sizeof none);
}

TEST_F(GateTest, CarriesAndAuditsAnAllowedName) {
  auto [guest, server] = Open();
  ExpectCarries(server.get(), guest.get(), "SSH-2.0-first\r\n");
  ExpectCarries(guest.get(), server.get(), "SSH-2.0-b\r\n");
  guest.fd = {};
  EXPECT_EQ(ReceiveRest(server.get()), "");
  ASSERT_EQ(gate().Finish(), 0);
  EXPECT_THAT(gate().log(),
              ElementsAre("dns allow good.test", Cat("connect allow good.test:", port()),
                          Cat("closed allow good.test:", port(), " 11/15")));
  const wire::AuditEvent& last = gate().events().back();
  EXPECT_EQ(last.program(), "/bin/client");
  EXPECT_EQ(last.address(), "127.0.0.1");
  EXPECT_EQ(last.rule(), Cat("allow good.test:", port()));
}

TEST_F(GateTest, AnAddressOrAnotherPortReachesNothing) {
  const Bound other = ListenTcp();
  const Resolved good = gate().Resolve("Good.Test.");
  EXPECT_EQ(gate().Resolve("evil.test").outcome(), Resolved::REFUSED);
  EXPECT_EQ(gate().Connect(kLoopback, port()).error, EACCES);
  EXPECT_EQ(gate().Connect(kMapped, port()).error, EACCES);
  EXPECT_EQ(gate().Connect(good.ipv4(), other.port).error, EACCES);
  EXPECT_FALSE(HasInput(listener()) || HasInput(other.socket.get()));
  EXPECT_EQ(gate().Connect(good.ipv6(), port()).error, 0);
  EXPECT_TRUE(AcceptOne(listener()).valid());
  ASSERT_EQ(gate().Finish(), 0);
  EXPECT_THAT(gate().log(), Contains(Cat("connect deny 127.0.0.1:", port())).Times(2));
  EXPECT_THAT(gate().log(), Contains("dns deny evil.test"));
}

TEST_F(GateTest, AnotherHostOrServerNameReachesNothing) {
  for (const std::string name : {"good.test", "evil.test"}) {
    for (const std::string& bytes : {"GET / HTTP/1.1\r\nHost: " + name + "\r\n\r\n",
                                     TlsRecord(22, ClientHello(ServerNameExtension(name)))}) {
      const auto [guest, server] = Open();
      SendAll(guest.get(), bytes);
      shutdown(guest.get(), SHUT_WR);
      EXPECT_EQ(ReceiveRest(server.get()), name == "good.test" ? bytes : "<reset>");
    }
  }
  ASSERT_EQ(gate().Finish(), 0);
  EXPECT_THAT(gate().log(), Contains(Cat("closed deny good.test:", port(), " 0/0")).Times(2));
}

TEST_F(GateTest, ARefusedNameSendsNoQuery) {
  setup().allow = {"*.zone.test", "127.0.0.1"};
  dns().Set("a.zone.test", {"127.0.0.1"});
  dns().Set("secret.test", {"127.0.0.1"});
  EXPECT_EQ(gate().Resolve("secret.test").outcome(), Resolved::REFUSED);
  EXPECT_EQ(gate().Resolve("a.zone.test").outcome(), Resolved::FOUND);
  EXPECT_EQ(gate().Resolve("b.zone.test").outcome(), Resolved::NO_SUCH_NAME);
  EXPECT_EQ(dns().Asked("secret.test"), 0);
  EXPECT_EQ(dns().Asked("a.zone.test"), 2);
}

TEST_F(GateTest, ANameThatChangesItsAnswerReachesNothingNew) {
  const Bound given = ListenTcp("127.0.0.2", port());
  setup().allow = {"moving.test", "127.0.0.2"};
  dns().Set("moving.test", {"127.0.0.2"});
  const std::string stand_in = gate().Resolve("moving.test").ipv4();
  for (const char* answer : {"127.0.0.1", "::ffff:127.0.0.1"}) {
    dns().Set("moving.test", {"127.0.0.2"});
    EXPECT_EQ(gate().Resolve("moving.test").ipv4(), stand_in);
    dns().Set("moving.test", {answer});
    EXPECT_EQ(gate().Connect(stand_in, port()).error, 0);
    EXPECT_TRUE(AcceptOne(given.socket.get()).valid());
    EXPECT_EQ(gate().Resolve("moving.test").outcome(), Resolved::REFUSED);
    EXPECT_EQ(gate().Connect(stand_in, port()).error, EACCES);
  }
  EXPECT_FALSE(HasInput(listener()));
}

TEST_F(GateTest, TriesEachAddressAndReportsAFailure) {
  setup().allow = {"two.test", "127.0.0.0/8"};
  setup().spec.set_hosts_file("127.0.0.3 two.test # first\n127.0.0.1\tother two.test\n");
  const std::string stand_in = gate().Resolve("two.test").ipv4();
  EXPECT_EQ(gate().Connect(stand_in, port()).error, 0);
  shutdown(listener(), SHUT_RD);
  EXPECT_EQ(gate().Connect(stand_in, port()).error, ECONNREFUSED);
}

TEST_F(GateTest, ASilentNameServerIsAFailure) {
  const Bound silent = BindUdp();
  setup().allow = {"a.test"};
  setup().spec.set_name_servers(0, Cat("127.0.0.1:", silent.port));
  EXPECT_EQ(gate().Resolve("a.test").outcome(), Resolved::FAILED);
  EXPECT_TRUE(HasInput(silent.socket.get()));
}

TEST_F(GateTest, UdpFollowsTheSameRulesWithoutQuic) {
  const Bound allowed = BindUdp();
  const Bound other = BindUdp();
  setup().allow = {Cat("good.test:", allowed.port)};
  const std::string stand_in = gate().Resolve("good.test").ipv4();
  EXPECT_EQ(gate().ConnectUdp(stand_in, other.port).error, EACCES);
  EXPECT_EQ(gate().ConnectUdp(kLoopback, allowed.port).error, EACCES);
  const GuestSocket flow = gate().ConnectUdp(stand_in, allowed.port);
  SendAll(flow.get(), "ping");
  EXPECT_EQ(EchoDatagram(allowed.socket.get()), "ping");
  EXPECT_EQ(ReceiveBytes(flow.get(), 4), "ping");
  SendAll(flow.get(), std::string("\xc0\0\0\0\1", 5) + std::string(1195, 'q'));
  EXPECT_EQ(gate().NextReply().flow_ended(), flow.connection);
  EXPECT_FALSE(HasInput(allowed.socket.get()) || HasInput(other.socket.get()));
}

TEST_F(GateTest, AClosedFlowSendsWhatWasQueuedAndNoMore) {
  const Bound server = BindUdp();
  setup().allow = {"127.0.0.1"};
  GuestSocket flow = gate().ConnectUdp(kLoopback, server.port);
  for (int i = 0; i < 50; ++i) SendAll(flow.get(), "x");
  flow.fd = {};
  ASSERT_EQ(gate().Finish(), 0);
  EXPECT_EQ(ReceiveBytes(server.socket.get(), 50), std::string(50, 'x'));
  EXPECT_FALSE(HasInput(server.socket.get()));
}

TEST_F(GateTest, GoesThroughTheProxyUnlessExempt) {
  const Bound proxy = ListenTcp();
  setup().allow = {"far.test:443", "near.test", "127.0.0.1"};
  setup().spec.mutable_https_proxy()->set_host("proxy.test");
  setup().spec.mutable_https_proxy()->set_port(proxy.port);
  setup().spec.mutable_https_proxy()->set_credentials("me:pw");
  setup().spec.set_no_proxy("near.test");
  dns().Set("proxy.test", {"127.0.0.1"});
  dns().Set("near.test", {"127.0.0.1"});
  EXPECT_EQ(gate().Connect(gate().Resolve("near.test").ipv4(), port()).error, 0);
  const std::string far = gate().Resolve("far.test").ipv4();
  EXPECT_EQ(gate().Connect(far, 444).error, EACCES);
  EXPECT_FALSE(HasInput(proxy.socket.get()));

  const std::string request =
      "CONNECT far.test:443 HTTP/1.1\r\nHost: far.test:443\r\n"
      "Proxy-Authorization: Basic bWU6cHc=\r\n\r\n";
  for (const std::string status : {"200", "407"}) {
    auto connecting = std::async(std::launch::async, [&] { return gate().Connect(far, 443); });
    const OwnedFd tunnel = AcceptOne(proxy.socket.get());
    EXPECT_EQ(ReceiveBytes(tunnel.get(), request.size()), request);
    SendAll(tunnel.get(), "HTTP/1.1 " + status + " Hm\r\nVia: x\r\n\r\nhello");
    const GuestSocket guest = connecting.get();
    ASSERT_EQ(guest.error, status == "200" ? 0 : ECONNREFUSED);
    if (guest.error != 0) continue;
    EXPECT_EQ(ReceiveBytes(guest.get(), 5), "hello");
    SendAll(guest.get(), TlsRecord(22, ClientHello(ServerNameExtension("evil.test"))));
    EXPECT_EQ(ReceiveRest(tunnel.get()), "<reset>");
  }
  ASSERT_EQ(gate().Finish(), 0);
  EXPECT_THAT(gate().events(),
              Contains(testing::Property(&wire::AuditEvent::error, "the proxy answered 407")));
}

TEST_F(GateTest, ReachesListedUnixSocketsAndPassesNoDescriptor) {
  const Scratch folder;
  const OwnedFd listed = ListenUnix(folder.Path("listed"));
  const OwnedFd other = ListenUnix(folder.Path("other"));
  setup().policy.add_unix_sockets(folder.Path("listed"));
  EXPECT_EQ(gate().ConnectUnix(folder.Path("other")).error, EACCES);
  EXPECT_FALSE(HasInput(other.get()));

  const GuestSocket guest = gate().ConnectUnix(folder.Path("listed"));
  const OwnedFd server = AcceptOne(listed.get());
  for (const auto& [from, to] :
       {std::pair(guest.get(), server.get()), {server.get(), guest.get()}}) {
    for (const char* bytes : {"a", "bc", "d"}) {
      Must(SendMessage(from, bytes, other.get()), "send");
      for (const char byte : std::string_view{bytes}) {
        const Message message = Must(ReceiveMessage(to, 1), "receive");
        EXPECT_EQ(message.bytes, std::string(1, byte));
        EXPECT_FALSE(message.fd.valid());
      }
    }
  }
}

TEST_F(GateTest, OffersConnectionsToAPublishedPort) {
  Bound published = ListenTcp();
  setup().listeners.push_back(std::move(published.socket));
  setup().spec.add_published_ports(3000);
  const OwnedFd client = ConnectTcp(published.port);
  const wire::GateReply::Incoming incoming = gate().NextReply().incoming();
  EXPECT_EQ(incoming.guest_port(), 3000);
  EXPECT_EQ(incoming.peer().address(), kLoopback);
  const GuestSocket guest = gate().Attach(incoming.connection());
  ExpectCarries(client.get(), guest.get(), "in");
  ExpectCarries(guest.get(), client.get(), "out");

  const OwnedFd unwanted = ConnectTcp(published.port);
  wire::GateRequest refusal;
  refusal.mutable_attach()->set_connection(gate().NextReply().incoming().connection());
  gate().Send(refusal);
  EXPECT_EQ(ReceiveRest(unwanted.get()), "<reset>");
}

TEST_F(GateTest, CarriesHalfClosesEachWay) {
  for (const bool guest_first : {true, false}) {
    const auto [guest, server] = Open();
    const int first = guest_first ? guest.get() : server.get();
    const int second = guest_first ? server.get() : guest.get();
    SendAll(first, "question");
    shutdown(first, SHUT_WR);
    EXPECT_EQ(ReceiveRest(second), "question");
    SendAll(second, "answer");
    shutdown(second, SHUT_WR);
    EXPECT_EQ(ReceiveRest(first), "answer");
  }
}

TEST_F(GateTest, CarriesResetsEachWay) {
  auto [guest, server] = Open();
  ExpectCarries(guest.get(), server.get(), "question");
  SendAll(server.get(), "part");
  Reset(std::move(server));
  EXPECT_EQ(ReceiveRest(guest.get()), "part<reset>");

  Ends second = Open();
  SendAll(second.server.get(), "unread");
  ASSERT_TRUE(Eventually([&] { return HasInput(second.guest.get()); }));
  second.guest.fd = {};
  EXPECT_EQ(ReceiveRest(second.server.get()), "<reset>");
}

TEST_F(GateTest, APeerThatDoesNotReadStallsOnlyItsOwnConnection) {
  std::string bytes(size_t{24} << 20, '\0');
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(i % 251);
  const Ends stalled = Open();
  auto up = std::async(std::launch::async, [&] { SendAll(stalled.guest.get(), bytes); });
  auto down = std::async(std::launch::async, [&] { SendAll(stalled.server.get(), bytes); });
  for (int i = 0; i < 200; ++i) {
    const auto [guest, server] = Open();
    ExpectCarries(guest.get(), server.get(), "still moving");
  }
  EXPECT_LT(Kilobytes(), 4096);
  EXPECT_TRUE(ReceiveBytes(stalled.server.get(), bytes.size()) == bytes);
  EXPECT_TRUE(ReceiveBytes(stalled.guest.get(), bytes.size()) == bytes);
}

TEST_F(GateTest, HoldsFiveThousandConnections) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  if (files.rlim_max < 10200) GTEST_SKIP() << "the hard limit on open files is below 10200";
  files.rlim_cur = files.rlim_max;
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &files), 0);
  std::vector<Ends> all(5000);
  for (Ends& ends : all) ends = Open();
  for (const auto& [guest, server] : all) {
    ExpectCarries(guest.get(), server.get(), "a");
    ExpectCarries(server.get(), guest.get(), "bc");
  }
  // They are still open when the sandbox ends.
  ASSERT_EQ(gate().Finish(), 0);
  EXPECT_THAT(gate().log(), Contains(Cat("closed allow good.test:", port(), " 1/2")).Times(5000));
}

TEST_F(GateTest, DoesNotGrowOverAHundredThousandConnections) {
  if (geteuid() != 0) GTEST_SKIP() << "only root may count the gate's descriptors";
  const size_t descriptors = Descriptors();
  int kilobytes = 0;
  for (int i = 0; i < 100000; ++i) {
    if (i == 1000) kilobytes = Kilobytes();
    // A reset leaves no port in TIME_WAIT.
    Reset(Open().server);
  }
  EXPECT_TRUE(Eventually([&] { return Descriptors() == descriptors; }));
  EXPECT_LT(Kilobytes(), kilobytes + 256);
}

TEST_F(GateTest, PassesOnWhatWasWrittenBeforeTheEnd) {
  auto [guest, server] = Open();
  const std::string last_words(100000, '\1');
  SendAll(guest.get(), last_words);
  guest.fd = {};
  ASSERT_EQ(gate().Finish(), 0);
  EXPECT_TRUE(ReceiveRest(server.get()) == last_words);
}

TEST_F(GateTest, StopsBeforeDiallingIfItCannotAudit) {
  const std::string stand_in = gate().Resolve("good.test").ipv4();
  gate().LoseMonitor();
  EXPECT_ANY_THROW(gate().Connect(stand_in, port()));
  EXPECT_NE(gate().Finish(), 0);
  EXPECT_THAT(gate().Diagnostics(), HasSubstr("monitor"));
  EXPECT_FALSE(HasInput(listener()));
}

TEST_F(GateTest, StopsAtAMalformedRequest) {
  SendAll(gate().sentry_socket(), "\xff\xff");
  EXPECT_EQ(gate().Finish(), W_EXITCODE(1, 0));
  EXPECT_THAT(gate().Diagnostics(), HasSubstr("malformed request"));
}

TEST_F(GateTest, StopsAtADescriptorThatIsNoUnixSocket) {
  wire::GateRequest request;
  request.set_connect_unix("/socket");
  gate().Send(request, listener());
  EXPECT_EQ(gate().Finish(), W_EXITCODE(1, 0));
  EXPECT_THAT(gate().Diagnostics(), HasSubstr("wrong kind of descriptor"));
}

TEST_F(GateTest, IsConfinedOnceReady) {
  const std::string status = ReadFile(gate().Proc("status"));
  for (const char* line : {"CapPrm:\t0000000000000000", "CapBnd:\t0000000000000000",
                           "NoNewPrivs:\t1", "Seccomp:\t2", "\t1\nNSpgid"}) {
    EXPECT_THAT(status, HasSubstr(line));
  }
  const std::string mounts = ReadFile(gate().Proc("mounts"));
  EXPECT_THAT(mounts, testing::MatchesRegex("[a-z]+ / tmpfs ro,[^\n]*\n"));
  if (sandbox::CurrentIdMaps()->privileged) {
    EXPECT_THAT(status, testing::ContainsRegex("Uid:(\t[1-9][0-9]*){4}\nGid:(\t[1-9][0-9]*){4}"));
    EXPECT_TRUE(std::filesystem::is_empty(gate().Proc("root")));
  }
}

}  // namespace
}  // namespace picket::test

// Each way round the allow-list, through the real `picket run`, beside its allowed twin. Every
// address here is on the loopback interface.
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <csignal>

#include "base/strings.h"
#include "tests/support/loopback.h"
#include "tests/support/must.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// Each function prints how it went.
constexpr std::string_view kClient = R"py(
import errno, socket, ssl, sys

def reports(function):
    def run(*arguments):
        try:
            print(function(*arguments) or "ok", flush=True)
        except socket.gaierror:
            print("unknown", flush=True)
        except OSError as error:
            print(errno.errorcode[error.errno], flush=True)
    return run

@reports
def tcp(host, port, data=b"ping"):
    with socket.create_connection((host, port)) as s:
        s.sendall(data)

@reports
def udp(host, port, data):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as s:
        s.sendto(data, (host, port))

@reports
def unix(path):
    with socket.socket(socket.AF_UNIX) as s:
        s.connect(path)
        s.sendall(b"ping")

@reports
def ask(host, port, data):
    with socket.create_connection((host, port)) as s:
        s.sendall(data)
        return s.makefile().read()

def get(host):
    return b"GET / HTTP/1.1\r\nHost: %s\r\n\r\n" % host

def hello(name):
    out = ssl.MemoryBIO()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname = False
    try:
        tls.wrap_bio(ssl.MemoryBIO(), out, server_hostname=name).do_handshake()
    except ssl.SSLWantReadError:
        return out.read()
)py";

// What each connection that is waiting there has brought.
Words Arrivals(int listener) {
  Words all;
  while (HasInput(listener)) all.push_back(ReceiveRest(AcceptOne(listener).get()));
  return all;
}

// While it lives, this thread and what it starts are in a new network namespace, which has no way
// out.
class PrivateNetwork {
 public:
  PrivateNetwork() : entered_(unshare(CLONE_NEWNET) == 0) {}
  ~PrivateNetwork() {
    if (entered_) setns(before_.get(), CLONE_NEWNET);
  }
  bool entered() const { return entered_; }

 private:
  OwnedFd before_ = Must(OpenAt(AT_FDCWD, "/proc/thread-self/ns/net", O_RDONLY), "open ns/net");
  bool entered_;
};

// good.test and evil.test share a server. Only the first is allowed, and only on that port. To the
// guest, 127.0.0.1 is its own loopback, so it can name the host's only through the gate's
// stand-ins.
class EgressTest : public VariantTest {
 protected:
  Command Client(const std::string& script, const Words& allowed = {},
                 const std::string& more_policy = "") const {
    const std::string policy =
        Cat("network:\n  allow: ['good.test:", port(), "']\n",
            "  hosts: {good.test: 127.0.0.1, evil.test: 127.0.0.1}\n", more_policy);
    Words options = {"--name",        "box",      "--dns",
                     dns_.Endpoint(), "--policy", bed().outside().Write("policy.yaml", policy)};
    for (const std::string& target : allowed)
      options.insert(options.end(), {"--allow-host", target});
    return bed().Sandboxed({"python3", "-c", Cat(kClient, "PORT = ", port(), "\n", script)},
                           options);
  }

  // The network's events only: others repeat the client's arguments and output.
  std::string Log() const {
    Command filter = bed().Native({"grep", R"("reporter":"gate")"});
    filter.input = Execute(bed().Picket({"log", "box", "--json"})).output;
    return Execute(filter).output;
  }
  uint16_t port() const { return server_.port; }
  int listener() const { return server_.socket.get(); }
  NameServer& dns() { return dns_; }

 private:
  Bound server_ = ListenTcp();
  NameServer dns_;
};
PICKET_INSTANTIATE(EgressTest, EachStarter());

TEST_P(EgressTest, AnAddressOrAnotherNameOrPortReachesNothing) {
  const Bound other = ListenTcp();
  EXPECT_THAT(Execute(Client(Cat("OTHER = ", other.port, R"(
good = socket.gethostbyname("good.test")
tcp("evil.test", PORT)
tcp("127.0.0.1", PORT)
tcp("::ffff:127.0.0.1", PORT)
tcp("good.test", OTHER)
tcp("::ffff:" + good, OTHER)
tcp("good.test", PORT, b"by name")
tcp("::ffff:" + good, PORT, b"mapped"))"))),
              Prints("unknown\nECONNREFUSED\nECONNREFUSED\nEACCES\nEACCES\nok\nok\n"));
  EXPECT_THAT(Arrivals(listener()), ElementsAre("by name", "mapped"));
  EXPECT_THAT(Arrivals(other.socket.get()), IsEmpty());
  EXPECT_THAT(Log(), AllOf(HasSubstr("evil.test"), HasSubstr("default deny"), HasSubstr("python")));
}

TEST_P(EgressTest, ANamesRealAddressIsReachedOnlyIfPolicyGivesIt) {
  const PrivateNetwork network;
  if (!network.entered()) GTEST_SKIP() << "making a network namespace takes CAP_SYS_ADMIN";
  ASSERT_THAT(Execute({Shell("ip link set lo up; ip address add 10.0.0.1/32 dev lo")}), Succeeds());
  const Bound tcp = ListenTcp("10.0.0.1", 7000);
  const Bound udp = BindUdp("10.0.0.1", 7000);
  const std::string policy = bed().outside().Write(
      "policy.yaml", "network: {allow: [near.test], hosts: {near.test: 10.0.0.1}}");
  const Words client = {"python3", "-c", Cat(kClient, R"(
udp("10.0.0.1", 7000, b"ping")
tcp("10.0.0.1", 7000)
tcp("::ffff:10.0.0.1", 7000)
tcp("near.test", 7000, b"by name"))")};

  EXPECT_THAT(Execute(bed().Sandboxed(client, {"--policy", policy})),
              Prints(testing::EndsWith("\nEACCES\nEACCES\nok\n")));
  EXPECT_THAT(Arrivals(tcp.socket.get()), ElementsAre("by name"));
  EXPECT_FALSE(HasInput(udp.socket.get()));

  EXPECT_THAT(Execute(bed().Sandboxed(client, {"--policy", policy, "--allow-host", "10.0.0.1"})),
              Prints("ok\nok\nok\nok\n"));
  EXPECT_THAT(Arrivals(tcp.socket.get()), ElementsAre("ping", "ping", "by name"));
  EXPECT_EQ(EchoDatagram(udp.socket.get()), "ping");
}

TEST_P(EgressTest, AnotherHostOrServerNameReachesNothing) {
  EXPECT_THAT(Execute(Client(R"(
ask("good.test", PORT, get(b"evil.test"))
ask("good.test", PORT, hello("evil.test"))
ask("good.test", PORT, hello(None))
tcp("good.test", PORT, get(b"good.test"))
tcp("good.test", PORT, hello("good.test")))")),
              Prints("ECONNRESET\nECONNRESET\nECONNRESET\nok\nok\n"));
  EXPECT_THAT(Arrivals(listener()),
              ElementsAre("<reset>", "<reset>", "<reset>", HasSubstr("Host: good.test"),
                          HasSubstr("good.test")));
  EXPECT_THAT(Log(), HasSubstr("(SNI) is evil.test"));
}

TEST_P(EgressTest, UdpReachesOnlyWhatIsAllowed) {
  const Bound allowed = BindUdp();
  const Bound other = BindUdp();
  EXPECT_THAT(Execute(Client(Cat("ALLOWED, OTHER = ", allowed.port, ", ", other.port, R"(
udp("good.test", OTHER, b"other port")
udp("127.0.0.1", ALLOWED, b"address")
udp("good.test", ALLOWED, b"\xc0\0\0\0\1" + bytes(1195))
udp("good.test", ALLOWED, b"twin"))"),
                             {Cat("good.test:", allowed.port)})),
              Succeeds());
  EXPECT_EQ(EchoDatagram(allowed.socket.get()), "twin");
  EXPECT_FALSE(HasInput(allowed.socket.get()) || HasInput(other.socket.get()));
}

TEST_P(EgressTest, ANameThatChangesItsAnswerReachesNothingNew) {
  const Bound given = ListenTcp("127.0.0.2", port());
  dns().Set("moving.test", {"127.0.0.2"});
  dns().Set("mapped.test", {"::ffff:127.0.0.1"});
  dns().Set("secret.test", {"127.0.0.2"});
  Process client(Client(R"(
first = socket.gethostbyname("moving.test")
print("resolved", flush=True)
input()
tcp(first, PORT)
tcp("moving.test", PORT)
tcp(first, PORT)
tcp("mapped.test", PORT)
tcp("secret.test", PORT))",
                        {"moving.test", "mapped.test", "127.0.0.2"}));
  ASSERT_TRUE(client.Await("resolved\n")) << client.so_far();
  dns().Set("moving.test", {"127.0.0.1"});
  client.Send("\n");
  EXPECT_THAT(client.Finish(), Prints("resolved\nok\nunknown\nEACCES\nunknown\nunknown\n"));
  EXPECT_THAT(Arrivals(given.socket.get()), ElementsAre("ping"));
  EXPECT_THAT(Arrivals(listener()), IsEmpty());
  EXPECT_EQ(dns().Asked("secret.test"), 0);
}

TEST_P(EgressTest, TheProxyIsAskedOnlyForWhatIsAllowed) {
  const Bound proxy = ListenTcp();
  Command command = Client(R"(
tcp("other.test", 443)
tcp("far.test", 444)
ask("far.test", 443, b"SSH-2.0-a\r\n")
tcp("good.test", PORT))",
                           {"far.test:443"});
  command.environment["HTTPS_PROXY"] = Cat("http://me:pw@127.0.0.1:", proxy.port);
  Process client(command);
  const std::string request =
      "CONNECT far.test:443 HTTP/1.1\r\nHost: far.test:443\r\n"
      "Proxy-Authorization: Basic bWU6cHc=\r\n\r\n";
  OwnedFd tunnel = AcceptOne(proxy.socket.get());
  EXPECT_EQ(ReceiveBytes(tunnel.get(), request.size()), request);
  SendAll(tunnel.get(), "HTTP/1.1 200 OK\r\n\r\nfrom afar");
  EXPECT_EQ(ReceiveBytes(tunnel.get(), 11), "SSH-2.0-a\r\n");
  tunnel = {};
  EXPECT_THAT(client.Finish(), Prints("unknown\nEACCES\nfrom afar\nok\n"));
  EXPECT_THAT(Arrivals(proxy.socket.get()), IsEmpty());
  EXPECT_THAT(Arrivals(listener()), ElementsAre("ping"));
}

// Writes until nothing more is taken, and prints how much was.
constexpr std::string_view kFill = R"(
import time
s = socket.create_connection(("good.test", PORT))
s.setblocking(False)
sent, before = 0, -1
while sent != before:
    before = sent
    try:
        while True:
            sent += s.send(bytes(65536))
    except BlockingIOError:
        time.sleep(0.3)
print(sent, "sent", flush=True)
)";

TEST_P(EgressTest, WhatWasWrittenBeforeTheEndArrives) {
  Process client(Client(Cat(kFill)));
  ASSERT_TRUE(client.Await(" sent\n")) << client.so_far();
  const size_t size = ReceiveRest(AcceptOne(listener()).get()).size();
  EXPECT_THAT(client.Finish(), Prints(Cat(size, " sent\n")));
  EXPECT_THAT(Log(), testing::Not(HasSubstr("unsent")));
}

TEST_P(EgressTest, ASignalCutsAStalledStreamAndTheLossIsReported) {
  // So that the kernel's buffers, which are sized by these, cannot take all that the guest's holds.
  for (const auto [level, option, size] :
       {std::array{SOL_SOCKET, SO_RCVBUF, 4096}, std::array<int, 3>{SOL_TCP, TCP_MAXSEG, 536}}) {
    ASSERT_EQ(setsockopt(listener(), level, option, &size, sizeof size), 0);
  }
  Process client(Client(Cat(kFill, "time.sleep(600)")));
  ASSERT_TRUE(client.Await(" sent\n")) << client.so_far();
  client.Signal(SIGTERM);
  EXPECT_THAT(client.Finish(), FailsWith(Cat("good.test:", port(), " was lost")));
  EXPECT_THAT(Log(), HasSubstr("the sandbox ended with data unsent"));
}

TEST_P(EgressTest, OnlyAListedUnixSocketIsReached) {
  const std::string listed_path = bed().workspace().Path("listed");
  const std::string other_path = bed().workspace().Path("other");
  const OwnedFd listed = ListenUnix(listed_path);
  const OwnedFd other = ListenUnix(other_path);
  for (const std::string& path : {listed_path, other_path}) ASSERT_EQ(chmod(path.c_str(), 0777), 0);
  EXPECT_THAT(Execute(Client(Cat("unix('", other_path, "')\nunix('", listed_path, "')"), {},
                             Cat("  unix_sockets: ['", listed_path, "']\n"))),
              Prints(testing::MatchesRegex("E[A-Z]+\nok\n")));
  EXPECT_THAT(Arrivals(listed.get()), ElementsAre("ping"));
  EXPECT_THAT(Arrivals(other.get()), IsEmpty());
}

}  // namespace
}  // namespace picket::test

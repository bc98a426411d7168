// A container's network, through the real `picket-oci`, on each uplink. Each test makes two network
// namespaces and joins them by a veth pair: the pod's, which containers join by its path, and a far
// one.

#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <optional>
#include <sstream>

#include "base/strings.h"
#include "tests/support/puppet.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsSupersetOf;
using testing::Not;

class OciNetworkTest : public BundleTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    BundleTest::SetUp();
    if (IsSkipped()) return;
    bundle().AddFlags({"--uplink", GetParam()});
    Link(pod_.emplace(), far_.emplace(), "eth0");
    pod().Do(Cat("sh('", RaiseInterface("eth0", 9, 1, 1400), "')"));
    far().Do(Cat("sh('", RaiseInterface("eth0", 9, 2, 1400), "')"));
    Join(bundle());
  }

  void Join(TestBundle& joiner) {
    joiner.Patch(Cat(R"({"linux": {"namespaces": [{"type": "pid"}, {"type": "mount"},
        {"type": "ipc"}, {"type": "uts"}, {"type": "network", "path": "/proc/)",
                     pod().pid(), R"(/ns/net"}]}})"));
  }

  void GiveResolver(const std::string& settings) {
    Bind(bundle(), bundle().folder().Write("resolv.conf", settings), "/etc/resolv.conf");
  }

  void Police(const std::string& network, const std::string& resolver = "nameserver 127.0.0.1\n") {
    bundle().folder().Write("policies/strict.yaml", "network: " + network);
    bundle().Patch(R"({"annotations": {"io.picket.policy": "strict"}})");
    UseOwnFolders();
    // Or the gate would be given this machine's.
    GiveResolver(resolver);
  }

  void UseOwnFolders() {
    bundle().AddFlags({"--policy-dir", bundle().folder().MakeDirectory("policies"), "--audit-dir",
                       bundle().folder().MakeDirectory("logs")});
  }

  // Ends the container, which `run` then deletes, and returns a line for each event that is kept.
  Words FinishAndReadLog(Puppet& guest) {
    const Outcome ended = guest.Finish();
    EXPECT_EQ(ended.exit_code, 0) << ended;
    EXPECT_EQ(bundle().State(), "");
    Words events;
    for (const auto& file : std::filesystem::directory_iterator(bundle().folder().Path("logs"))) {
      std::istringstream lines(ReadFile(file.path()));
      for (std::string line; std::getline(lines, line);) {
        if (JsonAt(line, "/phase") == "close") continue;
        const std::string kind = Cat(JsonAt(line, "/protocol"), " ", JsonAt(line, "/direction"));
        events.push_back(Cat(JsonAt(line, "/verdict"), " ", kind == " " ? "dns" : kind, " ",
                             JsonAt(line, "/destination")));
      }
    }
    return events;
  }

  // Outside the sandbox, in the pod's namespace and in the far one.
  Puppet& pod() { return *pod_; }
  Puppet& far() { return *far_; }

 private:
  std::optional<Puppet> pod_;
  std::optional<Puppet> far_;
};

INSTANTIATE_TEST_SUITE_P(, OciNetworkTest, testing::Values("socket", "packet"),
                         [](const auto& test) { return test.param; });

TEST_P(OciNetworkTest, SeesTheNamespaceAndItsChanges) {
  Puppet guest(bundle());
  EXPECT_THAT(guest("sh('/bin/ip addr')"),
              AllOf(HasSubstr("mtu 1400"), HasSubstr("inet 10.9.0.1/24"),
                    HasSubstr("inet6 fd00:9::1/64"), Not(HasSubstr("10.0.2.15"))));
  EXPECT_EQ(guest("if_nameindex()"), pod()("if_nameindex()"));
  EXPECT_EQ(guest("dial(FAR, 9, SOCK_DGRAM).getsockname()[0]"), "10.9.0.1");
  EXPECT_EQ(guest("dial('10.8.0.1', 9)"), "ENETUNREACH");
  EXPECT_EQ(guest("server('10.7.0.1', 0)"), "EADDRNOTAVAIL");

  pod().Do("sh('ip addr add 10.7.0.1/24 dev eth0 && ip route add default via 10.7.0.2 metric 5')");
  const std::string routes = "sh('cat /proc/net/route')";
  EXPECT_TRUE(Eventually([&] { return guest(routes) == pod()(routes); })) << guest(routes);
  EXPECT_EQ(guest("server('10.7.0.1', 0).getsockname()[0]"), "10.7.0.1");
  EXPECT_EQ(guest("dial('10.8.0.1', 9, SOCK_DGRAM).getsockname()[0]"), "10.7.0.1");
}

TEST_P(OciNetworkTest, ANewNamespaceHasOnlyLoopback) {
  TestBundle alone;
  Puppet guest(alone);
  EXPECT_THAT(guest("sh('/bin/ip -4 addr')"), AllOf(HasSubstr("127.0.0.1"), Not(HasSubstr("eth"))));
  EXPECT_EQ(guest("dial(FAR, 80)"), "ENETUNREACH");
  EXPECT_EQ(guest("dial(LO, 80)"), "ECONNREFUSED");
  guest.Do("s = server(LO, 80); dial(LO, 80).send(b'hi')");
  EXPECT_EQ(guest("s.accept()[0].recv(9)"), "b'hi'");
}

TEST_P(OciNetworkTest, TcpComesInWithRealAddresses) {
  Puppet guest(bundle());
  guest.Do("both = server('::', 8000); inner = server(LO, 8001)");
  for (const auto& [to, seen] : {std::pair("POD", "'::ffff:' + "), std::pair("POD6", "")}) {
    far().Do(Cat("c = dial(", to, ", 8000); c.send(b'ping'); c.shutdown(SHUT_WR)"));
    guest.Do("a, peer = both.accept()");
    EXPECT_EQ(guest("peer[:2]"), far()(Cat(seen, "c.getsockname()[0], c.getsockname()[1]")));
    EXPECT_EQ(guest(Cat("a.getsockname()[:2] == (", seen, to, ", 8000)")), "True");
    guest.Do("a.send(a.makefile('rb').read().upper()); a.close()");
    EXPECT_EQ(far()("c.makefile('rb').read()"), "b'PING'");
  }
  EXPECT_EQ(far()("dial(POD, 8001)"), "ECONNREFUSED");
  pod().Do("c = dial(LO, 8001)");
  EXPECT_EQ(guest("inner.accept()[1]"), pod()("c.getsockname()"));
}

TEST_P(OciNetworkTest, TcpGoesOutWithRealAddressesAndErrors) {
  UseOwnFolders();
  Puppet guest(bundle());
  far().Do("s = server('::', 80)");
  for (const char* to : {"FAR", "FAR6"}) {
    // It is no HTTP, which a policy would mind on this port.
    guest.Do(Cat("c = dial(", to, ", 80); c.send(b'hello')"));
    far().Do("a, peer = s.accept()");
    EXPECT_EQ(far()("peer[0].removeprefix('::ffff:'), peer[1]"), guest("c.getsockname()[:2]"));
    EXPECT_EQ(far()("a.recv(9)"), "b'hello'");
  }
  guest.Do("c = bound('', 4321, SOCK_STREAM); c.connect((FAR, 80))");
  EXPECT_EQ(far()("s.accept()[1][1]"), "4321");
  EXPECT_EQ(guest("dial(FAR, 81)"), "ECONNREFUSED");
  pod().Do("sh('ip route add unreachable 10.9.0.128/25')");
  EXPECT_EQ(guest("dial('10.9.0.200', 80)"), "EHOSTUNREACH");
  EXPECT_THAT(FinishAndReadLog(guest), IsEmpty());
}

TEST_P(OciNetworkTest, AUdpServerAnswersFromItsOwnPort) {
  pod().Do("sh('ip addr add 10.9.0.7/24 dev eth0')");
  Puppet guest(bundle());
  guest.Do("s = udp('::', 5000); s.setsockopt(IPPROTO_IPV6, IPV6_RECVPKTINFO, 1)");
  for (const char* to : {"POD", "POD6", "'10.9.0.7'"}) {
    // Connected, so it takes an answer from no other address or port.
    far().Do(Cat("c = dial(", to, ", 5000, SOCK_DGRAM); c.send(b'x' * 9000)"));
    guest.Do("data, place, _, peer = s.recvmsg(65536, 99)");
    EXPECT_EQ(guest("peer[0].removeprefix('::ffff:'), peer[1]"), far()("c.getsockname()[:2]"));
    guest.Do("s.sendmsg([b'%d' % len(data)], place, 0, peer)");
    EXPECT_EQ(far()("c.recv(99)"), "b'9000'") << to;
  }
}

TEST_P(OciNetworkTest, AUdpClientKeepsOnePortAndHearsRefusals) {
  Puppet guest(bundle());
  far().Do("one, two, other = udp(FAR, 1), udp(FAR, 2), udp(FAR, 3)");
  guest.Do("c = make(FAR, SOCK_DGRAM); c.sendto(b'', (FAR, 1)); c.sendto(b'2', (FAR, 2))");
  const std::string from = guest("POD, c.getsockname()[1]");
  EXPECT_EQ(far()("one.recvfrom(9)[1]"), from);
  EXPECT_EQ(far()("two.recvfrom(9)[1]"), from);
  far().Do(Cat("other.sendto(b'3', ", from, ")"));
  EXPECT_EQ(guest("c.recvfrom(9)"), "(b'3', ('10.9.0.2', 3))");

  guest.Do("c = dial(FAR, 1, SOCK_DGRAM); c.send(b'last words'); c.close()");
  EXPECT_EQ(far()("one.recv(99)"), "b'last words'");
  for (const char* to : {"FAR", "LO"}) {
    guest.Do(Cat("c = dial(", to, ", 4, SOCK_DGRAM); c.send(b'anyone?')"));
    EXPECT_EQ(guest("c.recvfrom(9)"), "ECONNREFUSED") << to;
  }
}

TEST_P(OciNetworkTest, PingsWhereTheNamespaceAllowsIt) {
  far().Do("open('/proc/sys/net/ipv4/ip_default_ttl', 'w').write('77')");
  Puppet guest(bundle());
  guest.Do("p, p6 = socket(AF_INET, SOCK_DGRAM, 1), socket(AF_INET6, SOCK_DGRAM, 58)");
  guest.Do("rest = bytes(7) + b'abc'; p.setsockopt(SOL_IP, 12, 1)");  // IP_RECVTTL.
  if (GetParam() == "socket") {
    EXPECT_EQ(guest("p.sendto(bytes([8]) + rest, (FAR, 0))"), "EACCES");
    pod().Do("open('/proc/sys/net/ipv4/ping_group_range', 'w').write('0 2147483647')");
  }
  guest.Do("p.sendto(bytes([8]) + rest, (FAR, 0)); p6.sendto(bytes([128]) + rest, (FAR6, 0))");
  guest.Do("reply, hops, _, peer = p.recvmsg(99, 99)");
  EXPECT_EQ(guest("reply[0], reply[8:], hops[0][2][0], peer"), "(0, b'abc', 77, ('10.9.0.2', 0))");
  EXPECT_EQ(guest("p6.recv(99)[0]"), "129");

  for (const char* host : {"10.9.0.2", "fd00:9::2"}) {
    EXPECT_THAT(guest(Cat("sh('/bin/busybox ping -c 1 -w 30 ", host, "')")),
                HasSubstr(Cat("from ", host, ": seq=0 ttl=", host[0] == '1' ? 77 : 64)));
  }
  // The header's first bytes are left out, since a sender numbers its datagrams as it likes.
  const std::string raw_echo =
      "r = socket(AF_INET, SOCK_RAW, 1); r.sendto(bytes.fromhex('0800f7f800070000'), (FAR, 0))";
  for (Puppet* side : {&guest, &pod()}) side->Do(raw_echo);
  EXPECT_EQ(guest("r.recv(99)[12:].hex()"), pod()("r.recv(99)[12:].hex()"));
  EXPECT_EQ(guest("r.sendto(bytes([13]) + rest, (FAR, 0))"), "EINVAL");
  EXPECT_EQ(guest("socket(AF_INET, SOCK_RAW, IPPROTO_UDP)"), "EPERM");
  EXPECT_EQ(guest("os.setuid(1000) or socket(AF_INET, SOCK_RAW, 1)"), "EPERM");
}

TEST_P(OciNetworkTest, NamesAreAskedOfTheRealServer) {
  // Where `picket run` has its own.
  pod().Do("asked = name_server('127.0.0.53', {'db.example.com': FAR})");
  GiveResolver("nameserver 127.0.0.53\nsearch example.com\n");
  Puppet guest(bundle());
  EXPECT_EQ(guest("gethostbyname('db')"), "10.9.0.2");
  EXPECT_EQ(guest("gethostbyname('other.example.com.')"), "unknown");
  EXPECT_EQ(pod()("sorted(asked)"), "['db.example.com', 'other.example.com']");
}

TEST_P(OciNetworkTest, TwoContainersShareLocalhostAndItsPorts) {
  TestBundle second;
  Join(second);
  Puppet one(bundle());
  Puppet two(second);
  one.Do("s, u = server(LO, 6000), udp(LO, 6000)");
  two.Do("c = dial(LO, 6000); c.send(b'tcp'); d = dial(LO, 6000, SOCK_DGRAM); d.send(b'udp')");
  one.Do("a, peer = s.accept(); u.sendto(*u.recvfrom(9))");
  EXPECT_EQ(one("a.recv(9), peer"), two("b'tcp', c.getsockname()"));
  EXPECT_EQ(two("d.recv(9)"), "b'udp'");

  EXPECT_EQ(two("server('', 6000)"), "EADDRINUSE");
  EXPECT_EQ(two("udp('', 6000)"), "EADDRINUSE");
  EXPECT_EQ(two("server(POD, 6000).getsockname()"), "('10.9.0.1', 6000)");
  one.Do("shared = server('', 6001, share=True)");
  EXPECT_EQ(two("server('', 6001, share=True).getsockname()[1]"), "6001");

  one.Do("s.close(); u.close()");
  EXPECT_TRUE(Eventually([&] { return two("s = server(LO, 6000)") == "ok"; }));
  EXPECT_TRUE(Eventually([&] { return two("u = udp(LO, 6000)") == "ok"; }));
}

TEST_P(OciNetworkTest, PortZeroIsFreeInTheNamespace) {
  pod().Do("open('/proc/sys/net/ipv4/ip_local_port_range', 'w').write('40000 40003')");
  pod().Do("taken = [make('', port) for make in (server, udp) for port in (40000, 40001, 40003)]");
  Puppet guest(bundle());
  guest.Do("s = socket(); s.listen(); u = udp('', 0)");
  EXPECT_EQ(guest("s.getsockname()[1], u.getsockname()[1]"), "(40002, 40002)");
  EXPECT_EQ(far()("dial(POD, 40002).close()"), "ok");
  EXPECT_EQ(guest("server('', 0)"), "EADDRINUSE");
}

TEST_P(OciNetworkTest, AServerRestartsOnItsPortAndAClosedOneRefuses) {
  Puppet guest(bundle());
  for (int round = 0; round < 20; ++round) {
    guest.Do("s, u = server('', 7000), udp('', 7000)");
    far().Do("c = dial(POD, 7000)");
    guest.Do("a = s.accept()[0]; a.send(b'up'); a.close(); s.close(); u.close()");
    ASSERT_EQ(far()("c.makefile('rb').read()"), "b'up'");
  }
  EXPECT_EQ(guest("server('', 7000).close() or dial(LO, 7000)"), "ECONNREFUSED");

  // With no connection to give the close away.
  guest.Do("s = server('', 7001)");
  const std::string listens = "':1B59 00000000:0000 0A' in sh('cat /proc/net/tcp')";
  EXPECT_EQ(pod()(listens), "True");
  guest.Do("s.close()");
  EXPECT_TRUE(Eventually([&] { return pod()(listens) == "False"; }));
  EXPECT_EQ(far()("dial(POD, 7001)"), "ECONNREFUSED");
}

TEST_P(OciNetworkTest, ClosedSocketsDoNotUseUpThePorts) {
  Puppet guest(bundle());
  far().Do("s = udp(FAR, 9)");
  EXPECT_EQ(guest("sum(make(FAR, SOCK_DGRAM).sendto(b'x', (FAR, 9)) for _ in range(5000))"),
            "5000");
  EXPECT_EQ(far()("s.recv(9)"), "b'x'");
  EXPECT_TRUE(Eventually([&] { return pod()("len(open('/proc/net/udp').readlines())") == "1"; }));
}

TEST_P(OciNetworkTest, LowPortsFollowCapabilitiesAndTheNamespace) {
  Puppet guest(bundle());
  guest.Do("s, u = server('', 80), udp('::', 80)");
  EXPECT_EQ(far()("dial(POD, 80).close()"), "ok");
  guest.Do("os.setuid(1000)");
  EXPECT_EQ(guest("server('', 81)"), "EACCES");
  pod().Do("open('/proc/sys/net/ipv4/ip_unprivileged_port_start', 'w').write('81')");
  EXPECT_EQ(guest("server('', 81).close()"), "ok");
  EXPECT_EQ(guest("udp('', 79)"), "EACCES");
}

TEST_P(OciNetworkTest, ReachesUnixSocketsInVolumes) {
  const Scratch& folder = bundle().folder();
  folder.MakeDirectory("volume/deep");
  pod().Do(Cat("os.chdir('", folder.path(), "'); s, alone, private, hidden = [unix(path, True) ",
               "for path in ('volume/deep/s', 'alone', 'volume/private', 'hidden')]; ",
               "os.chmod('volume/private', 0o700); unix('volume/stale', True).close()"));
  folder.Symlink("volume/out", folder.Path("hidden"));
  folder.MakeDirectory("rootfs/run");
  folder.Symlink("rootfs/var/run", "/run");
  Bind(bundle(), folder.Path("volume"), "/var/run/db");
  Bind(bundle(), folder.Path("alone"), "/alone.sock");
  Puppet guest(bundle());
  // With a timeout, Python would not wait for these connections.
  guest.Do("setdefaulttimeout(None); unix('/run/db/private'); os.setgid(1001); os.setuid(1000)");

  for (const auto& [path, listener] :
       {std::pair("/var/run/db/deep/s", "s"), std::pair("/alone.sock", "alone")}) {
    guest.Do(Cat("c = unix('", path, "'); c.send(b'hi')"));
    pod().Do(Cat("a = ", listener, ".accept()[0]; a.send(a.recv(9).upper())"));
    EXPECT_EQ(guest("c.recv(9)"), "b'HI'");
    EXPECT_EQ(pod()("struct.unpack('3i', a.getsockopt(SOL_SOCKET, SO_PEERCRED, 12))[1:]"),
              "(1000, 1001)");
  }
  EXPECT_EQ(guest("unix('/run/db/private')"), "EACCES");
  EXPECT_EQ(guest("unix('/run/db/stale')"), "ECONNREFUSED");
  EXPECT_EQ(guest("unix('/run/db/out')"), "ENOENT");
}

TEST_P(OciNetworkTest, APolicyRulesWhatGoesOutAndItsLogIsKept) {
  const Scratch& folder = bundle().folder();
  Bind(bundle(), folder.MakeDirectory("volume"), "/volume");
  Police("{allow: ['10.9.0.2:1000', '127.0.0.1:1000'], unix_sockets: [/volume/yes]}");
  far().Do("held = [make(FAR, port) for make in (server, udp) for port in (1000, 1001)]");
  pod().Do(Cat("os.chdir('", folder.Path("volume"), "'); ",
               "held = [server(LO, 1000), server(LO, 1001), unix('yes', True), unix('no', True)]"));
  Puppet guest(bundle());
  EXPECT_EQ(guest("dial(FAR, 1000).close()"), "ok");
  EXPECT_EQ(guest("dial(FAR, 1001)"), "EACCES");
  EXPECT_EQ(guest("dial(LO, 1000).close()"), "ok");
  EXPECT_EQ(guest("dial(LO, 1001)"), "ECONNREFUSED");
  guest.Do("s = server(LO, 1002); dial(LO, 1002)");
  EXPECT_EQ(guest("socket(AF_INET, SOCK_DGRAM, IPPROTO_ICMP)"), "EACCES");

  // A socket that is bound goes another way than one that is not.
  for (const char* made : {"make(FAR, SOCK_DGRAM)", "udp('', 0)"}) {
    guest.Do(Cat("u = ", made, "; u.sendto(b'no', (FAR, 1001)); u.sendto(b'yes', (FAR, 1000))"));
    far().Do("held[2].sendto(*held[2].recvfrom(9))");
    EXPECT_EQ(guest("u.recv(9)"), "b'yes'");
  }
  guest.Do("setdefaulttimeout(None)");
  EXPECT_EQ(guest("unix('/volume/yes').close()"), "ok");
  EXPECT_EQ(guest("unix('/volume/no')"), "ECONNREFUSED");

  EXPECT_THAT(FinishAndReadLog(guest),
              testing::ElementsAre("allow tcp out 10.9.0.2:1000", "deny tcp out 10.9.0.2:1001",
                                   "allow tcp out 127.0.0.1:1000", "deny tcp out 127.0.0.1:1001",
                                   "deny udp out 10.9.0.2:1001", "allow udp out 10.9.0.2:1000",
                                   "deny udp out 10.9.0.2:1001", "allow udp out 10.9.0.2:1000",
                                   "allow unix out /volume/yes"));
  EXPECT_EQ(far()("[held.index(s) for s in select.select(held, [], [], 0)[0]]"), "[0]");
  EXPECT_EQ(pod()("[held.index(s) for s in select.select(held, [], [], 0)[0]]"), "[0, 2]");
}

TEST_P(OciNetworkTest, APolicyLetsPeersInAndLogsThem) {
  Police("{default: deny}");
  Puppet guest(bundle());
  guest.Do("s, u = server('', 80), udp('', 5000)");
  far().Do("c = dial(POD, 80); d, silent = udp(FAR, 1), udp(FAR, 2); d.sendto(b'?', (POD, 5000))");
  guest.Do("s.accept()[0].send(b'tcp'); peer = u.recvfrom(9)[1]");
  guest.Do("u.sendto(b'no', (FAR, 2)); u.sendto(b'udp', peer)");
  EXPECT_EQ(far()("c.recv(9), d.recvfrom(9)"), "(b'tcp', (b'udp', ('10.9.0.1', 5000)))");
  EXPECT_THAT(FinishAndReadLog(guest), testing::UnorderedElementsAre("allow tcp in 10.9.0.2:80",
                                                                     "allow udp in 10.9.0.2:5000",
                                                                     "deny udp out 10.9.0.2:2"));
  EXPECT_EQ(far()("select.select([silent], [], [], 0)[0]"), "[]");
}

TEST_P(OciNetworkTest, APolicyLetsNobodyPassForANameServerOrAPeer) {
  Police("{default: deny}");
  TestBundle open;
  Join(open);
  Puppet policed(bundle());
  Puppet unpoliced(open);
  // Option 15 is IP_FREEBIND.
  const std::string borrow =
      "u = make(FAR6, SOCK_DGRAM); u.setsockopt(SOL_IP, 15, 1); u.bind((FAR6, 1))";
  EXPECT_EQ(policed(borrow), "EADDRNOTAVAIL");
  EXPECT_EQ(unpoliced(borrow), "ok");
  for (const char* bind : {"udp(LO, 53).close()", "server('', 53).close()"}) {
    EXPECT_EQ(policed(bind), "EACCES");
    EXPECT_EQ(unpoliced(bind), "ok");
  }
  EXPECT_EQ(policed("udp(LO, 54).close()"), "ok");
}

TEST_P(OciNetworkTest, APolicyAnswersNamesInside) {
  far().Do("asked = name_server(FAR, {'db.example.com': FAR, 'other.example.com': FAR})");
  far().Do("s = server(FAR, 5432)");
  Police("{allow: ['db:5432', '10.9.0.0/24:5432']}",
         "nameserver 10.9.0.2\nsearch example.com\noptions ndots:5\n");
  Puppet guest(bundle());
  EXPECT_EQ(guest("gethostbyname('db')"), "198.18.0.1");
  guest.Do("create_connection(('db', 5432)).send(b'hi\\n')");
  EXPECT_EQ(far()("s.accept()[0].recv(9)"), "b'hi\\n'");
  EXPECT_EQ(guest("gethostbyname('other.example.com')"), "unknown");
  EXPECT_EQ(far()("'db.example.com' in asked, any('other' in name for name in asked)"),
            "(True, False)");
  EXPECT_EQ(guest("open('/etc/resolv.conf', 'a')"), "EROFS");
  EXPECT_THAT(FinishAndReadLog(guest), IsSupersetOf({"allow dns db", "allow tcp out db:5432",
                                                     "deny dns other.example.com"}));
}

TEST_P(OciNetworkTest, APolicyMustBeTheAdministrators) {
  const Scratch& folder = bundle().folder();
  const auto errors_with = [&](const std::string& name) {
    bundle().Patch(Cat(R"({"annotations": {"io.picket.policy": ")", name, "\"}}"));
    const Outcome outcome = Execute(bundle().Run("true"));
    EXPECT_EQ(outcome.exit_code == 0, outcome.errors.empty()) << outcome;
    return outcome.errors;
  };
  UseOwnFolders();
  for (const char* file : {"a.yaml", "b.yml", "c.json", ".d.yaml", "e/f.yaml", "g.yml", "g.json"}) {
    folder.Write(Cat("policies/", file), R"({"network": {"default": "deny"}})");
  }
  for (const char* name : {"a", "b", "c"}) EXPECT_EQ(errors_with(name), "");
  for (const char* name : {".d", "e/f", "../policies/a", ""}) {
    EXPECT_THAT(errors_with(name), HasSubstr("io.picket.policy")) << name;
  }
  EXPECT_THAT(errors_with("missing"), HasSubstr("no policy 'missing'"));
  EXPECT_THAT(errors_with("g"), HasSubstr("remove one"));
  folder.Write("policies/host.yaml", "network: {allow: ['host.picket.internal:80']}");
  EXPECT_THAT(errors_with("host"), HasSubstr("a container has no host.picket.internal"));

  ASSERT_EQ(chmod(folder.Path("policies/a.yaml").c_str(), 0664), 0);
  ASSERT_EQ(chown(folder.Path("policies/b.yml").c_str(), 1000, 0), 0);
  for (const char* name : {"a", "b"}) EXPECT_THAT(errors_with(name), HasSubstr("others can write"));
  ASSERT_EQ(chmod(folder.Path("policies").c_str(), 0757), 0);
  EXPECT_THAT(errors_with("c"), HasSubstr("others can write"));
}

TEST_P(OciNetworkTest, TheRuntimesOwnPolicyBindsEveryContainer) {
  UseOwnFolders();
  bundle().folder().Write("policies/usual.yaml", "network: {default: deny}");
  bundle().folder().Write("policies/wide.yaml", "network: {default: allow}");
  bundle().AddFlags({"--policy", "usual"});
  bundle().Patch(R"({"annotations": {"io.picket.policy": "wide"}})");
  EXPECT_THAT(Execute(bundle().Run("true")), FailsWith("under the policy 'usual'"));
  bundle().Patch(R"({"annotations": null})");
  Puppet guest(bundle());
  EXPECT_EQ(guest("dial(FAR, 80)"), "EACCES");
  EXPECT_THAT(FinishAndReadLog(guest), Contains("deny tcp out 10.9.0.2:80"));
}

}  // namespace
}  // namespace picket::test

// The `packet` uplink of a container that has its network namespace to itself, with Linux as the
// peer. The container's hook joins it to a far namespace, which may lead on to one beyond.

#include <gmock/gmock.h>

#include <csignal>
#include <optional>

#include "base/strings.h"
#include "tests/support/testbed.h"
#include "tests/support/traffic.h"

namespace picket::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class PacketUplinkTest : public BundleTest {
 protected:
  void SetUp() override {
    BundleTest::SetUp();
    if (IsSkipped()) return;
    far_.emplace();
    const std::string hook = bundle().folder().Write(
        "hook", Cat("pid=$(grep -o '\"pid\":[0-9]*' | cut -d: -f2)\n",
                    "ip link add eth0 netns $pid type veth peer eth0 netns ", far().pid(), "\n",
                    "nsenter -n -t", far().pid(), " sh -c '", RaiseInterface("eth0", 9, 2), "'\n",
                    "nsenter -n -t$pid sh -c '", RaiseInterface("eth0", 9, 1),
                    " && ip route add default via 10.9.0.2 && ip route add ::/0 via fd00:9::2'\n"));
    bundle().Patch(Cat(R"({"linux": {"resources": {"memory": {"limit": 536870912}}},
        "hooks": {"createRuntime": [{"path": "/bin/sh", "args": ["sh", "-e", ")",
                       hook, R"("], "env": ["PATH=)", kSystemPath, "\"]}]}}"));
    bundle().AddFlags({"--log", bundle().folder().Path("log")});
  }

  void TearDown() override {
    near_.reset();
    guest_.reset();
  }

  void Start() {
    GiveTrafficTools(guest_.emplace(bundle()));
    for (Puppet* side : {&far(), &near_.emplace(monitor())}) GiveTrafficTools(*side);
  }

  void Serve(Puppet& side) {
    const std::string folder = &side == &guest() ? "/tmp" : bundle().folder().MakeDirectory("far");
    side.Do(Cat("start_servers('", folder, "')"));
  }

  // A third namespace, at 10.8.0.3 and fd00:8::3, to which the far one routes.
  void RouteTo(Puppet& beyond, int mtu_of_router) {
    GiveTrafficTools(beyond);
    Link(far(), beyond, "eth1");
    far().Do(Cat("sh('", RaiseInterface("eth1", 8, 2),
                 " && sysctl net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1",
                 " && for to in 10.8.0.3 fd00:8::3; do ip route add $to dev eth1 mtu lock ",
                 mtu_of_router, "; done')"));
    beyond.Do(Cat("sh('", RaiseInterface("eth1", 8, 3),
                  " && ip route add default via 10.8.0.2 && ip route add ::/0 via fd00:8::2')"));
  }

  pid_t monitor() { return std::stoi(bundle().State("pid")); }
  Puppet& guest() { return *guest_; }
  // In the container's namespace, but not in the sandbox.
  Puppet& near() { return *near_; }
  Puppet& far() { return *far_; }

 private:
  std::optional<Puppet> far_;
  std::optional<Puppet> guest_;
  std::optional<Puppet> near_;
};

TEST_F(PacketUplinkTest, IsTheDefaultAndTheStateAndLogSaySo) {
  Start();
  EXPECT_EQ(bundle().State("uplink"), "packet");
  EXPECT_EQ(bundle().State("interface"), "eth0");
  EXPECT_THAT(bundle().folder().Read("log"), HasSubstr("uplink: packet, on eth0"));
}

TEST_F(PacketUplinkTest, TheSocketUplinkCanBeChosenAndThenTheKernelHasTheTraffic) {
  bundle().AddFlags({"--uplink", "socket"});
  Start();
  EXPECT_EQ(bundle().State("uplink"), "socket");
  EXPECT_THAT(bundle().folder().Read("log"), HasSubstr("uplink: socket, since --uplink says so"));
  far().Do("s = server(FAR, 80)");
  guest().Do("c = dial(FAR, 80)");
  EXPECT_THAT(near()("sh('ss -Htan')"), HasSubstr("10.9.0.2:80"));
  EXPECT_NE(near()("kernel_traffic()"), "0");
}

TEST_F(PacketUplinkTest, APodKeepsTheSocketUplink) {
  bundle().Patch(R"({"annotations": {"io.kubernetes.cri.sandbox-id": "pod"}})");
  Start();
  EXPECT_EQ(bundle().State("uplink"), "socket");
  EXPECT_THAT(bundle().folder().Read("log"), HasSubstr("the network namespace is shared"));
}

TEST_F(PacketUplinkTest, WithoutAnInterfaceItIsAnErrorOnlyIfItWasAskedFor) {
  bundle().Patch(R"({"hooks": null})");
  EXPECT_THAT(Execute(bundle().Run("true")), Succeeds());
  EXPECT_THAT(bundle().folder().Read("log"), HasSubstr("uplink: socket, since no Ethernet"));
  bundle().AddFlags({"--uplink", "packet"});
  EXPECT_THAT(Execute(bundle().Run("true")), FailsWith("--uplink packet: no Ethernet interface"));
  EXPECT_THAT(Execute(bundle().Oci({"--uplink", "frames", "list"})),
              FailsWith("expected socket, packet or"));
}

TEST_F(PacketUplinkTest, RealProgramsWorkBothWaysAndTheKernelSeesNoneOfIt) {
  Start();
  for (Puppet* side : {&guest(), &far()}) Serve(*side);
  for (const auto& [client, host] : {std::pair(&guest(), "FAR"), std::pair(&guest(), "FAR6"),
                                     std::pair(&far(), "POD"), std::pair(&far(), "POD6")}) {
    for (const char* tool : {"curl", "iperf3", "wrk", "ping"}) {
      EXPECT_EQ((*client)(Cat(tool, "(", host, ")")), "True") << tool << " to " << host;
    }
  }
  guest().Do("held = dial(FAR, 80)");
  far().Do("held = dial(POD6, 80)");
  EXPECT_EQ(near()("sh('ss -Htan')"), "");
  EXPECT_EQ(near()("kernel_traffic()"), "0");
}

TEST_F(PacketUplinkTest, TsharkFindsNoFaultInWhatItSends) {
  Start();
  // Then a capture has the segments and checksums that a wire would.
  for (Puppet* side : {&near(), &far()}) side->Do("no_offload('eth0')");
  far().Do(Cat("capture = Capture('", bundle().folder().Path("capture"), "')"));
  Serve(far());
  far().Do("lose_arriving(5)");
  Serve(guest());
  guest().Do("u = udp('::', 5000)");
  for (const auto& [there, here] : {std::pair("FAR", "POD"), std::pair("FAR6", "POD6")}) {
    EXPECT_EQ(guest()(Cat("curl(", there, "), ping(", there, ")")), "(True, True)");
    EXPECT_EQ(far()(Cat("curl(", here, "), ping(", here, ")")), "(True, True)");
    EXPECT_EQ(guest()(Cat("dial(", there, ", 81)")), "ECONNREFUSED");
    guest().Do(Cat("dial(", there, ", 5000, SOCK_DGRAM).send(bytes(5000))"));
  }
  far().Do(Cat("capture.stop('", near()("mac_of('eth0')"), "')"));
  EXPECT_EQ(far()("capture.lacks('arp', 'icmp', 'icmpv6.type == 135', 'ip.flags.mf == 1', "
                  "'ipv6.fraghdr', 'udp', 'tcp.flags.syn == 1', 'tcp.checksum.status == 1')"),
            "[]");
  EXPECT_EQ(far()("capture.faults()"), "");
}

TEST_F(PacketUplinkTest, AGigabyteArrivesIntactUnderLoss) {
  Start();
  Puppet beyond;
  RouteTo(beyond, 1500);
  // So that it is single segments that are lost.
  near().Do("no_offload('eth0')");
  beyond.Do("no_offload('eth1'); s = server('::', 80)");
  far().Do("lose_forwarded(2)");
  guest().Do("c = dial('10.8.0.3', 80)");
  // Each side sends and receives at once.
  beyond.Do("exchange = Exchange(s.accept()[0], 1, 10**9)");
  guest().Do("exchange = Exchange(c, 2, 10**9)");
  EXPECT_EQ(guest()("exchange.received(1)"), "1000000000");
  EXPECT_EQ(beyond("exchange.received(2)"), "1000000000");
  EXPECT_EQ(far()("lost() > 20000"), "True");
  EXPECT_EQ(near()("kernel_traffic()"), "0");
}

TEST_F(PacketUplinkTest, FindsThePathsMtuAndHearsOfWhatCannotBeReached) {
  Start();
  Puppet beyond;
  RouteTo(beyond, 1300);
  beyond.Do("s, u = server('::', 80), udp('::', 5000)");
  far().Do("sh('ip route add prohibit fd00:7::/64; ip route add unreachable 10.7.0.0/24')");
  for (const char* host : {"'10.8.0.3'", "'fd00:8::3'"}) {
    guest().Do(Cat("c = dial(", host, ", 80); c.sendall(bytes(50000)); c.close()"));
    EXPECT_EQ(beyond("len(s.accept()[0].makefile('rb').read())"), "50000") << host;
    guest().Do(Cat("dial(", host, ", 5000, SOCK_DGRAM).send(bytes(9000))"));
    EXPECT_EQ(beyond("len(u.recv(65536))"), "9000") << host;
  }
  EXPECT_EQ(guest()("dial('10.7.0.1', 80)"), "EHOSTUNREACH");
  EXPECT_EQ(guest()("dial('fd00:7::1', 80)"), "EACCES");
  EXPECT_EQ(guest()("dial('10.9.0.77', 80)"), "EHOSTUNREACH");  // Nobody answers its ARP.
}

TEST_F(PacketUplinkTest, OthersInTheNamespaceKeepTheirOwnTraffic) {
  Start();
  guest().Do("s = server('', 80)");
  EXPECT_EQ(near()("server('', 80)"), "EADDRINUSE");
  near().Do("own = server('', 81)");
  far().Do("s = server(FAR, 80); c = dial(POD, 81); c.send(b'in')");
  EXPECT_EQ(near()("own.accept()[0].recv(9), dial(FAR, 80).send(b'out')"), "(b'in', 3)");
  EXPECT_EQ(far()("s.accept()[0].recv(9)"), "b'out'");
  for (const char* host : {"LO", "POD"}) {
    near().Do(Cat("c = dial(", host, ", 80); c.send(b'near')"));
    EXPECT_EQ(guest()("s.accept()[0].recv(9)"), "b'near'");
  }
}

TEST_F(PacketUplinkTest, AKilledContainerLeavesTheInterfaceWorking) {
  Start();
  guest().Do("s = server('', 80)");
  ASSERT_EQ(kill(monitor(), SIGKILL), 0);
  EXPECT_EQ(guest().Finish().exit_code, 128 + SIGKILL);
  near().Do("s = server('', 80)");
  EXPECT_EQ(far()("dial(POD, 80).close(), ping(POD)"), "(None, True)");
}

// docs/uplink.md states the bound.
TEST_F(PacketUplinkTest, FloodsOfSynsAndFragmentsCostLittleAndShutNobodyOut) {
  Start();
  Serve(guest());
  const std::string memory = Cat("gate_memory(", monitor(), ")");
  near().Do("before = " + memory);
  far().Do(Cat("flood('", near()("mac_of('eth0')"), "', 60000)"));
  EXPECT_EQ(far()("curl(POD)"), "True");
  const int grown = std::stoi(near()(memory + " - before"));
  EXPECT_THAT(grown, AllOf(testing::Gt(4 << 20), testing::Lt(16 << 20)));
  EXPECT_THAT(near()("sh('ss -Htan')"), Not(HasSubstr("SYN")));
}

}  // namespace
}  // namespace picket::test

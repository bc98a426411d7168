#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>

#include <random>

#include "netstack/info/ioctls.h"
#include "netstack/info/netlink.h"
#include "netstack/info/netlink_message.h"
#include "netstack/info/proc_net.h"

namespace picket::netstack::info {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr uint32_t kPort = 77;
constexpr uint32_t kSequence = 5;

std::string Framed(const Message& message, uint16_t flags) {
  const nlmsghdr header{static_cast<uint32_t>(sizeof(nlmsghdr) + message.payload().size()),
                        message.type(), static_cast<uint16_t>(NLM_F_REQUEST | flags), kSequence, 0};
  return std::string(BytesOf(header)) + message.payload();
}

std::string Text(int family, const std::optional<std::string_view>& bytes) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return bytes ? inet_ntop(family, bytes->data(), text.data(), text.size()) : "-";
}

// A reply in a few words.
std::string Summary(int protocol, const Request& reply) {
  if (protocol == NETLINK_SOCK_DIAG && reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY) {
    return std::to_string(reply.payload[0] == AF_UNIX
                              ? Read<unix_diag_msg>(reply.payload)->udiag_ino
                              : Read<inet_diag_msg>(reply.payload)->idiag_inode);
  }
  switch (reply.header.nlmsg_type) {
    case NLMSG_DONE:
      return "done";
    case NLMSG_ERROR:
      return *Read<int>(reply.payload) == 0 ? "ack" : strerrorname_np(-*Read<int>(reply.payload));
    case RTM_NEWLINK:
      return reply.Attribute(sizeof(ifinfomsg), IFLA_IFNAME).value_or("-").data();
    case RTM_NEWADDR:
      return Text(reply.payload[0], reply.Attribute(sizeof(ifaddrmsg), IFA_ADDRESS));
    case RTM_NEWROUTE:
      return Text(reply.payload[0], reply.Attribute(sizeof(rtmsg), RTA_DST)) + " via " +
             Text(reply.payload[0], reply.Attribute(sizeof(rtmsg), RTA_GATEWAY));
    default:
      return "unknown";
  }
}

class NetworkInfoTest : public testing::Test {
 protected:
  std::vector<std::string> Send(int protocol, const std::string& datagram) const {
    std::vector<std::string> summaries;
    for (const std::string& bytes :
         AnswerNetlink(protocol, datagram, kPort, network, [&] { return sockets; })) {
      EXPECT_LE(bytes.size(), kMaxNetlinkDatagram);
      for (std::string_view rest = bytes; !rest.empty();) {
        const nlmsghdr header = *Read<nlmsghdr>(rest);
        EXPECT_EQ(header.nlmsg_pid, kPort);
        summaries.push_back(Summary(
            protocol, {header, rest.substr(sizeof header, header.nlmsg_len - sizeof header)}));
        rest = rest.substr(header.nlmsg_len);
      }
    }
    return summaries;
  }

  std::vector<std::string> Ask(const Message& message, uint16_t flags = 0) const {
    return Send(NETLINK_ROUTE, Framed(message, flags));
  }
  std::vector<std::string> Dump(uint16_t type, uint8_t family = AF_UNSPEC) const {
    return Ask(Message(type, family), NLM_F_DUMP);
  }
  std::vector<std::string> RouteTo(const Address& address) const {
    Message message(RTM_GETROUTE, rtmsg{.rtm_family = static_cast<uint8_t>(address.family)});
    message.AddAddress(RTA_DST, address);
    return Ask(message);
  }
  std::vector<std::string> Diagnose(const auto& query, uint16_t flags = NLM_F_DUMP) const {
    return Send(NETLINK_SOCK_DIAG, Framed(Message(SOCK_DIAG_BY_FAMILY, query), flags));
  }

  Result<ifreq> Ioctl(uint32_t request, const std::string& name) const {
    ifreq argument{};
    name.copy(argument.ifr_name, IFNAMSIZ);
    return AnswerInterfaceIoctl(network, request, argument);
  }

  std::string ProcNet(std::string_view name) const {
    return std::ranges::find(ProcNetFiles(), name, &ProcNetFile::name)->text(network, [&] {
      return sockets;
    });
  }

  Network network = SandboxNetwork(true);
  std::vector<SocketInfo> sockets = {
      {.state = SocketState::kListen, .inode = 1, .uid = 9, .send_queue = 5, .local = {{}, 80}},
      {.state = SocketState::kEstablished,
       .inode = 2,
       .receive_queue = 16,
       .local = {kLoopback4, 80},
       .remote = {kLoopback4, 40000}},
      {.inode = 3, .local = {{}, 81}},
      {.family = AF_INET6, .type = SOCK_DGRAM, .inode = 4, .local = {kLoopback6, 53}},
      {.family = AF_INET6, .type = SOCK_DGRAM, .inode = 5},
      {.family = AF_UNIX, .state = SocketState::kListen, .inode = 6, .path = "\0bus"s},
      {.family = AF_UNIX, .state = SocketState::kEstablished, .inode = 7, .peer_inode = 8},
  };
};

TEST_F(NetworkInfoTest, WithoutAGateThereIsOnlyLoopback) {
  network = SandboxNetwork(false);
  EXPECT_THAT(Dump(RTM_GETLINK), ElementsAre("lo", "done"));
  EXPECT_THAT(Dump(RTM_GETADDR), ElementsAre("127.0.0.1", "::1", "done"));
  EXPECT_THAT(RouteTo({AF_INET, {127, 1, 2, 3}}), ElementsAre("127.1.2.3 via -"));
  EXPECT_THAT(RouteTo({AF_INET, {192, 0, 2, 1}}), ElementsAre("ENETUNREACH"));
}

TEST_F(NetworkInfoTest, AGateAddsAnInterfaceAndDefaultRoutes) {
  EXPECT_THAT(Dump(RTM_GETLINK), ElementsAre("lo", "eth0", "done"));
  EXPECT_THAT(Dump(RTM_GETADDR, AF_INET6), ElementsAre("::1", "fd70:6963:6b65::15", "done"));
  EXPECT_THAT(Dump(RTM_GETROUTE, AF_INET),
              ElementsAre("- via 10.0.2.2", "10.0.2.0 via -", "127.0.0.0 via -", "10.0.2.15 via -",
                          "done"));
  EXPECT_THAT(RouteTo({AF_INET, {192, 0, 2, 1}}), ElementsAre("192.0.2.1 via 10.0.2.2"));
  EXPECT_THAT(RouteTo(kGateway4), ElementsAre("10.0.2.2 via -"));
  EXPECT_THAT(Dump(RTM_GETNEIGH), ElementsAre("done"));
}

TEST_F(NetworkInfoTest, FindsOneLinkByIndexOrName) {
  EXPECT_THAT(Ask({RTM_GETLINK, ifinfomsg{.ifi_index = 2}}, NLM_F_ACK), ElementsAre("eth0", "ack"));
  EXPECT_THAT(Ask({RTM_GETLINK, ifinfomsg{.ifi_index = 3}}), ElementsAre("ENODEV"));
  Message by_name(RTM_GETLINK, ifinfomsg{});
  EXPECT_THAT(Ask(by_name), ElementsAre("EINVAL"));
  by_name.AddText(IFLA_IFNAME, "lo");
  EXPECT_THAT(Ask(by_name), ElementsAre("lo"));
}

TEST_F(NetworkInfoTest, RefusesChanges) {
  for (const uint16_t type : {RTM_NEWLINK, RTM_SETLINK, RTM_DELADDR, RTM_NEWROUTE}) {
    Message change(type, ifinfomsg{.ifi_index = 1});
    EXPECT_THAT(Ask(change, NLM_F_EXCL), ElementsAre("EPERM"));
    change.Append(std::string(8000, 'x'));
    EXPECT_THAT(Ask(change), ElementsAre("EPERM"));
  }
  EXPECT_TRUE(Ioctl(SIOCSIFMTU, "lo").Is(EPERM));
}

TEST_F(NetworkInfoTest, BoundsTheWorkOfOneDatagram) {
  const std::string dump = Framed({RTM_GETLINK, ifinfomsg{}}, NLM_F_DUMP);
  EXPECT_THAT(Send(NETLINK_ROUTE, dump + dump), ElementsAre("lo", "eth0", "done", "EBUSY"));
  std::string gets;
  for (int i = 0; i < 100; ++i) gets += Framed({RTM_GETLINK, ifinfomsg{.ifi_index = 1}}, 0);
  EXPECT_EQ(Send(NETLINK_ROUTE, gets).size(), kMaxNetlinkRequests);
  EXPECT_THAT(Send(NETLINK_ROUTE, dump.substr(0, dump.size() - 1)), IsEmpty());
}

TEST_F(NetworkInfoTest, DamagedRequestsGetWellFormedReplies) {
  Message route(RTM_GETROUTE, rtmsg{.rtm_family = AF_INET});
  route.AddAddress(RTA_DST, kGateway4);
  const Message diag(SOCK_DIAG_BY_FAMILY, inet_diag_req_v2{AF_INET, IPPROTO_TCP, 0, 0, ~0U});
  std::mt19937 random(1);
  size_t replies = 0;
  for (int round = 0; round < 10000; ++round) {
    std::string bytes = round % 2 == 0 ? Framed(route, 0) : Framed(diag, NLM_F_DUMP);
    for (int i = 0; i < 3; ++i) bytes[random() % bytes.size()] = static_cast<char>(random());
    replies += Send(round % 2 == 0 ? NETLINK_ROUTE : NETLINK_SOCK_DIAG, bytes).size();
  }
  EXPECT_GT(replies, 5000);
}

TEST_F(NetworkInfoTest, ListsIpSocketsByProtocolAndState) {
  inet_diag_req_v2 query{AF_INET, IPPROTO_TCP, 0, 0, ~0U};
  EXPECT_THAT(Diagnose(query), ElementsAre("1", "2", "done"));
  query.idiag_states = 1U << static_cast<int>(SocketState::kListen);
  EXPECT_THAT(Diagnose(query), ElementsAre("1", "done"));
  EXPECT_THAT(Diagnose(query, 0), ElementsAre("ENOENT"));
  query.id.idiag_sport = htons(80);
  EXPECT_THAT(Diagnose(query, 0), ElementsAre("1"));
  EXPECT_THAT(Diagnose(inet_diag_req_v2{AF_INET6, IPPROTO_UDP, 0, 0, ~0U}),
              ElementsAre("4", "done"));
}

TEST_F(NetworkInfoTest, ListsUnixSockets) {
  EXPECT_THAT(Diagnose(unix_diag_req{AF_UNIX, 0, 0, ~0U, 0, ~0U}), ElementsAre("6", "7", "done"));
  EXPECT_THAT(Diagnose(unix_diag_req{.sdiag_family = AF_UNIX, .udiag_ino = 7}, 0),
              ElementsAre("7"));
  sockets.resize(5000, sockets.back());
  EXPECT_EQ(Diagnose(unix_diag_req{AF_UNIX, 0, 0, ~0U}).size(), 5000 - 5 + 1);
}

TEST_F(NetworkInfoTest, AnswersInterfaceIoctls) {
  EXPECT_EQ(Ioctl(SIOCGIFINDEX, "eth0")->ifr_ifindex, 2);
  EXPECT_EQ(Ioctl(SIOCGIFFLAGS, "lo")->ifr_flags, IFF_UP | IFF_LOOPBACK | IFF_RUNNING);
  EXPECT_EQ(Ioctl(SIOCGIFMTU, "lo")->ifr_mtu, 65536);
  EXPECT_EQ(std::string(Ioctl(SIOCGIFNETMASK, "eth0")->ifr_addr.sa_data + 2, 4), "\xff\xff\xff\0"s);
  EXPECT_TRUE(Ioctl(SIOCGIFADDR, std::string(IFNAMSIZ, 'x')).Is(ENODEV));
  ifreq by_index{};
  by_index.ifr_ifindex = 1;
  EXPECT_STREQ(AnswerInterfaceIoctl(network, SIOCGIFNAME, by_index)->ifr_name, "lo");
  const std::vector<ifreq> entries = InterfaceConfiguration(network);
  ASSERT_EQ(entries.size(), 2);
  EXPECT_EQ(std::string(entries[1].ifr_addr.sa_data + 2, 4), "\x0a\0\2\x0f"s);
}

TEST_F(NetworkInfoTest, WritesProcNetAsLinuxDoes) {
  EXPECT_EQ(ProcNet("tcp").size(), 3 * 150);
  EXPECT_THAT(ProcNet("tcp"), HasSubstr("\n   0: 00000000:0050 00000000:0000 0A 00000000:00000000 "
                                        "00:00000000 00000000     9        0 1 "));
  EXPECT_THAT(ProcNet("tcp"), HasSubstr("1: 0100007F:0050 0100007F:9C40 01 00000000:00000010"));
  EXPECT_THAT(ProcNet("udp6"), HasSubstr("0: 00000000000000000000000001000000:0035 "));
  EXPECT_THAT(ProcNet("unix"), HasSubstr(" 00010000 0001 01     6 @bus\n"));
  EXPECT_THAT(ProcNet("if_inet6"),
              HasSubstr("00000000000000000000000000000001 01 80 10 80       lo\n"));
  EXPECT_THAT(ProcNet("route"), HasSubstr("\neth0\t00000000\t0202000A\t0003\t0\t0\t0\t00000000\t"));
  EXPECT_THAT(ProcNet("sockstat"), HasSubstr("sockets: used 7\nTCP: inuse 2 "));
  EXPECT_EQ(ProcNet("snmp"), "Tcp: CurrEstab\nTcp: 1\n");
}

}  // namespace
}  // namespace picket::netstack::info

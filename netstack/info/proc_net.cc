#include "netstack/info/proc_net.h"

#include <net/route.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "base/strings.h"

namespace picket::netstack::info {
namespace {

// Where Linux prints a kernel address, an unprivileged reader sees this.
constexpr const char* kHiddenPointer = "0000000000000000";

// Some tables have lines of one length, and some readers count on it.
std::string Line(std::string text, size_t width) {
  text.resize(std::max(text.size(), width), ' ');
  return text + '\n';
}

// As 32-bit words in the machine's byte order.
std::string HexWords(const Address& address, int family) {
  std::string text;
  for (size_t at = 0; at < Address{family}.size(); at += sizeof(uint32_t)) {
    uint32_t word = 0;
    std::memcpy(&word, &address.bytes.at(at), sizeof word);
    absl::StrAppendFormat(&text, "%08X", word);
  }
  return text;
}

std::string HexBytes(const Address& address) {
  return absl::BytesToHexString(std::string(address.bytes.begin(), address.bytes.end()));
}

std::string IpHeading(int family, int type) {
  const char* addresses = family == AF_INET ? "local_address rem_address   "
                                            : "local_address                         "
                                              "remote_address                        ";
  return Cat(family == AF_INET && type == SOCK_DGRAM ? " " : "", "  sl  ", addresses,
             "st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode",
             type == SOCK_STREAM ? "" : " ref pointer drops");
}

std::string IpRow(int number, const SocketInfo& socket) {
  const bool tcp = socket.type == SOCK_STREAM;
  return absl::StrFormat(
      "%*d: %s:%04X %s:%04X %02X %08X:%08X 00:00000000 00000000 %5u        0 %u 1 %s %s",
      tcp ? 4 : 5, number, HexWords(socket.local.address, socket.family), socket.local.port,
      HexWords(socket.remote.address, socket.family), socket.remote.port,
      static_cast<unsigned>(socket.state),
      socket.state == SocketState::kListen ? 0 : socket.send_queue, socket.receive_queue,
      socket.uid, socket.inode, kHiddenPointer, tcp ? "100 0 0 10 0" : "0");
}

template <int kFamily, int kType>
std::string IpTable(const Network& /*network*/, const SocketLister& sockets) {
  const size_t width = kFamily == AF_INET6 ? 0 : (kType == SOCK_STREAM ? 149 : 127);
  std::string text = Line(IpHeading(kFamily, kType), width);
  int number = 0;
  for (const SocketInfo& socket : sockets()) {
    if (socket.IsListedAs(kFamily, kType)) text += Line(IpRow(number++, socket), width);
  }
  return text;
}

std::string UnixTable(const Network& /*network*/, const SocketLister& sockets) {
  constexpr unsigned kAccepts = 1U << 16;
  constexpr unsigned kUnconnected = 1;
  constexpr unsigned kConnected = 3;
  std::string text = "Num       RefCount Protocol Flags    Type St Inode Path\n";
  for (const SocketInfo& socket : sockets()) {
    if (socket.family != AF_UNIX) continue;
    std::string path = socket.path;
    std::ranges::replace(path, '\0', '@');
    absl::StrAppendFormat(&text, "%s: 00000002 00000000 %08X %04X %02X %5u%s%s\n", kHiddenPointer,
                          socket.state == SocketState::kListen ? kAccepts : 0, socket.type,
                          socket.state == SocketState::kEstablished ? kConnected : kUnconnected,
                          socket.inode, path.empty() ? "" : " ", path);
  }
  return text;
}

std::string NetlinkTable(const Network& /*network*/, const SocketLister& sockets) {
  std::string text =
      "sk               Eth Pid        Groups   Rmem     Wmem     Dump  Locks    Drops    Inode\n";
  for (const SocketInfo& socket : sockets()) {
    if (socket.family != AF_NETLINK) continue;
    absl::StrAppendFormat(&text, "%s %-3d %-10u %08x %-8u 0        0     2        0        %-8u\n",
                          kHiddenPointer, socket.protocol, socket.port_id, socket.groups,
                          socket.receive_queue, socket.inode);
  }
  return text;
}

std::string PacketTable(const Network& /*network*/, const SocketLister& /*sockets*/) {
  return "sk               RefCnt Type Proto  Iface R Rmem   User   Inode\n";
}

size_t CountListed(const std::vector<SocketInfo>& all, int family, int type) {
  return std::ranges::count_if(
      all, [&](const SocketInfo& socket) { return socket.IsListedAs(family, type); });
}

std::string Totals(const Network& /*network*/, const SocketLister& sockets) {
  const std::vector<SocketInfo> all = sockets();
  const size_t tcp = CountListed(all, AF_INET, SOCK_STREAM);
  return Cat("sockets: used ", all.size(), "\nTCP: inuse ", tcp, " orphan 0 tw 0 alloc ",
             tcp + CountListed(all, AF_INET6, SOCK_STREAM), " mem 0\nUDP: inuse ",
             CountListed(all, AF_INET, SOCK_DGRAM),
             " mem 0\nUDPLITE: inuse 0\nRAW: inuse 0\nFRAG: inuse 0 memory 0\n");
}

std::string Totals6(const Network& /*network*/, const SocketLister& sockets) {
  const std::vector<SocketInfo> all = sockets();
  return Cat("TCP6: inuse ", CountListed(all, AF_INET6, SOCK_STREAM), "\nUDP6: inuse ",
             CountListed(all, AF_INET6, SOCK_DGRAM),
             "\nUDPLITE6: inuse 0\nRAW6: inuse 0\nFRAG6: inuse 0 memory 0\n");
}

// Readers find a counter by its name. This is the only one that is known.
std::string Counters(const Network& /*network*/, const SocketLister& sockets) {
  const auto established = std::ranges::count_if(sockets(), [](const SocketInfo& socket) {
    return socket.family != AF_UNIX && socket.type == SOCK_STREAM &&
           socket.state == SocketState::kEstablished;
  });
  return Cat("Tcp: CurrEstab\nTcp: ", established, "\n");
}

std::string Addresses6(const Network& network, const SocketLister& /*sockets*/) {
  constexpr unsigned kHostScope = 0x10;
  constexpr unsigned kLinkScope = 0x20;
  std::string text;
  for (const Interface& interface : network.interfaces) {
    for (const Prefix& own : interface.addresses) {
      if (own.address.family != AF_INET6) continue;
      const unsigned scope = own.address.IsLinkLocal() ? kLinkScope : 0;
      absl::StrAppendFormat(&text, "%s %02x %02x %02x 80 %8s\n", HexBytes(own.address),
                            interface.index, own.length,
                            own.address == kLoopback6 ? kHostScope : scope, interface.name);
    }
  }
  return text;
}

// Traffic goes from socket to socket without passing the sentry, so the counters stay at zero.
std::string Devices(const Network& network, const SocketLister& /*sockets*/) {
  std::string text =
      "Inter-|   Receive                                                |  Transmit\n"
      " face |bytes    packets errs drop fifo frame compressed multicast|"
      "bytes    packets errs drop fifo colls carrier compressed\n";
  for (const Interface& interface : network.interfaces) {
    absl::StrAppendFormat(&text, "%6s:", interface.name);
    for (const int width : {7, 7, 4, 4, 4, 5, 10, 9, 8, 7, 4, 4, 4, 5, 7, 10}) {
      absl::StrAppendFormat(&text, " %*d", width, 0);
    }
    text += '\n';
  }
  return text;
}

unsigned FlagsOf(const Route& route) {
  return route.gateway.IsUnspecified() ? RTF_UP : RTF_UP | RTF_GATEWAY;
}

std::string Routes(const Network& network, const SocketLister& /*sockets*/) {
  constexpr size_t kWidth = 127;
  std::string text =
      Line("Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT",
           kWidth);
  for (const Route& route : network.routes) {
    if (route.source.family != AF_INET || route.table != kMainTable) continue;
    text += Line(absl::StrFormat("%s\t%s\t%s\t%04X\t0\t0\t%u\t%s\t0\t0\t0",
                                 network.FindByIndex(route.interface)->name,
                                 HexWords(route.destination.address, AF_INET),
                                 HexWords(route.gateway, AF_INET), FlagsOf(route), route.metric,
                                 HexWords(route.destination.Mask(), AF_INET)),
                 kWidth);
  }
  return text;
}

std::string Routes6(const Network& network, const SocketLister& /*sockets*/) {
  std::string text;
  for (const Route& route : network.routes) {
    if (route.source.family != AF_INET6) continue;
    absl::StrAppendFormat(&text, "%s %02x %s 00 %s %08x 00000001 00000000 %08x %8s\n",
                          HexBytes(route.destination.address), route.destination.length,
                          HexBytes({}), HexBytes(route.gateway), route.metric, FlagsOf(route),
                          network.FindByIndex(route.interface)->name);
  }
  return text;
}

constexpr auto kFiles = std::to_array<ProcNetFile>({
    {"dev", Devices},
    {"if_inet6", Addresses6},
    {"ipv6_route", Routes6},
    {"netlink", NetlinkTable},
    {"packet", PacketTable},
    {"raw", IpTable<AF_INET, SOCK_RAW>},
    {"raw6", IpTable<AF_INET6, SOCK_RAW>},
    {"route", Routes},
    {"sockstat", Totals},
    {"sockstat6", Totals6},
    {"snmp", Counters},
    {"tcp", IpTable<AF_INET, SOCK_STREAM>},
    {"tcp6", IpTable<AF_INET6, SOCK_STREAM>},
    {"udp", IpTable<AF_INET, SOCK_DGRAM>},
    {"udp6", IpTable<AF_INET6, SOCK_DGRAM>},
    {"unix", UnixTable},
});

}  // namespace

std::span<const ProcNetFile> ProcNetFiles() { return kFiles; }

std::vector<std::pair<std::string, std::string>> NetSettings() {
  return {
      {"core/somaxconn", Cat(kMaxBacklog, "\n")},
      {"ipv4/ip_forward", "0\n"},
      {"ipv4/ip_local_port_range", Cat(kFirstEphemeralPort, "\t", kLastEphemeralPort, "\n")},
      {"ipv6/bindv6only", "0\n"},
      {"ipv6/conf/all/disable_ipv6", "0\n"},
  };
}

}  // namespace picket::netstack::info

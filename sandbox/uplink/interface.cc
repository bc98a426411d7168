#include "sandbox/uplink/interface.h"

#include <ifaddrs.h>
#include <linux/if_ether.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <netpacket/packet.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <map>
#include <memory>
#include <set>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/strings.h"
#include "sandbox/uplink/bpf.h"
#include "sandbox/uplink/classifier.h"
#include "wire/uplink.h"

namespace picket::sandbox {
namespace {

constexpr int kLoopbackIndex = 1;
constexpr uint32_t kDoorbellSize = 4096;
// Two of the largest windows, so that the frames of a fast peer can wait for the gate's turn.
constexpr int kFrameBuffer = 8 << 20;

// An abstract name belongs to the network namespace, and is given up however we end.
Result<OwnedFd> LockInterface(int index) {
  OwnedFd lock = TRY(Own(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)));
  sockaddr_un address{AF_UNIX};
  const size_t size = Cat("picket-uplink-", index).copy(&address.sun_path[1], IFNAMSIZ * 2);
  TRY(Succeeded(bind(lock.get(), reinterpret_cast<const sockaddr*>(&address),
                     offsetof(sockaddr_un, sun_path) + 1 + size)));
  return lock;
}

Result<OwnedFd> OpenFrames(int index, int port_table) {
  // It gets nothing until it is bound, and by then it has its filter.
  OwnedFd frames = TRY(Own(socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)));
  const OwnedFd classifier = TRY(LoadSocketClassifier(port_table));
  for (const auto& [level, option, value] :
       std::initializer_list<std::array<int, 3>>{{SOL_SOCKET, SO_ATTACH_BPF, classifier.get()},
                                                 {SOL_SOCKET, SO_LOCK_FILTER, 1},
                                                 {SOL_SOCKET, SO_RCVBUFFORCE, kFrameBuffer},
                                                 {SOL_SOCKET, SO_SNDBUFFORCE, kFrameBuffer},
                                                 {SOL_PACKET, PACKET_VNET_HDR, 1},
                                                 {SOL_PACKET, PACKET_IGNORE_OUTGOING, 1}}) {
    TRY(Succeeded(setsockopt(frames.get(), level, option, &value, sizeof value)));
  }
  // Only a socket for all protocols gets a frame before traffic control does.
  const sockaddr_ll address{AF_PACKET, htons(ETH_P_ALL), index};
  TRY(Succeeded(bind(frames.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address)));
  return frames;
}

Result<TakenInterface> TakeByIndex(int index, bool alone) {
  TakenInterface taken{TRY(LockInterface(index))};
  taken.port_table = TRY(MakeBpfMap(BPF_MAP_TYPE_ARRAY, wire::kPortTableSize, 1, BPF_F_MMAPABLE));
  const int table = taken.port_table.get();
  taken.filters.push_back(
      TRY(IngressFilter::Attach(index, TRY(LoadIngressClassifier(table)).get())));
  if (alone) {
    taken.doorbell = TRY(MakeBpfMap(BPF_MAP_TYPE_RINGBUF, 0, kDoorbellSize));
    const OwnedFd ringer = TRY(LoadDoorbellClassifier(table, taken.doorbell.get()));
    taken.filters.push_back(TRY(IngressFilter::Attach(kLoopbackIndex, ringer.get())));
  }
  taken.frames = TRY(OpenFrames(index, table));
  return taken;
}

}  // namespace

absl::StatusOr<EthernetInterface> EthernetInterface::Find(const std::string& name) {
  ifaddrs* first = nullptr;
  TRY_STATUS(Explain(Succeeded(getifaddrs(&first)), "cannot list the interfaces"));
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> list(first, freeifaddrs);
  std::map<std::string, int> usable;
  std::set<std::string> addressed;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || (entry->ifa_flags & (IFF_UP | IFF_NOARP)) != IFF_UP) continue;
    const auto* link = reinterpret_cast<const sockaddr_ll*>(entry->ifa_addr);
    if (link->sll_family != AF_PACKET) {
      addressed.insert(entry->ifa_name);
    } else if (link->sll_hatype == ARPHRD_ETHER) {
      usable[entry->ifa_name] = link->sll_ifindex;
    }
  }
  std::vector<std::string> fitting;
  for (const auto& [candidate, index] : usable) {
    if (name.empty() ? addressed.contains(candidate) : candidate == name) {
      fitting.push_back(candidate);
    }
  }
  if (fitting.size() == 1) return EthernetInterface{fitting[0], usable[fitting[0]]};
  if (!name.empty()) {
    return absl::NotFoundError(Cat("no Ethernet interface named ", name, " is up"));
  }
  if (fitting.empty()) return absl::NotFoundError("no Ethernet interface is up with an address");
  return absl::FailedPreconditionError(Cat("there are several Ethernet interfaces (",
                                           absl::StrJoin(fitting, ", "),
                                           "), and packet:INTERFACE names none"));
}

absl::StatusOr<TakenInterface> TakenInterface::Take(const EthernetInterface& interface,
                                                    bool alone) {
  Result<TakenInterface> taken = TakeByIndex(interface.index, alone);
  if (taken.Is(EADDRINUSE)) {
    return absl::UnavailableError(Cat("another sandbox has ", interface.name));
  }
  if (taken.Is(EPERM)) {
    return absl::PermissionDeniedError(Cat("only the host's root can take ", interface.name));
  }
  return Explain(std::move(taken), Cat("cannot attach a classifier to ", interface.name));
}

}  // namespace picket::sandbox

#include "netstack/info/ioctls.h"

#include <netinet/in.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace picket::netstack::info {
namespace {

constexpr auto kQueries = std::to_array<uint32_t>(
    {SIOCGIFNAME, SIOCGIFINDEX, SIOCGIFFLAGS, SIOCGIFMETRIC, SIOCGIFMTU, SIOCGIFHWADDR, SIOCGIFMAP,
     SIOCGIFTXQLEN, SIOCGIFADDR, SIOCGIFDSTADDR, SIOCGIFBRDADDR, SIOCGIFNETMASK});

constexpr auto kChanges = std::to_array<uint32_t>(
    {SIOCSIFNAME, SIOCSIFFLAGS, SIOCSIFMETRIC, SIOCSIFMTU, SIOCSIFHWADDR, SIOCSIFMAP, SIOCSIFTXQLEN,
     SIOCSIFADDR, SIOCSIFDSTADDR, SIOCSIFBRDADDR, SIOCSIFNETMASK, SIOCADDMULTI, SIOCDELMULTI});

bool IsChange(uint32_t request) { return std::ranges::count(kChanges, request) != 0; }

void SetName(ifreq& entry, const std::string& name) {
  std::memset(entry.ifr_name, 0, IFNAMSIZ);
  name.copy(entry.ifr_name, IFNAMSIZ - 1);
}

void SetAddress(ifreq& entry, const Address& address) {
  sockaddr_in socket_address{.sin_family = AF_INET};
  std::memcpy(&socket_address.sin_addr, address.bytes.data(), sizeof socket_address.sin_addr);
  std::memcpy(&entry.ifr_addr, &socket_address, sizeof socket_address);
}

Result<Address> AddressAskedFor(const Interface& interface, uint32_t request) {
  for (const Prefix& own : interface.addresses) {
    if (own.address.family != AF_INET) continue;
    if (request == SIOCGIFNETMASK) return own.Mask();
    return request == SIOCGIFBRDADDR ? interface.Broadcast(own) : own.address;
  }
  return Errno{EADDRNOTAVAIL};
}

Result<ifreq> Describe(const Interface& interface, uint32_t request, ifreq answer) {
  switch (request) {
    case SIOCGIFNAME:
      SetName(answer, interface.name);
      break;
    case SIOCGIFINDEX:
      answer.ifr_ifindex = interface.index;
      break;
    case SIOCGIFFLAGS:
      answer.ifr_flags = static_cast<int16_t>(interface.flags);
      break;
    case SIOCGIFMETRIC:
      answer.ifr_metric = 0;
      break;
    case SIOCGIFMTU:
      answer.ifr_mtu = static_cast<int>(interface.mtu);
      break;
    case SIOCGIFHWADDR:
      answer.ifr_hwaddr.sa_family = interface.type;
      std::ranges::copy(interface.hardware_address, answer.ifr_hwaddr.sa_data);
      break;
    case SIOCGIFMAP:
      std::memset(&answer.ifr_map, 0, sizeof answer.ifr_map);
      break;
    case SIOCGIFTXQLEN:
      answer.ifr_qlen = kTransmitQueueLength;
      break;
    default:
      SetAddress(answer, TRY(AddressAskedFor(interface, request)));
  }
  return answer;
}

}  // namespace

bool IsInterfaceIoctl(uint32_t request) {
  return std::ranges::count(kQueries, request) != 0 || IsChange(request);
}

Result<ifreq> AnswerInterfaceIoctl(const Network& network, uint32_t request, ifreq argument) {
  if (!IsInterfaceIoctl(request)) return Errno{ENOTTY};
  if (IsChange(request)) return Errno{EPERM};
  argument.ifr_name[IFNAMSIZ - 1] = '\0';
  const Interface* interface = request == SIOCGIFNAME ? network.FindByIndex(argument.ifr_ifindex)
                                                      : network.FindByName(argument.ifr_name);
  if (interface == nullptr) return Errno{ENODEV};
  return Describe(*interface, request, argument);
}

std::vector<ifreq> InterfaceConfiguration(const Network& network) {
  std::vector<ifreq> entries;
  for (const Interface& interface : network.interfaces) {
    for (const Prefix& own : interface.addresses) {
      if (own.address.family != AF_INET) continue;
      ifreq& entry = entries.emplace_back();
      std::memset(&entry, 0, sizeof entry);
      SetName(entry, interface.name);
      SetAddress(entry, own.address);
    }
  }
  return entries;
}

}  // namespace picket::netstack::info

// The interface ioctls, which any socket answers. They work on copies of the guest's structures.
#pragma once

#include <net/if.h>

#include <cstdint>
#include <vector>

#include "base/result.h"
#include "netstack/info/interfaces.h"

namespace picket::netstack::info {

// Whether `request` is one that AnswerInterfaceIoctl knows. SIOCGIFCONF is not.
bool IsInterfaceIoctl(uint32_t request);

// Returns what to copy back over `argument`. A request for a change gets EPERM.
Result<ifreq> AnswerInterfaceIoctl(const Network& network, uint32_t request, ifreq argument);

// The entries of SIOCGIFCONF. The caller copies out the whole ones that fit and sets ifc_len to
// their size, or to the size of all if ifc_buf is null.
std::vector<ifreq> InterfaceConfiguration(const Network& network);

}  // namespace picket::netstack::info

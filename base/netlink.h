// Requests to the host's netlink.
#pragma once

#include <linux/netlink.h>

#include <cstdint>

#include "base/plain_bytes.h"

namespace picket {

inline std::string NetlinkAttribute(uint16_t type, std::string_view value) {
  std::string bytes = Encode(nlattr{static_cast<uint16_t>(sizeof(nlattr) + value.size()), type});
  bytes.append(value).resize(NLA_ALIGN(sizeof(nlattr) + value.size()));
  return bytes;
}

inline std::string NetlinkRequest(uint16_t type, uint16_t flags, std::string_view body) {
  const nlmsghdr head{static_cast<uint32_t>(NLMSG_LENGTH(body.size())), type,
                      static_cast<uint16_t>(NLM_F_REQUEST | flags)};
  return Encode(head).append(body);
}

}  // namespace picket

// What makes an echo socket pass for a raw ICMP one, as BusyBox's `ping` needs: the program chooses
// the identifier, and gets IPv4's header. It still sends only echo requests, and hears only their
// replies.
#pragma once

#include <netinet/icmp6.h>

#include <string>

#include "base/result.h"
#include "netstack/info/interfaces.h"

namespace picket::netstack {

class RawEcho {
 public:
  // EINVAL unless it is an echo request.
  Result<> NoteSent(int family, std::string_view message);
  // What the program is to read for a reply. Empty if its filter holds that back.
  std::string Present(const info::Address& from, const info::Address& to, int hops,
                      std::string_view reply) const;
  // ENOPROTOOPT unless it is an option of raw sockets.
  Result<> SetOption(int family, int level, int name, std::string_view value);

  // Whether the hop limit is wanted in RFC 2292's form.
  bool wants_old_hops() const { return wants_old_hops_; }

 private:
  uint16_t identifier_ = 0;  // Of the last request, in network order.
  icmp6_filter filter_{};
  bool wants_old_hops_ = false;
};

}  // namespace picket::netstack

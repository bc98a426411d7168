// The interfaces, addresses and routes of the gate's network namespace, read by netlink. The
// gate has no capability there, so it can change none of them.
#pragma once

#include "netstack/gate/poller.h"
#include "netstack/packet/types.h"
#include "wire/gate_ports.pb.h"

namespace picket::gate {

class NamespaceView {
 public:
  // What is past these is left out, except for default routes.
  static constexpr int kMaxInterfaces = 256;
  static constexpr int kMaxAddresses = 512;
  static constexpr int kMaxRoutes = 1024;

  // Makes netlink sockets, so it comes before confinement.
  static Result<NamespaceView> Open();

  // The first change after this raises one event of `source`.
  Result<wire::NetworkDescription> Describe(Poller& poller, Source source) const;
  // The route that the kernel would take. EXDEV if it does not lead by `interface`, unless
  // `forced`.
  Result<packet::Route> RouteBy(int interface, const policy::IpAddress& destination,
                                bool forced) const;

 private:
  OwnedFd queries_;
  OwnedFd changes_;
};

}  // namespace picket::gate

// The monitor's part of the `packet` uplink (wire/uplink.h), in its own network namespace.
#pragma once

#include <list>
#include <string>

#include "absl/status/statusor.h"
#include "sandbox/uplink/ingress_filter.h"

namespace picket::sandbox {

struct EthernetInterface {
  // The one of that name. With none given, the only one that is up and has an address.
  static absl::StatusOr<EthernetInterface> Find(const std::string& name);

  std::string name;
  int index = 0;
};

// While it lasts, frames for marked ports go to `frames` and not to the kernel.
struct TakenInterface {
  // `alone` if the namespace was made for the sandbox. Takes root.
  static absl::StatusOr<TakenInterface> Take(const EthernetInterface& interface, bool alone);

  OwnedFd lock;
  std::list<IngressFilter> filters;
  // These are for the gate.
  OwnedFd port_table;
  OwnedFd doorbell;  // Only if it is alone.
  OwnedFd frames;
};

}  // namespace picket::sandbox

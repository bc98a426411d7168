// Turns a request's network options, and the host's own settings, into what the gate is given.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "sandbox/config.h"
#include "sandbox/grants.h"
#include "sandbox/registries.h"
#include "sandbox/trust.h"
#include "sandbox/uplink/interface.h"
#include "wire/control.pb.h"
#include "wire/gate_control.pb.h"
#include "wire/policy.pb.h"

namespace picket::sandbox {

// A container's bind mounts, in which the monitor dials Unix sockets for the gate.
struct Volumes {
  std::map<std::string, OwnedFd> roots;  // By the guest's path.
  std::vector<std::string> allowed;      // A socket must be at or beneath one of these.
};

struct GatePlan {
  std::string program;
  wire::GateSpec spec;
  std::vector<OwnedFd> listeners;  // One for each of the spec's published_ports.
  // O_PATH handles of host sockets, by the guest's path. Whatever comes to lie at such a path later
  // cannot be reached.
  std::map<std::string, OwnedFd> unix_sockets;
  // If the guest is to trust more than it would by itself.
  std::optional<GuestTrust> trust;
  // For the `packet` uplink, if it is known before the gate starts.
  std::optional<EthernetInterface> interface;

  // The rest is for containers.

  // Where the monitor's descriptors have names while the gate runs.
  std::string descriptor_folder = "/proc/self/fd/";
  Volumes volumes;
  // Whether the monitor binds ports for the gate that take CAP_NET_BIND_SERVICE.
  bool binds_low_ports = false;
};

struct NetworkPlan {
  std::optional<GatePlan> gate;  // Only if something may be reached, or is published.
  GuestSettings guest;
};

// `rules` are those of the policy file, to which `config` adds. Published ports listen from here
// on. If `config` leaves the uplink's interface open, that is filled in.
absl::StatusOr<NetworkPlan> PlanNetwork(NetworkConfig& config, wire::NetworkPolicy rules,
                                        const Grants& grants, const Environment& environment);

// Leaves alone each variable and path that the caller has given a value of their own.
void AddNetwork(const NetworkPlan& plan, wire::Spec& spec);

// Adds the name servers of a resolv.conf, or the C library's default.
void ReadNameServers(std::string_view settings, wire::GateSpec& spec);

// Reads HTTP_PROXY, HTTPS_PROXY and NO_PROXY, for which lower-case names come first.
absl::Status ReadProxies(const Environment& environment, wire::GateSpec& spec);

}  // namespace picket::sandbox

// Where each look-up and connection may go: the policy, applied to the names that the guest has
// resolved. Pure.
//
// The guest never learns a name's real addresses. It gets stand-ins that mean that name alone, so a
// connection always says which name it is for, and the addresses that are judged for it are the
// very ones that are dialled. A stand-in is never given to a second name.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "netstack/gate/proxy.h"
#include "netstack/gate/resolver.h"
#include "netstack/gate/sockets.h"
#include "policy/network.h"
#include "wire/gate.pb.h"

namespace picket::gate {

inline constexpr size_t kMaxNames = 65536;

struct Resolution {
  policy::Decision decision;
  wire::GateReply::Resolved reply;
  std::string error;  // Why an allowed name has no stand-ins.
  std::string refused_address;
};

struct Route {
  policy::Decision decision;
  std::string host;  // The name, or else the address.
  bool by_name = false;
  uint16_t port = 0;
  std::string refused_address;
  // What to dial: the proxy if there is one, else the first of these that answers.
  const Proxy* proxy = nullptr;
  std::vector<policy::IpAddress> addresses;
};

class Router {
 public:
  // An `open` one allows every address and every Unix socket, whatever the policy.
  Router(policy::NetworkPolicy policy, Proxies proxies, bool open = false)
      : policy_(std::move(policy)),
        approved_(policy_.Approved()),
        proxies_(std::move(proxies)),
        open_(open) {}

  // Nothing if `name` is allowed and the resolver must be asked. Only then may a query go out.
  std::optional<Resolution> ResolveLocally(std::string_view name);
  // For the resolver's answer.
  Resolution Admit(const Answer& answer);

  // Whether the resolver is to be asked about a host that has just been approved, and its answer.
  bool NeedsAddresses(const std::string& host) const;
  void Learn(const Answer& answer);

  // These judge as if a person had approved whatever needs it. So ask NeedsApproval too.
  Route RouteTcp(const Endpoint& wanted) const { return RouteTo(wanted, true); }
  Route RouteUdp(const Endpoint& wanted) const;
  // The policy's decision, if an allowed route to `wanted` must wait for a person.
  std::optional<policy::Decision> NeedsApproval(const Endpoint& wanted) const;
  bool open() const { return open_; }
  // For what is sent to `wanted` itself, even if it is a stand-in.
  policy::Decision JudgeAddress(const Endpoint& wanted) const;
  policy::Decision JudgeLookup(std::string_view name) const { return policy_.JudgeLookup(name); }
  policy::Decision JudgeUnixSocket(std::string_view path) const {
    return open_ ? policy::Decision{true} : policy_.JudgeUnixSocket(path);
  }

 private:
  struct Name {
    std::string name;
    std::vector<policy::IpAddress> addresses;  // The latest answer, refused ones too.
  };

  void GiveStandIns(const Name& name, Resolution& resolution);
  Route RouteTo(const Endpoint& wanted, bool may_proxy) const;
  void JudgeEach(const Name& name, Route& route) const;
  const Proxy* ProxyFor(const std::string& name, uint16_t port) const;
  bool HasProxy(const std::string& name) const;
  const Name* FindStandIn(const policy::IpAddress& address) const;

  policy::NetworkPolicy policy_;
  policy::NetworkPolicy approved_;
  Proxies proxies_;
  bool open_;
  std::vector<Name> names_;
  std::map<std::string, size_t> indexes_;
};

}  // namespace picket::gate

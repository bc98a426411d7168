#include "netstack/gate/router.h"

#include "netstack/gate/inspector.h"

namespace picket::gate {
namespace {

using Resolved = wire::GateReply::Resolved;

// Name number N has the stand-ins 198.18.0.1 + N, and the same four bytes after this prefix.
constexpr uint32_t kFirstStandIn = 198U << 24 | 18U << 16 | 1U;
constexpr std::string_view kStandInPrefix("\xfd\x70\x69\x63\x6b\x65\0\0\0\0\0\0", 12);

void SetStandIns(size_t index, Resolved& reply) {
  std::string bytes;
  for (const int shift : {24, 16, 8, 0})
    bytes += static_cast<char>((kFirstStandIn + index) >> shift);
  reply.set_outcome(Resolved::FOUND);
  reply.set_ipv4(bytes);
  reply.set_ipv6(Cat(kStandInPrefix, bytes));
}

}  // namespace

std::optional<Resolution> Router::ResolveLocally(std::string_view name) {
  Resolution refused{policy_.JudgeLookup(name)};
  const std::optional<std::string> normal = policy::NormalName(name);
  // A resolver would not wait for a person, but a connect does.
  if (refused.decision.needs_approval && normal) {
    Resolution held{
        {true, refused.decision.rule, "no query is sent until a connection is approved"}};
    GiveStandIns({*normal, policy_.FixedAddresses(*normal)}, held);
    // A client whose first try fails would try the other family, and the person be asked again.
    held.reply.clear_ipv6();
    return held;
  }
  if (!refused.decision.allowed || !normal) {
    refused.reply.set_outcome(Resolved::REFUSED);
    return refused;
  }
  Answer answer{*normal, policy_.FixedAddresses(*normal)};
  if (!answer.addresses.empty()) return Admit(answer);
  // Where only the proxy can resolve names, each try of ours may take seconds to fail. But a
  // port that is dialled directly needs the addresses, so then it is worth another try.
  const auto known = indexes_.find(*normal);
  const bool unresolved = known != indexes_.end() && names_[known->second].addresses.empty();
  if (unresolved && ProxyFor(*normal, 80) != nullptr && ProxyFor(*normal, 443) != nullptr)
    return Admit(answer);
  return std::nullopt;
}

Resolution Router::Admit(const Answer& answer) {
  const Name name{answer.name, answer.addresses};
  Route route{policy_.JudgeLookup(name.name)};
  JudgeEach(name, route);
  Resolution resolution{.decision = route.decision, .refused_address = route.refused_address};

  Learn(answer);
  if (!route.decision.allowed) {
    resolution.reply.set_outcome(Resolved::REFUSED);
  } else if (name.addresses.empty() && !HasProxy(name.name)) {
    resolution.reply.set_outcome(answer.failed ? Resolved::FAILED : Resolved::NO_SUCH_NAME);
    resolution.error = answer.failed ? "no name server gave an answer" : "no such name";
  } else {
    GiveStandIns(name, resolution);
  }
  return resolution;
}

void Router::GiveStandIns(const Name& name, Resolution& resolution) {
  if (const auto known = indexes_.find(name.name); known != indexes_.end()) {
    SetStandIns(known->second, resolution.reply);
  } else if (names_.size() == kMaxNames) {
    resolution.error = Cat("the sandbox has resolved its limit of ", kMaxNames, " names");
  } else {
    SetStandIns(names_.size(), resolution.reply);
    indexes_[name.name] = names_.size();
    names_.push_back(name);
  }
}

bool Router::NeedsAddresses(const std::string& host) const {
  return indexes_.contains(host) && policy_.FixedAddresses(host).empty();
}

void Router::Learn(const Answer& answer) {
  const auto known = indexes_.find(answer.name);
  if (known == indexes_.end() || answer.addresses.empty()) return;
  names_[known->second].addresses = answer.addresses;
}

std::optional<policy::Decision> Router::NeedsApproval(const Endpoint& wanted) const {
  const Name* name = FindStandIn(wanted.address);
  policy::Decision decision =
      name != nullptr ? policy_.JudgeName(name->name, wanted.port) : JudgeAddress(wanted);
  // A ceiling may want approval for the address of a fixed answer, though not for its name.
  for (size_t i = 0; name != nullptr && decision.allowed && i < name->addresses.size(); ++i) {
    policy::Decision resolved = policy_.JudgeResolved(name->name, name->addresses[i], wanted.port);
    if (resolved.needs_approval) decision = std::move(resolved);
  }
  if (!decision.needs_approval) return std::nullopt;
  return decision;
}

// Leaves in `route` the addresses that policy allows. A proxy would choose for itself, so through
// one they must all be allowed.
void Router::JudgeEach(const Name& name, Route& route) const {
  for (const policy::IpAddress& address : name.addresses) {
    policy::Decision decision = approved_.JudgeResolved(name.name, address, route.port);
    if (decision.allowed) {
      route.addresses.push_back(address);
      route.decision = std::move(decision);
      route.refused_address.clear();
    } else if (route.addresses.empty() || route.proxy != nullptr) {
      route.decision = std::move(decision);
      route.refused_address = address.ToString();
      if (route.proxy != nullptr) return;
    }
  }
}

policy::Decision Router::JudgeAddress(const Endpoint& wanted) const {
  // To the policy, it would be a question about any port.
  if (wanted.port == policy::kAnyPort) {
    return {false, std::string(policy::kDefaultDenyRule), "port 0 cannot be reached"};
  }
  return policy_.JudgeAddress(wanted.address, wanted.port);
}

Route Router::RouteTo(const Endpoint& wanted, bool may_proxy) const {
  const Name* name = FindStandIn(wanted.address);
  Route route{.host = name != nullptr ? name->name : wanted.address.ToString(),
              .by_name = name != nullptr,
              .port = wanted.port};
  if (open_) {
    route.decision.allowed = true;
    route.addresses = {wanted.address};
  } else if (wanted.port == policy::kAnyPort) {
    route.decision = JudgeAddress(wanted);
  } else if (name == nullptr) {
    route.decision = approved_.JudgeAddress(wanted.address, wanted.port);
    route.addresses = {wanted.address};
    if (may_proxy) route.proxy = proxies_.ForAddress(wanted.address, wanted.port);
  } else {
    route.decision = approved_.JudgeName(name->name, wanted.port);
    if (may_proxy) route.proxy = ProxyFor(name->name, wanted.port);
    if (route.decision.allowed) JudgeEach(*name, route);
  }
  return route;
}

Route Router::RouteUdp(const Endpoint& wanted) const {
  Route route = RouteTo(wanted, false);
  if (route.decision.allowed && route.by_name && IsWebPort(route.port)) {
    route.decision = {false, std::string(kSameNameRule), std::string(kSecureSessionReason)};
  }
  return route;
}

// A proxy would not know of a fixed answer.
const Proxy* Router::ProxyFor(const std::string& name, uint16_t port) const {
  return policy_.FixedAddresses(name).empty() ? proxies_.ForName(name, port) : nullptr;
}

bool Router::HasProxy(const std::string& name) const {
  return ProxyFor(name, 80) != nullptr || ProxyFor(name, 443) != nullptr;
}

const Router::Name* Router::FindStandIn(const policy::IpAddress& address) const {
  const std::string bytes = address.ToBytes();
  if (!address.is_v4() && !bytes.starts_with(kStandInPrefix)) return nullptr;
  uint32_t number = 0;
  for (const char byte : bytes.substr(bytes.size() - 4)) {
    number = number << 8 | static_cast<uint8_t>(byte);
  }
  const uint32_t index = number - kFirstStandIn;
  return index < names_.size() ? &names_[index] : nullptr;
}

}  // namespace picket::gate

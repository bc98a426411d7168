#include "policy/network.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "base/strings.h"
#include "wire/policy.pb.h"

namespace picket::policy {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

absl::Status BadTarget(std::string_view text, std::string_view why) {
  return absl::InvalidArgumentError(Cat("'", text, "' ", why));
}

// Allowing more than a URL says would be a surprise, so it gives its port and may have no path.
absl::StatusOr<Target> ParseUrl(std::string_view text, size_t scheme_end) {
  std::string_view authority = text.substr(scheme_end + 3);
  if (authority.ends_with('/')) authority.remove_suffix(1);
  if (const size_t path = authority.find_first_of("/?#"); path != kNowhere) {
    return BadTarget(text, Cat("has a path; write '", authority.substr(0, path),
                               "' for the whole host, or a rule with `host` and `paths`"));
  }
  Target target = TRY_STATUS(Target::Parse(authority));
  if (target.port != kAnyPort) return target;
  static const std::map<std::string, uint16_t> kPorts = {
      {"http", 80}, {"https", 443}, {"ws", 80}, {"wss", 443}, {"ssh", 22}, {"git", 9418}};
  const auto known = kPorts.find(absl::AsciiStrToLower(Absl(text.substr(0, scheme_end))));
  if (known == kPorts.end()) return BadTarget(text, "has no known port; write NAME:PORT");
  target.port = known->second;
  return target;
}

bool NameMatches(const Target& target, std::string_view name) {
  const std::string_view pattern = target.name;
  return pattern.starts_with('*') ? name.ends_with(pattern.substr(1)) : name == pattern;
}

// With kAnyPort the question is whether some port is open: a rule on one port can open it, but
// cannot close them all.
bool Opens(const Target& target, uint16_t port) {
  return target.port == kAnyPort || port == kAnyPort || target.port == port;
}
bool Closes(const Target& target, uint16_t port) {
  return target.port == kAnyPort || target.port == port;
}

Decision Special(const IpAddress& address) {
  return {false, std::string(kSpecialAddressRule),
          Cat(address.ToString(), " is a ", NameOf(Classify(address).space),
              " address, which the policy does not give itself")};
}

// Of two refusals the ceiling's is given, since no option can mend it.
Decision Stricter(Decision own, Decision ceiling) {
  if (ceiling.allowed || (ceiling.needs_approval && !own.allowed)) return own;
  ceiling.rule = Cat(kCeilingRule, ceiling.rule);
  ceiling.reason += ", in the administrator's policy";
  return ceiling;
}

}  // namespace

absl::StatusOr<uint16_t> ParsePort(std::string_view text) {
  uint16_t port = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), port);
  if (error != std::errc() || end != text.end() || port == 0) {
    return BadTarget(text, "is not a port from 1 to 65535");
  }
  return port;
}

absl::StatusOr<Target> Target::Parse(std::string_view text) {
  // Not echoed: it may be a password.
  if (text.find('@') != kNowhere) {
    return absl::InvalidArgumentError("a host must be written without a user or a password");
  }
  if (const size_t scheme_end = text.find("://"); scheme_end != kNowhere) {
    return ParseUrl(text, scheme_end);
  }
  Target target;
  std::string_view host = text;
  const size_t colon = text.rfind(':');
  if (colon != kNowhere && colon > 0 && (text.find(':') == colon || text[colon - 1] == ']')) {
    target.port = TRY_STATUS(ParsePort(text.substr(colon + 1)));
    host = text.substr(0, colon);
  }
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  target.block = Cidr::Parse(bracketed ? host.substr(1, host.size() - 2) : host);
  if (target.block) return target;

  const std::string_view wildcard = host.starts_with("*.") ? "*." : "";
  if (const std::optional<std::string> name = NormalName(host.substr(wildcard.size()))) {
    target.name = Cat(wildcard, *name);
    return target;
  }
  if (!std::ranges::all_of(text, absl::ascii_isascii)) {
    return BadTarget(text, "is not ASCII; write an international name in its xn-- form");
  }
  return BadTarget(text, "is not a name, *.name, address or CIDR, with an optional :PORT");
}

std::string Target::ToString() const {
  return JoinHostPort(block ? block->ToString() : name, port);
}

Decision NetworkPolicy::Rule::Allows() const {
  return {true, Cat("allow ", target.ToString()), Cat("allowed by ", source)};
}

Decision NetworkPolicy::Rule::Denies() const {
  return {false, Cat("deny ", target.ToString()), Cat("denied by ", source)};
}

absl::StatusOr<NetworkPolicy> NetworkPolicy::Create(const wire::NetworkPolicy& rules) {
  NetworkPolicy policy;
  policy.default_allow_ = rules.default_allow();
  policy.default_ask_ = rules.default_ask();
  for (const auto& [from, to] :
       {std::pair(&rules.allow(), &policy.allow_), std::pair(&rules.deny(), &policy.deny_)}) {
    for (const wire::NetworkPolicy::Rule& rule : *from) {
      Target target = TRY_STATUS(Target::Parse(rule.target()));
      to->push_back({std::move(target), rule.source().empty() ? "the policy" : rule.source(),
                     rule.may_be_private()});
    }
  }
  for (const wire::NetworkPolicy::Host& host : rules.hosts()) {
    const std::optional<std::string> name = NormalName(host.name());
    if (!name) return BadTarget(host.name(), "is not a host name");
    const std::optional<IpAddress> address = IpAddress::Parse(host.address());
    if (!address) return BadTarget(host.address(), "is not an IP address");
    policy.hosts_[*name].push_back({*address, host.port()});
  }
  policy.unix_sockets_.assign(rules.unix_sockets().begin(), rules.unix_sockets().end());
  if (!rules.has_ceiling()) return policy;
  policy.ceiling_ = std::make_shared<NetworkPolicy>(TRY_STATUS(Create(rules.ceiling())));
  for (const auto& [name, answers] : policy.ceiling_->hosts_) {
    // The host's loopback opens only where both ask for it.
    if (name != kHostName) policy.hosts_[name] = answers;
  }
  return policy;
}

NetworkPolicy NetworkPolicy::Approved() const {
  NetworkPolicy policy = *this;
  policy.default_allow_ |= std::exchange(policy.default_ask_, false);
  if (ceiling_) policy.ceiling_ = std::make_shared<NetworkPolicy>(ceiling_->Approved());
  return policy;
}

Decision NetworkPolicy::JudgeName(std::string_view name, uint16_t port) const {
  Decision own = OwnName(name, port);
  return ceiling_ ? Stricter(std::move(own), ceiling_->JudgeName(name, port)) : own;
}

Decision NetworkPolicy::JudgeResolved(std::string_view name, const IpAddress& address,
                                      uint16_t port) const {
  Decision own = OwnResolved(name, address, port);
  if (!ceiling_) return own;
  // Else a fixed answer could make a name that the ceiling allows stand for any address.
  if (IsFixed(name, address, port) && !ceiling_->IsFixed(name, address, port)) {
    own = Stricter(std::move(own), ceiling_->JudgeAddress(address, port));
  }
  return Stricter(std::move(own), ceiling_->JudgeResolved(name, address, port));
}

Decision NetworkPolicy::JudgeAddress(const IpAddress& address, uint16_t port) const {
  Decision own = OwnAddress(address, port);
  return ceiling_ ? Stricter(std::move(own), ceiling_->JudgeAddress(address, port)) : own;
}

Decision NetworkPolicy::OwnName(std::string_view name, uint16_t port) const {
  const std::optional<std::string> normal = NormalName(name);
  if (!normal) return {false, std::string(kMalformedNameRule), "it is not a host name"};
  for (const Rule& rule : deny_) {
    if (NameMatches(rule.target, *normal) && Closes(rule.target, port)) return rule.Denies();
  }
  for (const Rule& rule : allow_) {
    if (NameMatches(rule.target, *normal) && Opens(rule.target, port)) return rule.Allows();
  }
  return Default();
}

Decision NetworkPolicy::OwnResolved(std::string_view name, const IpAddress& address,
                                    uint16_t port) const {
  Decision by_name = OwnName(name, port);
  if (!by_name.allowed) return by_name;
  if (const Rule* rule = FindDenied(address, port)) return rule->Denies();
  const AddressSpace space = Classify(address).space;
  const bool is_private = space == AddressSpace::kLoopback || space == AddressSpace::kPrivate;
  if (space == AddressSpace::kPublic || IsFixed(name, address, port) ||
      FindAllowed(address, port) != nullptr || (is_private && MayBePrivate(name, port))) {
    return by_name;
  }
  return Special(address);
}

Decision NetworkPolicy::OwnAddress(const IpAddress& address, uint16_t port) const {
  if (const Rule* rule = FindDenied(address, port)) return rule->Denies();
  if (const Rule* rule = FindAllowed(address, port)) return rule->Allows();
  if ((default_allow_ || default_ask_) && Classify(address).space != AddressSpace::kPublic) {
    return Special(address);
  }
  return Default();
}

Decision NetworkPolicy::JudgeUnixSocket(std::string_view path) const {
  Decision own = {false, std::string(kDefaultDenyRule),
                  "the policy does not list it in unix_sockets"};
  if (std::ranges::count(unix_sockets_, path) > 0) {
    own = {true, Cat("unix_sockets ", path), "the policy lists this socket"};
  }
  return ceiling_ ? Stricter(std::move(own), ceiling_->JudgeUnixSocket(path)) : own;
}

std::vector<IpAddress> NetworkPolicy::FixedAddresses(std::string_view name) const {
  const auto entry = hosts_.find(NormalName(name).value_or(""));
  if (entry == hosts_.end()) return {};
  std::vector<IpAddress> addresses;
  for (const FixedAnswer& answer : entry->second) {
    if (std::ranges::count(addresses, answer.address) == 0) addresses.push_back(answer.address);
  }
  return addresses;
}

bool NetworkPolicy::IsFixed(std::string_view name, const IpAddress& address, uint16_t port) const {
  const auto entry = hosts_.find(NormalName(name).value_or(""));
  return entry != hosts_.end() &&
         std::ranges::any_of(entry->second, [&](const FixedAnswer& answer) {
           return answer.address == address &&
                  (answer.port == kAnyPort || port == kAnyPort || answer.port == port);
         });
}

Decision NetworkPolicy::Default() const {
  if (default_allow_) return {true, "default allow", "no rule denies it"};
  if (default_ask_) return {false, "default require_approval", "no rule allows it", true};
  return {false, std::string(kDefaultDenyRule), "no rule allows it"};
}

const NetworkPolicy::Rule* NetworkPolicy::FindDenied(const IpAddress& address,
                                                     uint16_t port) const {
  for (const Rule& rule : deny_) {
    const std::optional<Cidr>& block = rule.target.block;
    if (block && Closes(rule.target, port) &&
        (block->Contains(address) || block->Contains(BehindNat64(address)))) {
      return &rule;
    }
  }
  return nullptr;
}

const NetworkPolicy::Rule* NetworkPolicy::FindAllowed(const IpAddress& address,
                                                      uint16_t port) const {
  const int special_bits = Classify(address).bits;
  for (const Rule& rule : allow_) {
    const std::optional<Cidr>& block = rule.target.block;
    if (block && Opens(rule.target, port) && block->Contains(address) &&
        block->bits >= special_bits) {
      return &rule;
    }
  }
  return nullptr;
}

bool NetworkPolicy::MayBePrivate(std::string_view name, uint16_t port) const {
  const std::optional<std::string> normal = NormalName(name);
  return std::ranges::any_of(allow_, [&](const Rule& rule) {
    return rule.may_be_private && rule.target.name == normal && Opens(rule.target, port);
  });
}

void GiveHostLoopback(wire::NetworkPolicy& rules, std::string_view address, uint16_t port) {
  wire::NetworkPolicy::Host& entry = *rules.add_hosts();
  entry.set_name(std::string(kHostName));
  entry.set_address(std::string(address));
  entry.set_port(port);
}

bool AllowsAnything(const wire::NetworkPolicy& rules) {
  return rules.default_allow() || rules.default_ask() || !rules.allow().empty() ||
         !rules.unix_sockets().empty();
}

bool MayAsk(const wire::NetworkPolicy& rules) {
  return rules.default_ask() || rules.ceiling().default_ask();
}

}  // namespace picket::policy

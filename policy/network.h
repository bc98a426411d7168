// What a guest may reach outside the sandbox. Pure.
//
//  - Deny beats allow, and allow beats the default.
//  - Only public addresses are open to names and to `default: allow`. Any other must be given
//    itself: by a `hosts` entry for that name, or by an address rule that lies wholly within the
//    special block (so 0.0.0.0/0 does not open loopback).
//  - A rule on an address says nothing of names, nor a rule on a name of addresses, except that a
//    denied address is denied under every name.
//  - A ceiling is judged in the same way, by itself, and the stricter verdict wins. Its `hosts`
//    entries replace the policy's, and any other entry counts as a connection to the bare address.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "policy/address.h"

namespace picket::wire {
class NetworkPolicy;
}  // namespace picket::wire

namespace picket::policy {

inline constexpr uint16_t kAnyPort = 0;

struct Decision {
  bool allowed = false;
  // "allow example.com:443", "deny *.example.com", "default deny",
  // "unix_sockets /run/x.sock", or one of these three.
  std::string rule;
  std::string reason;
  // It is not allowed, unless a person says so.
  bool needs_approval = false;
};

inline constexpr std::string_view kDefaultDenyRule = "default deny";
inline constexpr std::string_view kSpecialAddressRule = "special address";
inline constexpr std::string_view kMalformedNameRule = "malformed name";

// Starts each rule of the ceiling.
inline constexpr std::string_view kCeilingRule = "ceiling: ";

// The guest's name for the host's loopback, since "localhost" is its own.
inline constexpr std::string_view kHostName = "host.picket.internal";

// What a rule is about.
struct Target {
  // NAME, *.NAME, ADDRESS or CIDR, with an optional :PORT (IPv6 then in brackets), or a URL without
  // a path, which stands for its host and port.
  static absl::StatusOr<Target> Parse(std::string_view text);
  std::string ToString() const;

  // Exactly one of these is set. "*.example.com" matches at any depth, but not example.com itself.
  std::string name;
  std::optional<Cidr> block;
  uint16_t port = kAnyPort;
};

// Immutable, so thread-safe. Names may be passed in any case, with or without a final dot.
class NetworkPolicy {
 public:
  NetworkPolicy() = default;  // Denies everything.
  static absl::StatusOr<NetworkPolicy> Create(const wire::NetworkPolicy& rules);

  // The same policy, but with all allowed that needs approval.
  NetworkPolicy Approved() const;

  // Whether `name` may be looked up: whether some port of it may be reached.
  Decision JudgeLookup(std::string_view name) const { return JudgeName(name, kAnyPort); }
  // A connection by name, before the name is resolved.
  Decision JudgeName(std::string_view name, uint16_t port) const;
  // A connection by name, to one of the addresses that it resolved to. Includes JudgeName.
  Decision JudgeResolved(std::string_view name, const IpAddress& address, uint16_t port) const;
  // A connection to an address that came from no look-up.
  Decision JudgeAddress(const IpAddress& address, uint16_t port) const;
  // `path` is absolute and normalised.
  Decision JudgeUnixSocket(std::string_view path) const;

  // The `hosts` entries for `name`. If there are any, no resolver is to be asked. They allow
  // nothing by themselves.
  std::vector<IpAddress> FixedAddresses(std::string_view name) const;

 private:
  struct Rule {
    Decision Allows() const;
    Decision Denies() const;

    Target target;
    std::string source;
    bool may_be_private = false;
  };

  struct FixedAnswer {
    IpAddress address;
    uint32_t port = kAnyPort;
  };

  // These leave out the ceiling.
  Decision OwnName(std::string_view name, uint16_t port) const;
  Decision OwnResolved(std::string_view name, const IpAddress& address, uint16_t port) const;
  Decision OwnAddress(const IpAddress& address, uint16_t port) const;
  Decision Default() const;
  bool IsFixed(std::string_view name, const IpAddress& address, uint16_t port) const;
  const Rule* FindDenied(const IpAddress& address, uint16_t port) const;
  const Rule* FindAllowed(const IpAddress& address, uint16_t port) const;
  bool MayBePrivate(std::string_view name, uint16_t port) const;

  std::shared_ptr<const NetworkPolicy> ceiling_;
  bool default_allow_ = false;
  bool default_ask_ = false;
  std::vector<Rule> allow_;
  std::vector<Rule> deny_;
  std::map<std::string, std::vector<FixedAnswer>> hosts_;
  std::vector<std::string> unix_sockets_;
};

// False if the policy can only refuse, so that no gate is needed to enforce it.
bool AllowsAnything(const wire::NetworkPolicy& rules);

// Whether a person may have to be asked.
bool MayAsk(const wire::NetworkPolicy& rules);

// Makes kHostName stand for `address` on this one port, whatever else the rules allow.
void GiveHostLoopback(wire::NetworkPolicy& rules, std::string_view address, uint16_t port);

// 1 to 65535.
absl::StatusOr<uint16_t> ParsePort(std::string_view text);

}  // namespace picket::policy

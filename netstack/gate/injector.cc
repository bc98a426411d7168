#include "netstack/gate/injector.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "base/status.h"
#include "policy/requests.h"
#include "wire/secrets.pb.h"

namespace picket::gate {
namespace {

// A value may be far longer than its placeholder.
constexpr size_t kMaxSwaps = 16;

bool AnyCovers(const std::vector<policy::Target>& targets, const NamedPort& host) {
  return std::ranges::any_of(targets, [&](const policy::Target& target) {
    return policy::Covers(target, host.name, host.port);
  });
}

void Swap(std::string& text, const std::string& from, const std::string& to, size_t& swaps) {
  for (size_t at = text.find(from); at != text.npos && swaps < kMaxSwaps;
       at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
    ++swaps;
  }
}

void SwapInField(HttpHead::Field& field, const std::string& from, const std::string& to,
                 size_t& swaps) {
  constexpr std::string_view kBasic = "Basic ";
  std::string credentials;
  if (!field.Is("Authorization") || !absl::StartsWithIgnoreCase(field.value, Absl(kBasic)) ||
      !absl::Base64Unescape(field.value.substr(kBasic.size()), &credentials) ||
      !absl::StrContains(credentials, from)) {
    return Swap(field.value, from, to, swaps);
  }
  Swap(credentials, from, to, swaps);
  field.value = Cat(kBasic, absl::Base64Escape(credentials));
}

}  // namespace

absl::StatusOr<Injector> Injector::Create(const wire::Interception& spec) {
  Injector injector;
  for (const wire::Interception::Injection& injection : spec.injections()) {
    if (injection.placeholder().empty() ||
        !injector.masker_.Add(injection.name(), injection.value())) {
      return absl::InvalidArgumentError("malformed secret");
    }
    Secret secret{injection.name(), injection.placeholder(), injection.value()};
    for (const wire::Interception::Injection::Host& host : injection.hosts()) {
      secret.hosts.push_back(TRY_STATUS(policy::Target::Parse(host.target())));
      if (host.plain()) secret.plain_hosts.push_back(secret.hosts.back());
    }
    injector.secrets_.push_back(std::move(secret));
  }
  return injector;
}

std::vector<std::string> Injector::Names() const {
  std::vector<std::string> names;
  for (const Secret& secret : secrets_) {
    for (const policy::Target& host : secret.hosts) names.push_back(host.name);
  }
  return names;
}

bool Injector::Serves(const NamedPort& host) const {
  return std::ranges::any_of(secrets_,
                             [&](const Secret& secret) { return AnyCovers(secret.hosts, host); });
}

absl::StatusOr<std::vector<std::string>> Injector::Inject(const NamedPort& host, bool in_the_clear,
                                                          HttpHead& head) const {
  std::vector<std::string> names;
  for (const Secret& secret : secrets_) {
    if (!AnyCovers(secret.hosts, host)) continue;
    size_t swaps = 0;
    for (HttpHead::Field& field : head.fields) {
      // It has been judged, and under a *.name it could hold a placeholder.
      if (!field.Is("Host")) SwapInField(field, secret.placeholder, secret.value, swaps);
    }
    if (swaps == 0) continue;
    if (in_the_clear && !AnyCovers(secret.plain_hosts, host)) {
      return Refusal(secret.name, " is not sent without TLS");
    }
    names.push_back(secret.name);
  }
  return names;
}

}  // namespace picket::gate

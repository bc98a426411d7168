#include "netstack/gate/proxy.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/strings.h"

namespace picket::gate {
namespace {

absl::StatusOr<std::optional<Proxy>> ReadProxy(const wire::GateSpec::Proxy& given) {
  if (given.host().empty()) return std::optional<Proxy>();
  const auto address = policy::IpAddress::Parse(given.host());
  const auto name = policy::NormalName(given.host());
  if ((!address && !name) || given.port() == 0 || given.port() > UINT16_MAX) {
    return absl::InvalidArgumentError(
        Cat("the proxy ", given.host(), ":", given.port(), " is not a host and a port"));
  }
  return std::optional(Proxy{name.value_or(""), address.value_or(policy::IpAddress()),
                             static_cast<uint16_t>(given.port()), given.credentials()});
}

bool CoversPort(const policy::Target& target, uint16_t port) {
  return target.port == policy::kAnyPort || target.port == port;
}

}  // namespace

absl::StatusOr<Proxies> Proxies::Create(const wire::GateSpec& spec) {
  Proxies proxies;
  proxies.http_ = TRY_STATUS(ReadProxy(spec.http_proxy()));
  proxies.https_ = TRY_STATUS(ReadProxy(spec.https_proxy()));
  for (absl::string_view entry :
       absl::StrSplit(spec.no_proxy(), absl::ByAnyChar(", \t"), absl::SkipEmpty())) {
    if (entry == "*") return Proxies();
    absl::ConsumePrefix(&entry, "*");
    absl::ConsumePrefix(&entry, ".");
    // The variable is shared with other programs, which pass over what they do not understand.
    const auto target = policy::Target::Parse(Cat(entry));
    if (target.ok()) proxies.exempt_.push_back(*target);
  }
  return proxies;
}

const Proxy* Proxies::ForPort(uint16_t port) const {
  const std::optional<Proxy>& proxy = port == 80 ? http_ : https_;
  return proxy ? &*proxy : nullptr;
}

const Proxy* Proxies::ForName(std::string_view name, uint16_t port) const {
  const auto covers = [&](const policy::Target& target) {
    return !target.block && CoversPort(target, port) &&
           (name == target.name || name.ends_with("." + target.name));
  };
  // To a proxy, this name would mean itself.
  const bool local = name == "localhost" || name.ends_with(".localhost");
  return local || std::ranges::any_of(exempt_, covers) ? nullptr : ForPort(port);
}

const Proxy* Proxies::ForAddress(const policy::IpAddress& address, uint16_t port) const {
  const auto covers = [&](const policy::Target& target) {
    return target.block && CoversPort(target, port) && target.block->Contains(address);
  };
  const bool local = policy::Classify(address).space == policy::AddressSpace::kLoopback;
  return local || std::ranges::any_of(exempt_, covers) ? nullptr : ForPort(port);
}

std::string ConnectRequest(const Proxy& proxy, std::string_view host, uint16_t port) {
  const std::string authority = policy::JoinHostPort(host, port);
  std::string request = Cat("CONNECT ", authority, " HTTP/1.1\r\nHost: ", authority, "\r\n");
  if (!proxy.credentials.empty()) {
    request += Cat("Proxy-Authorization: Basic ", absl::Base64Escape(proxy.credentials), "\r\n");
  }
  return request + "\r\n";
}

std::optional<int> StatusCode(std::string_view head) {
  constexpr size_t kCodeAt = std::string_view("HTTP/1.1 ").size();
  int code = 0;
  if (!head.starts_with("HTTP/1.") || head.size() < kCodeAt + 3 ||
      !absl::SimpleAtoi(Absl(head.substr(kCodeAt, 3)), &code)) {
    return std::nullopt;
  }
  return code;
}

}  // namespace picket::gate

// Which connections go through an upstream proxy, and what is said to it. Pure.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "policy/network.h"
#include "wire/gate_control.pb.h"

namespace picket::gate {

struct Proxy {
  std::string name;  // Normal. Empty if the proxy was given by its address.
  policy::IpAddress address;
  uint16_t port = 0;
  std::string credentials;
};

class Proxies {
 public:
  static absl::StatusOr<Proxies> Create(const wire::GateSpec& spec);

  // Null if the connection is to be made directly. `name` is normal.
  const Proxy* ForName(std::string_view name, uint16_t port) const;
  const Proxy* ForAddress(const policy::IpAddress& address, uint16_t port) const;

 private:
  const Proxy* ForPort(uint16_t port) const;

  std::optional<Proxy> http_;
  std::optional<Proxy> https_;
  std::vector<policy::Target> exempt_;  // A name stands for itself and for all beneath it.
};

// `host` is a normal name or an address, so it cannot add lines of its own.
std::string ConnectRequest(const Proxy& proxy, std::string_view host, uint16_t port);

// The status code in a response's head.
std::optional<int> StatusCode(std::string_view head);

}  // namespace picket::gate

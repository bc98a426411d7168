// A connection to systemd. libsystemd is loaded at the first one, and not before.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"

struct sd_bus;

namespace picket::sandbox {

// In D-Bus's terms: b, t, s, ay and au.
using UnitProperty =
    std::variant<bool, uint64_t, std::string, std::vector<uint8_t>, std::vector<uint32_t>>;
using UnitProperties = std::map<std::string, UnitProperty>;

// For one thread, and not across a fork.
class ServiceManager {
 public:
  // The caller's own manager if `user`, else the system's.
  static absl::StatusOr<ServiceManager> Connect(bool user);

  // The cgroup that its slices are in: empty, or "/a/b".
  absl::StatusOr<std::string> RootCgroup();
  // These two wait for the job. AlreadyExists if there is such a unit; NotFound if there is none.
  absl::Status StartTransient(const std::string& unit, const UnitProperties& properties);
  absl::Status Stop(const std::string& unit);
  // Until the unit ends.
  absl::Status SetProperties(const std::string& unit, const UnitProperties& properties);

 private:
  using Bus = std::unique_ptr<sd_bus, sd_bus* (*)(sd_bus*)>;

  explicit ServiceManager(Bus bus) : bus_(std::move(bus)) {}

  Bus bus_;
};

}  // namespace picket::sandbox

// One user of the server. All that it has lies in a store of its own.
#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "sandbox/own_programs.h"
#include "sandbox/store.h"
#include "server/settings.h"

namespace picket::server {

// Limits how many requests begin each second, and how many are under way. Thread-safe.
class Throttle {
 public:
  explicit Throttle(int64_t per_second)
      : per_second_(static_cast<double>(per_second)), tokens_(per_second_) {}

  // The request is under way for as long as the result is held.
  absl::StatusOr<std::shared_ptr<void>> Admit();

 private:
  const double per_second_;
  std::mutex mu_;
  double tokens_;
  std::chrono::steady_clock::time_point filled_ = std::chrono::steady_clock::now();
  int under_way_ = 0;
};

struct Tenant {
  Tenant(std::string given_name, const TenantSettings& given, sandbox::Store its_store)
      : name(std::move(given_name)),
        settings(given),
        store(std::move(its_store)),
        requests(given.requests),
        removals(given.requests),
        previews(given.requests) {}

  // Runs `picket` in its store. An error has none of the host's paths.
  absl::StatusOr<std::string> Picket(sandbox::OwnProgram program) const;

  const std::string name;
  const TenantSettings settings;
  const sandbox::Store store;
  Throttle requests;
  Throttle removals;
  Throttle previews;  // Apart, since anyone may ask for those.
  // One at a time of each, since this work is charged to no sandbox.
  std::mutex snapshotting;
  std::mutex reporting;
};

}  // namespace picket::server

// Finds out who is asking, holds them to their quota, and hands the request to its route.
#pragma once

#include <array>
#include <atomic>

#include "server/routes.h"

namespace picket::server {

// Thread-safe.
class Router {
 public:
  Router(const Settings& settings, Database& database, Fleet& fleet, std::string_view openapi)
      : settings_(settings), database_(database), fleet_(fleet), openapi_(openapi) {}

  // As a Listener::Handler.
  void Serve(Exchange& http, const absl::Status& head);

 private:
  absl::Status Dispatch(Exchange& http);
  absl::Status ServeTenant(Exchange& http);
  absl::Status ServeSandbox(Exchange& http, const std::string& id, uint16_t port);
  std::string FindSigner(Exchange& http);
  Request MakeRequest(Exchange& http, Tenant& tenant, SandboxRecord sandbox = {});
  std::string Metrics();

  const Settings& settings_;
  Database& database_;
  Fleet& fleet_;
  const std::string_view openapi_;
  Throttle keyless_{200};  // What looks at every sandbox, and anyone may ask for.
  const int64_t started_ = NowInMilliseconds();
  std::array<std::atomic<uint64_t>, 600> answers_{};  // By status.
  std::atomic<int64_t> under_way_ = 0;
};

}  // namespace picket::server

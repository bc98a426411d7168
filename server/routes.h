// What answers each request. docs/openapi.json describes them.
#pragma once

#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <vector>

#include "sandbox/config.h"
#include "server/fleet.h"
#include "server/http/exchange.h"

namespace picket::server {

using Json = nlohmann::json;

// A request whose sender has been recognised.
struct Request {
  sandbox::Address address() const { return {tenant.store.path(), sandbox.id}; }
  // The body. An empty one is an empty object.
  absl::StatusOr<Json> ReadJson(size_t framing = 0) const;
  absl::Status Reply(int status, const Json& body) const;
  // The tokens that stand for the sandbox in place of the tenant's key.
  std::string AccessToken() const;
  std::string TrafficToken() const;
  // Who the request is to act as in the sandbox. Nothing for its usual user.
  absl::StatusOr<std::optional<sandbox::UserIds>> User() const;

  Exchange& http;
  const Settings& settings;
  const std::string& secret;
  Fleet& fleet;
  Tenant& tenant;
  SandboxRecord sandbox;           // The tenant's, if the route is about one.
  std::vector<std::string> words;  // What stood for each {} of the route.
};

// A handler answers, or returns an error for the router to answer with. A wrong type in a body may
// also be thrown, as a Json::exception.
struct Route {
  std::string_view method;
  std::string_view path;  // {sandbox} must be one of the tenant's.
  absl::Status (*handle)(Request&);
};

// With the tenant's key.
std::span<const Route> SandboxRoutes();
std::span<const Route> EvidenceRoutes();
// With a sandbox's access token: what E2B's own sandboxes answer themselves.
std::span<const Route> ProcessRoutes();
std::span<const Route> FileRoutes();
// For whoever knows its address.
absl::Status ServePreview(Request& request, uint16_t port);

std::string AccessTokenOf(const std::string& secret, const std::string& id);
std::string JsonText(const Json& value);
std::string TimeText(int64_t milliseconds);
// "~" is the user's home.
std::string InSandbox(const std::string& path, const std::optional<sandbox::UserIds>& user);

}  // namespace picket::server

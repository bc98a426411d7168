#include "server/router.h"

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "sandbox/url.h"
#include "server/connect.h"
#include "server/tokens.h"

namespace picket::server {
namespace {

// Where E2B's sandboxes serve commands and files.
constexpr uint32_t kAgentPort = 49983;

// Fills in the request's words.
bool Matches(const Route& route, Request& request) {
  const std::vector<std::string> wanted = absl::StrSplit(Absl(route.path), '/');
  const std::vector<std::string> given = absl::StrSplit(request.http.path(), '/');
  if (route.method != request.http.head().method || wanted.size() != given.size()) return false;
  request.words.clear();
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i].starts_with('{')) {
      request.words.push_back(sandbox::PercentDecoded(given[i]));
    } else if (wanted[i] != given[i]) {
      return false;
    }
  }
  return true;
}

absl::Status Follow(std::initializer_list<std::span<const Route>> tables, Request& request) {
  for (const std::span<const Route> table : tables) {
    for (const Route& route : table) {
      if (!Matches(route, request)) continue;
      if (route.path.find("{sandbox}") == std::string_view::npos) return route.handle(request);
      std::optional<SandboxRecord> found = request.fleet.Find(request.words[0]);
      // Another tenant's looks the same as one that is not there.
      if (!found || found->tenant != request.tenant.name) return NoSuchSandbox(request.words[0]);
      request.sandbox = *std::move(found);
      return route.handle(request);
    }
  }
  return absl::UnimplementedError(
      Cat("this server has no ", request.http.head().method, " ", request.http.path()));
}

absl::StatusOr<std::shared_ptr<void>> Admit(Throttle& throttle, Exchange& http) {
  absl::StatusOr<std::shared_ptr<void>> admitted = throttle.Admit();
  if (!admitted.ok()) http.AddHeader("Retry-After", "1");
  if (admitted.ok()) http.Protect();
  return admitted;
}

// That of the SDK's downloadUrl and uploadUrl.
bool IsSigned(const Exchange& http, const std::string& access_token) {
  const std::string expiry = http.Parameter("signature_expiration");
  int64_t until = 0;
  if (http.path() != "/files" || (!expiry.empty() && (!absl::SimpleAtoi(expiry, &until) ||
                                                      until < NowInMilliseconds() / 1000))) {
    return false;
  }
  std::string hash = absl::Base64Escape(Sha256(
      Cat(http.Parameter("path"), http.head().method == "GET" ? ":read:" : ":write:",
          http.Parameter("username"), ":", access_token, expiry.empty() ? "" : ":", expiry)));
  std::erase(hash, '=');
  // The user is a part of what was signed.
  return http.head().Header("authorization").empty() &&
         AreSame(http.Parameter("signature"), "v1_" + hash);
}

}  // namespace

Request Router::MakeRequest(Exchange& http, Tenant& tenant, SandboxRecord sandbox) {
  return {http, settings_, database_.secret(), fleet_, tenant, std::move(sandbox)};
}

void Router::Serve(Exchange& http, const absl::Status& head) {
  ++under_way_;
  absl::Status status = head;
  try {
    if (status.ok()) status = Dispatch(http);
  } catch (const Json::exception& error) {
    status = absl::InvalidArgumentError(Cat("the body is wrong: ", error.what()));
  }
  if (!status.ok() && !absl::IsCancelled(status) && http.status() == 0) {
    const int code = HttpStatusOf(status);
    if (code == 500 || code == 507)
      LogWarning(Cat(http.head().method, " ", http.path(), ": ", status.message()));
    const Json body = IsConnectCall(http)
                          ? ConnectError(status)
                          : Json{{"code", code}, {"message", Cat(status.message())}};
    http.Respond(code, "application/json", JsonText(body)).IgnoreError();
  }
  ++answers_.at(http.status());
  --under_way_;
}

absl::Status Router::Dispatch(Exchange& http) {
  // PORT-ID.DOMAIN, or the same in two headers.
  const std::string host = http.head().Header("host");
  std::pair<std::string, std::string> named =
      absl::StrSplit(host.substr(0, host.find('.')), absl::MaxSplits('-', 1));
  uint32_t port = 0;
  if (!absl::SimpleAtoi(named.first, &port) || named.second.size() != kSandboxIdLength) {
    named = {http.head().Header("e2b-sandbox-port"), http.head().Header("e2b-sandbox-id")};
  }
  if (named.second.empty() && http.path() == "/files") {
    TRY_STATUS(keyless_.Admit());
    named.second = FindSigner(http);
    if (named.second.empty())
      return absl::UnauthenticatedError("the signature is missing, wrong or too old");
  }
  if (!named.second.empty()) {
    if (named.first.empty()) port = kAgentPort;
    if (!named.first.empty() &&
        (!absl::SimpleAtoi(named.first, &port) || port == 0 || port > UINT16_MAX)) {
      return absl::InvalidArgumentError(Cat("'", named.first, "' is not a port"));
    }
    return ServeSandbox(http, named.second, port);
  }
  if (http.path() == "/health") return http.Respond(200, "application/json", R"({"status":"ok"})");
  if (http.path() == "/metrics") {
    TRY_STATUS(keyless_.Admit());
    return http.Respond(200, "text/plain; version=0.0.4", Metrics());
  }
  if (http.path() == "/openapi.json") return http.Respond(200, "application/json", openapi_);
  return ServeTenant(http);
}

// With one address for all sandboxes, a signed URL does not name its own.
std::string Router::FindSigner(Exchange& http) {
  if (http.Parameter("signature").empty()) return "";
  for (const auto& [id, paused] : fleet_.States()) {
    if (IsSigned(http, AccessTokenOf(database_.secret(), id))) return id;
  }
  return "";
}

absl::Status Router::ServeTenant(Exchange& http) {
  const std::string key = http.head().Header("x-api-key");
  if (key.empty()) return absl::UnauthenticatedError("the header X-API-Key is missing");
  Tenant* tenant = fleet_.FindTenant(TRY_STATUS(database_.TenantOfKey(key)));
  if (tenant == nullptr) return absl::UnauthenticatedError("the API key is wrong");
  // It must always be able to make room.
  const bool removes = http.head().method == "DELETE";
  const std::shared_ptr<void> admitted =
      TRY_STATUS(Admit(removes ? tenant->removals : tenant->requests, http));
  Request request = MakeRequest(http, *tenant);
  return Follow({SandboxRoutes(), EvidenceRoutes()}, request);
}

absl::Status Router::ServeSandbox(Exchange& http, const std::string& id, uint16_t port) {
  const std::optional<SandboxRecord> record = fleet_.Find(id);
  const auto down = [&] { return absl::UnavailableError(Cat("sandbox ", id, " is not running")); };
  if (!record) return down();
  Tenant& tenant = *fleet_.FindTenant(record->tenant);
  Request request = MakeRequest(http, tenant, *record);
  if (port == kAgentPort && !AreSame(http.head().Header("x-access-token"), request.AccessToken()) &&
      !IsSigned(http, request.AccessToken())) {
    return absl::UnauthenticatedError("the sandbox's access token is missing or wrong");
  }
  if (port != kAgentPort && !record->has_public_ports &&
      !AreSame(http.head().Header("e2b-traffic-access-token"), request.TrafficToken())) {
    return absl::PermissionDeniedError("the sandbox's traffic access token is missing or wrong");
  }
  if (record->paused) return down();
  const std::shared_ptr<void> admitted =
      TRY_STATUS(Admit(port == kAgentPort ? tenant.requests : tenant.previews, http));
  return port == kAgentPort ? Follow({ProcessRoutes(), FileRoutes()}, request)
                            : ServePreview(request, port);
}

// Only totals, since anyone may ask.
std::string Router::Metrics() {
  const std::vector<std::pair<std::string, bool>> records = fleet_.States();
  const auto paused = std::ranges::count(records, true, &std::pair<std::string, bool>::second);
  const auto heading = [](const char* name, const char* type, const char* help) {
    return Cat("# HELP ", name, " ", help, "\n# TYPE ", name, " ", type, "\n");
  };
  std::string text = Cat(heading("picket_sandboxes", "gauge", "Sandboxes of all tenants."),
                         "picket_sandboxes{state=\"running\"} ", std::ssize(records) - paused, "\n",
                         "picket_sandboxes{state=\"paused\"} ", paused, "\n",
                         heading("picket_requests_in_flight", "gauge", "Requests under way."),
                         "picket_requests_in_flight ", under_way_.load(), "\n",
                         heading("picket_start_time_seconds", "gauge", "When the server started."),
                         "picket_start_time_seconds ", started_ / 1000, "\n",
                         heading("picket_requests_total", "counter",
                                 "Requests by status, which is 0 if the client left first."));
  for (size_t code = 0; code < answers_.size(); ++code) {
    if (answers_[code] > 0)
      text += Cat("picket_requests_total{code=\"", code, "\"} ", answers_[code].load(), "\n");
  }
  return text;
}

}  // namespace picket::server

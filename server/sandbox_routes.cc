// Making, listing and ending sandboxes and snapshots.

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/time/time.h"
#include "base/status.h"
#include "base/strings.h"
#include "policy/network.h"
#include "sandbox/url.h"
#include "server/routes.h"
#include "server/tokens.h"

namespace picket::server {
namespace {

// Of E2B's in-sandbox agent. Clients decide by it what to ask for.
constexpr const char* kAgentVersion = "0.5.7";
constexpr int64_t kUsualTimeoutSeconds = 300;
constexpr size_t kUsualPage = 100;
constexpr size_t kMaxLabels = size_t{64} * 1024;
constexpr std::chrono::minutes kSnapshotPatience(30);

using Strings = std::map<std::string, std::string>;

absl::StatusOr<int64_t> TimeoutIn(const Json& body, const Tenant& tenant) {
  const auto life =
      std::chrono::duration_cast<std::chrono::milliseconds>(*tenant.settings.limits.timeout);
  if (!body.contains("timeout")) return std::min(kUsualTimeoutSeconds * 1000, life.count());
  const double seconds = body["timeout"];
  if (seconds >= 0 && seconds < INT32_MAX) return static_cast<int64_t>(seconds * 1000);
  return absl::InvalidArgumentError("the timeout must be a number of seconds");
}

Json Describe(const Request& request, const SandboxRecord& record) {
  const policy::Limits& limits = request.tenant.settings.limits;
  return {{"sandboxID", record.id},
          {"templateID", record.template_id},
          {"clientID", "picket"},
          {"domain", request.settings.domain},
          {"envdVersion", kAgentVersion},
          {"state", record.paused ? "paused" : "running"},
          {"startedAt", TimeText(record.started)},
          {"endAt", TimeText(record.ends)},
          {"metadata", Json::parse(record.metadata)},
          {"cpuCount", static_cast<int>(std::ceil(limits.cpus.value_or(0)))},
          {"memoryMB", limits.memory.value_or(0) >> 20},
          {"diskSizeMB", limits.disk.value_or(0) >> 20},
          {"allowInternetAccess", record.has_network},
          {"lifecycle",
           {{"onTimeout", record.pauses_at_end ? "pause" : "kill"}, {"autoResume", false}}}};
}

absl::Status ReplyWithAccess(const Request& request, int status) {
  Json object = Describe(request, request.sandbox);
  object["envdAccessToken"] = request.AccessToken();
  if (!request.sandbox.has_public_ports) object["trafficAccessToken"] = request.TrafficToken();
  return request.Reply(status, object);
}

absl::Status Unsupported(std::string_view field, std::string_view why = {}) {
  return absl::InvalidArgumentError(Cat("this server does not support ", field, why));
}

// A request can only take from what the tenant's policy allows.
absl::Status ReadNetwork(const Json& body, SandboxRecord& record) {
  Json denied = Json::array();
  record.has_network = body.value("allow_internet_access", true);
  const Json network = body.value("network", Json::object());
  for (const auto& [key, value] : network.items()) {
    if (key == "allowPublicTraffic") {
      record.has_public_ports = value;
    } else if (key == "denyOut") {
      for (const std::string host : value) {
        record.has_network &= host != "0.0.0.0/0";
        denied.push_back(TRY_STATUS(policy::Target::Parse(host)).ToString());
      }
    } else if (!value.empty()) {
      return Unsupported("network." + key, ": the tenant's policy says what may be reached");
    }
  }
  record.denied_hosts = denied.dump();
  return absl::OkStatus();
}

absl::Status CreateRoute(Request& request) {
  const Json body = TRY_STATUS(request.ReadJson());
  for (const char* field : {"mcp", "iam", "volumeMounts"}) {
    if (!body.value(field, Json()).empty()) return Unsupported(field);
  }
  if (body.value("autoResume", Json::object()).value("enabled", false))
    return Unsupported("autoResume");
  if (!body.value("autoPauseMemory", true)) return Unsupported("autoPauseMemory: false");
  SandboxRecord wanted{.template_id = body.value("templateID", kBaseTemplate),
                       .metadata = JsonText(body.value("metadata", Strings())),
                       .environment = JsonText(body.value("envVars", Strings())),
                       .pauses_at_end = body.value("autoPause", false)};
  TRY_STATUS(ReadNetwork(body, wanted));
  if (wanted.metadata.size() + wanted.environment.size() + wanted.denied_hosts.size() >
      kMaxLabels) {
    return absl::OutOfRangeError("metadata, envVars and network may have 64 KiB together");
  }
  request.sandbox = TRY_STATUS(
      request.fleet.Create(request.tenant, wanted, TRY_STATUS(TimeoutIn(body, request.tenant))));
  return ReplyWithAccess(request, 201);
}

bool IsWanted(const Exchange& http, const SandboxRecord& record) {
  const std::string states = http.path().starts_with("/v2") ? http.Parameter("state") : "running";
  const Json metadata = Json::parse(record.metadata);
  for (const auto& [key, value] : ParseQuery(http.Parameter("metadata"))) {
    // Clients encode these twice.
    if (metadata.value(sandbox::PercentDecoded(key), Json()) != sandbox::PercentDecoded(value))
      return false;
  }
  absl::Time after = absl::InfinitePast();
  absl::ParseTime(absl::RFC3339_full, http.Parameter("startedAfter"), &after, nullptr);
  const std::string wanted_template = http.Parameter("template");
  return (states.empty() ||
          states.find(record.paused ? "paused" : "running") != std::string::npos) &&
         (wanted_template.empty() || wanted_template == record.template_id) &&
         absl::FromUnixMillis(record.started) >= after;
}

// Each item has a key, by which they are sorted. The token is that of the last one given.
absl::Status ReplyWithPage(const Request& request, std::vector<std::pair<std::string, Json>> items,
                           bool descending, size_t limit) {
  if (const std::string given = request.http.Parameter("limit");
      !given.empty() && (!absl::SimpleAtoi(given, &limit) || limit == 0)) {
    return absl::InvalidArgumentError("limit must be a positive number");
  }
  if (descending) std::ranges::reverse(items);
  const std::string token = request.http.Parameter("nextToken");
  std::erase_if(items, [&](const auto& item) {
    return !token.empty() && (descending ? item.first >= token : item.first <= token);
  });
  if (items.size() > limit) request.http.AddHeader("X-Next-Token", items[limit - 1].first);
  Json page = Json::array();
  for (size_t i = 0; i < std::min(limit, items.size()); ++i)
    page.push_back(std::move(items[i].second));
  return request.Reply(200, page);
}

absl::Status ListRoute(Request& request) {
  std::vector<std::pair<std::string, Json>> items;
  for (const SandboxRecord& record : request.fleet.List(&request.tenant)) {
    if (IsWanted(request.http, record))
      items.emplace_back(Cat(record.started, record.id), Describe(request, record));
  }
  return ReplyWithPage(request, std::move(items), request.http.Parameter("order") != "asc",
                       request.http.path().starts_with("/v2") ? kUsualPage : SIZE_MAX);
}

absl::Status InfoRoute(Request& request) { return ReplyWithAccess(request, 200); }

absl::Status KillRoute(Request& request) {
  TRY_STATUS(request.fleet.Kill(request.sandbox.id));
  return request.http.Respond(204);
}

absl::Status TimeoutRoute(Request& request) {
  const Json body = TRY_STATUS(request.ReadJson());
  if (!body.contains("timeout")) return absl::InvalidArgumentError("the body has no timeout");
  TRY_STATUS(
      request.fleet.SetTimeout(request.sandbox.id, TRY_STATUS(TimeoutIn(body, request.tenant))));
  return request.http.Respond(204);
}

absl::Status PauseRoute(Request& request) {
  TRY_STATUS(request.fleet.Pause(request.sandbox.id,
                                 TRY_STATUS(request.ReadJson()).value("memory", true)));
  return request.http.Respond(204);
}

absl::Status ConnectRoute(Request& request) {
  const Json body = TRY_STATUS(request.ReadJson());
  const bool was_paused = request.sandbox.paused;
  request.sandbox = TRY_STATUS(request.fleet.Resume(
      request.sandbox.id, TRY_STATUS(TimeoutIn(body, request.tenant)), body.value("memory", true)));
  return ReplyWithAccess(request, was_paused ? 201 : 200);
}

Json SnapshotJson(const std::string& name) {
  return {{"snapshotID", name}, {"names", Json::array({name})}};
}

absl::Status SnapshotRoute(Request& request) {
  const std::string name =
      TRY_STATUS(request.ReadJson()).value("name", RandomWord(kSandboxIdLength));
  TRY_STATUS(sandbox::ValidateName(name, "snapshot"));
  Tenant& tenant = request.tenant;
  const std::lock_guard one_at_a_time(tenant.snapshotting);
  const sandbox::Snapshots snapshots(tenant.store.path());
  const std::vector<std::string> taken = snapshots.Names();
  if (request.fleet.IsTemplate(name) || name.starts_with(sandbox::kImagePrefix) ||
      std::ranges::count(taken, name) > 0) {
    return absl::AlreadyExistsError(
        Cat("the name ", name, " is taken, and snapshots never change"));
  }
  if (std::ssize(taken) >= tenant.settings.snapshots) {
    return absl::ResourceExhaustedError(
        Cat("the tenant's quota is ", tenant.settings.snapshots, " snapshots"));
  }
  sandbox::OwnProgram program{.arguments = {"snapshot", request.sandbox.id, name},
                              .timeout = kSnapshotPatience};
  // Not by what it started from, or a chain of snapshots could grow without end.
  if (const std::optional<int64_t> disk = tenant.settings.limits.disk) {
    program.arguments.push_back(Cat("--max-size=", request.fleet.LargestTemplate() + *disk));
  }
  const absl::Status taken_now =
      request.fleet.Hold(request.sandbox.id, [&] { return tenant.Picket(program).status(); });
  if (absl::StrContains(taken_now.message(), "more than the limit"))
    return absl::OutOfRangeError(taken_now.message());
  TRY_STATUS(taken_now);
  return request.Reply(201, SnapshotJson(name));
}

absl::Status ListSnapshotsRoute(Request& request) {
  const sandbox::Snapshots snapshots(request.tenant.store.path());
  const std::string of = request.http.Parameter("sandboxID");
  const std::string named = request.http.Parameter("name");
  std::vector<std::pair<std::string, Json>> items;
  for (const std::string& name : snapshots.Names()) {
    const absl::StatusOr<sandbox::Snapshot> snapshot = snapshots.Open(name);
    if (!snapshot.ok() || (!of.empty() && of != snapshot->info.sandbox) ||
        (!named.empty() && named != name))
      continue;
    Json& object = items.emplace_back(name, SnapshotJson(name)).second;
    object["createdAt"] = TimeText(snapshot->info.created * 1000);
    object["sandboxID"] = snapshot->info.sandbox;
    object["secrets"] = snapshot->info.secrets;
  }
  return ReplyWithPage(request, std::move(items), /*descending=*/false, kUsualPage);
}

absl::Status DeleteSnapshotRoute(Request& request) {
  const sandbox::Store& store = request.tenant.store;
  TRY_STATUS(sandbox::Snapshots(store.path()).Remove(request.words[0], store));
  return request.http.Respond(204);
}

constexpr auto kSandboxRoutes = std::to_array<Route>({
    {"POST", "/sandboxes", CreateRoute},
    {"POST", "/v2/sandboxes", CreateRoute},
    {"GET", "/sandboxes", ListRoute},
    {"GET", "/v2/sandboxes", ListRoute},
    {"GET", "/sandboxes/{sandbox}", InfoRoute},
    {"DELETE", "/sandboxes/{sandbox}", KillRoute},
    {"POST", "/sandboxes/{sandbox}/timeout", TimeoutRoute},
    {"POST", "/sandboxes/{sandbox}/pause", PauseRoute},
    {"POST", "/sandboxes/{sandbox}/resume", ConnectRoute},
    {"POST", "/sandboxes/{sandbox}/connect", ConnectRoute},
    {"POST", "/v2/sandboxes/{sandbox}/connect", ConnectRoute},
    {"POST", "/sandboxes/{sandbox}/snapshots", SnapshotRoute},
    {"GET", "/snapshots", ListSnapshotsRoute},
    {"DELETE", "/templates/{snapshot}", DeleteSnapshotRoute},
});

}  // namespace

std::span<const Route> SandboxRoutes() { return kSandboxRoutes; }

}  // namespace picket::server

// What E2B's API lacks: the diff, the audit log, approvals and the review bundle. Layers and logs
// are hostile, so they are read by `picket`, in a process that can be ended.

#include <fcntl.h>
#include <unistd.h>

#include "base/status.h"
#include "base/strings.h"
#include "sandbox/kept_logs.h"
#include "sandbox/remove_tree.h"
#include "server/routes.h"
#include "server/tokens.h"

namespace picket::server {
namespace {

constexpr std::chrono::minutes kEvidencePatience(2);
constexpr uint64_t kMaxEvidence = uint64_t{1} << 30;

absl::Status ReplyWithOutput(const Request& request, std::string_view type,
                             sandbox::OwnProgram program) {
  constexpr std::string_view kWhat = "cannot prepare the answer";
  const OwnedFd file = TRY_STATUS(
      Explain(OpenAt(AT_FDCWD, request.tenant.store.path(), O_TMPFILE | O_RDWR, 0600), kWhat));
  program.output = file.get();
  program.timeout = kEvidencePatience;
  program.max_file_size = kMaxEvidence;
  TRY_STATUS(request.tenant.Picket(program));
  TRY_STATUS(request.http.Begin(200, type, lseek(file.get(), 0, SEEK_END)));
  lseek(file.get(), 0, SEEK_SET);
  TRY_STATUS(transfer::Copy(transfer::ReadFrom(file.get(), "the answer"),
                            [&](std::string_view piece) { return request.http.Send(piece); }));
  return request.http.End();
}

absl::Status DiffRoute(Request& request) {
  const std::lock_guard one_at_a_time(request.tenant.reporting);
  if (request.http.Parameter("format") == "json") {
    return ReplyWithOutput(request, "application/json",
                           {.arguments = {"diff", "--json", request.sandbox.id}});
  }
  return ReplyWithOutput(request, "text/x-diff", {.arguments = {"diff", request.sandbox.id}});
}

// Also of one that has ended. Only the tenant's own store is looked in.
absl::Status AuditRoute(Request& request) {
  const std::lock_guard one_at_a_time(request.tenant.reporting);
  const std::string& id = request.words[0];
  const sandbox::Store& store = request.tenant.store;
  if (!store.ReadMetadata(id).ok() && std::ranges::count(sandbox::KeptLogs(store.path()).List(), id,
                                                         &sandbox::KeptLog::name) == 0) {
    return NoSuchSandbox(id);
  }
  return ReplyWithOutput(request, "application/x-ndjson", {.arguments = {"log", "--json", id}});
}

absl::Status ApprovalsRoute(Request& request) {
  return ReplyWithOutput(request, "application/json",
                         {.arguments = {"approvals", "--json", request.sandbox.id}});
}

absl::Status AnswerRoute(Request& request) {
  const Json body = TRY_STATUS(request.ReadJson());
  const bool approves = body.at("approve");
  std::vector<std::string> words = {approves ? "approve" : "deny"};
  if (approves && body.value("forRun", false)) words.emplace_back("--for-run");
  words.insert(words.end(), {"--", request.sandbox.id, request.words[1]});
  if (!request.tenant.Picket({.arguments = words, .timeout = kEvidencePatience}).ok()) {
    return absl::NotFoundError(Cat("no request '", request.words[1], "' is waiting"));
  }
  return request.http.Respond(204);
}

absl::Status BundleRoute(Request& request) {
  const std::lock_guard one_at_a_time(request.tenant.reporting);
  const std::string name = Cat("bundle-", RandomWord(kSandboxIdLength));
  const std::string folder =
      Cat(sandbox::Store::SandboxesPath(request.tenant.store.path()), "/", request.sandbox.id);
  // There it goes with the sandbox, if we are killed first.
  const OwnedFd parent =
      TRY_STATUS(Explain(OpenAt(AT_FDCWD, folder, O_PATH), "cannot make the bundle"));
  wire::Call order;
  order.set_bundle(Cat(folder, "/", name));
  absl::Status status = request.fleet.Hold(request.sandbox.id, [&]() -> absl::Status {
    const sandbox::Link frozen = TRY_STATUS(Ask(request.address(), &wire::Call::set_freeze));
    return sandbox::Link::Open(request.address(), order, kEvidencePatience).status();
  });
  if (status.ok())
    status = ReplyWithOutput(request, "application/x-tar",
                             {"picket-archive", {"pack", order.bundle(), "bundle"}});
  sandbox::RemoveTree(parent.get(), name).IgnoreError();
  return status;
}

constexpr auto kEvidenceRoutes = std::to_array<Route>({
    {"GET", "/sandboxes/{sandbox}/diff", DiffRoute},
    {"GET", "/sandboxes/{id}/audit", AuditRoute},
    {"GET", "/sandboxes/{sandbox}/approvals", ApprovalsRoute},
    {"POST", "/sandboxes/{sandbox}/approvals/{approval}", AnswerRoute},
    {"GET", "/sandboxes/{sandbox}/bundle", BundleRoute},
});

}  // namespace

std::span<const Route> EvidenceRoutes() { return kEvidenceRoutes; }

}  // namespace picket::server

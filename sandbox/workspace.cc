#include "sandbox/workspace.h"

#include <algorithm>

#include "base/log.h"
#include "base/strings.h"
#include "base/within.h"
#include "sandbox/host_controls.h"
#include "sandbox/paths.h"

namespace picket::sandbox {
namespace {

void ShowLinkedRepository(Config& config) {
  const Result<std::string> workspace = RealPath(config.workspace.host);
  const std::string git = workspace.ok() ? RepositoryOfLinkedWorktree(*workspace) : "";
  const auto shows_it = [&](const Share& share) {
    const Result<std::string> host = RealPath(share.host);
    return host.ok() && IsWithin(git, *host);
  };
  if (git.empty() || shows_it(config.workspace) || std::ranges::any_of(config.writable, shows_it) ||
      std::ranges::any_of(config.read_only, shows_it)) {
    return;
  }
  config.writable.push_back({git});
}

}  // namespace

absl::Status ChooseWorkspace(const policy::Policy& policy, std::optional<Mode> asked,
                             Config& config) {
  const policy::Workspace ceiling =
      policy.ceiling ? policy.ceiling->workspace : policy::Workspace();
  if (!asked) asked = policy.workspace.mode;
  config.mode =
      std::min(asked.value_or(Mode::kReview), ceiling.mode.value_or(Mode::kWorkspaceWrite));
  if (asked && config.mode != *asked) {
    LogWarning(Cat("the mode is ", policy::NameOf(config.mode),
                   ", since the administrator's policy does not allow ", policy::NameOf(*asked)));
  }
  config.repo_ref =
      policy.workspace.repo_ref.empty() ? ceiling.repo_ref : policy.workspace.repo_ref;
  if (!ceiling.repo_ref.empty() && config.repo_ref != ceiling.repo_ref) {
    return absl::PermissionDeniedError(
        Cat("workspace.repo_ref: the administrator's policy allows only ", ceiling.repo_ref));
  }
  if (config.mode != Mode::kWorkspaceWrite) return absl::OkStatus();
  if (!config.repo_ref.empty()) {
    return absl::InvalidArgumentError(
        "workspace.repo_ref leaves the work tree alone, so it cannot go with workspace-write mode; "
        "use review");
  }
  ShowLinkedRepository(config);
  return absl::OkStatus();
}

absl::Status CheckSharesUnderCeiling(const policy::Policy& policy, const Grants& grants) {
  if (!policy.ceiling) return absl::OkStatus();
  const policy::Workspace& ceiling = policy.ceiling->workspace;
  const Mode loosest = ceiling.mode.value_or(Mode::kWorkspaceWrite);
  const bool lists = std::ranges::count(ceiling.rules, policy::PathRule::Kind::kWritable,
                                        &policy::PathRule::kind) > 0;
  const Grant& workspace = grants.workspace;
  std::vector<Grant> writable = grants.shares;
  std::erase_if(writable, [](const Grant& share) { return share.read_only; });
  for (const Grant& share : writable) {
    const std::string what = Cat("--rw ", share.host, ": the administrator's policy ");
    if (loosest != Mode::kWorkspaceWrite &&
        (IsWithin(share.host, workspace.host) || IsWithin(workspace.host, share.host))) {
      return absl::PermissionDeniedError(Cat(what, "allows no mode beyond ",
                                             policy::NameOf(loosest),
                                             ", and this would write to the workspace itself"));
    }
    // There it would pass for a part of the other.
    const auto hides_in = [&](const Grant& other) {
      return IsWithin(share.guest, other.guest) &&
             share.host != other.host + share.guest.substr(other.guest.size());
    };
    if (lists && (hides_in(workspace) || std::ranges::any_of(writable, hides_in))) {
      return absl::PermissionDeniedError(Cat(
          what,
          "lists the writable paths, so show it outside the workspace and other shares, not at ",
          share.guest));
    }
  }
  return absl::OkStatus();
}

}  // namespace picket::sandbox

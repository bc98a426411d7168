#include "sandbox/path_rules.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "base/within.h"
#include "sandbox/host_controls.h"
#include "sandbox/paths.h"
#include "wire/control.pb.h"

namespace picket::sandbox {
namespace {

using policy::EscapeGlob;
using policy::PathRule;
using Kind = PathRule::Kind;

// How many names are looked at before a rule is given the benefit of the doubt.
constexpr int kMaxSearched = 256;

constexpr const char* kControlRule =
    "protected by default: the host's git, shell or editor reads it";
constexpr const char* kPolicyRule = "protected by default: the policy file";

// Empty if it shows nothing of the host.
const std::string& HostOf(const wire::Mount& mount) {
  return mount.has_host() ? mount.host().path() : mount.layer().lower_path();
}

std::string Rebase(std::string_view path, std::string_view from, std::string_view to) {
  return Normalize(Cat(to, "/", path.substr(from.size())));
}

// The guest's view, as far as the host's files tell.
class Map {
 public:
  explicit Map(const wire::Spec& spec) : mounts_(spec.mounts()) {}

  // Empty if it is not the host's.
  std::string ToHost(const std::string& guest) const {
    const wire::Mount& mount = Covering(guest);
    return HostOf(mount).empty() ? "" : Rebase(guest, mount.guest_path(), HostOf(mount));
  }

  Way Follow(const std::string& guest) const {
    return FollowPath("/", guest, [this](const std::string& path) -> Result<std::string> {
      const wire::Mount& mount = Covering(path);
      if (mount.has_symlink() && mount.guest_path() == path) return mount.symlink();
      return ReadHostLink(ToHost(path));
    });
  }

  std::vector<std::pair<std::string, std::string>> Aliases() const {
    std::vector<std::pair<std::string, std::string>> aliases;
    for (const wire::Mount& inner : mounts_) {
      for (const wire::Mount& outer : mounts_) {
        if (HostOf(inner).empty() || HostOf(outer).empty()) continue;
        if (!IsWithin(HostOf(inner), HostOf(outer))) continue;
        std::string other = Rebase(HostOf(inner), HostOf(outer), outer.guest_path());
        if (other != inner.guest_path()) aliases.emplace_back(inner.guest_path(), std::move(other));
      }
    }
    return aliases;
  }

  // Whether nothing matches, as far as a short look can tell.
  bool Lacks(const std::string& pattern) const {
    const absl::StatusOr<policy::Glob> glob = policy::Glob::Parse(pattern);
    const std::string top = policy::SplitAtWildcard(pattern).first;
    if (!glob.ok() || top.empty() || ToHost(top).empty() || top == too_large_) return false;
    if (access(ToHost(top).c_str(), F_OK) != 0) return true;
    int searched = 0;
    for (std::vector<std::string> left = {top}; !left.empty();) {
      const std::string folder = std::move(left.back());
      left.pop_back();
      if (glob->Covers(folder)) return false;
      std::error_code error;
      std::filesystem::directory_iterator entry(ToHost(folder), error);
      for (; entry != std::filesystem::directory_iterator(); entry.increment(error)) {
        const std::string path = Join(folder, entry->path().filename().native());
        if (++searched > kMaxSearched) too_large_ = top;
        if (searched > kMaxSearched || glob->Covers(path)) return false;
        if (glob->After(path) != 0 && entry->is_directory(error)) left.push_back(path);
      }
    }
    return true;
  }

 private:
  // Parents come first.
  const wire::Mount& Covering(const std::string& guest) const {
    const wire::Mount* innermost = &mounts_[0];
    for (const wire::Mount& mount : mounts_) {
      if (!mount.has_directory() && IsWithin(guest, mount.guest_path())) innermost = &mount;
    }
    return *innermost;
  }

  const google::protobuf::RepeatedPtrField<wire::Mount>& mounts_;
  mutable std::string too_large_;  // Where Lacks last gave up, and so need not try again.
};

// The sentry judges paths that have no symlinks, so a rule must also name where its own lead. What
// is allowed is never widened so: an earlier guest may have made the link.
void FollowSymlinks(const Map& map, std::vector<PathRule>& rules) {
  for (const PathRule& rule : std::vector(rules)) {
    if (rule.kind == Kind::kWritable || rule.kind == Kind::kWritableUnderCeiling) continue;
    const auto [literal, rest] = policy::SplitAtWildcard(rule.pattern);
    const Way way = map.Follow(literal);
    if (way.symlinks.empty()) continue;
    rules.push_back({rule.kind, EscapeGlob(way.end) + rest, rule.text});
    const Kind pinned = rule.kind == Kind::kReview ? Kind::kReview : Kind::kReadOnly;
    for (const std::string& link : way.symlinks)
      rules.push_back({pinned, EscapeGlob(link), rule.text});
  }
}

// The administrator names the host's files, wherever an option shows them.
void AddCeiling(const PathSources& sources, policy::PathRules& rules) {
  const policy::Workspace& ceiling = sources.policy.ceiling->workspace;
  const Grants& grants = sources.grants;
  // The user may have set the guest's HOME to anything.
  const std::string home = HomeOf(sources.caller).value_or("/");
  policy::PathRules as_guest{.workspace = grants.workspace.guest};
  as_guest.Add(ceiling, home, true);
  std::ranges::copy_if(as_guest.rules, std::back_inserter(rules.rules), [](const PathRule& rule) {
    return rule.kind != Kind::kWritableUnderCeiling;
  });

  std::vector<Grant> shown = grants.shares;
  shown.push_back(grants.workspace);
  if (!grants.rootfs.empty()) shown.push_back({.host = grants.rootfs, .read_only = true});
  policy::PathRules as_host{.workspace = grants.workspace.host};
  as_host.Add(ceiling, home, true);
  for (const PathRule& rule : as_host.rules) {
    const bool allows = rule.kind == Kind::kWritableUnderCeiling;
    const auto [literal, rest] = policy::SplitAtWildcard(rule.pattern);
    const std::string real =
        allows ? rule.pattern : EscapeGlob(FollowPath("/", literal).end) + rest;
    for (const Grant& grant : shown) {
      if (allows && grant.read_only && grant.guest != grants.workspace.guest) continue;
      for (std::string& pattern : policy::RebaseGlob(real, grant.host, grant.guest)) {
        const auto same = [&](const PathRule& other) {
          return other.kind == rule.kind && other.pattern == pattern;
        };
        if (std::ranges::none_of(rules.rules, same))
          rules.rules.push_back({rule.kind, std::move(pattern), rule.text});
      }
    }
  }
}

void WarnOfIdleRules(const Map& map, const policy::PathRules& rules) {
  bool in_list = false;
  for (const PathRule& rule : rules.rules) {
    // The first is not the user's: see policy::Workspace.
    if (rule.kind == Kind::kWritable && !std::exchange(in_list, true)) continue;
    const auto [literal, rest] = policy::SplitAtWildcard(rule.pattern);
    const std::string end = map.Follow(literal).end;
    if (rule.kind == Kind::kWritable && end != literal && !literal.empty()) {
      LogWarning(Cat(rule.text, " leads through a symlink, so it allows nothing; name ", end));
    } else if (map.Lacks(EscapeGlob(end) + rest)) {
      LogWarning(Cat(rule.text, " matches nothing yet"));
    }
  }
}

std::vector<Grant> WritableGrants(const Grants& grants) {
  std::vector<Grant> writable = grants.shares;
  writable.push_back(grants.workspace);
  std::erase_if(writable, [](const Grant& grant) { return grant.read_only; });
  return writable;
}

// The part of `host` from its git directory on, with that called ".git". Empty if it is in none.
std::string PathInGit(const std::string& host) {
  const size_t git = (host + "/").rfind("/.git/");
  if (git != std::string::npos) return host.substr(git + 1);
  const auto has = [&](const char* name) { return access(Join(host, name).c_str(), F_OK) == 0; };
  return has("HEAD") && has("objects") && has("refs") ? ".git" : "";
}

policy::PathRules::Tree TreeOf(const Grant& grant, const Grants& grants, bool protect) {
  if (grant.guest == grants.workspace.guest) return {grant.guest, protect};
  const std::string in_git = PathInGit(grant.host);
  // Whoever shares a protected folder by name means it to be written.
  const bool named = policy::GitProtectionOf(in_git) == policy::Protection::kProtected;
  return {grant.guest, protect && !named, in_git};
}

void Protect(const std::string& host, const std::vector<Grant>& writable, const char* text,
             policy::PathRules& rules) {
  for (const Grant& grant : writable) {
    if (!IsWithin(host, grant.host)) continue;
    rules.rules.push_back(
        {Kind::kProtected, EscapeGlob(Rebase(host, grant.host, grant.guest)), text});
  }
}

// No git of the host's runs in a snapshot, whose configuration may be a stranger's.
std::vector<std::string> ControlsOf(const std::string& workspace, const std::string& snapshot,
                                    const Caller& caller) {
  if (!snapshot.empty() && IsWithin(workspace, snapshot)) return {};
  return HostControls(workspace, caller);
}

void ProtectControls(const PathSources& sources, const std::vector<Grant>& writable,
                     policy::PathRules& rules) {
  const std::string& workspace = sources.grants.workspace.host;
  std::vector<std::string> controls =
      ControlsOf(workspace, sources.config.snapshot, sources.caller);
  if (const std::optional<std::string> given = HomeOf(sources.caller)) {
    const std::string home = FollowPath("/", *given).end;
    for (const std::string_view name : policy::ProtectedSettings())
      controls.push_back(Join(home, name));
  }
  for (const std::string& path : controls) {
    const auto names_it = [&](const Grant& grant) { return IsWithin(grant.host, path); };
    if (std::ranges::none_of(writable, names_it)) Protect(path, writable, kControlRule, rules);
  }
  if (!sources.policy_file) return;
  const Result<std::string> here = RealPath(".");
  Way way = FollowPath(here.ok() ? *here : "/", *sources.policy_file);
  way.symlinks.push_back(way.end);
  for (const std::string& path : way.symlinks) Protect(path, writable, kPolicyRule, rules);
}

absl::Status StoreReviewRules(const policy::PathRules& rules, StoredSandbox& stored) {
  Metadata metadata = stored.metadata();
  std::vector<policy::ReviewRule>& kept = metadata.review_rules;
  for (const PathRule& rule : rules.rules) {
    const policy::ReviewRule review{rules.workspace, rule.pattern, rule.text};
    if (rule.kind == Kind::kReview && std::ranges::count(kept, review) == 0) kept.push_back(review);
  }
  TRY_STATUS(policy::ReviewPaths::Create(kept));
  return kept == stored.metadata().review_rules ? absl::OkStatus() : stored.Update(metadata);
}

std::string GuestHome(const wire::Spec& spec) {
  constexpr std::string_view kHome = "HOME=";
  for (const std::string& variable : spec.process().environment()) {
    if (variable.starts_with(kHome)) return variable.substr(kHome.size());
  }
  return "/";
}

}  // namespace

absl::Status AddPathRules(const PathSources& sources, StoredSandbox& stored, wire::Spec& spec) {
  const policy::Policy& policy = sources.policy;
  const Mode mode = sources.config.mode;
  const bool protect = mode == Mode::kWorkspaceWrite || sources.policy_file.has_value();
  if (!protect && !policy.ceiling) return absl::OkStatus();

  const std::vector<Grant> writable = WritableGrants(sources.grants);
  policy::PathRules rules{.workspace = sources.grants.workspace.guest};
  const Map map(spec);
  // While the map still has the user's own folder for the workspace, and not a checkout.
  rules.aliases = map.Aliases();
  for (wire::Mount& mount : *spec.mutable_mounts()) {
    if (std::ranges::count(writable, mount.guest_path(), &Grant::guest) > 0)
      mount.set_protect(true);
    if (mount.guest_path() == rules.workspace && mount.has_layer()) {
      mount.mutable_layer()->set_lower_path(stored.LowerPath());
    }
  }

  rules.Add(policy.workspace, GuestHome(spec), false);
  WarnOfIdleRules(map, rules);
  if (policy.ceiling) AddCeiling(sources, rules);
  FollowSymlinks(map, rules.rules);
  if (protect) ProtectControls(sources, writable, rules);
  for (const Grant& grant : writable) rules.trees.push_back(TreeOf(grant, sources.grants, protect));

  if (mode == Mode::kWorkspaceWrite &&
      std::ranges::count(rules.rules, Kind::kReview, &PathRule::kind) > 0) {
    LogWarning(
        "in workspace-write mode, review_paths are written at once; only a bundle flags them");
  }
  TRY_STATUS(StoreReviewRules(rules, stored));
  spec.set_paths(rules.Serialize());
  return absl::OkStatus();
}

absl::StatusOr<policy::ReviewPaths> ReviewPathsOf(const StoredSandbox& stored) {
  const std::string& workspace = stored.metadata().workspace;
  std::vector<policy::ReviewRule> rules = stored.metadata().review_rules;
  for (const std::string& path :
       ControlsOf(workspace, stored.metadata().snapshot, Caller::Current())) {
    if (IsWithin(path, workspace)) rules.push_back({workspace, EscapeGlob(path), kControlRule});
  }
  return policy::ReviewPaths::Create(rules);
}

}  // namespace picket::sandbox

#include "sandbox/view.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/strings.h"
#include "base/within.h"
#include "netstack/dns/message.h"
#include "sandbox/git_identity.h"
#include "sandbox/host_system.h"
#include "sandbox/paths.h"
#include "sandbox/toolchains.h"

namespace picket::sandbox {
namespace {

constexpr UserIds kRoot = {0, 0};
constexpr auto kNoPlaceForHome = std::to_array<std::string_view>(
    {"/bin", "/dev", "/etc", "/lib", "/proc", "/sbin", "/sys", "/usr"});

void AddRoot(MountPlan& plan, const Grants& grants, const Places& places) {
  wire::Mount::Layer& root = *plan.Put("/").mutable_layer();
  root.set_path(places.root_layer);
  root.set_lower_path(grants.RootLower());
  plan.PutDirectory("/tmp", 01777, kRoot);
  plan.PutDirectory("/var/tmp", 01777, kRoot);
  plan.PutDirectory("/run", 0755, kRoot);
}

// The caller's own path where possible, because toolchains have it written into their files.
std::string ChooseHome(const MountPlan& plan, const Caller& caller, const GuestAccount& account) {
  const std::optional<std::string> home = account.anonymous ? std::nullopt : HomeOf(caller);
  const auto contains_home = [&](std::string_view tree) { return IsWithin(*home, tree); };
  // ':' and a newline cannot be written in /etc/passwd.
  if (home && plan.IsVacant(*home) && std::ranges::none_of(kNoPlaceForHome, contains_home) &&
      home->find_first_of(":\n") == std::string::npos) {
    return *home;
  }
  return account.ids.uid == 0 ? "/root" : Normalize(Join("/home", account.name));
}

void AddGeneratedEtc(MountPlan& plan, const Caller& caller, const GuestAccount& account,
                     const std::string& home) {
  plan.PutFile("/etc/passwd", PasswdFile(account, home));
  plan.PutFile("/etc/group", GroupFile(account));
  plan.PutFile("/etc/hostname", Cat(kHostname, "\n"));
  plan.PutFile("/etc/hosts",
               Cat("127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n",
                   "127.0.1.1\t", kHostname, "\n"));
  plan.PutFile(
      "/etc/nsswitch.conf",
      "passwd: files\ngroup: files\nhosts: files dns\nprotocols: files\nservices: files\n");
  plan.PutSymlink("/etc/mtab", "/proc/self/mounts");
  // Not ~/.gitconfig, which the guest must be able to write.
  const std::string identity = account.anonymous ? "" : GitIdentityFile(caller);
  if (!identity.empty()) plan.PutFile("/etc/gitconfig", identity);
}

// A home under /opt or /usr would be shown with the programs there. System accounts have homes such
// as /usr/sbin, which they do not own.
std::optional<std::string> HomeAmongPrograms(const MountPlan& plan, const Grants& grants,
                                             const Caller& caller) {
  const std::optional<std::string> home = HomeOf(caller);
  if (!home || caller.ids.uid == 0) return std::nullopt;
  const Result<std::string> real = RealPath(*home);
  struct stat info {};
  if (!real.ok() || stat(real->c_str(), &info) != 0 || info.st_uid != caller.ids.uid) {
    return std::nullopt;
  }
  const auto grants_it = [&](const Grant& grant) { return IsWithin(*real, grant.host); };
  if (grants_it(grants.workspace) || std::ranges::any_of(grants.shares, grants_it)) {
    return std::nullopt;
  }
  for (const auto& [guest, mount] : plan.mounts()) {
    if (mount.has_host() && IsWithin(Parent(*real), mount.host().path())) return *real;
  }
  return std::nullopt;
}

void AddWorkspace(MountPlan& plan, Mode mode, const Grant& workspace, const Places& places) {
  wire::Mount& mount = plan.Put(workspace.guest);
  mount.set_read_only(workspace.read_only);
  if (mode == Mode::kWorkspaceWrite) {
    mount.mutable_host()->set_path(workspace.host);
    mount.set_protect(true);
  } else {
    mount.mutable_layer()->set_path(places.workspace_layer);
    mount.mutable_layer()->set_lower_path(workspace.host);
  }
}

void AddAlias(MountPlan& plan, const Grant& grant) {
  const auto beneath = [&](const auto& entry) { return IsWithin(entry.first, grant.alias); };
  if (grant.alias.empty() || !plan.IsVacant(grant.alias)) return;
  if (IsWithin(grant.alias, "/proc") || IsWithin(grant.alias, "/dev")) return;
  if (std::ranges::none_of(plan.mounts(), beneath)) plan.PutSymlink(grant.alias, grant.guest);
}

void AddGrants(MountPlan& plan, Mode mode, const Grants& grants, const Places& places) {
  plan.Clear(grants.workspace.guest);
  for (const Grant& share : grants.shares) plan.Clear(share.guest);

  AddWorkspace(plan, mode, grants.workspace, places);
  for (const Grant& share : grants.shares) {
    wire::Mount& mount = plan.Put(share.guest);
    mount.mutable_host()->set_path(share.host);
    mount.set_read_only(share.read_only);
  }

  AddAlias(plan, grants.workspace);
  for (const Grant& share : grants.shares) AddAlias(plan, share);
}

// ~/.cargo must be the guest's to write to, even though ~/.cargo/bin is mounted inside it.
void OwnFoldersInHome(MountPlan& plan, const std::string& home, UserIds owner) {
  std::set<std::string> folders;
  for (const auto& [guest, mount] : plan.mounts()) {
    for (std::string above = Parent(guest); IsWithin(above, home); above = Parent(above)) {
      if (plan.IsVacant(above)) folders.insert(above);
    }
  }
  for (const std::string& folder : folders) plan.PutDirectory(folder, 0755, owner);
}

}  // namespace

View BuildView(Mode mode, const Grants& grants, const Caller& caller, const GuestAccount& account,
               const Places& places) {
  View view{.masked_host_paths = {places.state}};
  MountPlan& plan = view.plan;
  const bool from_host = grants.rootfs.empty();

  AddRoot(plan, grants, places);
  if (from_host) AddHostSystem(plan, places.host_root);
  if (std::optional<std::string> home = HomeAmongPrograms(plan, grants, caller)) {
    view.masked_host_paths.push_back(*std::move(home));
  }
  plan.PutFile("/etc/resolv.conf", Cat("nameserver ", netstack::dns::kResolverAddressText, "\n"));
  view.home = ChooseHome(plan, caller, account);
  if (account.anonymous) plan.PutDirectory("/root", 0700, kRoot);
  plan.PutDirectory(view.home, 0700, account.ids);
  if (from_host) {
    AddGeneratedEtc(plan, caller, account, view.home);
    if (!account.anonymous) AddToolchains(plan, caller, view.home);
    BlankToolchainSettings(plan, caller);
  }
  AddGrants(plan, mode, grants, places);
  OwnFoldersInHome(plan, view.home, account.ids);
  return view;
}

}  // namespace picket::sandbox

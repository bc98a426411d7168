#include "sandbox/spec.h"

#include <algorithm>
#include <array>

#include "base/strings.h"

namespace picket::sandbox {
namespace {

// By name, not as LC_*: that prefix is a common way to carry other things through ssh.
// clang-format off
constexpr auto kInherited = std::to_array<std::string_view>({
    "PATH", "TERM", "TZ", "LANG", "LANGUAGE", "LC_ADDRESS", "LC_ALL", "LC_COLLATE", "LC_CTYPE",
    "LC_IDENTIFICATION", "LC_MEASUREMENT", "LC_MESSAGES", "LC_MONETARY", "LC_NAME", "LC_NUMERIC",
    "LC_PAPER", "LC_TELEPHONE", "LC_TIME"});
// clang-format on

constexpr auto kSystemPath = std::to_array<std::string_view>(
    {"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"});

void AppendSystemPath(std::string& path) {
  for (const std::string_view directory : kSystemPath) {
    if (Cat(":", path, ":").find(Cat(":", directory, ":")) != std::string::npos) continue;
    path += Cat(path.empty() ? "" : ":", directory);
  }
}

Environment GuestEnvironment(const Config& config, const Caller& caller,
                             const GuestAccount& account, const std::string& home) {
  Environment environment = {{"HOME", home}, {"LOGNAME", account.name}, {"USER", account.name}};
  const Environment neutral = {{"LANG", "C.UTF-8"}};
  for (const auto& variable : config.anonymous ? neutral : caller.environment) {
    if (std::ranges::count(kInherited, variable.first) > 0) environment.insert(variable);
  }
  // Another root need not keep its programs where the host does.
  if (config.rootfs || environment["PATH"].empty()) AppendSystemPath(environment["PATH"]);
  for (const auto& [name, value] : config.image_environment) {
    // HOME says what `~` means in the policy, so an image may not choose it.
    if (!Cat(name, "=").starts_with("HOME=")) environment[name] = value;
  }
  for (const auto& [name, value] : config.environment) environment[name] = value;
  return environment;
}

}  // namespace

wire::Spec BuildSpec(const Config& config, const Grants& grants, const Caller& caller,
                     const Places& places) {
  const GuestAccount account =
      config.anonymous ? AnonymousAccount(config.user) : MakeGuestAccount(caller, config.user);
  const View view = BuildView(config.mode, grants, caller, account, places);

  wire::Spec spec;
  for (const auto& [guest, mount] : view.plan.mounts()) *spec.add_mounts() = mount;
  for (const std::string& path : view.masked_host_paths) spec.add_masked_host_paths(path);

  wire::Process& process = *spec.mutable_process();
  for (const std::string& argument : config.command) process.add_arguments(argument);
  for (const auto& [name, value] : GuestEnvironment(config, caller, account, view.home)) {
    process.add_environment(Cat(name, "=", value));
  }
  process.set_working_directory(grants.workspace.guest);
  spec.set_hostname(std::string(kHostname));

  process.set_uid(account.ids.uid);
  process.set_gid(account.ids.gid);
  for (const gid_t group : account.groups) process.add_groups(group);
  process.set_umask(config.anonymous ? 022 : caller.umask);
  if (config.host_id) spec.mutable_host_identity()->set_guest_uid(*config.host_id);

  spec.set_platform(config.platform == Platform::kPtrace ? wire::Spec::PTRACE : wire::Spec::NOTIFY);
  spec.set_strict(config.profile == Profile::kStrict);
  spec.set_trap_all(config.trap_all);
  spec.set_no_fast_lane(config.no_fast_lane);
  spec.set_stats(config.stats);
  return spec;
}

}  // namespace picket::sandbox

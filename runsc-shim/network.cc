#include "runsc-shim/network.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <span>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/host_files.h"
#include "base/status.h"
#include "base/strings.h"
#include "policy/network.h"
#include "sandbox/interception.h"
#include "sandbox/launch.h"
#include "sandbox/paths.h"

namespace picket::oci {
namespace {

constexpr const char* kResolverFile = "/etc/resolv.conf";
constexpr const char* kHostsFile = "/etc/hosts";
constexpr size_t kMaxSettings = size_t{16} << 20;
constexpr int kMaxNameServers = 16;
constexpr uint32_t kMostDots = 15;

bool IsVolume(const wire::ContainerMount& mount) {
  return mount.kind() == wire::ContainerMount::BIND && mount.destination() != "/";
}

// The file that the engine has bound at `path`, if any. It becomes read-only: an engine keeps it
// when it restarts the container, and the guest would then have chosen where the gate asks.
absl::StatusOr<std::optional<std::string>> TakeEngineFile(wire::Spec& spec, const char* path) {
  std::optional<std::string> text;
  for (wire::ContainerMount& mount : *spec.mutable_view()->mutable_mounts()) {
    if (!IsVolume(mount) || sandbox::Normalize(mount.destination()) != path) continue;
    mount.set_read_only(true);
    const std::string& source = mount.source();
    text = TRY_STATUS(Explain(ReadRegularFile(source, kMaxSettings), Cat("cannot read ", source)));
  }
  return text;
}

void ReadSearchList(const std::string& settings, wire::GateSpec& gate) {
  gate.set_least_dots(1);
  for (const absl::string_view line : absl::StrSplit(settings, '\n')) {
    const std::vector<std::string> words =
        absl::StrSplit(line, absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
    if (words.empty()) continue;
    const bool lists = words[0] == "search" || words[0] == "domain";
    if (lists) gate.clear_search_domains();
    for (const std::string& word : std::span(words).subspan(1)) {
      uint32_t dots = 0;
      if (const auto name = policy::NormalName(word); lists && name) gate.add_search_domains(*name);
      if (words[0] == "options" && word.starts_with("ndots:") &&
          absl::SimpleAtoi(word.substr(word.find(':') + 1), &dots)) {
        gate.set_least_dots(std::min(dots, kMostDots));
      }
    }
  }
}

void AnswerInside(const std::string& settings, wire::ContainerNetwork& network) {
  wire::GateSpec listed;
  sandbox::ReadNameServers(settings, listed);
  for (const std::string& server : listed.name_servers()) {
    const std::optional<policy::IpAddress> address = policy::IpAddress::Parse(server);
    if (address && network.name_servers_size() < kMaxNameServers) {
      network.add_name_servers(address->ToBytes());
    }
  }
}

absl::Status PlanNames(const Bundle& bundle, wire::Spec& spec, wire::GateSpec& gate) {
  gate.set_hosts_file(TRY_STATUS(TakeEngineFile(spec, kHostsFile)).value_or(""));
  const std::optional<std::string> given = TRY_STATUS(TakeEngineFile(spec, kResolverFile));
  // An image's own file says where the guest will ask, but never where the gate does.
  const auto or_empty = [](const Result<std::string>& text) { return text.ok() ? *text : ""; };
  AnswerInside(
      given ? *given : or_empty(ReadRegularFileIn(bundle.rootfs, kResolverFile, kMaxSettings)),
      *spec.mutable_container_network());
  const std::string settings =
      given ? *given : or_empty(ReadFileAt(AT_FDCWD, kResolverFile, kMaxSettings));
  sandbox::ReadNameServers(settings, gate);
  if (given) ReadSearchList(settings, gate);
  return absl::OkStatus();
}

absl::Status CheckFitsContainer(const wire::NetworkPolicy& rules) {
  for (const wire::NetworkPolicy::Rule& rule : rules.allow()) {
    if (TRY_STATUS(policy::Target::Parse(rule.target())).name != policy::kHostName) continue;
    return absl::InvalidArgumentError(Cat(rule.source(), ": a container has no ", policy::kHostName,
                                          "; allow the host's address instead"));
  }
  for (const std::string& path : rules.unix_sockets()) {
    if (path.starts_with('/')) continue;
    return absl::InvalidArgumentError(
        Cat("unix_sockets: '", path, "' must be an absolute path in the container"));
  }
  return absl::OkStatus();
}

// Each is a copy of its mount, so that ".." leads nowhere from it.
Result<> OpenVolume(const wire::ContainerMount& mount, sandbox::Volumes& volumes) {
  const std::string& source = mount.source();
  struct stat info {};
  TRY(Succeeded(stat(source.c_str(), &info)));
  if (!S_ISDIR(info.st_mode) && !S_ISSOCK(info.st_mode)) return Ok{};
  const unsigned flags =
      OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | (mount.recursive() ? AT_RECURSIVE : 0);
  volumes.roots[sandbox::Normalize(mount.destination())] =
      TRY(Own(open_tree(AT_FDCWD, source.c_str(), flags)));
  return Ok{};
}

absl::Status OpenVolumes(const wire::Spec& spec, sandbox::Volumes& volumes) {
  for (const wire::ContainerMount& mount : spec.view().mounts()) {
    if (!IsVolume(mount)) continue;
    TRY_STATUS(Explain(OpenVolume(mount, volumes), Cat("cannot open ", mount.source())));
  }
  return absl::OkStatus();
}

absl::Status Police(const Bundle& bundle, wire::NetworkPolicy rules, wire::Spec& spec,
                    sandbox::GatePlan& plan) {
  TRY_STATUS(CheckFitsContainer(rules));
  for (std::string& path : *rules.mutable_unix_sockets()) {
    path = sandbox::Normalize(path);
    plan.volumes.allowed.push_back(path);
  }
  plan.spec.set_policy(rules.SerializeAsString());
  spec.mutable_container_network()->set_policed(true);
  return PlanNames(bundle, spec, plan.spec);
}

}  // namespace

absl::StatusOr<sandbox::GatePlan> PlanNetwork(const Bundle& bundle,
                                              const std::optional<policy::Policy>& policy,
                                              wire::Spec& spec) {
  sandbox::GatePlan plan{.program = TRY_STATUS(sandbox::FindGate()),
                         .descriptor_folder = "self/fd/"};
  plan.spec.set_container(true);
  plan.spec.set_open(!policy);
  plan.binds_low_ports =
      (bundle.first.process.capabilities().bounding() >> CAP_NET_BIND_SERVICE & 1) != 0;
  TRY_STATUS(OpenVolumes(spec, plan.volumes));
  if (policy) {
    TRY_STATUS(sandbox::RequireNoInterception(*policy));
    TRY_STATUS(Police(bundle, policy->network, spec, plan));
  } else {
    for (const auto& [path, root] : plan.volumes.roots) plan.volumes.allowed.push_back(path);
  }
  spec.set_gate(true);
  wire::ContainerNetwork& network = *spec.mutable_container_network();
  for (const std::string& path : plan.volumes.allowed) network.add_socket_paths(path);
  return plan;
}

}  // namespace picket::oci

#include "sandbox/network.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "base/within.h"
#include "policy/network.h"
#include "sandbox/launch.h"
#include "sandbox/paths.h"
#include "sandbox/url.h"

namespace picket::sandbox {
namespace {

constexpr size_t kMaxHostFile = size_t{16} << 20;

absl::Status ReadProxy(const Environment& environment, const std::string& upper_case,
                       wire::GateSpec::Proxy& proxy) {
  const std::string lower_case = absl::AsciiStrToLower(upper_case);
  const std::string& name = ValueOf(environment, lower_case).empty() ? upper_case : lower_case;
  const std::string text = ValueOf(environment, name);
  if (text.empty()) return absl::OkStatus();
  // The value is not echoed: it may hold a password.
  const std::optional<Url> url =
      Url::Parse(text.find("://") == text.npos ? "http://" + text : text);
  if (!url || url->scheme != "http") {
    return absl::InvalidArgumentError(
        Cat(name,
            " must be of the form http://[USER:PASSWORD@]HOST[:PORT]; Picket cannot use "
            "other kinds of proxy"));
  }
  proxy.set_host(url->host);
  proxy.set_port(url->EffectivePort());
  proxy.set_credentials(url->credentials);
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadIfPresent(const std::string& path) {
  Result<std::string> content = ReadFileAt(AT_FDCWD, path, kMaxHostFile);
  if (content.Is(ENOENT)) return "";
  return Explain(std::move(content), "cannot read " + path);
}

absl::Status ReadResolver(const NetworkConfig& config, wire::GateSpec& spec) {
  spec.set_hosts_file(TRY_STATUS(ReadIfPresent("/etc/hosts")));
  for (const std::string& server : config.name_servers) spec.add_name_servers(server);
  if (!config.name_servers.empty()) return absl::OkStatus();

  ReadNameServers(TRY_STATUS(ReadIfPresent("/etc/resolv.conf")), spec);
  return absl::OkStatus();
}

template <typename Address>
Result<OwnedFd> Listen(int family, const Address& address) {
  OwnedFd listener = TRY(Own(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)));
  // Else the last run's closed connections would hold the port for a minute.
  const int on = 1;
  TRY(Succeeded(setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on)));
  TRY(Succeeded(bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address)));
  TRY(Succeeded(listen(listener.get(), SOMAXCONN)));
  return listener;
}

// On both addresses of "localhost", or a client could reach another program under that name.
absl::Status Publish(const PublishedPort& port, GatePlan& plan) {
  const auto add = [&](Result<OwnedFd> listener) -> absl::Status {
    if (!listener.ok()) {
      return absl::UnavailableError(
          Cat(ErrnoStatus(listener.error(), Cat("cannot publish on port ", port.host)).message(),
              "; choose another with --publish HOSTPORT:", port.guest));
    }
    plan.listeners.push_back(std::move(listener).value());
    plan.spec.add_published_ports(port.guest);
    return absl::OkStatus();
  };
  TRY_STATUS(
      add(Listen(AF_INET, sockaddr_in{AF_INET, htons(port.host), {htonl(INADDR_LOOPBACK)}})));
  Result<OwnedFd> v6 =
      Listen(AF_INET6, sockaddr_in6{AF_INET6, htons(port.host), 0, in6addr_loopback});
  if (v6.Is(EAFNOSUPPORT) || v6.Is(EADDRNOTAVAIL)) return absl::OkStatus();
  return add(std::move(v6));
}

// Invalid if there is nothing at `path`.
absl::StatusOr<OwnedFd> OpenUnixSocket(const std::string& path, const Grants& grants) {
  const std::string what = Cat("cannot use ", path, " of unix_sockets");
  Result<OwnedFd> opened = OpenAt(AT_FDCWD, path, O_PATH);
  if (opened.Is(ENOENT)) {
    LogWarning(Cat("unix_sockets: there is no socket at ", path));
    return OwnedFd();
  }
  OwnedFd handle = TRY_STATUS(Explain(std::move(opened), what));
  struct stat info {};
  TRY_STATUS(Explain(Succeeded(fstat(handle.get(), &info)), what));
  if (!S_ISSOCK(info.st_mode)) return absl::InvalidArgumentError(what + ": it is not a socket");
  const std::string reached =
      TRY_STATUS(Explain(ReadLinkAt(AT_FDCWD, Cat("/proc/self/fd/", handle.get())), what));
  if (reached != path && GuestMayHaveWritten(path, grants)) {
    return absl::InvalidArgumentError(
        Cat(what, ": a guest could have made the symlink that leads to ", reached,
            "; if that is the socket that you mean, name it"));
  }
  return handle;
}

bool CeilingGivesSocket(const wire::NetworkPolicy& rules, const std::string& host_path) {
  return !rules.has_ceiling() ||
         std::ranges::any_of(rules.ceiling().unix_sockets(), [&](const std::string& given) {
           return given.starts_with('/') && Normalize(given) == host_path;
         });
}

// A name server of one's own can make an allowed name stand for any address.
absl::Status CheckNameServers(const NetworkConfig& config, const wire::NetworkPolicy& ceiling) {
  constexpr uint16_t kDnsPort = 53;
  const policy::NetworkPolicy judge = TRY_STATUS(policy::NetworkPolicy::Create(ceiling));
  for (const std::string& server : config.name_servers) {
    const policy::Target target = TRY_STATUS(policy::Target::Parse(server));
    const uint16_t port = target.port == policy::kAnyPort ? kDnsPort : target.port;
    if (target.block && judge.JudgeAddress(target.block->base, port).allowed) continue;
    return absl::PermissionDeniedError(
        Cat("--dns: the administrator's policy does not allow ", server));
  }
  return absl::OkStatus();
}

// Leaves in `rules` only the sockets that exist and that the ceiling gives, by their paths in the
// guest.
absl::Status OpenUnixSockets(wire::NetworkPolicy& rules, const Grants& grants, GatePlan& plan) {
  for (const std::string& path : rules.unix_sockets()) {
    const auto from = [&](const std::string& workspace) {
      return Normalize(path.starts_with('/') ? path : Join(workspace, path));
    };
    if (!CeilingGivesSocket(rules, from(grants.workspace.host))) {
      LogWarning(Cat("unix_sockets: the administrator's policy does not allow ", path));
      continue;
    }
    OwnedFd handle = TRY_STATUS(OpenUnixSocket(from(grants.workspace.host), grants));
    if (handle.valid()) plan.unix_sockets[from(grants.workspace.guest)] = std::move(handle);
  }
  rules.clear_unix_sockets();
  for (const auto& [path, handle] : plan.unix_sockets) rules.add_unix_sockets(path);
  if (rules.has_ceiling()) *rules.mutable_ceiling()->mutable_unix_sockets() = rules.unix_sockets();
  return absl::OkStatus();
}

// Only a rule that names the host and a port opens the host's loopback.
absl::Status OpenHostPorts(wire::NetworkPolicy& rules) {
  // A rule on a loopback address is of use only to a name that resolves to it.
  bool allows_names = rules.default_allow() || rules.default_ask();
  for (const wire::NetworkPolicy::Rule& rule : rules.allow()) {
    allows_names |= !TRY_STATUS(policy::Target::Parse(rule.target())).name.empty();
  }
  for (const wire::NetworkPolicy::Rule& rule : rules.allow()) {
    const policy::Target target = TRY_STATUS(policy::Target::Parse(rule.target()));
    const bool loopback = target.block && policy::Classify(target.block->base).space ==
                                              policy::AddressSpace::kLoopback;
    if (target.name == "localhost" || (loopback && !allows_names)) {
      LogWarning(Cat(rule.source(), ": ", loopback ? target.block->base.ToString() : target.name,
                     " is the sandbox's own; for a server on the host, ", "allow and use ",
                     policy::kHostName, ":PORT"));
    }
    if (target.name != policy::kHostName) continue;
    if (target.port == policy::kAnyPort) {
      return absl::InvalidArgumentError(Cat(rule.source(), ": ", target.name, " needs a :PORT"));
    }
    for (const char* address : {"127.0.0.1", "::1"}) {
      policy::GiveHostLoopback(rules, address, target.port);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<EthernetInterface>> SettleUplink(UplinkChoice& choice) {
  if (!choice.packet) return std::nullopt;
  if (geteuid() != 0) return UplinkError(absl::PermissionDeniedError("it needs root"));
  const absl::StatusOr<EthernetInterface> found = EthernetInterface::Find(choice.interface);
  if (!found.ok()) return UplinkError(found.status());
  choice.interface = found->name;
  return *found;
}

// Whether a mount other than the root decides what is at `path`.
bool IsTaken(const wire::Spec& spec, const std::string& path) {
  return std::ranges::any_of(spec.mounts(), [&](const wire::Mount& mount) {
    return mount.guest_path() != "/" && !mount.has_directory() &&
           IsWithin(path, mount.guest_path());
  });
}

}  // namespace

void ReadNameServers(std::string_view settings, wire::GateSpec& spec) {
  for (const absl::string_view line : absl::StrSplit(Absl(settings), '\n')) {
    const std::vector<std::string> words =
        absl::StrSplit(line, absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
    if (words.size() >= 2 && words[0] == "nameserver" && policy::IpAddress::Parse(words[1])) {
      spec.add_name_servers(words[1]);
    }
  }
  // As the C library does.
  if (spec.name_servers().empty()) spec.add_name_servers("127.0.0.1");
}

absl::Status ReadProxies(const Environment& environment, wire::GateSpec& spec) {
  TRY_STATUS(ReadProxy(environment, "HTTP_PROXY", *spec.mutable_http_proxy()));
  TRY_STATUS(ReadProxy(environment, "HTTPS_PROXY", *spec.mutable_https_proxy()));
  const std::string exceptions = ValueOf(environment, "no_proxy");
  spec.set_no_proxy(Printable(exceptions.empty() ? ValueOf(environment, "NO_PROXY") : exceptions));
  return absl::OkStatus();
}

absl::StatusOr<NetworkPlan> PlanNetwork(NetworkConfig& config, wire::NetworkPolicy rules,
                                        const Grants& grants, const Environment& environment) {
  NetworkPlan plan;
  const std::optional<EthernetInterface> interface = TRY_STATUS(SettleUplink(config.uplink));
  for (const std::string& target : config.allowed_hosts) {
    wire::NetworkPolicy::Rule& rule = *rules.add_allow();
    rule.set_target(target);
    rule.set_source("--allow-host");
  }
  for (const std::string& target : config.denied_hosts) {
    wire::NetworkPolicy::Rule& rule = *rules.add_deny();
    rule.set_target(target);
    rule.set_source("--deny-host");
  }
  TRY_STATUS(OpenHostPorts(rules));
  if (rules.has_ceiling()) {
    TRY_STATUS(OpenHostPorts(*rules.mutable_ceiling()));
    TRY_STATUS(CheckNameServers(config, rules.ceiling()));
  }
  for (const Registry registry : config.registries) {
    TRY_STATUS(AllowRegistry(registry, {environment, grants}, rules, plan.guest));
  }
  if (config.closed) rules.Clear();
  if (!policy::AllowsAnything(rules) && config.published.empty()) return plan;

  GatePlan& gate = plan.gate.emplace();
  gate.program = TRY_STATUS(FindGate());
  gate.interface = interface;
  gate.spec.set_may_get_interface(interface.has_value());
  TRY_STATUS(OpenUnixSockets(rules, grants, gate));
  if (rules.default_allow() || rules.default_ask() || !rules.allow().empty()) {
    TRY_STATUS(ReadProxies(environment, gate.spec));
    TRY_STATUS(ReadResolver(config, gate.spec));
  }
  for (const PublishedPort& port : config.published) TRY_STATUS(Publish(port, gate));
  gate.spec.set_policy(rules.SerializeAsString());
  gate.spec.set_tell_refusals(true);
  return plan;
}

void AddNetwork(const NetworkPlan& plan, wire::Spec& spec) {
  if (plan.gate) {
    spec.set_gate(true);
    for (const auto& [path, handle] : plan.gate->unix_sockets) spec.add_host_unix_sockets(path);
  }
  for (const auto& [name, value] : plan.guest.environment) {
    const std::string prefix = name + "=";
    const auto sets_it = [&](const std::string& entry) { return entry.starts_with(prefix); };
    if (std::ranges::none_of(spec.process().environment(), sets_it))
      spec.mutable_process()->add_environment(prefix + value);
  }
  for (const std::string& path : plan.guest.directories) {
    if (IsTaken(spec, path)) continue;
    wire::Mount& mount = *spec.add_mounts();
    mount.set_guest_path(path);
    mount.mutable_directory()->set_mode(0755);
    mount.mutable_directory()->set_uid(spec.process().uid());
    mount.mutable_directory()->set_gid(spec.process().gid());
  }
  for (const auto& [path, content] : plan.guest.files) {
    if (IsTaken(spec, path)) continue;
    wire::Mount& mount = *spec.add_mounts();
    mount.set_guest_path(path);
    mount.set_file(content);
  }
}

}  // namespace picket::sandbox

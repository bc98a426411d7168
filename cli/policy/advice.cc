#include "cli/policy/advice.h"

#include <fcntl.h>

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/fd.h"
#include "base/status.h"
#include "base/strings.h"
#include "cli/policy/judge.h"
#include "cli/policy/programs.h"
#include "policy/requests.h"
#include "sandbox/paths.h"

namespace picket::cli {
namespace {

using policy::MatchesStars;
using policy::Policy;
using Rule = wire::NetworkPolicy::Rule;

// Anyone can put up a server, or receive uploads, at or beneath these.
constexpr auto kSharedDomains = std::to_array<std::string_view>(
    {"amazonaws.com", "appspot.com", "azurewebsites.net", "cloudfront.net", "github.com",
     "github.io", "githubusercontent.com", "gitlab.com", "googleapis.com", "herokuapp.com",
     "netlify.app", "ngrok.io", "pages.dev", "vercel.app", "windows.net", "workers.dev"});
constexpr auto kCountrySuffixes =
    std::to_array<std::string_view>({"ac.*", "co.*", "com.*", "edu.*", "gov.*", "net.*", "org.*"});

// Whoever reaches one of these can run programs on the host, or use its keys.
constexpr auto kControlSockets = std::to_array<std::string_view>(
    {"*docker*", "*podman*", "*containerd*", "*crio*", "*buildkit*", "*libvirt*", "*lxd*",
     "*incus*", "*snapd*", "*/systemd/private", "*dbus*", "*/bus", "*ssh*", "*gpg-agent*",
     "*.X11-unix*", "*/tmux-*"});

constexpr auto kKeyFiles =
    std::to_array<std::string_view>({".env", ".env.local", ".env.production", ".netrc", "*.key",
                                     "*.pem", "credentials*", "id_ecdsa", "id_ed25519", "id_rsa"});

// As in policy::Cidr: a /16, and a /32 of IPv6.
constexpr int kWidestV4 = 112;
constexpr int kWidestV6 = 32;

template <typename Patterns>
bool MatchesAny(const Patterns& patterns, std::string_view text) {
  return std::ranges::any_of(patterns, [&](auto pattern) { return MatchesStars(pattern, text); });
}

// Why `rule` reaches hosts of strangers, or "".
std::string WhyWide(const Rule& rule) {
  const absl::StatusOr<policy::Target> target = policy::Target::Parse(rule.target());
  if (!target.ok()) return "";
  if (const auto& block = target->block) {
    return block->bits < (block->base.is_v4() ? kWidestV4 : kWidestV6) ? "is a very large block"
                                                                       : "";
  }
  const bool wild = target->name.starts_with("*.");
  const std::string domain = target->name.substr(wild ? 2 : 0);
  const auto dots = std::ranges::count(domain, '.');
  const bool in_country = dots == 1 && domain.find('.') + 3 == domain.size();
  if (wild && (dots == 0 || (in_country && MatchesAny(kCountrySuffixes, domain)))) {
    return "covers every domain that anyone registers there";
  }
  const bool shared = std::ranges::any_of(kSharedDomains, [&](std::string_view name) {
    return domain == name || (wild && domain.ends_with(Cat(".", name)));
  });
  return shared && rule.paths().empty() ? "has accounts of anyone's, which can receive data" : "";
}

class Adviser {
 public:
  Adviser(const Policy& policy, const std::string& file, const policy::Places& places)
      : policy_(policy), file_(file), places_(places) {}

  absl::StatusOr<std::vector<Warning>> Run() {
    TRY_STATUS(OnHosts());
    OnSockets();
    OnSearchPath();
    OnLeaks();
    OnDisk();
    if (policy_.ceiling) OnCeiling(*policy_.ceiling);
    return std::move(warnings_);
  }

 private:
  void Warn(const char* kind, std::string place, std::string message) {
    warnings_.push_back({kind, std::move(place), std::move(message)});
  }

  // For a value whose line the reader does not keep: the first that has it outside a comment.
  std::string PlaceOf(std::string_view text) const {
    int number = 0;
    const std::string all = policy_.text.value_or("");
    for (const absl::string_view line : absl::StrSplit(all, '\n')) {
      ++number;
      if (absl::StrContains(line.substr(0, line.find('#')), Absl(text)))
        return Cat(file_, ":", number);
    }
    return "";
  }

  bool Allows(const std::string& path, size_t access) const {
    const absl::StatusOr<Findings> findings = JudgePath(policy_, places_, path);
    return findings.ok() && findings->at(access).verdict == "allow";
  }

  absl::Status OnHosts() {
    const wire::NetworkPolicy& network = policy_.network;
    if (network.default_allow()) {
      Warn("wide_domain", PlaceOf("network"),
           "`default: allow` opens every public host; list those that are needed, or use "
           "require_approval");
    }
    for (const Rule& rule : network.allow()) {
      const std::string why = WhyWide(rule);
      if (why.empty()) continue;
      Warn("wide_domain", rule.source(),
           Cat(rule.target(), " ", why, "; name single hosts, or limit it with methods and paths"));
    }
    for (const std::string& text : TRY_STATUS(policy::RequestPolicy::Create(network)).Warnings()) {
      Warn("no_effect", "", text);
    }
    return absl::OkStatus();
  }

  void OnSockets() {
    for (const std::string& path : policy_.network.unix_sockets()) {
      const Result<std::string> real = sandbox::RealPath(path);
      if (!MatchesAny(kControlSockets, path) && !(real.ok() && MatchesAny(kControlSockets, *real)))
        continue;
      Warn("control_socket", PlaceOf(path),
           Cat(path, " lets the guest run programs or use keys outside the sandbox; remove it"));
    }
  }

  void OnSearchPath() {
    for (const std::string& folder : SearchPath()) {
      if (!Allows(Cat(folder.empty() ? "." : folder, "/program"), 1)) continue;
      Warn("writable_path_folder", "",
           Cat("the guest can write '", folder,
               "' of your PATH, and so plant a program that you or "
               "auto_allow take for another; add it to readonly_paths"));
    }
  }

  std::vector<std::string> PrivateData() const {
    std::vector<std::string> found;
    for (const auto& secret : policy_.secrets.expose) {
      if (JudgeVariable(policy_, secret.name).verdict == "expose") found.push_back(secret.name);
    }
    const Result<OwnedFd> folder = OpenAt(AT_FDCWD, places_.workspace, O_RDONLY | O_DIRECTORY);
    if (!folder.ok()) return found;
    const Result<std::vector<DirectoryEntry>> entries = ListDirectory(folder->get());
    for (const DirectoryEntry& entry : entries.ok() ? *entries : std::vector<DirectoryEntry>()) {
      if (MatchesAny(kKeyFiles, entry.name) && Allows("./" + entry.name, 0))
        found.push_back(entry.name);
    }
    return found;
  }

  // What comes from any host is untrusted, and even a GET carries data out.
  void OnLeaks() {
    const wire::NetworkPolicy& network = policy_.network;
    if (!network.default_allow() && network.allow().empty()) return;
    std::vector<std::string> data = PrivateData();
    const auto wide = [](const Rule& rule) { return !WhyWide(rule).empty(); };
    if (network.default_allow() || std::ranges::any_of(network.allow(), wide)) {
      for (const auto& secret : policy_.secrets.inject)
        data.push_back(Cat("what ", secret.name, " can fetch"));
    }
    if (data.empty()) return;
    Warn("private_data_and_egress", "",
         Cat("the guest has private data (", absl::StrJoin(data, ", "),
             "), untrusted input and egress (",
             network.default_allow() ? "any host" : network.allow(0).target(),
             network.allow_size() > 1 ? " and others" : "",
             "), so text that it reads can make it send the data out; inject secrets, hide files "
             "or allow fewer hosts"));
  }

  void OnDisk() {
    if (!policy_.limits.disk || ModeOf(policy_) != policy::Mode::kWorkspaceWrite) return;
    Warn("no_effect", PlaceOf("disk"),
         "limits.disk does not count the workspace in workspace-write mode");
  }

  void Overridden(std::string place, std::string_view what, std::string_view how) {
    Warn("ceiling", std::move(place),
         Cat("the administrator's policy overrides ", what, ": ", how));
  }

  // `ask` gives the verdicts on one subject.
  template <typename Ask>
  void Compare(const Policy& alone, const std::string& place, const std::string& what, Ask ask) {
    const absl::StatusOr<Findings> wanted = ask(alone);
    const absl::StatusOr<Findings> got = ask(policy_);
    if (!wanted.ok() || !got.ok()) return;
    const auto [unused, changed] =
        std::ranges::mismatch(*wanted, *got, {}, &Finding::verdict, &Finding::verdict);
    if (changed == got->end()) return;
    Overridden(place, what,
               Cat(changed->verdict, ", ", changed->reason,
                   changed->rule.empty() ? "" : Cat(" (", changed->rule, ")")));
  }

  void OnCeilingOfHosts(const Policy& alone, const wire::NetworkPolicy& ceiling) {
    if ((alone.network.default_allow() && !ceiling.default_allow()) ||
        (alone.network.default_ask() && !ceiling.default_allow() && !ceiling.default_ask())) {
      Overridden(PlaceOf("network"), "network.default", "its own is stricter");
    }
    const auto compare = [&](const std::string& place, const std::string& what,
                             const std::string& host, const std::string& method) {
      Compare(alone, place, what,
              [&](const Policy& policy) { return JudgeHost(policy, places_, host, method); });
    };
    for (const Rule& rule : alone.network.allow()) {
      absl::StatusOr<policy::Target> one = policy::Target::Parse(rule.target());
      if (!one.ok()) continue;
      if (one->name.starts_with('*')) one->name.replace(0, 1, "any");
      const std::string host =
          policy::JoinHostPort(one->block ? one->block->base.ToString() : one->name, one->port);
      compare(rule.source(), "allow " + rule.target(),
              Cat("https://", host, rule.paths().empty() ? "/" : rule.paths(0)),
              rule.methods().empty() ? "POST" : rule.methods(0));
    }
    for (const std::string& path : alone.network.unix_sockets()) {
      compare(PlaceOf(path), "unix_sockets " + path,
              path.starts_with('/') ? path : Cat(places_.workspace, "/", path), "");
    }
  }

  void OnCeilingOfCommands(const Policy& alone, const Policy& ceiling) {
    if (ceiling.commands.otherwise() > alone.commands.otherwise()) {
      Overridden(alone.commands.otherwise_source(), "commands.default", "its own is stricter");
    }
    for (const auto& rule : alone.commands.rules()) {
      if (rule.timeout_nanoseconds() != 0) continue;
      Compare(alone, rule.source(), rule.text(),
              [&](const Policy& policy) { return JudgeCommand(policy, places_, rule.text()); });
    }
  }

  void OnCeilingOfValues(const Policy& alone) {
    const auto compare = [&](const char* key, const auto& wanted, const auto& got) {
      if (wanted && wanted != got) Overridden(PlaceOf(key), key, "its own is stricter");
    };
    compare("mode", alone.workspace.mode, ModeOf(policy_));
    compare("approvals", alone.approval_timeout, policy_.approval_timeout);
    compare("timeout", alone.limits.timeout, policy_.limits.timeout);
    compare("memory", alone.limits.memory, policy_.limits.memory);
    compare("cpus", alone.limits.cpus, policy_.limits.cpus);
    compare("pids", alone.limits.pids, policy_.limits.pids);
    compare("disk", alone.limits.disk, policy_.limits.disk);
    compare("max_output", alone.limits.max_output, policy_.limits.max_output);
  }

  void OnCeiling(const Policy& ceiling) {
    const absl::StatusOr<Policy> alone = policy::ReadPolicy(policy_.text.value_or("{}"), file_);
    if (!alone.ok()) return;
    if (ceiling.network.stated()) OnCeilingOfHosts(*alone, ceiling.network);
    OnCeilingOfCommands(*alone, ceiling);
    OnCeilingOfValues(*alone);
    for (const policy::PathRule& rule : alone->workspace.rules) {
      if (rule.kind != policy::PathRule::Kind::kWritable || rule.pattern == ".git") continue;
      Compare(*alone, "", rule.text,
              [&](const Policy& policy) { return JudgePath(policy, places_, rule.pattern); });
    }
    for (const auto* list : {&alone->secrets.expose, &alone->secrets.inject}) {
      for (const auto& secret : *list) {
        Compare(*alone, secret.source, secret.name,
                [&](const Policy& policy) { return Findings{JudgeVariable(policy, secret.name)}; });
      }
    }
  }

  const Policy& policy_;
  const std::string& file_;
  const policy::Places& places_;
  std::vector<Warning> warnings_;
};

}  // namespace

absl::StatusOr<std::vector<Warning>> Advise(const Policy& policy, const std::string& file,
                                            const policy::Places& places) {
  return Adviser(policy, file, places).Run();
}

}  // namespace picket::cli

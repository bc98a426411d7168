#include "bench/peers.h"

#include <algorithm>

#include "base/strings.h"

namespace picket::bench {
namespace {

// What a team might give a coding agent. It refuses nothing that a job does.
constexpr std::string_view kPolicy = R"yaml(
workspace:
  hidden_paths: ["**/.env", "**/.env.*", "**/*.pem", "**/*.key", "secrets/**"]
  readonly_paths: [vendor, "third_party/**", "**/LICENSE"]
  review_paths: [".github/workflows/**", "**/Dockerfile", "**/*.lock"]
commands:
  require_approval: [git push, npm publish, pip install]
  deny: ["rm -rf /", "git reset --hard", "curl ... | sh", "wget ... | sh"]
secrets:
  expose: [BENCH_TOKEN]
approvals: {timeout: 1s}
)yaml";

constexpr std::string_view kGetGvisor =
    "install runsc from Debian's bookworm-backports (bookworm's own has no systrap), or give "
    "--runsc";

Peer Runc(const Setting& setting) {
  return {"runc", Family::kRunc, setting.runc, {}, "install the package runc, or give --runc"};
}

// With no network, gVisor still has its own loopback.
Peer Gvisor(const char* name, const Setting& setting, Words options, const char* network = "none") {
  options.insert(options.end(),
                 {"--platform=systrap", Cat("--network=", network), "--ignore-cgroups"});
  return {name, Family::kGvisor, setting.runsc, std::move(options), kGetGvisor};
}

}  // namespace

std::vector<Peer> Peers(const Setting& setting) {
  const std::string picket = setting.programs + "/picket";
  const std::string& mode = setting.mode;
  return {
      {"native", Family::kNative},
      Runc(setting),
      {"bubblewrap",
       Family::kBubblewrap,
       setting.bwrap,
       {},
       "install the package bubblewrap, or give --bwrap"},
      Gvisor("gvisor", setting, {}),
      Gvisor("gvisor-tuned", setting, {"--file-access-mounts=exclusive", "--overlay2=all:memory"}),
      {"review", Family::kPicket, picket, {"--mode", "review"}},
      {"workspace-write", Family::kPicket, picket, {"--mode", "workspace-write"}},
      {"notify", Family::kPicket, picket, {"--mode", mode, "--platform", "notify"}},
      {"baseline", Family::kPicket, setting.baseline, {"--mode", mode}},
      {"policy", Family::kPicket, picket, {"--mode", mode}, "", kPolicy},
      {"no-fast-lane", Family::kPicket, picket, {"--mode", mode, "--no-fast-lane"}},
      {"ptrace", Family::kPicket, picket, {"--mode", mode, "--platform", "ptrace"}},
      {"trap-all", Family::kPicket, picket, {"--mode", mode, "--trap", "all"}},
  };
}

std::vector<Peer> Runtimes(const Setting& setting) {
  return {{"other runtime", Family::kRuntime, setting.runtime},
          {"picket-oci", Family::kRuntime, setting.programs + "/picket-oci"}};
}

std::vector<Peer> VethPeers(const Setting& setting) {
  std::vector<Peer> peers = {Runc(setting), Gvisor("gvisor", setting, {}, "sandbox")};
  for (const char* uplink : {"packet", "socket"}) {
    peers.push_back(
        {uplink, Family::kPicketOci, setting.programs + "/picket-oci", {"--uplink", uplink}});
  }
  for (Peer& peer : peers) peer.on_veth = true;
  return peers;
}

// `notify` is the platform of the two modes' peers, so it would repeat one of them.
bool IsDefault(const Peer& peer) { return peer.name != "notify" && peer.name != "baseline"; }

bool IsPicket(std::string_view peer) {
  return std::ranges::any_of(Peers({}), [&](const Peer& known) {
    return known.name == peer && known.family == Family::kPicket;
  });
}

}  // namespace picket::bench

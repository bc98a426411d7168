#include "bench/peers.h"

#include <array>

namespace picket::bench {
namespace {

Words Picket(const Setting& setting, const char* option, const char* value) {
  Words words = {setting.programs + "/picket", "run", "--mode", setting.mode, option, value};
  words.insert(words.end(), setting.options.begin(), setting.options.end());
  words.emplace_back("--");
  return words;
}

constexpr auto kPeers = std::to_array<Peer>({
    {"native", [](const Setting&) { return Words(); }},
    {"notify", [](const Setting& setting) { return Picket(setting, "--platform", "notify"); }},
    {"ptrace", [](const Setting& setting) { return Picket(setting, "--platform", "ptrace"); }},
    {"trap-all", [](const Setting& setting) { return Picket(setting, "--trap", "all"); }},
});

Words RunContainer(const std::string& runtime, const char* state) {
  return {runtime, "--root", state, "run"};
}

constexpr auto kRuntimes = std::to_array<Peer>({
    {"other runtime",
     [](const Setting& setting) { return RunContainer(setting.runtime, "other"); }},
    {"picket-oci",
     [](const Setting& setting) { return RunContainer(setting.programs + "/picket-oci", "ours"); }},
});

}  // namespace

std::span<const Peer> Peers() { return kPeers; }

std::span<const Peer> Runtimes() { return kRuntimes; }

}  // namespace picket::bench

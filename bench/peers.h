// What a job is run under. Each peer is a column of the report.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "bench/command.h"

namespace picket::bench {

// The programs are paths, or names to look up.
struct Setting {
  std::string programs;         // The folder of `picket` and `picket-bench-calls`.
  std::string mode = "review";  // For the peers of Picket that are not themselves a mode.
  std::string runc = "runc";
  std::string bwrap = "bwrap";
  std::string runsc = "runsc";
  std::string baseline;  // Another build's `picket`.
  std::string runtime;   // The OCI runtime to compare `picket-oci` with.
};

enum class Family { kNative, kRunc, kBubblewrap, kGvisor, kPicket, kPicketOci, kRuntime };

struct Peer {
  std::string name;
  Family family;
  std::string program;
  Words options;
  std::string_view remedy;  // How to get a program that is not ours.
  std::string_view policy;  // Picket's, in YAML.
  bool on_veth = false;     // A container that is linked to our own network namespace.
};

// The variable that the peer `policy` exposes as a secret.
inline constexpr const char* kSecret = "BENCH_TOKEN=a-token-that-no-job-prints";

// The first is the host itself, to which the others are compared.
std::vector<Peer> Peers(const Setting& setting);

// For ContainerStart: that other runtime, then `picket-oci`.
std::vector<Peer> Runtimes(const Setting& setting);

// For VethJobs: runc first.
std::vector<Peer> VethPeers(const Setting& setting);

// Whether it runs unless others are named.
bool IsDefault(const Peer& peer);

bool IsPicket(std::string_view peer);

}  // namespace picket::bench

// What a job is run under. Each peer is a column of the report.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace picket::bench {

using Words = std::vector<std::string>;

struct Setting {
  std::string programs;  // The folder of `picket` and `picket-bench-calls`.
  std::string mode;      // Picket's --mode.
  Words options;         // Its others.
  std::string runtime;   // The OCI runtime to compare `picket-oci` with.
};

struct Peer {
  std::string_view name;
  // The words to put before a command so that it runs under this peer, in the current folder.
  Words (*prefix)(const Setting&);
};

// The first is the host itself, to which the others are compared.
std::span<const Peer> Peers();

// For ContainerStart: that other runtime, then `picket-oci`.
std::span<const Peer> Runtimes();

}  // namespace picket::bench

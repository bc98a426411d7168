// Prepares jobs and times them, all within one scratch folder.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "bench/jobs.h"
#include "bench/peers.h"

namespace picket::bench {

// Every command gets the same small environment, with a home and a Picket state of its own.
class Runner {
 public:
  // `scratch` is an empty folder, which the caller removes.
  Runner(Setting setting, std::string scratch);

  absl::Status Prepare(const Job& job) const;

  // Seconds for one run of a prepared job, or for one call. A wrong result is an error.
  absl::StatusOr<double> Time(const Job& job, const Peer& peer) const;

 private:
  struct Finished {
    std::string output;
    double seconds = 0;
  };

  // The words that run a command under `peer`, and let it reach this port of the host.
  absl::StatusOr<Words> PrefixToReach(const Peer& peer, uint16_t port) const;
  std::string FolderOf(const Job& job) const;
  absl::StatusOr<Finished> Run(Words argv, const std::string& folder) const;

  Setting setting_;
  std::string scratch_;
};

}  // namespace picket::bench

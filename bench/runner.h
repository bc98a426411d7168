// Prepares jobs and measures them, all within one scratch folder.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "bench/jobs.h"
#include "bench/meter.h"
#include "bench/peers.h"

namespace picket::bench {

// Every command gets the same small environment.
class Runner {
 public:
  // `scratch` is an empty folder, which the caller removes.
  Runner(const Meter& meter, std::string programs, std::string scratch);

  // Also clears what the peers kept of earlier jobs.
  absl::Status Prepare(const Job& job) const;

  // One run of a prepared job. A wrong result is an error.
  absl::StatusOr<Sample> Measure(const Job& job, const Peer& peer) const;

 private:
  Command Plain(Words argv, const std::string& folder) const;
  std::string FolderOf(const Job& job) const;

  const Meter& meter_;
  std::string programs_;
  std::string scratch_;
};

}  // namespace picket::bench

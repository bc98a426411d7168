// Runs each job under each peer, in turns, and tells of its progress on standard error.
#pragma once

#include <vector>

#include "bench/jobs.h"
#include "bench/peers.h"
#include "bench/runner.h"
#include "bench/sample.h"

namespace picket::bench {

struct Plan {
  std::vector<Peer> peers;
  std::vector<Job> jobs;
  int rounds = 0;  // If 0: five, or as few as three of a slow job.
};

// Leaves out, and lists as absent, the other sandboxes that cannot run here and the jobs whose
// programs are missing. Returns early on an Interruption.
Results Compare(const Runner& runner, const Plan& plan);

}  // namespace picket::bench

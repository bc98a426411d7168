// What is measured.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "bench/command.h"

namespace picket::bench {

enum class Kind {
  kProgram,  // Timed from outside, the peer's start-up included. Counts towards the mean.
  kStartUp,  // The same, but left out of the mean.
  kCall,     // A benchmark of calls_main.cc, which times itself and checks each call.
  kIdle,     // Copies its input to its output, and is watched while it waits for more.
};

// One run of one job under one peer.
struct Sample {
  double seconds = 0;      // Of the run; of one iteration for kCall, of the watch for kIdle.
  double cpu_seconds = 0;  // Of all its processes in that time. Not known for kCall.
  double bytes = 0;  // The peak resident size of its largest process; for kIdle, all their PSS.
};

struct Cell {
  std::vector<Sample> rounds;  // Empty if the job failed, or is not for this peer.
  std::string error;           // Why it failed.
};

struct Row {
  std::string job;
  Kind kind;
  std::vector<Cell> by_peer;  // All that have rounds have equally many.
  size_t items = 0;           // The files or tasks of a job that can be scaled.
};

struct Absence {
  std::string name;  // Of a peer or a job.
  std::string reason;
};

struct Results {
  Words peers;  // The others are compared with the first.
  std::vector<Row> rows;
  std::vector<Absence> absent;
  std::string machine;
  std::string mode;
};

}  // namespace picket::bench

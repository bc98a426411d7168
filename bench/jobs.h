// The work that is timed. Each job is a row of the report.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "bench/peers.h"

namespace picket::bench {

enum class Kind {
  kProgram,  // Timed from outside, the peer's start-up included. Counts towards the mean.
  kStartUp,  // The same, but left out of the mean.
  kCall,     // A benchmark of calls_main.cc, which times itself and checks each call.
};

struct Job {
  std::string_view name;
  Kind kind;
  // A script that the host runs once, in the job's empty folder.
  std::string_view prepare;
  // Must leave the folder as it found it: natively, its changes would reach the next round.
  Words command;
  std::string_view output;      // What the command must print, unless it is a kCall.
  bool calls_the_host = false;  // It is given an Answerer (tcp.h) outside the sandbox.
};

std::span<const Job> Jobs();

// For the peers of Runtimes. Its command is a container's id.
Job ContainerStart();

}  // namespace picket::bench

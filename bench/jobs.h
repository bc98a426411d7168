// The work that is measured. Each job is a row of the report.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "bench/command.h"
#include "bench/sample.h"
#include "bench/tcp.h"

namespace picket::bench {

// A job that has a size is made once for each, and named as in "grep/80000" if there are several.
struct Sizes {
  std::vector<size_t> files = {8000};
  std::vector<size_t> tasks = {200};
};

// A program that the host may lack.
struct Need {
  std::string program;
  std::string package;
};

struct Job {
  std::string name;
  Kind kind;
  std::string folder;  // Its name. Jobs may share one.
  // A script that the host runs in the folder, once for each job. $PROGRAMS is the folder of
  // picket-bench, and $PORT is free on the host's loopback.
  std::string prepare;
  // Must leave the folder as it found it: natively, its changes would reach the next round.
  Words command;
  std::string output;  // What a kProgram or a kStartUp must print.
  std::vector<Need> needs;
  size_t items = 0;                   // Its size, if its cost should grow with that.
  std::optional<Dialogue> with_host;  // It is given an Answerer outside the sandbox.
};

std::vector<Job> Jobs(const Sizes& sizes);

// `true` in an empty folder.
Job StartUp();

// For the peers of Runtimes. Its command is a container's id.
Job ContainerStart();

// For the peers of VethPeers.
std::vector<Job> VethJobs();

}  // namespace picket::bench

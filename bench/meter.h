// Runs commands one at a time, and measures all the processes that each starts.
#pragma once

#include <sys/types.h>

#include <string>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "bench/command.h"
#include "bench/sample.h"

namespace picket::bench {

// Makes this process the reaper of its orphaned descendants, and reaps all its children. So there
// is one Meter, and no other code starts processes.
class Meter {
 public:
  struct Finished {
    std::string output;
    Sample sample;
  };

  Meter();
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;
  ~Meter();

  // The kernel tells nobody the CPU time of a process that is not waited for, as many of gVisor's
  // are not. A cgroup counts it all the same, where one can be made.
  bool counts_all_cpu() const { return cgroup_.valid(); }

  // The time ends when the command exits. Whatever it leaves running is then awaited, and counts
  // towards its CPU time. Any exit status but 0 is an error.
  absl::StatusOr<Finished> Run(const Command& command) const;

  // For a command of Kind::kIdle.
  absl::StatusOr<Sample> Watch(const Command& command) const;

 private:
  absl::StatusOr<pid_t> Spawn(Command command, int input, int output, int errors) const;
  double CgroupSeconds() const;

  std::string cgroup_path_;
  OwnedFd cgroup_;
};

// From now on SIGHUP, SIGINT and SIGTERM are only noted, and passed on to the running command.
void CatchInterruptions();

// The signal that came, or 0.
int Interruption();

}  // namespace picket::bench

// Where a process's output goes: containerd names a FIFO, a file:// or a binary:// for each stream.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "runsc-shim/shim/reaper.h"

namespace picket::shim {

struct StreamUri {
  std::string scheme;  // "fifo" for a bare path.
  std::string path;
  std::vector<std::string> query;  // Keys and values in turn.
};
absl::StatusOr<StreamUri> ParseStreamUri(const std::string& text);

struct Sinks {
  OwnedFd output;  // Either is invalid if it had no name.
  OwnedFd errors;
  // Our own readers of the FIFOs. While containerd is away, output waits in them and is not lost.
  std::vector<OwnedFd> keepers;
  std::shared_ptr<Child> logger;
};

// A binary:// `output` takes both streams. Its program is told `name_space` and `id`.
absl::StatusOr<Sinks> OpenSinks(Reaper& reaper, const std::string& output,
                                const std::string& errors, const std::string& name_space,
                                const std::string& id);

// Call it once the logger's streams are closed. It has a while to finish, then it is killed.
void StopLogger(Reaper& reaper, const Child& logger);

}  // namespace picket::shim

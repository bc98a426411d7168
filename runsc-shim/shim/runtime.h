// Runs `picket-oci`, found beside the shim, on one container.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "runsc-shim/shim/options.h"
#include "runsc-shim/shim/reaper.h"
#include "runsc-shim/shim/streams.h"

namespace picket::shim {

// Thread-safe. Each method blocks until the command has ended, and an error has its message.
class Runtime {
 public:
  Runtime(Reaper& reaper, const std::string& name_space, std::string id, std::string bundle,
          Options options);

  // These return the process of the pid file.
  absl::StatusOr<std::shared_ptr<Child>> Create(const ProcessEnds& ends);
  absl::StatusOr<std::shared_ptr<Child>> Exec(const std::string& process, const ProcessEnds& ends);

  absl::Status Start();
  absl::Status Kill(uint32_t signal, bool all);
  absl::Status SetPaused(bool paused);
  absl::Status Update(const std::string& resources);
  absl::StatusOr<std::vector<pid_t>> Pids();
  // Kills the container if need be, and succeeds if there is none.
  absl::Status Delete();

  absl::StatusOr<pid_t> FirstPid() const;
  // If the sandbox itself failed, says why in containerd's log. The bundle will not last.
  void PassOnLastError() const;

 private:
  using Words = std::vector<std::string>;

  // A new name in the bundle.
  std::string ScratchPath(std::string_view suffix);
  absl::Status Run(const Words& command, std::vector<int> streams = {-1, -1, -1});
  absl::StatusOr<std::shared_ptr<Child>> RunDetached(Words command, const std::string& pid_file,
                                                     const ProcessEnds& ends);

  Reaper& reaper_;
  const std::string id_;
  const std::string bundle_;
  const Options options_;
  const std::string root_;
  std::atomic<uint64_t> scratch_files_ = 0;
};

// What `picket-oci features` prints.
absl::StatusOr<std::string> RuntimeFeatures(Reaper& reaper);

}  // namespace picket::shim

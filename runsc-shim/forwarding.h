// For a process that stands for one in a container: the monitor, or the caller of `run` or `exec`.
#pragma once

#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/fd.h"

namespace picket::oci {

// Every signal that can be caught is read from here, for the rest of the process's life.
class AllSignals {
 public:
  static absl::StatusOr<AllSignals> Capture();

  int fd() const { return fd_.get(); }
  // The next that someone sent, as opposed to those that our own work raises. Does not block.
  std::optional<int> Next() const;

 private:
  explicit AllSignals(OwnedFd fd) : fd_(std::move(fd)) {}

  OwnedFd fd_;
};

// Why a process cannot have a terminal, or cannot do without one, in this way.
absl::Status CheckTerminalChoice(bool terminal, bool detached, const std::string& console_socket);

// Passes signals on until `end` is readable. With a `master`, joins that to our own terminal.
absl::Status Attend(const AllSignals& signals, int end, OwnedFd master,
                    absl::FunctionRef<void(int)> forward);

}  // namespace picket::oci

// The limits that the monitor enforces by watching: on output, and on the size of the layers where
// there is no volume (volume.h) to bound them.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/synchronization/notification.h"

namespace picket::sandbox {

class Quotas {
 public:
  struct Plan {
    std::optional<int64_t> output;    // Bytes, of all the command's streams together.
    std::optional<int64_t> disk;      // Bytes, of all `layers` together.
    std::vector<std::string> layers;  // At least one, and all on one file system.
  };

  // `alarm` is a borrowed eventfd, raised when a limit is passed.
  Quotas(Plan plan, int alarm) : plan_(std::move(plan)), alarm_(alarm) {}
  ~Quotas() { StopWatching(); }

  // Counts a piece of output, and returns the part that is within the limit. Thread-safe.
  std::string_view Admit(std::string_view piece);
  // Starts a thread, if there is a limit on disk.
  void StartWatching();
  // Once the sandbox is gone and its output has ended: which limit it passed, or nothing.
  std::string Finish();

 private:
  void StopWatching();
  void Watch();
  bool MeasureDisk();

  const Plan plan_;
  const int alarm_;
  std::atomic<int64_t> output_ = 0;
  bool past_disk_ = false;  // The watcher's, until it is joined.
  absl::Notification stop_;
  std::thread watcher_;
};

}  // namespace picket::sandbox

// Copies one stream to another on a thread of its own.
#pragma once

#include <pthread.h>

#include <memory>
#include <optional>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "base/fd.h"
#include "base/result.h"

namespace picket::shim {

// Thread-safe. Closes both descriptors at the end of the source, or when it is destroyed. What the
// sink refuses is dropped, so that a full disk or a dead logger does not stop the container.
class Pump {
 public:
  // Makes both descriptors non-blocking.
  static Result<std::unique_ptr<Pump>> Start(OwnedFd source, OwnedFd sink);
  ~Pump();

  enum class Then { kGoOn, kEnd };
  // Waits until all that is in the source now has been written, or until the sink has taken nothing
  // for `patience`. In that case the work goes on without the caller.
  void CatchUp(absl::Duration patience, Then then);

 private:
  Pump() = default;
  void Run();
  // False when it is time to end.
  bool Step();
  bool Write(std::string_view bytes);
  bool Await(int fd, short events);

  OwnedFd source_;  // These three are the thread's.
  OwnedFd sink_;
  bool warned_ = false;
  OwnedFd bell_;
  std::optional<pthread_t> thread_;

  absl::Mutex mu_;
  // While catching up, the most that the source can have held. A writer that never pauses must not
  // keep the caller waiting.
  ssize_t owed_ ABSL_GUARDED_BY(mu_) = 0;
  Then then_ ABSL_GUARDED_BY(mu_) = Then::kGoOn;
  uint64_t writes_ ABSL_GUARDED_BY(mu_) = 0;
  bool ended_ ABSL_GUARDED_BY(mu_) = false;
};

}  // namespace picket::shim

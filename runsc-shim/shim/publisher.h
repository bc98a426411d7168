// Sends task events to containerd.
#pragma once

#include <pthread.h>

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "base/fd.h"
#include "runsc-shim/shim/task.pb.h"
#include "runsc-shim/shim/ttrpc.h"

namespace picket::shim {

struct EventKind {
  std::string_view topic;
  std::string_view type;
};

inline constexpr EventKind kCreated{"create", "TaskCreate"};
inline constexpr EventKind kStarted{"start", "TaskStart"};
inline constexpr EventKind kExecAdded{"exec-added", "TaskExecAdded"};
inline constexpr EventKind kExecStarted{"exec-started", "TaskExecStarted"};
inline constexpr EventKind kPaused{"paused", "TaskPaused"};
inline constexpr EventKind kResumed{"resumed", "TaskResumed"};
inline constexpr EventKind kOutOfMemory{"oom", "TaskOOM"};
inline constexpr EventKind kExited{"exit", "TaskExit"};
inline constexpr EventKind kDeleted{"delete", "TaskDelete"};

api::Time ToMessage(absl::Time time);

// Thread-safe. Events arrive in the order of the calls to Publish. While containerd is away they
// wait, up to a bound; one that was under way when it left may arrive twice.
class Publisher {
 public:
  static absl::StatusOr<std::unique_ptr<Publisher>> Start(std::string socket_path,
                                                          std::string name_space);
  ~Publisher();

  // Never blocks.
  void Publish(const EventKind& kind, const google::protobuf::MessageLite& event);
  // False if some are still waiting after `patience`.
  bool Flush(absl::Duration patience);

 private:
  Publisher(std::string socket_path, std::string name_space)
      : socket_path_(std::move(socket_path)), name_space_(std::move(name_space)) {}
  void Run();
  Result<Answer> Send(const std::string& request) const;

  const std::string socket_path_;
  const std::string name_space_;
  std::optional<pthread_t> thread_;

  absl::Mutex mu_;
  std::deque<std::string> waiting_ ABSL_GUARDED_BY(mu_);  // The first may be under way.
  bool stopping_ ABSL_GUARDED_BY(mu_) = false;
};

}  // namespace picket::shim

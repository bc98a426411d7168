// The shim's children: those that it starts, and the orphans that it inherits as a subreaper.
#pragma once

#include <sys/types.h>

#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "base/fd.h"

namespace picket::shim {

struct Exit {
  int status = 0;  // 128+N after signal N.
  absl::Time time;
};

// Thread-safe. Destroying it leaves the process alone.
class Child {
 public:
  pid_t pid() const { return pid_; }
  // Readable once it has been reaped.
  int exit_fd() const { return bell_.get(); }
  // False if `patience` ran out first.
  bool AwaitExit(absl::Duration patience = absl::InfiniteDuration()) const;
  // Only after AwaitExit has returned true.
  const Exit& exit() const { return exit_; }

 private:
  friend class Reaper;
  void End(const Exit& exit);

  pid_t pid_ = 0;
  OwnedFd bell_;
  Exit exit_;
};

struct Program {
  std::vector<std::string> arguments;  // The first is its path.
  std::vector<std::string> environment;
  std::string directory = "/";
  std::vector<int> descriptors;  // Its own, from 0 on. -1 stands for /dev/null.
};

// Thread-safe. The only one to wait for children, so a pid that it knows is never another
// process's.
class Reaper {
 public:
  // Call it once, before any other thread starts. The reaper lasts as long as the process.
  static absl::StatusOr<Reaper*> Start();

  absl::StatusOr<std::shared_ptr<Child>> Spawn(const Program& program);
  // `make` causes an orphan and returns its pid. It may have ended by then.
  absl::StatusOr<std::shared_ptr<Child>> Adopt(absl::FunctionRef<absl::StatusOr<pid_t>()> make);
  // ESRCH if it has ended.
  Result<> Signal(const Child& child, int signal);

 private:
  Reaper() = default;
  static absl::StatusOr<std::shared_ptr<Child>> NewChild();
  void ReapAll();

  absl::Mutex mu_;
  std::map<pid_t, std::shared_ptr<Child>> living_ ABSL_GUARDED_BY(mu_);
  // For each adoption in progress, the strangers that have ended since it began.
  std::list<std::map<pid_t, Exit>> adoptions_ ABSL_GUARDED_BY(mu_);
};

}  // namespace picket::shim

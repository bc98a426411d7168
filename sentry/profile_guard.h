// Holds the guest to a seccomp profile, on the way to another supervisor.
//
// From its exec until the loader says that it has mapped the program, a process may make the
// loader's calls. Only those, since a debugger can take it over meanwhile. The calls that the
// tracer injects never come here.
#pragma once

#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "platform/supervisor.h"
#include "sentry/table/profile.h"

namespace picket::sentry {

class ProfileGuard final : public platform::Supervisor {
 public:
  using Tid = platform::Tid;

  // `roots` are the processes that the sentry has started, still in the loader.
  ProfileGuard(const Profile& profile, Supervisor& next, std::initializer_list<Tid> roots)
      : profile_(profile), next_(next), loading_(roots) {}

  // Before the first call. `tell` hears of each that the profile fails, on any thread.
  void OnFailed(std::function<void(Tid, int number)> tell) { tell_ = std::move(tell); }

  platform::Outcome OnCall(Tid tid, const platform::Call& call) override;
  void OnResult(Tid tid, int64_t result) override { next_.OnResult(tid, result); }
  void OnClone(Tid parent, Tid child, uint64_t flags) override;
  void OnExec(Tid former, Tid leader) override;
  void OnExit(Tid tid, int wait_status) override;
  void OnGroupStop(Tid tid, int signal) override { next_.OnGroupStop(tid, signal); }
  bool OnCrash(const platform::Crash& crash) override { return next_.OnCrash(crash); }

 private:
  bool IsLoading(Tid tid);
  void SetLoading(Tid tid, bool loading);

  const Profile& profile_;
  Supervisor& next_;
  std::function<void(Tid, int)> tell_;
  absl::Mutex mu_;  // Never held during a call of next_.
  absl::flat_hash_set<Tid> loading_ ABSL_GUARDED_BY(mu_);
};

}  // namespace picket::sentry

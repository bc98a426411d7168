// Holds every exec to the policy's commands section.
//
// The handler judges a copy of the arguments, but the kernel reads the guest's own, which another
// thread may have rewritten by then. So they are compared again at the exec stop, where the process
// has one thread and a new stack and has run nothing, and it is ended there if they differ.
//
// Everything here belongs to the kernel's lock (see kernel.h).
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/container/node_hash_map.h"
#include "base/event_loop.h"
#include "policy/commands.h"
#include "sentry/program.h"

namespace picket::sentry {

class CommandGuard {
 public:
  struct Config {
    policy::CommandPolicy rules;
    std::string search_path;  // The sandbox's first PATH, which the guest cannot change.
    EventLoop& loop;
    std::function<void(const std::string& question)> ask;  // Takes a wire::Question to the monitor.
  };

  explicit CommandGuard(Config config);

  // Nothing if the exec may go ahead. `arguments` are the caller's own.
  std::optional<Outcome> Admit(Task& task, const Program& program, policy::Words arguments);
  void OnExecFailed(Tid tid) { members_[tid].admitted.reset(); }
  // A wire::Answer.
  void OnAnswer(Kernel& kernel, const std::string& bytes);

  void OnClone(Tid parent, Tid child);
  // Lets this process, which the sentry has started, execute `picket-helper`.
  void AllowHelper(Tid tid) { members_[tid].is_helper = true; }
  // After Task::OnExec. False if the process has been ended.
  bool OnExec(Task& task, Tid former);
  void OnExit(Tid tid);

 private:
  struct Question;

  struct Admitted {
    policy::Execution execution;
    policy::CommandDecision decision;
  };

  // For each task.
  struct Member {
    policy::Standing standing;
    absl::Time deadline = absl::InfiniteFuture();
    std::string deadline_rule;
    std::unique_ptr<Admitted> admitted;
    std::shared_ptr<Question> question;
    // The hash of the last command that was refused. A search of PATH goes on after EACCES, and may
    // find it again.
    std::optional<size_t> refused;
    bool is_helper = false;
  };

  policy::Execution Describe(Task& task, const Program& program, policy::Words arguments) const;
  std::string Resolve(Task& task, const std::string& name) const;
  // Nothing once there is an answer, which then is the decision's.
  std::optional<Outcome> AwaitApproval(Task& task, Admitted& exec, const std::string& key);
  void Withdraw(Member& member) const;
  bool Confirm(Task& task, const Admitted& exec) const;
  void WatchDeadline(Kernel& kernel, absl::Time deadline);
  void EndOverdue(Kernel& kernel);

  Config config_;
  const bool watches_pipes_;
  policy::Pipes pipes_;
  absl::node_hash_map<Tid, Member> members_;
  std::map<uint64_t, std::shared_ptr<Question>> unanswered_;
  uint64_t last_question_ = 0;
  absl::Time next_check_ = absl::InfiniteFuture();
};

}  // namespace picket::sentry

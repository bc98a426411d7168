// The sentry's part of the audit log, and the reasons that it gives the guest for a denial.
//
// Events go to the monitor in batches, in order, and none is dropped: if the monitor cannot keep
// up, the sentry waits, and the guest with it. A batch leaves when it is full, at an exec or a
// denial, a few milliseconds after its first event, and at the end.
//
// Everything here belongs to the kernel's lock (see kernel.h), and `Kernel::evidence()` leads here.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "platform/call.h"

namespace picket::wire {
class AuditEvent;
}  // namespace picket::wire

namespace picket::sentry {

class Task;

enum class FileAccess { kRead, kWrite };

// What a rule said.
struct Grounds {
  std::string rule;  // As written, with its FILE:LINE.
  std::string reason;
  std::string instead;  // For a denial: what the agent may do, as a clause with no full stop.
};

class Evidence {
 public:
  struct Config {
    // Without it, only Record and Deny record anything.
    bool everything = false;
    // Takes a wire::AuditBatch to the monitor. May block.
    std::function<void(const std::string& batch)> send;
    // Has Flush called soon, with the lock.
    std::function<void()> flush_soon;
  };

  explicit Evidence(Config config);
  ~Evidence();

  // Whether RecordFile does anything: a caller can spare itself the making of a path.
  bool records_files() const;

  // Adds the time and, from `task`, what is missing of `pid`, `program`, `command` and, for an
  // EXEC, `directory` and `parent`. Cuts texts that are too long for a message.
  void Record(Task& task, wire::AuditEvent event);
  // For what no task did. Adds only the time.
  void Record(wire::AuditEvent event);
  // Record for a denial, of which it also tells the agent: on the task's standard error, and in
  // Denials(). The sentence is made from the event, so give it `rule`, `reason` and `instead`.
  void Deny(Task& task, wire::AuditEvent event);
  // Only tells the agent, of a denial that the gate has recorded. `task` is null if it has gone.
  void Tell(Task* task, const wire::AuditEvent& event);

  // An access that was allowed. Recorded once for each run, path and kind of access.
  void RecordFile(Task& task, FileAccess access, std::string_view operation, std::string_view path,
                  std::string_view new_path = {});
  void DenyFile(Task& task, FileAccess access, std::string_view operation, std::string_view path,
                const Grounds& grounds, std::string_view new_path = {});

  // Every exec that takes place is recorded by OnExec, and only there. A rule that allowed it says
  // so here first: in the call's handler, or at the exec stop.
  void AllowExec(Task& task, Grounds grounds);
  // A rule is about to end the task's process, as a timeout does. Its exit event will say so.
  void EndByRule(Task& task, Grounds grounds);

  // From the kernel. OnExec comes after Task::OnExec, and OnExit before the task is forgotten.
  void OnClone(Task& parent, Task& child);
  void OnExec(Task& task, platform::Tid former);
  void OnExit(Task& task, int wait_status);

  void Flush();
  // Records the end of the commands that still run, and flushes.
  void Finish();

  // The latest denials, a line each.
  std::string Denials() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace picket::sentry

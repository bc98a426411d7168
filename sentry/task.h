// A guest thread as the sentry knows it, and what handlers do with one.
//
// Everything here belongs to the kernel's lock (see kernel.h).
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "fs/node.h"
#include "fs/walk.h"
#include "platform/debug/standing.h"
#include "platform/guest_memory.h"
#include "platform/loader/protocol.h"
#include "sentry/arguments.h"
#include "sentry/descriptor.h"
#include "sentry/identity.h"

namespace picket::sentry {

class CallTimeout;
class Kernel;
class Publisher;
class Task;

// Shared by CLONE_THREAD.
struct Process {
  Tid leader{};
  fs::NodePtr program;
  std::shared_ptr<void> running;  // See View::MarkRunning.
  // Dumpable while Identity::changes() is this: a change of ids ends it, as on Linux.
  std::optional<uint64_t> dumpable_at = 0;
  GuestPtr<platform::loader::Plan> plan;  // Where its loader keeps it.
  Tid forked_by{};
};

// Shared by CLONE_FS.
struct FsContext {
  fs::NodePtr directory;
  mode_t umask = 0;
  fs::NodePtr root;  // Null until a chroot.
  bool spans_processes = false;
};

// Shared by CLONE_VM. Only the fast lane cares.
struct AddressSpace {
  std::set<const Task*> users;
  GuestPtr<wire::lane::Context> context;  // Null if the program has no lane.
  wire::lane::Context told{};
  bool divided = false;  // Its users differ in what they would be told.
  // A lock may be shared with the host, and what was done under it must show at once.
  bool takes_locks = false;
  bool debugged = false;
};

// Shared by CLONE_FILES. The table itself is the host's.
struct FileTable {
  std::set<Tid> users;
};

// What the loader will ask for.
struct Exec {
  platform::loader::Plan plan{};
  std::deque<OwnedFd> files;
  fs::NodePtr program;
  SetIds set_ids;
};

class Task {
 public:
  Task(Kernel& kernel, Tid tid, Identity identity, FsContext context);
  // A child of `parent`, by clone flags.
  Task(const Task& parent, Tid tid, uint64_t flags);
  ~Task();

  Kernel& kernel() const { return kernel_; }
  Tid tid() const { return tid_; }
  // Its number in the guest's own PID namespace; 0 if it has gone.
  pid_t guest_tid();
  pid_t guest_pid();  // The same, of its process.
  platform::GuestMemory memory() const { return platform::GuestMemory(tid_); }
  Process& process() const { return *process_; }
  FsContext& context() const { return *context_; }
  const FileTable& file_table() const { return *files_; }
  const Identity& identity() const { return *identity_; }
  Identity& ChangeIdentity();
  bool dumpable() const { return process_->dumpable_at == identity_->changes(); }
  // Whether it may trace the other, and read and write its memory.
  bool MayInspect(const Task& other) const;
  // Those of a program's that it gets by executing it: a debugger would get them too.
  SetIds Grantable(const SetIds& ids) const;
  std::optional<platform::Standing> standing() const;
  fs::Caller caller() const;
  const std::shared_ptr<AddressSpace>& space() const { return space_; }
  // Null if the task's program has no fast lane.
  Publisher* lane() const;
  // A caller whose look-ups the fast lane learns from.
  fs::Caller Asker() const;

  void UnshareContext();
  void UnshareFileTable();
  // The exec that will take effect if the kernel's own succeeds.
  void ProposeExec(std::unique_ptr<Exec> exec) { proposed_ = std::move(exec); }
  void OnExec(Tid leader);
  // The exec that the loader is carrying out, if any.
  std::unique_ptr<Exec>& loading() { return loading_; }

  Result<Descriptor> Describe(GuestFd fd) const;
  // The same, but EBADF for O_PATH, which only anchors paths.
  Result<Descriptor> DescribeOpen(GuestFd fd) const;
  // The numbers in its table.
  Result<std::vector<GuestFd>> ListDescriptors() const;
  // Its folder in the sentry's procfs, with a final slash.
  std::string ProcPath() const;

  // The call in progress has changed something that the fast lane is told.
  bool context_changed = false;
  // By a signal, and not merely for the tracer.
  bool stopped = false;
  // Whether the last try to lock a file had to move it to a private copy first.
  bool moved_for_lock = false;
  // Of the call that it last waited in.
  std::shared_ptr<CallTimeout> call_timeout;
  // The trace's text for the call in progress.
  std::string traced_call;
  int call_number = -1;

 private:
  void UseFileTable(std::shared_ptr<FileTable> table);
  void UseSpace(std::shared_ptr<AddressSpace> space);

  Kernel& kernel_;
  Tid tid_;
  pid_t guest_tid_ = 0;
  std::shared_ptr<Process> process_;
  std::shared_ptr<FsContext> context_;
  std::shared_ptr<FileTable> files_;
  std::shared_ptr<AddressSpace> space_;
  std::shared_ptr<Identity> identity_;  // Copied at the first change.
  std::unique_ptr<Exec> proposed_;
  std::unique_ptr<Exec> loading_;
};

}  // namespace picket::sentry

#include "sentry/task.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>

#include "absl/strings/numbers.h"
#include "base/strings.h"
#include "platform/debug/debuggers.h"
#include "platform/thread_facts.h"
#include "sentry/kernel.h"
#include "sentry/lane/lane.h"

namespace picket::sentry {
namespace {

template <typename T>
std::shared_ptr<T> ShareOrCopy(const std::shared_ptr<T>& original, bool share) {
  return share ? original : std::make_shared<T>(*original);
}

}  // namespace

Task::Task(Kernel& kernel, Tid tid, Identity identity, FsContext context)
    : kernel_(kernel),
      tid_(tid),
      process_(std::make_shared<Process>(Process{tid})),
      context_(std::make_shared<FsContext>(std::move(context))),
      identity_(std::make_shared<Identity>(std::move(identity))) {
  UseFileTable(std::make_shared<FileTable>());
  UseSpace(std::make_shared<AddressSpace>());
}

Task::Task(const Task& parent, Tid tid, uint64_t flags)
    : kernel_(parent.kernel_),
      tid_(tid),
      process_(ShareOrCopy(parent.process_, (flags & CLONE_THREAD) != 0)),
      context_(ShareOrCopy(parent.context_, (flags & CLONE_FS) != 0)),
      identity_(parent.identity_) {
  if ((flags & CLONE_THREAD) == 0) process_->leader = tid;
  if ((flags & (CLONE_THREAD | CLONE_PARENT)) == 0) process_->forked_by = parent.tid_;
  UseFileTable((flags & CLONE_FILES) != 0 ? parent.files_ : std::make_shared<FileTable>());
  if ((flags & (CLONE_FS | CLONE_THREAD)) == CLONE_FS) context_->spans_processes = true;
  const AddressSpace& theirs = *parent.space_;
  UseSpace((flags & CLONE_VM) != 0
               ? parent.space_
               : std::make_shared<AddressSpace>(AddressSpace{.context = theirs.context,
                                                             .told = theirs.told,
                                                             .takes_locks = theirs.takes_locks,
                                                             .debugged = theirs.debugged}));
}

Task::~Task() {
  files_->users.erase(tid_);
  UseSpace(nullptr);
}

void Task::UseSpace(std::shared_ptr<AddressSpace> space) {
  if (space) space->users.insert(this);
  const std::shared_ptr<AddressSpace> former = std::exchange(space_, std::move(space));
  if (!former) return;
  former->users.erase(this);
  if (former->divided) kernel_.lane()->Update(*former);
}

Publisher* Task::lane() const {
  return space_->context.null() ? nullptr : &kernel_.lane()->publisher();
}

fs::Caller Task::Asker() const {
  fs::Caller asker = caller();
  if (space_->told.directory != 0) asker.onlooker = lane();
  return asker;
}

void Task::UseFileTable(std::shared_ptr<FileTable> table) {
  files_ = std::move(table);
  files_->users.insert(tid_);
}

pid_t Task::guest_tid() {
  if (guest_tid_ == 0) guest_tid_ = platform::GuestNumberOf(tid_);
  return guest_tid_;
}

pid_t Task::guest_pid() {
  Task* leader = kernel_.Find(process_->leader);
  return leader != nullptr ? leader->guest_tid() : 0;
}

bool Task::MayInspect(const Task& other) const {
  if (process_ == other.process_) return true;
  // It may still hold the spawner's channel.
  if (other.loading_ && other.loading_->plan.role == platform::loader::Plan::Role::kLauncher) {
    return false;
  }
  if (identity_->Has(CAP_SYS_PTRACE)) return true;
  // Its memory may be the new program's already.
  if (other.proposed_ && (other.proposed_->set_ids.user || other.proposed_->set_ids.group))
    return false;
  const uint64_t theirs = other.identity_->capabilities().permitted;
  return identity_->IsWholly(*other.identity_) && other.dumpable() &&
         (theirs & ~identity_->capabilities().permitted) == 0;
}

std::optional<platform::Standing> Task::standing() const {
  const platform::Debuggers* debuggers = kernel_.platform().debuggers();
  return debuggers != nullptr ? debuggers->StandingOf(tid_) : std::nullopt;
}

SetIds Task::Grantable(const SetIds& ids) const {
  const std::optional<platform::Standing> traced =
      ids.user || ids.group ? standing() : std::nullopt;
  return traced && !traced->privileged && !identity_->Has(CAP_SETUID) ? SetIds{} : ids;
}

Identity& Task::ChangeIdentity() {
  context_changed = true;
  identity_ = ShareOrCopy(identity_, identity_.use_count() == 1);
  return *identity_;
}

fs::Caller Task::caller() const {
  return {kernel_.view(), identity_->ForFiles(), context_->root, context_->umask};
}

void Task::UnshareContext() { context_ = ShareOrCopy(context_, false); }

void Task::UnshareFileTable() {
  files_->users.erase(tid_);
  UseFileTable(std::make_shared<FileTable>());
  kernel_.ForgetBorrowers();
}

void Task::OnExec(Tid leader) {
  files_->users.erase(tid_);
  if (tid_ != leader) guest_tid_ = 0;
  tid_ = leader;
  UseFileTable(std::make_shared<FileTable>());
  UseSpace(std::make_shared<AddressSpace>());
  ChangeIdentity().OnExec(proposed_ ? Grantable(proposed_->set_ids) : SetIds{});
  loading_ = std::move(proposed_);
  *process_ = {.leader = leader,
               .program = loading_ ? loading_->program : nullptr,
               .forked_by = process_->forked_by};
  const bool plain = identity_->users().real == identity_->users().effective &&
                     identity_->groups().real == identity_->groups().effective;
  process_->dumpable_at = plain ? std::optional(identity_->changes()) : std::nullopt;
  if (!process_->program) return;
  if (const Result<fs::Attributes> program = process_->program->StatRecent(); program.ok()) {
    process_->running = kernel_.view().MarkRunning(program->key());
  }
}

std::string Task::ProcPath() const { return Cat(platform::HostPid(tid_), "/"); }

Result<Descriptor> Task::Describe(GuestFd fd) const {
  Result<OwnedFd> copy = kernel_.Borrow(*this, fd);
  if (!copy.ok() && tid_ != process_->leader) {
    // Before Linux 6.9 we borrow through the leader, which may have exited. A handle still tells
    // what the file is.
    copy = OpenAt(AT_FDCWD, Cat(ProcPath(), "fd/", platform::Number(fd)), O_PATH);
  }
  if (!copy.ok()) return Errno{copy.Is(EMFILE) ? ENFILE : EBADF};
  const struct statx info = TRY(fs::StatAt(copy->get()));
  return Descriptor(kernel_.view().host(), std::move(copy).value(), info,
                    kernel_.open_files().Find(info));
}

Result<Descriptor> Task::DescribeOpen(GuestFd fd) const {
  Descriptor descriptor = TRY(Describe(fd));
  if (descriptor.path_only()) return Errno{EBADF};
  return descriptor;
}

Result<std::vector<GuestFd>> Task::ListDescriptors() const {
  const OwnedFd folder = TRY(OpenAt(AT_FDCWD, ProcPath() + "fd", O_PATH | O_DIRECTORY));
  std::vector<GuestFd> fds;
  for (const DirectoryEntry& entry : TRY(ListDirectory(folder.get()))) {
    if (int number = 0; absl::SimpleAtoi(entry.name, &number)) fds.push_back(GuestFd{number});
  }
  return fds;
}

}  // namespace picket::sentry

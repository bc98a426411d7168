#include "sentry/evidence.h"

#include <fcntl.h>
#include <unistd.h>

#include <map>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/strings.h"
#include "sentry/kernel.h"
#include "sentry/reasons.h"
#include "wire/audit.pb.h"
#include "wire/audit_limits.h"
#include "wire/launch.h"

namespace picket::sentry {
namespace {

using wire::AuditEvent;

// Leaves room for the Report round it.
constexpr size_t kMaxEventBatch = wire::kMaxControlMessage - 64;
// Past this, files are forgotten, and so may be recorded again.
constexpr size_t kMaxSeenBytes = size_t{32} << 20;
constexpr size_t kSeenOverhead = 64;
// More than Linux lets a program have.
constexpr size_t kMaxStrings = size_t{8} << 20;
constexpr size_t kMaxWord = 256;

// An exec, which lasts as long as a process that made it or was forked from it.
struct Command {
  uint64_t number = 0;
  Tid process{};
  pid_t pid = 0;
  int64_t started = 0;
  std::string program;
  std::string package;
  std::string package_stage;
  std::optional<Grounds> ended_by;
};

int64_t Now() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

void Cut(std::string& text, size_t limit) {
  if (text.size() > limit) text.replace(limit, std::string::npos, wire::kCutMark);
}

void CutArguments(AuditEvent& event) {
  size_t room = wire::kMaxAuditArguments;
  int kept = 0;
  for (; kept < event.arguments_size() && room > wire::kArgumentOverhead; ++kept) {
    std::string& argument = *event.mutable_arguments(kept);
    // Half, so that one long argument cannot push out all that follow.
    Cut(argument, std::max(room / 2, kMaxWord));
    room -= std::min(room, argument.size() + wire::kArgumentOverhead);
  }
  const int extra = event.arguments_size() - kept;
  event.set_arguments_left_out(event.arguments_left_out() + extra);
  event.mutable_arguments()->DeleteSubrange(kept, extra);
}

// Afterwards it fits in a batch.
void CutToFit(AuditEvent& event) {
  if (event.ByteSizeLong() <= wire::kMaxAuditText) return;
  CutArguments(event);
  for (std::string* path : {event.mutable_program(), event.mutable_directory(),
                            event.mutable_path(), event.mutable_new_path()}) {
    Cut(*path, wire::kMaxAuditPath);
  }
  for (std::string* text : {event.mutable_rule(), event.mutable_reason(), event.mutable_instead(),
                            event.mutable_error(), event.mutable_host()}) {
    Cut(*text, wire::kMaxAuditText);
  }
  Cut(*event.mutable_package(), kMaxWord);
  Cut(*event.mutable_package_stage(), kMaxWord);
}

void SetGrounds(const Grounds& grounds, AuditEvent& event) {
  event.set_rule(grounds.rule);
  event.set_reason(grounds.reason);
  event.set_instead(grounds.instead);
}

// "cmdline" or "environ". At the exec stop, these are the kernel's copy, which nobody has had a
// chance to change.
std::string ReadStrings(const Task& task, const char* name) {
  Result<std::string> strings = ReadFileAt(AT_FDCWD, task.ProcPath() + name, kMaxStrings);
  if (!strings.ok() || strings->empty()) return "";
  strings->pop_back();
  return std::move(strings).value();
}

bool RunsPackageScripts(std::string_view program) {
  const std::string_view name = program.substr(program.rfind('/') + 1);
  return name.starts_with("node") || name == "pnpm" || name == "bun";
}

void ReadPackage(const Task& task, Command& command) {
  std::string name;
  std::string version;
  const std::string environment = ReadStrings(task, "environ");
  for (absl::string_view entry : absl::StrSplit(environment, '\0')) {
    entry = entry.substr(0, kMaxWord);
    if (absl::ConsumePrefix(&entry, "npm_package_name=")) {
      name = Cat(entry);
    } else if (absl::ConsumePrefix(&entry, "npm_package_version=")) {
      version = Cat(entry);
    } else if (absl::ConsumePrefix(&entry, "npm_lifecycle_event=")) {
      command.package_stage = Cat(entry);
    }
  }
  if (!command.package_stage.empty()) command.package = Cat(name, "@", version);
}

AuditEvent FileEvent(FileAccess access, std::string_view operation, std::string_view path,
                     std::string_view new_path) {
  AuditEvent event;
  event.set_type(AuditEvent::FILE);
  event.set_access(access == FileAccess::kRead ? AuditEvent::READ : AuditEvent::WRITE);
  event.set_operation(operation.data(), operation.size());
  event.set_path(path.data(), path.size());
  if (!new_path.empty()) event.set_new_path(new_path.data(), new_path.size());
  return event;
}

}  // namespace

struct Evidence::State {
  explicit State(Config given) : config(std::move(given)), reasons(config.everything) {}

  Command* CommandOf(const Task& task) {
    const auto found = commands.find(task.process().leader);
    return found == commands.end() ? nullptr : found->second.get();
  }

  void Add(AuditEvent event) {
    if (event.time() == 0) event.set_time(Now());
    CutToFit(event);
    // Serialised batches that are joined read as one.
    wire::AuditBatch one;
    *one.add_events() = std::move(event);
    if (batch.size() + one.ByteSizeLong() > kMaxEventBatch) Flush();
    one.AppendToString(&batch);
    if (!std::exchange(flush_is_due, true)) config.flush_soon();
  }

  void Flush() {
    if (!batch.empty()) config.send(batch);
    batch.clear();
  }

  void End(const Command& command, AuditEvent::Ending ending, int wait_status = 0) {
    AuditEvent event;
    event.set_type(AuditEvent::EXIT);
    event.set_command(command.number);
    event.set_pid(command.pid);
    event.set_program(command.program);
    event.set_started(command.started);
    event.set_wait_status(wait_status);
    const bool by_rule = command.ended_by && ending == AuditEvent::BY_ITSELF;
    event.set_ending(by_rule ? AuditEvent::BY_RULE : ending);
    if (by_rule) SetGrounds(*command.ended_by, event);
    Add(std::move(event));
  }

  Config config;
  Reasons reasons;
  std::string batch;
  bool flush_is_due = false;

  uint64_t last_command = 0;
  std::map<Tid, std::shared_ptr<Command>> commands;  // By process.
  absl::flat_hash_map<Tid, Grounds> allowed_execs;   // By task.

  absl::flat_hash_set<std::string> seen_files;
  size_t seen_bytes = 0;
};

Evidence::Evidence(Config config) : state_(std::make_unique<State>(std::move(config))) {}
Evidence::~Evidence() = default;

bool Evidence::records_files() const { return state_->config.everything; }

void Evidence::Record(Task& task, AuditEvent event) {
  const Command* command = state_->CommandOf(task);
  Task* leader = task.kernel().Find(task.process().leader);
  if (event.pid() == 0) event.set_pid((leader != nullptr ? *leader : task).guest_tid());
  if (event.program().empty() && task.process().program) {
    event.set_program(command != nullptr ? command->program
                                         : task.process().program->DisplayPath());
  }
  if (event.type() == AuditEvent::EXEC) {
    if (event.directory().empty()) event.set_directory(task.context().directory->DisplayPath());
    if (command != nullptr) event.set_parent(command->number);
  } else if (command != nullptr) {
    event.set_command(command->number);
  }
  state_->Add(std::move(event));
}

void Evidence::Record(AuditEvent event) { state_->Add(std::move(event)); }

void Evidence::Deny(Task& task, AuditEvent event) {
  event.set_allowed(false);
  Record(task, event);
  state_->Flush();
  Tell(&task, event);
}

void Evidence::Tell(Task* task, const AuditEvent& event) { state_->reasons.Tell(task, event); }

void Evidence::RecordFile(Task& task, FileAccess access, std::string_view operation,
                          std::string_view path, std::string_view new_path) {
  if (!records_files()) return;
  if (state_->seen_bytes > kMaxSeenBytes) {
    state_->seen_files.clear();
    state_->seen_bytes = 0;
  }
  // Paths that differ only past the cut would make the same event.
  std::string key = Cat(access == FileAccess::kRead ? "r" : "w", operation,
                        path.substr(0, wire::kMaxAuditPath + 1));
  if (!new_path.empty()) key.append(1, '\0').append(new_path.substr(0, wire::kMaxAuditPath + 1));
  const size_t size = key.size() + kSeenOverhead;
  if (!state_->seen_files.insert(std::move(key)).second) return;
  state_->seen_bytes += size;
  AuditEvent event = FileEvent(access, operation, path, new_path);
  event.set_allowed(true);
  Record(task, std::move(event));
}

void Evidence::DenyFile(Task& task, FileAccess access, std::string_view operation,
                        std::string_view path, const Grounds& grounds, std::string_view new_path) {
  AuditEvent event = FileEvent(access, operation, path, new_path);
  SetGrounds(grounds, event);
  Deny(task, std::move(event));
}

void Evidence::AllowExec(Task& task, Grounds grounds) {
  state_->allowed_execs[task.tid()] = std::move(grounds);
}

void Evidence::EndByRule(Task& task, Grounds grounds) {
  Command* command = state_->CommandOf(task);
  if (command != nullptr && command->process == task.process().leader) {
    command->ended_by = std::move(grounds);
  }
}

void Evidence::OnClone(Task& parent, Task& child) {
  const auto found = state_->commands.find(parent.process().leader);
  if (found != state_->commands.end()) state_->commands[child.process().leader] = found->second;
}

void Evidence::OnExec(Task& task, Tid former) {
  const auto allowed = state_->allowed_execs.extract(former);
  state_->allowed_execs.erase(task.tid());
  // Without a program it is one of our own loaders.
  if (!task.process().program || !(state_->config.everything || allowed)) return;
  Command command{.number = ++state_->last_command,
                  .process = task.tid(),
                  .pid = task.guest_tid(),
                  .started = Now(),
                  .program = task.process().program->DisplayPath()};
  const Command* parent = state_->CommandOf(task);
  if (parent != nullptr && parent->process == task.tid()) {
    state_->End(*parent, AuditEvent::REPLACED);
  }
  AuditEvent event;
  event.set_type(AuditEvent::EXEC);
  event.set_allowed(true);
  event.set_command(command.number);
  event.set_program(command.program);
  if (task.loading()) event.set_path(std::string(task.loading()->plan.path));
  if (allowed) SetGrounds(allowed.mapped(), event);
  const std::string arguments = ReadStrings(task, "cmdline");
  for (const absl::string_view argument : absl::StrSplit(arguments, '\0')) {
    if (static_cast<size_t>(event.arguments_size()) < wire::kMaxAuditArguments) {
      event.add_arguments(argument.data(), argument.size());
    } else {
      event.set_arguments_left_out(event.arguments_left_out() + 1);
    }
  }
  if (parent != nullptr) {
    command.package = parent->package;
    command.package_stage = parent->package_stage;
    if (RunsPackageScripts(parent->program)) ReadPackage(task, command);
    if (command.package != parent->package || command.package_stage != parent->package_stage) {
      event.set_package(command.package);
      event.set_package_stage(command.package_stage);
    }
  }
  Record(task, std::move(event));
  state_->commands[task.tid()] = std::make_shared<Command>(std::move(command));
  // The monitor has it before the program's first instruction, whatever becomes of the sentry.
  state_->Flush();
}

void Evidence::OnExit(Task& task, int wait_status) {
  state_->allowed_execs.erase(task.tid());
  // A leader's end is reported last, with the process's status.
  const auto ended = state_->commands.extract(task.tid());
  if (ended && ended.mapped()->process == task.tid()) {
    state_->End(*ended.mapped(), AuditEvent::BY_ITSELF, wait_status);
    ended.mapped()->process = {};  // Its forks keep it, and one may get this number again.
  }
}

void Evidence::Flush() {
  state_->flush_is_due = false;
  state_->Flush();
}

void Evidence::Finish() {
  for (const auto& [process, command] : std::exchange(state_->commands, {})) {
    if (command->process == process) state_->End(*command, AuditEvent::WITH_SANDBOX);
  }
  state_->Flush();
}

std::string Evidence::Denials() const { return state_->reasons.Text(); }

}  // namespace picket::sentry

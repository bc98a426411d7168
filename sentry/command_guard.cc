#include "sentry/command_guard.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "absl/strings/str_split.h"
#include "base/strings.h"
#include "platform/abi.h"
#include "sentry/evidence.h"
#include "sentry/kernel.h"
#include "wire/approvals.pb.h"
#include "wire/launch.h"

namespace picket::sentry {
namespace {

using policy::Verdict;
using policy::Words;

constexpr size_t kMaxArgumentBytes = size_t{8} << 20;
// A person approves only what they can be shown in full.
constexpr size_t kMaxQuestion = size_t{32} * 1024;
// For children that were being forked when their parent was ended.
constexpr absl::Duration kSecondLook = absl::Milliseconds(50);

uint64_t PipeAt(const Task& task, int fd) {
  const Result<Descriptor> descriptor = task.Describe(GuestFd{fd});
  if (!descriptor.ok() || !S_ISFIFO(descriptor->host_info().stx_mode)) return 0;
  const struct statx& info = descriptor->host_info();
  return info.stx_ino ^ uint64_t { info.stx_dev_minor } << 40;
}

// Empty if it has gone.
Words ActualArguments(const Task& task) {
  const Result<std::string> line =
      ReadFileAt(AT_FDCWD, task.ProcPath() + "cmdline", kMaxArgumentBytes);
  if (!line.ok() || line->empty()) return {};
  return absl::StrSplit(absl::string_view(line->data(), line->size() - 1), absl::ByChar('\0'));
}

// The same for each path that leads to the program.
std::string KeyOf(const policy::Execution& execution) {
  const policy::Execution::File& file = execution.files.front();
  Words words = {execution.directory, file.real, execution.arguments.front()};
  words.insert(words.end(), execution.arguments.begin() + static_cast<ptrdiff_t>(file.position) + 1,
               execution.arguments.end());
  return policy::QuoteWords(words);
}

// As the caller wrote it, without a script's interpreter.
wire::AuditEvent EventOf(const policy::Execution& execution,
                         const policy::CommandDecision& decision) {
  const policy::Execution::File& file = execution.files.front();
  wire::AuditEvent event;
  event.set_type(wire::AuditEvent::EXEC);
  event.set_program(file.real);
  event.set_directory(execution.directory);
  for (size_t i = file.position; i < execution.arguments.size(); ++i) {
    event.add_arguments(execution.arguments[i]);
  }
  event.set_rule(decision.rule);
  event.set_reason(decision.reason);
  event.set_instead(decision.instead);
  return event;
}

void Refuse(policy::CommandDecision& decision, std::string_view why) {
  decision.verdict = Verdict::kDeny;
  decision.reason = Cat("it needs approval, and ", why);
}

}  // namespace

struct CommandGuard::Question final : platform::Ticket {
  bool ready() const override { return answered; }
  // The call is made again, and finds the answer. Without one, a signal has ended the wait.
  std::optional<Outcome> Redeem() override {
    if (!answered) return std::nullopt;
    return platform::Return{platform::kRestartAlways};
  }

  uint64_t id = 0;
  Tid tid{};
  std::string key;
  bool for_pipeline = false;
  wire::Answer answer;
  std::atomic<bool> answered = false;
};

CommandGuard::CommandGuard(Config config)
    : config_(std::move(config)), watches_pipes_(config_.rules.watches_pipes()) {}

std::string CommandGuard::Resolve(Task& task, const std::string& name) const {
  Words paths;
  if (name.starts_with('/')) {
    paths.push_back(name);
  } else {
    for (const absl::string_view folder : absl::StrSplit(config_.search_path, ':')) {
      if (!folder.empty() && folder.front() == '/') paths.push_back(Cat(folder, "/", name));
    }
  }
  for (const std::string& path : paths) {
    const Result<fs::NodePtr> node =
        fs::Walk(task.caller()).Resolve(task.kernel().view().root(), path, true);
    if (node.ok() && (*node)->is_regular()) return (*node)->DisplayPath();
  }
  return "";
}

policy::Execution CommandGuard::Describe(Task& task, const Program& program,
                                         Words arguments) const {
  policy::Execution execution{.arguments = program.prefix,
                              .directory = task.context().directory->DisplayPath()};
  if (arguments.empty()) arguments.emplace_back();  // As the kernel does.
  std::move(arguments.begin() + (program.prefix.empty() ? 0 : 1), arguments.end(),
            std::back_inserter(execution.arguments));
  for (const Program::File& file : program.files) {
    const size_t position = program.prefix.empty() ? 0 : program.prefix.size() - file.from_end;
    execution.files.push_back({file.name, file.node->DisplayPath(), position});
  }
  execution.resolve = [this, &task](const std::string& name) { return Resolve(task, name); };
  if (watches_pipes_) {
    execution.input = PipeAt(task, STDIN_FILENO);
    execution.output = PipeAt(task, STDOUT_FILENO);
  }
  return execution;
}

std::optional<Outcome> CommandGuard::Admit(Task& task, const Program& program, Words arguments) {
  Member& member = members_[task.tid()];
  member.admitted.reset();
  Admitted exec{Describe(task, program, std::move(arguments))};
  if (!member.is_helper || exec.execution.files.front().real != wire::kHelperPath) {
    exec.decision = config_.rules.Judge(exec.execution, member.standing, pipes_);
  }
  if (exec.decision.verdict != Verdict::kAllow) {
    const std::string key = KeyOf(exec.execution);
    if (absl::HashOf(key) == member.refused) return Errno{EACCES};
    if (exec.decision.verdict == Verdict::kRequireApproval) {
      if (std::optional<Outcome> wait = AwaitApproval(task, exec, key)) return wait;
    }
    if (exec.decision.verdict != Verdict::kAllow) member.refused = absl::HashOf(key);
  }
  Withdraw(member);
  if (exec.decision.verdict != Verdict::kAllow) {
    task.kernel().evidence().Deny(task, EventOf(exec.execution, exec.decision));
    return Errno{EACCES};
  }
  // Now, or the other end of the pipe could be admitted before this exec is done.
  pipes_.Add(exec.decision.stage);
  task.kernel().evidence().AllowExec(task, {exec.decision.rule, exec.decision.reason});
  member.admitted = std::make_unique<Admitted>(std::move(exec));
  return std::nullopt;
}

std::optional<Outcome> CommandGuard::AwaitApproval(Task& task, Admitted& exec,
                                                   const std::string& key) {
  Member& member = members_[task.tid()];
  policy::CommandDecision& decision = exec.decision;
  // A signal that restarts the call brings it here again, with its question still open.
  if (member.question && member.question->key == key &&
      member.question->for_pipeline == decision.asks_for_pipeline) {
    if (!member.question->answered) return platform::Park{member.question};
    const wire::Answer& answer = member.question->answer;
    decision.verdict = Verdict::kAllow;
    decision.reason = answer.reason();
    if (!answer.approved()) Refuse(decision, answer.reason());
    return std::nullopt;
  }
  Withdraw(member);
  wire::Question question;
  question.set_id(++last_question_);
  *question.mutable_subject() = EventOf(exec.execution, decision);
  question.mutable_subject()->set_pid(task.guest_tid());
  question.set_with_children(decision.standing.exempt != member.standing.exempt);
  question.set_only_once(decision.asks_for_pipeline);
  if (question.ByteSizeLong() > kMaxQuestion) {
    Refuse(decision, "is too long to be shown");
    return std::nullopt;
  }
  if (unanswered_.size() >= wire::kMaxQuestions) {
    Refuse(decision, "too many requests are waiting");
    return std::nullopt;
  }
  member.question = unanswered_[question.id()] = std::make_shared<Question>();
  member.question->id = question.id();
  member.question->tid = task.tid();
  member.question->key = key;
  member.question->for_pipeline = decision.asks_for_pipeline;
  task.kernel().evidence().Flush();  // So that the log has what led here first.
  config_.ask(question.SerializeAsString());
  return platform::Park{member.question};
}

void CommandGuard::Withdraw(Member& member) const {
  const std::shared_ptr<Question> open = std::move(member.question);
  if (!open || open->answered) return;
  wire::Question question;
  question.set_id(open->id);
  question.set_withdrawn(true);
  config_.ask(question.SerializeAsString());
}

void CommandGuard::OnAnswer(Kernel& kernel, const std::string& bytes) {
  wire::Answer answer;
  if (!answer.ParseFromString(bytes)) return;
  const auto asked = unanswered_.extract(answer.id());
  if (!asked) return;
  Question& question = *asked.mapped();
  question.answer = std::move(answer);
  question.answered = true;
  kernel.platform().Wake(question.tid);
}

void CommandGuard::OnClone(Tid parent, Tid child) {
  const auto found = members_.find(parent);
  if (found == members_.end()) {  // Process 1, which runs no command itself.
    members_[child].standing.first = true;
    return;
  }
  const Member& from = found->second;
  members_[child] = {from.standing.ForChild(), from.deadline, from.deadline_rule};
}

bool CommandGuard::OnExec(Task& task, Tid former) {
  Member before = std::move(members_[former]);
  members_.erase(former);
  OnExit(task.tid());
  Member& member = members_[task.tid()];
  if (!before.admitted || !Confirm(task, *before.admitted)) {
    task.loading().reset();
    kill(HostPid(task.tid()), SIGKILL);
    return false;
  }
  policy::CommandDecision& decision = before.admitted->decision;
  member = {std::move(decision.standing), before.deadline, std::move(before.deadline_rule)};
  if (!decision.timeout) return true;
  const absl::Duration limit = absl::FromChrono(decision.timeout->after);
  if (MonotonicNow() + limit >= member.deadline) return true;
  member.deadline = MonotonicNow() + limit;
  member.deadline_rule = decision.timeout->rule;
  WatchDeadline(task.kernel(), member.deadline);
  return true;
}

bool CommandGuard::Confirm(Task& task, const Admitted& exec) const {
  const policy::Execution& judged = exec.execution;
  Words arguments = ActualArguments(task);
  if (arguments.empty()) return false;
  const std::string directory = task.context().directory->DisplayPath();
  // One that is closed on exec is no pipe any more, which lifts no rule.
  const auto kept = [&](int fd, uint64_t pipe) {
    const uint64_t now = watches_pipes_ ? PipeAt(task, fd) : 0;
    return now == 0 || now == pipe;
  };
  if (arguments == judged.arguments && directory == judged.directory &&
      kept(STDIN_FILENO, judged.input) && kept(STDOUT_FILENO, judged.output)) {
    return true;
  }
  const policy::Execution actual{.files = {{.real = judged.files.back().real}},
                                 .arguments = std::move(arguments),
                                 .directory = directory};
  task.kernel().evidence().Deny(
      task, EventOf(actual,
                    {.rule = "commands",
                     .reason = "its arguments, directory or pipes changed after they were judged",
                     .instead = "start it from a process in which no other thread changes them"}));
  return false;
}

void CommandGuard::OnExit(Tid tid) {
  if (auto member = members_.extract(tid)) Withdraw(member.mapped());
}

// Only the earliest deadline has a timer that counts, so short commands do not pile timers up.
void CommandGuard::WatchDeadline(Kernel& kernel, absl::Time deadline) {
  if (deadline >= next_check_) return;
  next_check_ = deadline;
  config_.loop.After(deadline - MonotonicNow(), [this, &kernel, deadline] {
    const Kernel::Lock lock(kernel);
    if (deadline == next_check_) EndOverdue(kernel);
  });
}

void CommandGuard::EndOverdue(Kernel& kernel) {
  const absl::Time now = MonotonicNow();
  absl::Time next = next_check_ = absl::InfiniteFuture();
  for (auto& [tid, member] : members_) {
    Task* task = kernel.Find(tid);
    next = std::min(next, member.deadline > now ? member.deadline : now + kSecondLook);
    if (member.deadline > now || task == nullptr) continue;
    if (!member.deadline_rule.empty() && tid == task->process().leader) {
      kernel.evidence().EndByRule(*task, {std::exchange(member.deadline_rule, ""), "it timed out",
                                          "run less at once, or ask the user for more time"});
    }
    kill(HostPid(task->process().leader), SIGKILL);
  }
  WatchDeadline(kernel, next);
}

}  // namespace picket::sentry

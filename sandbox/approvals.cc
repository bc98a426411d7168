#include "sandbox/approvals.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "policy/address.h"
#include "policy/command_pattern.h"
#include "sandbox/approval_socket.h"
#include "sandbox/prompt.h"
#include "wire/approvals.pb.h"
#include "wire/launch.h"

namespace picket::sandbox {
namespace {

using Clock = std::chrono::steady_clock;
using Event = wire::AuditEvent;

constexpr std::chrono::milliseconds kTerminalCheck(500);
constexpr size_t kColumns = 64;
constexpr size_t kMaxAnnounced = 200;

// What an approval is good for: no more than the person was told.
std::string KeyOf(const wire::Question& question) {
  const Event& subject = question.subject();
  if (!subject.host().empty()) return DescribeSubject(subject);
  return Cat(question.with_children() ? "+" : "-", question.only_once() ? "+" : "-",
             policy::QuoteWords({subject.directory(), subject.program()}), " ",
             DescribeSubject(subject));
}

void Mask(const policy::Masker& masker, Event& subject) {
  for (std::string& argument : *subject.mutable_arguments()) argument = masker.Mask(argument);
  for (std::string* text :
       {subject.mutable_program(), subject.mutable_directory(), subject.mutable_host()}) {
    *text = masker.Mask(*text);
  }
}

// In ASCII and behind a margin, so that the guest's text cannot pass for another line of ours.
std::string Field(const char* label, std::string_view text) {
  std::string plain;
  for (const unsigned char byte : text) {
    plain += byte >= ' ' && byte <= '~' ? std::string(1, byte) : absl::StrFormat("\\x%02x", byte);
  }
  std::string lines;
  for (size_t at = 0; at < plain.size(); at += kColumns) {
    lines += absl::StrFormat("%11s | %s\n", at == 0 ? label : "", plain.substr(at, kColumns));
  }
  return lines;
}

// The subject comes first, and what it is judged by last: that stays in sight if it scrolls.
std::string PromptText(const std::string& name, const wire::Question& question) {
  const Event& subject = question.subject();
  const bool host = !subject.host().empty();
  const std::string what = DescribeSubject(subject);
  const bool is_long = what.size() > 8 * kColumns;
  return Cat("picket: the sandbox ", name, " asks for your approval (", subject.approval(), ")\n",
             Field(host ? "connect to" : "run", what), Field("in", subject.directory()),
             Field("program", subject.program()), Field("rule", subject.rule()),
             is_long ? Cat("The command is ", what.size(), " bytes long: read all of it.\n") : "",
             question.with_children() ? "This also lets it start other programs.\n" : "",
             question.only_once() ? "It completes a pipeline, so any yes is for this once.\n" : "");
}

}  // namespace

enum class Approvals::Settlement {
  kOnce = Event::APPROVED_ONCE,
  kForRun = Event::APPROVED_FOR_RUN,
  kRefused = Event::REFUSED,
  kUnanswered = Event::UNANSWERED,
  kWithdrawn = Event::WITHDRAWN,
};

struct Approvals::Request {
  Reporter asker{};
  wire::Question question;  // Masked.
  std::string key;
  Time deadline;
  bool announced = false;
};

std::string DescribeSubject(const Event& subject) {
  if (subject.host().empty()) {
    return policy::QuoteWords({subject.arguments().begin(), subject.arguments().end()});
  }
  return Cat(policy::JoinHostPort(subject.host(), subject.port()),
             subject.protocol() == Event::UDP ? " (UDP)" : "");
}

Approvals::Approvals(ApprovalPlan plan, AuditLog& audit, Relay& relay)
    : plan_(std::move(plan)), audit_(audit), relay_(relay) {}

Approvals::~Approvals() = default;

absl::StatusOr<std::unique_ptr<Approvals>> Approvals::Open(ApprovalPlan plan, AuditLog& audit,
                                                           Relay& relay) {
  std::unique_ptr<Approvals> approvals(new Approvals(std::move(plan), audit, relay));
  approvals->socket_ =
      TRY_STATUS(Explain(ApprovalSocket::Listen(approvals->plan_.state, approvals->plan_.name),
                         "cannot listen for approvals"));
  return approvals;
}

absl::Status Approvals::Take(Reporter asker, const std::string& bytes) {
  Request request{.asker = asker, .deadline = Clock::now() + plan_.timeout};
  const auto malformed = [] { return absl::InternalError("a request for approval is malformed"); };
  if (!request.question.ParseFromString(bytes)) return malformed();
  if (request.question.withdrawn()) {
    const auto found = std::ranges::find_if(requests_, [&](const Request& other) {
      return other.asker == asker && other.question.id() == request.question.id();
    });
    if (found != requests_.end()) Settle(found, Settlement::kWithdrawn);
    return failure_;
  }
  Event& subject = *request.question.mutable_subject();
  const bool host = asker == Reporter::kGate;
  if (subject.host().empty() == host || subject.arguments().empty() != host ||
      std::ranges::count(requests_, asker, &Request::asker) >= ptrdiff_t{wire::kMaxQuestions}) {
    return malformed();
  }
  request.key = KeyOf(request.question);
  if (approved_for_run_.contains(request.key)) {
    Answer(request, true, "a person has approved it for the run");
    return absl::OkStatus();
  }
  // Random, so that an id from an earlier run, or one that a guest makes up, stands for nothing.
  subject.set_approval(TRY_STATUS(Explain(RandomCode(), "cannot make an approval's id")));
  subject.set_type(Event::APPROVAL);
  subject.set_answer(Event::PENDING);
  subject.set_time(absl::GetCurrentTimeNanos());
  subject.clear_instead();
  Mask(audit_.masker(), subject);
  TRY_STATUS(audit_.Record(Reporter::kMonitor, subject));
  requests_.push_back(std::move(request));
  return absl::OkStatus();
}

std::vector<std::string> Approvals::TakeAnswers(Reporter asker) {
  return std::exchange(asker == Reporter::kGate ? gate_answers_ : sentry_answers_, {});
}

void Approvals::Answer(const Request& request, bool approved, const std::string& reason) {
  wire::Answer answer;
  answer.set_id(request.question.id());
  answer.set_approved(approved && failure_.ok());
  answer.set_reason(reason);
  (request.asker == Reporter::kGate ? gate_answers_ : sentry_answers_)
      .push_back(answer.SerializeAsString());
}

void Approvals::Settle(Requests::iterator request, Settlement how, std::string_view by) {
  if (how == Settlement::kForRun && request->question.only_once()) how = Settlement::kOnce;
  Event event = request->question.subject();
  std::string reason = "whoever asked has gone";
  if (how == Settlement::kOnce) reason = "a person has approved it";
  if (how == Settlement::kForRun) reason = "a person has approved it for the run";
  if (how == Settlement::kRefused) reason = "a person has refused it";
  if (how == Settlement::kUnanswered) {
    reason = Cat("nobody answered within ", absl::FormatDuration(absl::FromChrono(plan_.timeout)));
  }
  event.clear_time();
  event.set_answer(static_cast<Event::Answer>(how));
  event.set_allowed(how == Settlement::kOnce || how == Settlement::kForRun);
  event.set_answered_by(std::string(by));
  event.set_reason(reason);
  failure_.Update(audit_.Record(Reporter::kMonitor, event));
  Answer(*request, event.allowed(), reason);
  if (prompt_ && request == requests_.begin()) {
    prompt_->Say(Cat("\npicket: ", reason, "\n"));
    prompt_.reset();
  }
  const std::string key = std::move(request->key);
  requests_.erase(request);
  if (how != Settlement::kForRun) return;
  approved_for_run_.insert(key);
  const auto twin = std::ranges::find(requests_, key, &Request::key);
  if (twin != requests_.end()) Settle(twin, how, by);
}

std::array<pollfd, 2> Approvals::Watched() const {
  return {{{socket_ ? socket_->fd() : -1, POLLIN}, {prompt_ ? prompt_->fd() : -1, POLLIN}}};
}

Approvals::Time Approvals::wake_at() const {
  if (requests_.empty()) return Time::max();
  return std::min(requests_.front().deadline, prompt_ ? prompt_->wake_at() : try_prompt_at_);
}

absl::Status Approvals::Step() {
  while (!requests_.empty() && Clock::now() >= requests_.front().deadline) {
    Settle(requests_.begin(), Settlement::kUnanswered);
  }
  socket_->Serve([this](const wire::ApprovalCall& call) { return Serve(call); });
  if (prompt_) StepPrompt();
  if (prompt_ || requests_.empty() || Clock::now() < try_prompt_at_) return failure_;
  prompt_ = Prompt::Open(relay_, PromptText(plan_.name, requests_.front().question));
  if (prompt_) return failure_;
  try_prompt_at_ = Clock::now() + kTerminalCheck;
  for (Request& request : requests_) Announce(request);
  return failure_;
}

void Approvals::StepPrompt() {
  const std::optional<Prompt::Reply> reply = prompt_->Step();
  if (!reply) return;
  if (reply == Prompt::Reply::kTerminalLost) {
    prompt_.reset();
    try_prompt_at_ = Clock::now() + kTerminalCheck;
    return;
  }
  const Settlement yes = reply == Prompt::Reply::kOnce ? Settlement::kOnce : Settlement::kForRun;
  Settle(requests_.begin(), reply == Prompt::Reply::kNo ? Settlement::kRefused : yes, "terminal");
}

// The guest can write a line like this too, but it cannot know a request's id.
void Approvals::Announce(Request& request) const {
  if (request.announced || (PollOne(STDERR_FILENO, POLLOUT, 0) & POLLOUT) == 0) return;
  request.announced = true;
  const Event& subject = request.question.subject();
  const std::string what = DescribeSubject(subject);
  const std::string which = Cat(plan_.name, " ", subject.approval());
  LogInfo(
      Cat("waiting for approval: `picket approve ", which, "` or `picket deny ", which,
          "`: ", subject.host().empty() ? "run " : "connect to ", what.substr(0, kMaxAnnounced),
          what.size() > kMaxAnnounced ? Cat("... (see `picket approvals ", plan_.name, "`)") : ""));
}

wire::ApprovalReply Approvals::Serve(const wire::ApprovalCall& call) {
  wire::ApprovalReply reply;
  for (auto request = requests_.begin(); request != requests_.end(); ++request) {
    const Event& subject = request->question.subject();
    if (!call.approval().empty() && call.approval() != subject.approval()) continue;
    wire::ApprovalReply::Request& listed = *reply.add_requests();
    *listed.mutable_subject() = subject;
    listed.set_with_children(request->question.with_children());
    listed.set_only_once(request->question.only_once());
    listed.set_expires(subject.time() + plan_.timeout.count());
    if (call.approval().empty()) continue;
    Settlement how = Settlement::kRefused;
    if (call.answer() == Event::APPROVED_ONCE) how = Settlement::kOnce;
    if (call.answer() == Event::APPROVED_FOR_RUN) how = Settlement::kForRun;
    Settle(request, how, how == Settlement::kRefused ? "picket deny" : "picket approve");
    break;
  }
  return reply;
}

void Approvals::HidePrompt() { prompt_.reset(); }

absl::Status Approvals::Close() {
  socket_.reset();
  while (!requests_.empty()) Settle(requests_.begin(), Settlement::kWithdrawn);
  return failure_;
}

}  // namespace picket::sandbox

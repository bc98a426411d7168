// The monitor's side of approvals: the questions that wait, and the ways in which a person answers.
//
//  - Every question is answered exactly once, and with no unless a person has said yes.
//  - An answer is in the audit log before the asker has it.
//  - Nothing here blocks.
#pragma once

#include <poll.h>

#include <array>
#include <chrono>
#include <list>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sandbox/audit_log.h"

namespace picket::wire {
class AuditEvent;
class ApprovalCall;
class ApprovalReply;
}  // namespace picket::wire

namespace picket::sandbox {

class ApprovalSocket;
class Prompt;
class Relay;

struct ApprovalPlan {
  std::string name;   // The sandbox's.
  std::string state;  // The store's path.
  std::chrono::nanoseconds timeout{};
};

class Approvals {
 public:
  using Time = std::chrono::steady_clock::time_point;

  // `audit` and `relay` must outlive it.
  static absl::StatusOr<std::unique_ptr<Approvals>> Open(ApprovalPlan plan, AuditLog& audit,
                                                         Relay& relay);
  ~Approvals();

  // A wire::Question.
  absl::Status Take(Reporter asker, const std::string& bytes);
  // The wire::Answers that are due to `asker`.
  std::vector<std::string> TakeAnswers(Reporter asker);

  // Call Step after Take, when one of these is ready, and at that time.
  std::array<pollfd, 2> Watched() const;
  Time wake_at() const;
  absl::Status Step();

  // Gives the terminal back, before we stop or after we have. Step asks again.
  void HidePrompt();
  // Once the sandbox is gone.
  absl::Status Close();

 private:
  struct Request;
  using Requests = std::list<Request>;
  enum class Settlement;

  Approvals(ApprovalPlan plan, AuditLog& audit, Relay& relay);
  void Answer(const Request& request, bool approved, const std::string& reason);
  void Settle(Requests::iterator request, Settlement how, std::string_view by = {});
  wire::ApprovalReply Serve(const wire::ApprovalCall& call);
  void StepPrompt();
  void Announce(Request& request) const;

  ApprovalPlan plan_;
  AuditLog& audit_;
  Relay& relay_;
  std::unique_ptr<ApprovalSocket> socket_;
  std::unique_ptr<Prompt> prompt_;  // About the first of `requests_`.
  Time try_prompt_at_;
  Requests requests_;
  std::set<std::string> approved_for_run_;
  std::vector<std::string> sentry_answers_;
  std::vector<std::string> gate_answers_;
  absl::Status failure_;  // Of the log.
};

// "git push origin" or "example.com:443".
std::string DescribeSubject(const wire::AuditEvent& subject);

}  // namespace picket::sandbox

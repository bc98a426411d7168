#include "cli/approvals.h"

#include "absl/time/time.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "cli/json.h"
#include "sandbox/approval_socket.h"
#include "sandbox/approvals.h"
#include "sandbox/store.h"
#include "wire/approvals.pb.h"

namespace picket::cli {
namespace {

using Event = wire::AuditEvent;
using Request = wire::ApprovalReply::Request;

absl::StatusOr<wire::ApprovalReply> Call(const std::string& name, const wire::ApprovalCall& call) {
  const sandbox::Store store = TRY_STATUS(sandbox::Store::Open());
  TRY_STATUS(store.ReadMetadata(name));
  return sandbox::CallMonitor(store.path(), name, call);
}

std::string TimeOf(int64_t nanoseconds) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::FromUnixNanos(nanoseconds),
                          absl::UTCTimeZone());
}

Json ToJson(const Request& request) {
  const Event& subject = request.subject();
  const bool host = !subject.host().empty();
  Json object = {{"id", subject.approval()},       {"kind", host ? "host" : "command"},
                 {"time", TimeOf(subject.time())}, {"expires", TimeOf(request.expires())},
                 {"program", subject.program()},   {"pid", subject.pid()},
                 {"rule", subject.rule()}};
  if (host) {
    object["host"] = subject.host();
    object["port"] = subject.port();
    object["protocol"] = subject.protocol() == Event::UDP ? "udp" : "tcp";
  } else {
    object["arguments"] = std::vector(subject.arguments().begin(), subject.arguments().end());
    object["directory"] = subject.directory();
    object["with_children"] = request.with_children();
    object["only_once"] = request.only_once();
  }
  return object;
}

std::string Describe(const Request& request) {
  const Event& subject = request.subject();
  return Cat(subject.host().empty() ? "run " : "connect to ", sandbox::DescribeSubject(subject));
}

}  // namespace

absl::StatusOr<int> Execute(const ApprovalsOptions& options) {
  const wire::ApprovalReply reply = TRY_STATUS(Call(options.name, {}));
  Json objects = Json::array();
  std::vector<Row> rows = {{"ID", "PROGRAM", "DIRECTORY", "REQUEST"}};
  for (const Request& request : reply.requests()) {
    const Event& subject = request.subject();
    objects.push_back(ToJson(request));
    rows.push_back(
        {subject.approval(), subject.program(),
         subject.directory().empty() ? "-" : subject.directory(),
         Cat(Describe(request), request.with_children() ? " (and what it starts)" : "")});
  }
  TRY_STATUS(options.json ? PrintJson(objects) : Print(FormatTable(std::move(rows))));
  return 0;
}

absl::StatusOr<int> Execute(const AnswerOptions& options) {
  wire::ApprovalCall call;
  call.set_approval(options.id.substr(0, 64));
  const Event::Answer yes = options.for_run ? Event::APPROVED_FOR_RUN : Event::APPROVED_ONCE;
  call.set_answer(options.approve ? yes : Event::REFUSED);
  const wire::ApprovalReply reply = TRY_STATUS(Call(options.name, call));
  if (options.id.empty() || reply.requests().empty()) {
    return absl::NotFoundError(Cat("no request '", options.id, "' is waiting in ", options.name,
                                   "; `picket approvals ", options.name, "` lists those that are"));
  }
  const Request& request = reply.requests(0);
  const char* span =
      request.only_once() ? " only once, as it completes a pipeline" : " for the run";
  LogInfo(Cat(options.approve ? "approved" : "refused", options.for_run ? span : "", ": ",
              Describe(request)));
  return 0;
}

}  // namespace picket::cli

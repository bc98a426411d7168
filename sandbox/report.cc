#include "sandbox/report.h"

#include <sys/wait.h>

#include <csignal>

#include "base/exit_status.h"
#include "base/strings.h"

namespace picket::sandbox {
namespace {

constexpr size_t kMaxMessage = 4096;
constexpr size_t kMaxCallName = 32;
constexpr size_t kMaxCalls = 1024;

}  // namespace

int ExitStatus(const Outcome& outcome) {
  switch (outcome.kind) {
    case Outcome::Kind::kExited:
      return outcome.code;
    case Outcome::Kind::kSignaled:
      return kExitSignalBase + outcome.code;
    case Outcome::Kind::kTimedOut:
      return kExitTimeout;
    case Outcome::Kind::kNotExecutable:
      return kExitNotExecutable;
    case Outcome::Kind::kNotFound:
      return kExitNotFound;
    case Outcome::Kind::kFailed:
      break;
  }
  return kExitFailed;
}

Outcome OutcomeOf(const wire::Report::Exited& exited) {
  const int status = exited.wait_status();
  Outcome outcome;
  if (WIFEXITED(status)) {
    outcome = {.kind = Outcome::Kind::kExited, .code = WEXITSTATUS(status)};
  } else if (WIFSIGNALED(status) && WTERMSIG(status) < NSIG) {
    outcome = {.kind = Outcome::Kind::kSignaled, .code = WTERMSIG(status)};
  } else {
    return {.message = Cat("the sentry reported an impossible exit status, ", status)};
  }
  for (const wire::Report::CallStats& row : exited.stats()) {
    if (outcome.stats.size() == kMaxCalls) break;
    outcome.stats.push_back(
        {row.name().substr(0, kMaxCallName), row.calls(), row.errors(), row.nanoseconds()});
  }
  return outcome;
}

Outcome OutcomeOf(const wire::Report::Failed& failed) {
  std::string message = failed.message().substr(0, kMaxMessage);
  switch (failed.cause()) {
    case wire::Report::Failed::NOT_EXECUTABLE:
      return {.kind = Outcome::Kind::kNotExecutable, .message = std::move(message)};
    case wire::Report::Failed::NOT_FOUND:
      return {.kind = Outcome::Kind::kNotFound, .message = std::move(message)};
    default:
      return {.message = message + " (`picket doctor` checks this host)"};
  }
}

}  // namespace picket::sandbox

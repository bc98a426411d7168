#include "runsc-shim/hooks.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <cstring>

#include "absl/strings/ascii.h"
#include "base/c_strings.h"
#include "base/status.h"
#include "base/strings.h"
#include "sandbox/child.h"
#include "sandbox/pump.h"

namespace picket::oci {
namespace {

constexpr size_t kMaxQuoted = 4096;

}  // namespace

absl::Status RunHook(std::string_view kind, const Hook& hook, const std::string& state) {
  const OwnedFd input = TRY_STATUS(Explain(MemoryFile(state), "cannot run a hook"));
  const OwnedFd output = TRY_STATUS(Explain(MemoryFile(""), "cannot run a hook"));
  const std::vector<char*> arguments = CStrings(hook.arguments);
  const std::vector<char*> environment = CStrings(hook.environment);
  sandbox::Child child = TRY_STATUS(sandbox::Child::Start([&] {
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    dup2(input.get(), STDIN_FILENO);
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(output.get(), stream);
    close_range(3, ~0U, CLOSE_RANGE_CLOEXEC);
    // As with runc, a hook that names no environment has ours.
    execve(hook.path.c_str(), arguments.data(),
           hook.environment.empty() ? environ : environment.data());
    WriteAll(STDERR_FILENO, strerrordesc_np(errno)).IgnoreError();
    return 127;
  }));
  std::optional<int> status;
  if (sandbox::PollOne(child.exit_fd(), POLLIN, TimeoutOf(hook)) != 0) {
    status = TRY_STATUS(Explain(child.Reap(), "cannot wait for a hook"));
  }
  return HookOutcome(kind, hook, status, output.get());
}

absl::Status RunHooks(std::string_view kind, const std::vector<Hook>& hooks,
                      const std::string& state) {
  for (const Hook& hook : hooks) TRY_STATUS(RunHook(kind, hook, state));
  return absl::OkStatus();
}

absl::Status HookOutcome(std::string_view kind, const Hook& hook, std::optional<int> wait_status,
                         int output) {
  if (wait_status == 0) return absl::OkStatus();
  std::string text(kMaxQuoted, '\0');
  text.resize(std::max<ssize_t>(pread(output, text.data(), text.size(), 0), 0));
  const absl::string_view words = absl::StripAsciiWhitespace(text);
  const std::string end = wait_status
                              ? sandbox::DescribeWaitStatus(*wait_status)
                              : Cat("ran past its timeout of ", TimeoutOf(hook) / 1000, "s");
  return absl::AbortedError(
      Cat("hooks.", kind, ": ", hook.path, " ", end, words.empty() ? "" : ": ", words));
}

int TimeoutOf(const Hook& hook) {
  return hook.timeout_seconds ? std::min(*hook.timeout_seconds, INT_MAX / 1000) * 1000 : -1;
}

}  // namespace picket::oci

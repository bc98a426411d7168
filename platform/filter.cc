#include "platform/filter.h"

#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>
#include <memory>

#include "base/fd.h"
#include "base/status.h"

namespace picket::platform {
namespace {

uint32_t ActionCode(FilterAction action, int error = ENOSYS) {
  switch (action) {
    case FilterAction::kAllow:
      return SCMP_ACT_ALLOW;
    case FilterAction::kNotify:
      return SCMP_ACT_NOTIFY;
    case FilterAction::kTrace:
      return SCMP_ACT_TRACE(0);
    case FilterAction::kFail:
      return SCMP_ACT_ERRNO(error);
    case FilterAction::kKill:
      break;
  }
  return SCMP_ACT_KILL_PROCESS;
}

Result<> Library(int result) {
  if (result < 0) return Errno{-result};
  return Ok{};
}

Result<> AddRule(scmp_filter_ctx context, const FilterRule& rule) {
  std::vector<scmp_arg_cmp> tests;
  tests.reserve(rule.all_of.size());
  for (const ArgumentTest& test : rule.all_of) {
    tests.push_back(test.negated
                        ? scmp_arg_cmp{test.index, SCMP_CMP_NE, test.value, 0}
                        : scmp_arg_cmp{test.index, SCMP_CMP_MASKED_EQ, test.mask, test.value});
  }
  return Library(seccomp_rule_add_exact_array(context, ActionCode(rule.action, rule.error),
                                              rule.number, tests.size(), tests.data()));
}

Result<FilterProgram> Compile(const Filter& filter) {
  // Every kernel that Picket runs on has these actions; otherwise libseccomp would probe for them.
  TRY(Library(seccomp_api_set(6)));
  const std::unique_ptr<void, decltype(&seccomp_release)> context(
      seccomp_init(ActionCode(filter.otherwise)), seccomp_release);
  if (context == nullptr) return Errno{ENOMEM};
  TRY(Library(
      seccomp_attr_set(context.get(), SCMP_FLTATR_ACT_BADARCH, ActionCode(filter.foreign_abi))));
  TRY(Library(seccomp_attr_set(context.get(), SCMP_FLTATR_CTL_OPTIMIZE, 2)));  // A binary search.
  for (const FilterRule& rule : filter.rules) {
    if (rule.action != filter.otherwise) TRY(AddRule(context.get(), rule));
  }

  const OwnedFd file = TRY(MemoryFile(""));
  TRY(Library(seccomp_export_bpf(context.get(), file.get())));
  TRY(Checked(lseek(file.get(), 0, SEEK_SET)));
  const std::string bytes = TRY(ReadAll(file.get(), BPF_MAXINSNS * sizeof(sock_filter)));
  FilterProgram program(bytes.size() / sizeof(sock_filter));
  std::memcpy(program.data(), bytes.data(), program.size() * sizeof(sock_filter));
  return program;
}

}  // namespace

absl::StatusOr<FilterProgram> CompileFilter(const Filter& filter) {
  return Explain(Compile(filter), "cannot compile a seccomp filter");
}

Result<int> InstallFilter(std::span<const sock_filter> program, bool with_listener) {
  TRY(Succeeded(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)));
  const sock_fprog description{static_cast<uint16_t>(program.size()),
                               const_cast<sock_filter*>(program.data())};
  // Once the sentry has received a call, no signal may take the caller away and run it again.
  const unsigned flags =
      with_listener ? SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV : 0;
  return Checked(
      static_cast<int>(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &description)));
}

}  // namespace picket::platform

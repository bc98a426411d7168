#include "sandbox/sentry/guards.h"

#include <set>

#include "base/status.h"
#include "sandbox/sentry/control.h"
#include "sentry/evidence.h"
#include "sentry/kernel.h"
#include "sentry/profile_guard.h"
#include "sentry/table/table.h"
#include "wire/audit.pb.h"
#include "wire/commands.pb.h"

namespace picket::sandbox {
namespace {

constexpr size_t kMaxRemembered = 4096;

std::string Variable(const wire::Spec& spec, std::string_view prefix) {
  for (const std::string& variable : spec.process().environment()) {
    if (variable.starts_with(prefix)) return variable.substr(prefix.size());
  }
  return "";
}

wire::AuditEvent DenialOf(const wire::Spec& spec, int number) {
  wire::AuditEvent event;
  event.set_type(wire::AuditEvent::SYSCALL);
  event.set_operation(std::string(sentry::FindRow(number)->name));
  event.set_reason("the policy denies this call");
  for (const wire::DeniedCall& denied : spec.denied_calls()) {
    if (denied.name() == event.operation()) event.set_rule(denied.rule());
  }
  return event;
}

}  // namespace

absl::StatusOr<std::unique_ptr<sentry::CommandGuard>> MakeCommandGuard(const wire::Spec& spec,
                                                                       EventLoop& loop) {
  if (spec.commands().empty()) return nullptr;
  wire::CommandPolicy rules;
  if (!rules.ParseFromString(spec.commands()))
    return absl::InvalidArgumentError("malformed policy");
  const policy::Places places{spec.process().working_directory(), Variable(spec, "HOME=")};
  policy::CommandPolicy policy = TRY_STATUS(policy::CommandPolicy::Create(rules, places));
  return std::make_unique<sentry::CommandGuard>(sentry::CommandGuard::Config{
      std::move(policy), Variable(spec, "PATH="), loop, ReportQuestion});
}

std::unique_ptr<platform::Supervisor> MakeCallGuard(const wire::Spec& spec,
                                                    const sentry::Profile& profile,
                                                    sentry::Kernel& kernel,
                                                    platform::Supervisor& next,
                                                    std::initializer_list<platform::Tid> roots) {
  auto guard = std::make_unique<sentry::ProfileGuard>(profile, next, roots);
  // Once for each process and call: a loop of them would fill the log.
  guard->OnFailed([&spec, &kernel, recorded = std::set<std::pair<platform::Tid, int>>()](
                      platform::Tid tid, int number) mutable {
    const sentry::Kernel::Lock lock(kernel);
    sentry::Task* task = kernel.Find(tid);
    if (recorded.size() >= kMaxRemembered) recorded.clear();
    if (task == nullptr || !recorded.emplace(task->process().leader, number).second) return;
    kernel.evidence().Deny(*task, DenialOf(spec, number));
  });
  return guard;
}

}  // namespace picket::sandbox

// Sets up what enforces the policy's sections `commands` and `syscalls` in `picket run`'s sentry.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "base/event_loop.h"
#include "platform/supervisor.h"
#include "sentry/command_guard.h"
#include "sentry/table/profile.h"
#include "wire/control.pb.h"

namespace picket::sandbox {

// Null if there are no rules on commands.
absl::StatusOr<std::unique_ptr<sentry::CommandGuard>> MakeCommandGuard(const wire::Spec& spec,
                                                                       EventLoop& loop);

// The way to `next` past the profile, which records what it denies.
std::unique_ptr<platform::Supervisor> MakeCallGuard(const wire::Spec& spec,
                                                    const sentry::Profile& profile,
                                                    sentry::Kernel& kernel,
                                                    platform::Supervisor& next,
                                                    std::initializer_list<platform::Tid> roots);

}  // namespace picket::sandbox

// Core files. The guest's real root is read-only and empty, so the sentry writes them: as `core` in
// the working directory, with the process's own rights, as Linux does by default.
#pragma once

#include "platform/supervisor.h"

namespace picket::sentry {

class Task;

// `task` is the first of the crash's threads.
Result<> WriteCoreFile(Task& task, const platform::Crash& crash);

}  // namespace picket::sentry

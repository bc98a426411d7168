#pragma once

#include <string>

namespace picket::sentry {

// The text of docs/syscalls.md.
std::string SyscallsPage();

}  // namespace picket::sentry

// Small wrappers of the host that the shim's parts share.
#pragma once

#include <string>
#include <string_view>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/fd.h"
#include "base/result.h"

namespace picket::shim {

struct Pipe {
  OwnedFd reader;
  OwnedFd writer;
};
Result<Pipe> MakePipe();

// Starts a thread that nobody joins.
Result<> Detach(absl::AnyInvocable<void()> body);

// False if `patience` ran out first.
bool AwaitReadable(int fd, absl::Duration patience);

// A listener that only our own user can connect to.
Result<OwnedFd> Listen(const std::string& path);
// Connecting, and each later read or write, fails with EAGAIN after `patience`.
Result<OwnedFd> Dial(const std::string& path, absl::Duration patience);

Result<std::string> ReadFile(const std::string& path, size_t limit = size_t{1} << 20);
Result<> WriteFile(const std::string& path, std::string_view content);

void WarnIfFailed(const absl::Status& status);

}  // namespace picket::shim

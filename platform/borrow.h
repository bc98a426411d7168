#pragma once

#include "base/fd.h"
#include "base/result.h"
#include "platform/call.h"

namespace picket::platform {

// Takes copies of a guest thread's descriptors. A copy shares the offset, flags and locks.
class Borrower {
 public:
  // `process` leads the thread's group. Before Linux 6.9 only its table can be reached.
  static Result<Borrower> For(Tid thread, Tid process);

  Result<OwnedFd> Borrow(GuestFd fd) const;

 private:
  explicit Borrower(OwnedFd pidfd) : pidfd_(std::move(pidfd)) {}

  OwnedFd pidfd_;
};

}  // namespace picket::platform

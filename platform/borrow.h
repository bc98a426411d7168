#pragma once

#include <sys/socket.h>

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

// A SOL_SOCKET option of the descriptor in a call's register; zero if that is no socket.
template <typename T>
T SocketOption(const ThreadInfo& thread, uint64_t fd, int option) {
  T value{};
  socklen_t size = sizeof value;
  const Result<Borrower> borrower = Borrower::For(thread.tid, thread.process);
  if (!borrower.ok()) return value;
  const Result<OwnedFd> socket = borrower->Borrow(GuestFd{static_cast<int>(fd)});
  if (socket.ok()) getsockopt(socket->get(), SOL_SOCKET, option, &value, &size);
  return value;
}

}  // namespace picket::platform

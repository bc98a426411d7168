#include "platform/borrow.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace picket::platform {

Result<Borrower> Borrower::For(Tid thread, Tid process) {
  constexpr int kPidfdThread = O_EXCL;
  Result<OwnedFd> pidfd = Own(syscall(SYS_pidfd_open, HostPid(thread), kPidfdThread));
  if (pidfd.Is(EINVAL)) pidfd = Own(syscall(SYS_pidfd_open, HostPid(process), 0));
  return Borrower(TRY(std::move(pidfd)));
}

Result<OwnedFd> Borrower::Borrow(GuestFd fd) const {
  return Own(syscall(SYS_pidfd_getfd, pidfd_.get(), Number(fd), 0));
}

}  // namespace picket::platform

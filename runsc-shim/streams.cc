#include "runsc-shim/streams.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

#include "base/status.h"
#include "base/strings.h"
#include "sandbox/pipe.h"

namespace picket::oci {
namespace {

constexpr int kStandardStreams = 3;

bool IsAnonymousPipe(int fd) {
  struct statfs where {};
  return fstatfs(fd, &where) == 0 && where.f_type == PIPEFS_MAGIC;
}

bool IsSameFile(int first, int second) {
  struct stat one {};
  struct stat other {};
  return fstat(first, &one) == 0 && fstat(second, &other) == 0 && one.st_dev == other.st_dev &&
         one.st_ino == other.st_ino;
}

}  // namespace

absl::StatusOr<std::vector<OwnedFd>> Streams::Offer(const wire::Process& process, int preserved) {
  std::vector<OwnedFd> offered;
  for (int number = process.terminal() ? kStandardStreams : 0;
       number < kStandardStreams + preserved; ++number) {
    // One relay for both keeps their writes in order.
    const bool joined =
        number == STDERR_FILENO && !outputs_.empty() && IsSameFile(STDOUT_FILENO, STDERR_FILENO);
    OwnedFd fd = TRY_STATUS(joined ? Explain(Duplicate(offered.back().get()), "standard error")
                                   : OfferOne(number));
    if (number >= kStandardStreams) close(number);
    // So that the process may reopen it as /dev/stdout. It can still use it otherwise.
    if (fd.valid()) Succeeded(fchown(fd.get(), process.uid(), -1)).IgnoreError();
    offered.push_back(std::move(fd));
  }
  return offered;
}

absl::StatusOr<OwnedFd> Streams::OfferOne(int number) {
  const std::string what = Cat("cannot give the container descriptor ", number);
  struct stat info {};
  TRY_STATUS(Explain(Succeeded(fstat(number, &info)), what));
  if (S_ISCHR(info.st_mode) && info.st_rdev == makedev(1, 3)) return OwnedFd();
  if (IsAnonymousPipe(number)) return Explain(Duplicate(number), what);
  if (number < kStandardStreams) return Explain(Relay(number, number == STDIN_FILENO), what);

  const int flags = fcntl(number, F_GETFL);
  if (S_ISDIR(info.st_mode) || (flags & O_PATH) != 0 || (flags & O_ACCMODE) == O_RDWR) {
    return absl::InvalidArgumentError(
        Cat("--preserve-fds: ", what,
            ": it must be a pipe, or a file that is open for just reading or just writing"));
  }
  return Explain(Relay(number, (flags & O_ACCMODE) == O_RDONLY), what);
}

Result<OwnedFd> Streams::Relay(int fd, bool inward) {
  sandbox::Pipe pipe = TRY(sandbox::MakePipe());
  OwnedFd callers = TRY(Duplicate(fd));
  if (inward) {
    inputs_.push_back(TRY(sandbox::Pump::Start({std::move(callers), std::move(pipe.writer)})));
    return std::move(pipe.reader);
  }
  outputs_.push_back(TRY(sandbox::Pump::Start({std::move(pipe.reader), std::move(callers)})));
  return std::move(pipe.writer);
}

void Streams::Drain() {
  inputs_.clear();
  for (const auto& output : outputs_) output->Drain();
}

absl::Status ReleaseStandardStreams(const wire::Process& process) {
  const OwnedFd null = TRY_STATUS(Explain(OpenAt(AT_FDCWD, "/dev/null", O_RDWR), "/dev/null"));
  const int last = process.terminal() ? STDERR_FILENO : STDOUT_FILENO;
  for (int stream = STDIN_FILENO; stream <= last; ++stream) dup2(null.get(), stream);
  return absl::OkStatus();
}

}  // namespace picket::oci

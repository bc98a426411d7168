// The calls on a descriptor that the host alone would answer wrongly.

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "sentry/calls/calls.h"
#include "sentry/kernel.h"
#include "sentry/terminals.h"

namespace picket::sentry {
namespace {

Result<> Flush(Task& task, const std::vector<OwnedFd>& fds, int (*flush)(int)) {
  return task.kernel().Unlocked([&]() -> Result<> {
    for (const OwnedFd& fd : fds) TRY(Succeeded(flush(fd.get())));
    return Ok{};
  });
}

// The file's content, and whatever holds its name: a layer's journal, or the real directory.
Result<std::vector<OwnedFd>> WhatToSync(Task& task, GuestFd fd) {
  const Descriptor descriptor = TRY(task.DescribeOpen(fd));
  const OpenFile* file = descriptor.file();
  std::vector<OwnedFd> fds;
  if (file != nullptr) fds = TRY(file->node->MetadataToSync());
  if (file == nullptr || file->stand_in.empty()) {
    fds.insert(fds.begin(), TRY(Duplicate(descriptor.fd())));
  }
  return fds;
}

void AddFileSystem(const fs::Mount& mount, std::vector<OwnedFd>& fds) {
  if (!mount.root || mount.read_only) return;
  fs::HostFile* data = mount.root->DataDirectory();
  fs::HostFile* file = data != nullptr ? data : mount.root->Backing();
  if (file == nullptr || (file->type() != S_IFDIR && file->type() != S_IFREG)) return;
  if (Result<OwnedFd> fd = file->Open(O_RDONLY); fd.ok()) fds.push_back(std::move(fd).value());
}

}  // namespace

// Only a seek to the start comes here.
Result<int64_t> SysLseek(Task& task, GuestFd fd, int64_t offset, int whence) {
  const Descriptor descriptor = TRY(task.Describe(fd));
  const int64_t reached = TRY(Checked(lseek(descriptor.fd(), offset, whence)));
  const OpenFile* file = descriptor.file();
  if (file != nullptr && file->stand_in.empty()) TRY(file->node->Rewind(descriptor.fd()));
  return reached;
}

// Only requests that are not on the direct list come here.
Outcome SysIoctl(Task& task, GuestFd fd, Bits request, Bits argument) {
  const Descriptor descriptor = TRY(task.DescribeOpen(fd));
  switch (static_cast<uint32_t>(request.value)) {
    case TIOCGPTPEER:
      return OpenPeerTerminal(task, descriptor, static_cast<int>(argument.value));
    case TIOCSTI:
      return Errno{EPERM};
    case FICLONE:
    case FICLONERANGE:
    case FIDEDUPERANGE:
      return Errno{EOPNOTSUPP};  // Callers then copy.
    default:
      return SocketIoctl(task, fd, static_cast<uint32_t>(request.value), argument.value);
  }
}

Result<> SysFsync(Task& task, GuestFd fd) { return Flush(task, TRY(WhatToSync(task, fd)), fsync); }

Result<> SysFdatasync(Task& task, GuestFd fd) {
  return Flush(task, TRY(WhatToSync(task, fd)), fdatasync);
}

Result<> SysSync(Task& task) {
  std::vector<OwnedFd> fds;
  for (const fs::Mount& mount : task.kernel().view().mounts()) AddFileSystem(mount, fds);
  Flush(task, fds, syncfs).IgnoreError();  // sync cannot fail.
  return Ok{};
}

Result<> SysSyncfs(Task& task, GuestFd fd) {
  std::vector<OwnedFd> fds;
  if (const Descriptor descriptor = TRY(task.DescribeOpen(fd)); descriptor.file() != nullptr) {
    AddFileSystem(descriptor.file()->node->mount(), fds);
  }
  return Flush(task, fds, syncfs);
}

}  // namespace picket::sentry

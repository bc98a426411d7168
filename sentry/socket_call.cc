#include "sentry/socket_call.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "base/plain_bytes.h"
#include "fs/operations.h"
#include "netstack/stack.h"
#include "sentry/call_timeout.h"
#include "sentry/kernel.h"

namespace picket::sentry {

namespace {

constexpr int kRetryMilliseconds = 5;

}  // namespace

bool SocketCaller::MayBindLowPorts() const { return task_.identity().Has(CAP_NET_BIND_SERVICE); }

netstack::Credentials SocketCaller::GetCredentials() const {
  const Identity& identity = task_.identity();
  const std::vector<gid_t>& groups = identity.ForFiles().groups;
  const size_t count = std::min(groups.size(), netstack::Credentials::kMaxGroups);
  return {task_.guest_pid(), identity.users().effective, identity.groups().effective,
          std::vector(groups.begin(), groups.begin() + count)};
}

netstack::Origin SocketCaller::GetOrigin() const {
  const fs::NodePtr& program = task_.process().program;
  return {program ? program->DisplayPath() : "", task_.guest_pid()};
}

Result<netstack::FileId> SocketCaller::MakeSocketFile(const std::string& path) const {
  fs::Walk walk(task_.caller());
  const fs::Parent parent = TRY(walk.ResolveParent(task_.context().directory, path));
  const Result<> made =
      fs::MakeFile(task_.caller(), parent, {S_IFSOCK | (mode_ & 0777 & ~task_.context().umask)});
  if (!made.ok()) return made.Is(EEXIST) ? Errno{EADDRINUSE} : made.error();
  return TRY(TRY(walk.Last(parent))->Stat()).key();
}

Result<fs::NodePtr> SocketCaller::ReachSocketFile(const std::string& path) const {
  fs::NodePtr node = TRY(fs::Walk(task_.caller()).Resolve(task_.context().directory, path, true));
  TRY(fs::CheckAccess(task_.caller(), *node, W_OK));
  if (node->type() != S_IFSOCK) return Errno{ECONNREFUSED};
  return node;
}

Result<netstack::FileId> SocketCaller::FindSocketFile(const std::string& path) const {
  return TRY(TRY(ReachSocketFile(path))->Stat()).key();
}

Result<netstack::FilePlace> SocketCaller::PlaceOfSocketFile(const std::string& path) const {
  const fs::NodePtr node = TRY(ReachSocketFile(path));
  return netstack::FilePlace{node->mount().id, node->PathFrom(node->mount().root.get())};
}

std::string SocketCaller::Absolute(const std::string& path) const {
  const fs::NodePtr& start = task_.context().directory;
  if (const auto node = fs::Walk(task_.caller()).Resolve(start, path, true); node.ok()) {
    return (*node)->PathFrom(nullptr);
  }
  const Result<fs::Parent> parent = fs::Walk(task_.caller()).ResolveParent(start, path);
  return parent.ok() ? parent->directory->PathFrom(nullptr) + "/" + parent->name : path;
}

SocketCall::SocketCall(Task& task, GuestFd fd, Descriptor descriptor)
    : task_(task),
      guest_fd_(fd),
      descriptor_(std::move(descriptor)),
      caller_(task, descriptor_.host_info().stx_mode),
      earlier_(std::move(task.call_timeout)) {}

Result<SocketCall> SocketCall::Begin(Task& task, GuestFd fd) {
  SocketCall call(task, fd, TRY(task.DescribeOpen(fd)));
  const struct statx& info = call.descriptor_.host_info();
  if (!S_ISSOCK(info.stx_mode) || task.kernel().view().watches().IsQueue(info.stx_ino)) {
    return Errno{ENOTSOCK};
  }
  call.socket_ =
      TRY(task.kernel().network().Find(call.loan(), static_cast<netstack::Inode>(info.stx_ino)));
  return call;
}

bool SocketCall::Blocks(int flags) const {
  return (flags & MSG_DONTWAIT) == 0 && (fcntl(descriptor_.fd(), F_GETFL) & O_NONBLOCK) == 0;
}

Outcome SocketCall::Wait(int16_t events, int timeout, Errno expired) const {
  platform::Park park{.timeout_ms = events == 0 ? kRetryMilliseconds : -1};
  if (events != 0) park.until = {guest_fd_, events};
  const absl::Duration limit = absl::DurationFromTimeval(
      Decode<timeval>(TRY(netstack::stand_in::GetOption(descriptor_.fd(), timeout))));
  if (limit == absl::ZeroDuration()) return park;

  park.ticket = task_.call_timeout =
      CallTimeout::Start(earlier_.get(), static_cast<uint64_t>(socket_->inode()), limit, expired);
  park.timeout_ms =
      std::min(task_.call_timeout->MillisecondsLeft(), events == 0 ? kRetryMilliseconds : INT_MAX);
  return park;
}

Result<std::string> CopyAddress(const Task& task, GuestBuffer address, int size) {
  if (static_cast<unsigned>(size) > sizeof(sockaddr_storage)) return Errno{EINVAL};
  return task.memory().ReadBytes(address.address, size);
}

Result<> WriteAddress(const platform::GuestMemory& memory, std::string_view address, GuestBuffer to,
                      GuestPtr<int> size) {
  const int room = TRY(memory.Read(size));
  if (room < 0) return Errno{EINVAL};
  TRY(memory.WriteBytes(to.address, address.substr(0, room)));
  return memory.Write(size, static_cast<int>(address.size()));
}

}  // namespace picket::sentry

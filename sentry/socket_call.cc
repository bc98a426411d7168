#include "sentry/socket_call.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <climits>

#include "base/event_loop.h"
#include "fs/operations.h"
#include "netstack/stack.h"
#include "platform/abi.h"
#include "sentry/kernel.h"

namespace picket::sentry {

// The timeout of one blocking call, which may be made again several times before it runs out.
class SocketTimeout final : public platform::Ticket {
 public:
  SocketTimeout(netstack::Inode socket, absl::Time deadline, Errno expired)
      : socket_(socket), deadline_(deadline), expired_(expired) {}

  absl::Time deadline() const { return deadline_; }
  // A call that was made again cannot be told from a new one, but that it follows at once.
  bool Continues(netstack::Inode socket) const {
    constexpr absl::Duration kAtOnce = absl::Milliseconds(100);
    return socket == socket_ && MonotonicNow() - absl::FromUnixNanos(paused_at_) < kAtOnce;
  }

  bool ready() const override { return false; }

  std::optional<Outcome> Redeem() override {
    if (MonotonicNow() >= deadline_) return expired_;
    paused_at_ = absl::ToUnixNanos(MonotonicNow());
    return platform::Return{platform::kRestartUnhandled};  // SA_RESTART does not apply to it.
  }

 private:
  netstack::Inode socket_;
  absl::Time deadline_;
  Errno expired_;
  std::atomic<int64_t> paused_at_ = INT64_MIN;
};

namespace {

constexpr int kRetryMilliseconds = 5;

}  // namespace

bool SocketCaller::MayBindLowPorts() const { return task_.identity().Has(CAP_NET_BIND_SERVICE); }

pid_t SocketCaller::pid() const {
  Task* leader = task_.kernel().Find(task_.process().leader);
  return leader != nullptr ? leader->guest_tid() : 0;
}

netstack::Credentials SocketCaller::GetCredentials() const {
  const Identity& identity = task_.identity();
  const std::vector<gid_t>& groups = identity.ForFiles().groups;
  const size_t count = std::min(groups.size(), netstack::Credentials::kMaxGroups);
  return {pid(), identity.users().effective, identity.groups().effective,
          std::vector(groups.begin(), groups.begin() + count)};
}

netstack::Origin SocketCaller::GetOrigin() const {
  const fs::NodePtr& program = task_.process().program;
  return {program ? program->DisplayPath() : "", pid()};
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
      earlier_(std::move(task.socket_timeout)) {}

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
      netstack::FromBytes<timeval>(TRY(netstack::stand_in::GetOption(descriptor_.fd(), timeout))));
  if (limit == absl::ZeroDuration()) return park;

  const absl::Time now = MonotonicNow();
  const bool continues = earlier_ && earlier_->Continues(socket_->inode());
  const absl::Time deadline = continues ? earlier_->deadline() : now + limit;
  const int64_t left = absl::ToInt64Milliseconds(absl::Ceil(deadline - now, absl::Milliseconds(1)));
  park.timeout_ms = std::clamp<int64_t>(left, 0, events == 0 ? kRetryMilliseconds : INT_MAX);
  park.ticket = task_.socket_timeout =
      std::make_shared<SocketTimeout>(socket_->inode(), deadline, expired);
  return park;
}

Result<std::string> CopyBytes(const platform::GuestMemory& memory, uint64_t address, size_t size) {
  std::string bytes(size, '\0');
  if (size > 0) TRY(memory.ReadExact(address, std::as_writable_bytes(std::span(bytes))));
  return bytes;
}

Result<> WriteBytes(const platform::GuestMemory& memory, uint64_t address, std::string_view bytes) {
  if (bytes.empty()) return Ok{};
  return memory.WriteExact(address, std::as_bytes(std::span(bytes)));
}

Result<std::string> CopyAddress(const Task& task, GuestBuffer address, int size) {
  if (static_cast<unsigned>(size) > sizeof(sockaddr_storage)) return Errno{EINVAL};
  return CopyBytes(task.memory(), address.address, size);
}

Result<> WriteAddress(const platform::GuestMemory& memory, std::string_view address, GuestBuffer to,
                      GuestPtr<int> size) {
  const int room = TRY(memory.Read(size));
  if (room < 0) return Errno{EINVAL};
  TRY(WriteBytes(memory, to.address, address.substr(0, room)));
  return memory.Write(size, static_cast<int>(address.size()));
}

}  // namespace picket::sentry

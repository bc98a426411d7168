#include "sandbox/approval_socket.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/message.h"
#include "base/status.h"
#include "base/strings.h"
#include "sandbox/folder_socket.h"
#include "sandbox/pump.h"
#include "wire/approvals.pb.h"

namespace picket::sandbox {
namespace {

constexpr const char* kName = "approvals";
constexpr size_t kMaxCallers = 32;
constexpr size_t kMaxCall = 4096;
constexpr size_t kMaxReply = size_t{16} << 20;
constexpr int kPatienceMilliseconds = 30'000;

// EAGAIN until the call has come.
Result<> ServeCaller(int caller, const ApprovalSocket::Handler& handler) {
  const Message message = TRY(ReceiveMessage(caller, kMaxCall, MSG_DONTWAIT));
  wire::ApprovalCall call;
  if (!call.ParseFromString(message.bytes.substr(1))) return Errno{EPROTO};
  const OwnedFd reply = TRY(MemoryFile(handler(call).SerializeAsString()));
  return SendMessage(caller, "!", reply.get(), MSG_DONTWAIT);
}

Result<std::string> Exchange(int folder, const wire::ApprovalCall& call) {
  const OwnedFd link = TRY(ConnectInFolder(folder, kName));
  // A message cannot be empty, but a call can.
  TRY(SendMessage(link.get(), "?" + call.SerializeAsString()));
  if (PollOne(link.get(), POLLIN, kPatienceMilliseconds) == 0) return Errno{ETIMEDOUT};
  const Message reply = TRY(ReceiveMessage(link.get(), 1));
  TRY(Checked(lseek(reply.fd.get(), 0, SEEK_SET)));
  return ReadAll(reply.fd.get(), kMaxReply);
}

}  // namespace

Result<std::unique_ptr<ApprovalSocket>> ApprovalSocket::Listen(const std::string& state,
                                                               const std::string& name) {
  auto server = std::make_unique<ApprovalSocket>();
  server->folder_ = TRY(OpenSandboxFolder(state, name));
  server->listener_ = TRY(ListenInFolder(server->folder_.get(), kName));
  server->epoll_ = TRY(Own(epoll_create1(EPOLL_CLOEXEC)));
  TRY(server->Watch(server->listener_.get()));
  return server;
}

ApprovalSocket::~ApprovalSocket() {
  if (listener_.valid()) unlinkat(folder_.get(), kName, 0);
}

Result<> ApprovalSocket::Watch(int fd) const {
  epoll_event event{.events = EPOLLIN};
  return Succeeded(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event));
}

void ApprovalSocket::Serve(const Handler& handler) {
  OwnedFd caller(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (caller.valid() && Watch(caller.get()).ok()) callers_.push_back(std::move(caller));
  if (callers_.size() > kMaxCallers) callers_.pop_front();
  std::erase_if(callers_,
                [&](const OwnedFd& one) { return !ServeCaller(one.get(), handler).Is(EAGAIN); });
}

absl::StatusOr<wire::ApprovalReply> CallMonitor(const std::string& state, const std::string& name,
                                                const wire::ApprovalCall& call) {
  constexpr std::string_view kWhat = "cannot reach the run";
  const OwnedFd place = TRY_STATUS(Explain(OpenSandboxFolder(state, name), kWhat));
  Result<std::string> bytes = Exchange(place.get(), call);
  wire::ApprovalReply reply;
  if (bytes.Is(ENOENT) || bytes.Is(ECONNREFUSED) || bytes.Is(ECONNRESET) || bytes.Is(EPIPE)) {
    return reply;
  }
  if (bytes.Is(ETIMEDOUT)) {
    return absl::UnavailableError("the run does not answer; if it is stopped, continue it");
  }
  if (reply.ParseFromString(TRY_STATUS(Explain(std::move(bytes), kWhat)))) return reply;
  return absl::InternalError("the run sent a malformed reply");
}

}  // namespace picket::sandbox

// What every handler of a socket call starts from: the socket, the caller as netstack sees it, and
// the way to wait.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "netstack/socket.h"
#include "sentry/task.h"

namespace picket::sentry {

class SocketCaller final : public netstack::Caller {
 public:
  // `mode` is the socket's own, which its file inherits.
  explicit SocketCaller(Task& task, mode_t mode = 0) : task_(task), mode_(mode) {}

  uid_t uid() const override { return task_.identity().ForFiles().uid; }
  bool MayBindLowPorts() const override;
  netstack::Credentials GetCredentials() const override;
  netstack::Origin GetOrigin() const override;
  Result<netstack::FileId> MakeSocketFile(const std::string& path) const override;
  Result<netstack::FileId> FindSocketFile(const std::string& path) const override;
  Result<netstack::FilePlace> PlaceOfSocketFile(const std::string& path) const override;
  std::string Absolute(const std::string& path) const override;

 private:
  Result<fs::NodePtr> ReachSocketFile(const std::string& path) const;

  Task& task_;
  mode_t mode_;
};

// Holds a copy of the guest's descriptor, so it must not outlive the handler.
class SocketCall {
 public:
  // EBADF or ENOTSOCK.
  static Result<SocketCall> Begin(Task& task, GuestFd fd);

  Task& task() const { return task_; }
  GuestFd guest_fd() const { return guest_fd_; }
  netstack::Socket& socket() const { return *socket_; }
  netstack::Socket* operator->() const { return socket_.get(); }
  netstack::Loan loan() const { return {descriptor_.fd(), caller_}; }
  // Whether a call with these MSG_* flags would wait.
  bool Blocks(int flags = 0) const;

  // Waits in the guest until its descriptor has the poll `events`, and then makes the call again.
  // With no events it does so after a moment: nothing can be polled for room in another's queue.
  // `timeout` is SO_RCVTIMEO or SO_SNDTIMEO; when that has run out, the call fails with `expired`.
  Outcome Wait(int16_t events, int timeout, Errno expired) const;

 private:
  SocketCall(Task& task, GuestFd fd, Descriptor descriptor);

  Task& task_;
  GuestFd guest_fd_;
  Descriptor descriptor_;
  SocketCaller caller_;
  std::shared_ptr<netstack::Socket> socket_;
  std::shared_ptr<CallTimeout> earlier_;
};

Result<std::string> CopyAddress(const Task& task, GuestBuffer address, int size);
// Writes as much as `size` says there is room for, and then the whole size.
Result<> WriteAddress(const platform::GuestMemory& memory, std::string_view address, GuestBuffer to,
                      GuestPtr<int> size);

}  // namespace picket::sentry

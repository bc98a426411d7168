// How `picket approvals`, `approve` and `deny` reach a run's monitor: a socket in the sandbox's
// state folder, which is private to the user and hidden from every guest.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/fd.h"

namespace picket::wire {
class ApprovalCall;
class ApprovalReply;
}  // namespace picket::wire

namespace picket::sandbox {

// The monitor's end. Never waits for a caller.
class ApprovalSocket {
 public:
  using Handler = std::function<wire::ApprovalReply(const wire::ApprovalCall&)>;

  // `state` is the store's path. The caller has locked the sandbox.
  static Result<std::unique_ptr<ApprovalSocket>> Listen(const std::string& state,
                                                        const std::string& name);
  ~ApprovalSocket();

  // Readable when Serve has work.
  int fd() const { return epoll_.get(); }
  void Serve(const Handler& handler);

 private:
  Result<> Watch(int fd) const;

  OwnedFd folder_;
  OwnedFd listener_;
  OwnedFd epoll_;
  std::deque<OwnedFd> callers_;
};

// The reply is empty if no run of the sandbox takes approvals.
absl::StatusOr<wire::ApprovalReply> CallMonitor(const std::string& state, const std::string& name,
                                                const wire::ApprovalCall& call);

}  // namespace picket::sandbox

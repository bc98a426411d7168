// One command of a sandbox that stays up, in its monitor: its streams, its limits, and the callers
// that watch it. Nothing here blocks. A watcher that is slow holds up the command, as a pipe would.
//
// A session outlasts its command for as long as something that the command left behind holds a
// stream. That output goes only to the audit log.
#pragma once

#include <poll.h>

#include <array>
#include <chrono>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "sandbox/audit_output.h"
#include "sandbox/outcome.h"
#include "wire/session.pb.h"

namespace picket::sandbox {

// The descriptors that poll found ready.
using ReadyEvents = std::map<int, short>;

class Session {
 public:
  using Clock = std::chrono::steady_clock;

  // `signal` sends one to the command and all that descend from it.
  Session(wire::RunRequest request, AuditLog& audit, std::function<void(int)> signal)
      : request_(std::move(request)), audit_(audit), signal_(std::move(signal)) {}

  const wire::RunRequest& request() const { return request_; }
  uint32_t pid() const { return pid_; }
  bool running() const { return pid_ != 0 && !ended_; }
  int input() const { return input_.get(); }
  // Nothing is left but to call Finish.
  bool done() const { return ended_ && watchers_.empty() && streams_.empty(); }

  // Returns the guest's ends, for Command.next_descriptor.
  Result<std::vector<OwnedFd>> MakeStreams();
  absl::Status AddWatcher(OwnedFd& caller);
  void CloseInput() { input_ = OwnedFd(); }
  void Signal(int number) const { signal_(number); }

  // From the sentry.
  absl::Status OnSpawned(uint32_t pid, OwnedFd master);
  void OnEnded(Outcome outcome);

  void Watch(std::vector<pollfd>& watched) const;
  Clock::time_point wake_at() const { return ended_ ? Clock::time_point::max() : deadline_; }
  // An error is the audit log's.
  absl::Status Step(const ReadyEvents& ready);
  // Tries once more to give the watchers what they are owed, and completes the log.
  absl::Status Finish();

 private:
  struct Stream {
    wire::Reply::Output::Stream kind;
    OwnedFd fd;
    policy::MaskingStream masking;
    std::function<void(std::string_view)> tap;
  };
  struct Watcher {
    OwnedFd socket;
    std::deque<std::string> unsent;
  };

  void AddStream(wire::Reply::Output::Stream kind, OwnedFd fd);
  // False if there was nothing.
  bool ReadSome(Stream& stream);
  void Forward(const Stream& stream, std::string text);
  void Tell(const wire::Reply& reply);
  // False if the watcher is to be dropped.
  bool Serve(Watcher& watcher, bool has_input);
  void Kill(Outcome why);

  wire::RunRequest request_;
  AuditLog& audit_;
  std::function<void(int)> signal_;

  uint32_t pid_ = 0;
  OwnedFd input_;
  std::list<Stream> streams_;
  std::list<Watcher> watchers_;
  std::unique_ptr<OutputCapture> capture_;
  int64_t output_ = 0;
  Clock::time_point deadline_ = Clock::time_point::max();
  bool cancelled_ = false;
  std::optional<Outcome> killed_for_;
  bool ended_ = false;
};

}  // namespace picket::sandbox

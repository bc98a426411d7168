// The monitor's part of a sandbox that stays up: answers its callers (link.h), and has the sentry
// start their commands. It is stepped by the supervisor, and blocks only to make a bundle or a
// patch.
#pragma once

#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <span>

#include "sandbox/resident/link.h"
#include "sandbox/resident/session.h"
#include "wire/control.pb.h"

namespace picket::sandbox {

// Makes `spec` that of a sandbox that stays up.
absl::Status MakeResident(wire::Spec& spec);

class Residence {
 public:
  enum class Ending { kNone, kReset, kStop, kDiscard };  // A later one outranks.

  struct Plan {
    Address address;
    wire::Process defaults;             // All but the arguments.
    std::optional<int64_t> max_output;  // Of each command.
    int64_t expires = 0;
    // See GuardSecrets.
    std::function<absl::Status(wire::Process&)> guard;
    std::function<absl::StatusOr<OwnedFd>()> open_layer;
    std::function<absl::Status(const std::string& folder)> write_bundle;
    std::function<absl::StatusOr<std::string>(const std::vector<std::string>& paths)> make_patch;
    // Why the kernel has killed a process since the last call, if it has.
    std::function<std::string()> explain_kill;
    std::function<void()> on_open;
  };

  Residence(Plan plan, AuditLog& audit) : plan_(std::move(plan)), audit_(audit) {}

  // For the supervisor. `control` is the sentry's socket, or -1 once that is ending.
  absl::Status Open();
  void Watch(int control, std::vector<pollfd>& watched) const;
  Session::Clock::time_point wake_at() const;
  absl::Status Step(int control, std::span<const pollfd> watched);
  absl::Status Take(const wire::Report& report, OwnedFd fd);
  void AskToStop() { ending_ = std::max(ending_, Ending::kStop); }
  Ending ending() const { return ending_; }
  // Once the sentry has gone. It may be opened again, after a reset.
  absl::Status Close(Outcome& outcome);

  // For its owner. Callers wait from here on, and are refused after Leave.
  absl::Status Listen();
  void Leave();
  // Answers those who asked for the ending.
  void Conclude(const absl::Status& status);

 private:
  struct Order {
    wire::Command command;
    OwnedFd fd;
  };
  struct Pausing {
    OwnedFd caller;
    bool freezes = false;
  };

  bool IsServing(int control) const { return open_ && control >= 0 && ending_ == Ending::kNone; }
  void Accept();
  // False once the caller needs no more attention here.
  bool Hear(OwnedFd& caller);
  // These take `caller` if it is to be answered later, or have answered it.
  absl::Status Answer(const wire::Call& call, OwnedFd& caller);
  absl::Status AnswerAboutCommand(const wire::Call& call, OwnedFd& caller);
  absl::Status Run(wire::RunRequest request, OwnedFd& caller);
  absl::StatusOr<wire::Process> ProcessOf(const wire::RunRequest& request) const;
  wire::Reply DescribeSelf() const;
  void OrderPause(bool pause);
  void ResumeIfFree();
  void Note(std::string_view action, std::string_view snapshot = {});

  Plan plan_;
  AuditLog& audit_;
  OwnedFd folder_;
  OwnedFd listener_;
  bool open_ = false;
  absl::Status failure_;  // Of the log.

  std::list<OwnedFd> callers_;  // Whose call has not come yet.
  std::map<uint64_t, Session> sessions_;
  uint64_t last_session_ = 0;
  std::deque<Order> orders_;  // That the sentry has had no room for yet.

  bool paused_ = false;
  std::deque<Pausing> pausing_;  // One for each `paused` that the sentry owes.
  std::list<OwnedFd> freezers_;
  Ending ending_ = Ending::kNone;
  std::vector<OwnedFd> awaiting_end_;
};

}  // namespace picket::sandbox

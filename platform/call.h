// A trapped system call, and the ways to answer one.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "base/fd.h"
#include "base/result.h"

namespace picket::platform {

// A guest thread, by its number in the sentry's PID namespace. The guest sees other numbers.
enum class Tid : pid_t {};
inline pid_t HostPid(Tid tid) { return static_cast<pid_t>(tid); }

struct ThreadInfo {
  Tid tid{};
  Tid process{};
  uint64_t loader = 0;  // The loader's entry point in this address space.
};

// An index into a guest's descriptor table. It never reaches a host call.
enum class GuestFd : int {};
inline int Number(GuestFd fd) { return static_cast<int>(fd); }

struct Call {
  int number = -1;
  std::array<uint64_t, 6> args{};

  friend bool operator==(const Call&, const Call&) = default;
};

// What a call returns: a value, or a negated errno.
inline int64_t ErrorValue(Errno error) { return -static_cast<int64_t>(error); }

class StoppedThread;
class Ticket;
struct Outcome;

struct Return {
  int64_t value = 0;
};

// Returns a new descriptor, or EMFILE.
struct GiveFd {
  OwnedFd fd;
  bool close_on_exec = false;
  bool path_only = false;  // O_PATH, which only the slow route can carry.
  // The guest may go on before our own copy is closed, which saves a wake-up. Its close is then
  // perhaps not the last one; see Platform::SettleGifts.
  bool may_linger = false;
};

// Lets the kernel run the call, or `instead` in its place. Only for a call that is harmless with
// any bytes behind its pointers and any descriptor that the guest holds.
struct Continue {
  std::optional<Call> instead;
  // Is told the result before the caller is. It runs on the tracer thread.
  std::function<void(int64_t)> after;
};

// Runs the real execve, of the loader. The new arguments are `prefix`, then `arguments`.
struct ExecLoader {
  uint64_t original_arguments = 0;  // The guest's own vector, used as it is without a prefix.
  std::vector<std::string> prefix;
  std::vector<uint64_t> arguments;  // Addresses of strings in the guest.
  uint64_t environment = 0;
  std::function<void(int64_t)> on_failure;  // As Continue's `after`.
};

// Waits in the guest, as a blocking call does: a signal interrupts it, under the rules of
// SA_RESTART. After the timeout, or once the descriptor is ready, the call is made again.
struct Park {
  struct Readiness {
    GuestFd fd{};
    int16_t events = 0;  // As for poll.
  };

  std::shared_ptr<Ticket> ticket;  // May be null.
  int timeout_ms = -1;
  std::optional<Readiness> until;
};

// Goes on with the caller stopped, for what only the guest's own threads can do.
struct Steer {
  // Runs once none of `others` can run.
  absl::AnyInvocable<Outcome(StoppedThread&)> then;
  std::vector<Tid> others;
  // Runs on each of `others`, and on children that they make first, before its next instruction.
  std::function<void(StoppedThread&)> errand;
};

struct Outcome : std::variant<Return, GiveFd, Continue, ExecLoader, Park, Steer> {
  using variant::variant;
  Outcome(Errno error) : variant(Return{ErrorValue(error)}) {}
};

// What a parked call waits for. Call Platform::Wake when it becomes ready.
class Ticket {
 public:
  virtual ~Ticket() = default;
  virtual bool ready() const = 0;
  // Ends the wait, and returns the call's outcome if it has one by now. Called at most once.
  virtual std::optional<Outcome> Redeem() = 0;
};

}  // namespace picket::platform

// The signals that the monitor takes on the guest's behalf.
#pragma once

#include <chrono>
#include <csignal>
#include <memory>
#include <optional>

#include "base/fd.h"
#include "base/result.h"

namespace picket::sandbox {

// While it lives, INT, TERM, HUP, QUIT, USR1, USR2, TSTP, CONT and WINCH are read from here instead
// of being delivered, except for those that were ignored. Other threads must block them.
class Signals {
 public:
  struct Signal {
    int number = 0;
    bool from_terminal = false;
  };

  static Result<std::unique_ptr<Signals>> Capture();
  Signals(const Signals&) = delete;
  Signals& operator=(const Signals&) = delete;
  ~Signals();

  int fd() const { return fd_.get(); }
  // Does not block.
  std::optional<Signal> Next() const;

  // Stops this process as Ctrl-Z would, and returns when it is continued. Returns at once if there
  // is no shell to continue it.
  void StopSelf() const;
  // Continues this process after `delay`, however it came to be stopped. Call it once.
  Result<> ContinueAfter(std::chrono::nanoseconds delay);

 private:
  explicit Signals(OwnedFd fd) : fd_(std::move(fd)) {}

  OwnedFd fd_;
  sigset_t previous_mask_{};
  std::optional<timer_t> timer_;
};

}  // namespace picket::sandbox

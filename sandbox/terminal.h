// Joins the caller's terminal to the guest's own. The guest never holds the caller's, so it cannot
// type into it, change its settings or keep it after the run.
//
// Exactly one of the two does the line editing, echo and newline translation. In an interactive run
// (standard input and output on the terminal, which is ours) the caller's is raw and the guest's
// does it. Otherwise the caller's is shared with other programs and stays as it is, and the
// guest's passes bytes through.
#pragma once

#include <termios.h>

#include <array>
#include <memory>
#include <optional>

#include "absl/status/status.h"
#include "base/fd.h"
#include "sandbox/pump.h"
#include "sandbox/raw_mode.h"

namespace picket::sandbox {

// The caller's standard input, output and error. Borrowed.
using StandardStreams = std::array<int, 3>;

class Terminal {
 public:
  // Null if no stream is a terminal. Of several different terminals, the output's is taken.
  static std::unique_ptr<Terminal> Find(const StandardStreams& streams);

  bool Carries(int stream) const { return carries_[stream]; }
  bool interactive() const { return interactive_; }

  // Starts relaying to and from the guest's terminal. `master` comes from the sentry.
  absl::Status Attach(OwnedFd master);
  // Before Attach: see Pump::Options.
  void TapOutput(std::function<void(std::string_view)> tap) { tap_ = std::move(tap); }
  void LimitOutput(std::function<std::string_view(std::string_view)> admit) {
    admit_ = std::move(admit);
  }
  void CopyWindowSize() const;
  // Before Attach: see Pump::Options.
  void MaskWith(const policy::Masker& masker) { masker_ = &masker; }

  // Gives the caller's terminal back before we stop, and takes it again if it is ours.
  void Suspend();
  void Resume();
  // Interactive, but continued in the background. No signal says when that changes.
  bool WantsForeground() const { return interactive_ && input_ != nullptr && !raw_; }

  // Pump::Hold, for both directions.
  void Hold(bool held);
  void StopInput() { input_.reset(); }
  // Copies the guest's output. Null until attached, and after Detach.
  Pump* output() const { return output_.get(); }
  // Lets go of both terminals. A guest that still runs sees a hangup.
  void Detach();

 private:
  Terminal() = default;

  Result<> StartInput();
  Result<> StartOutput();

  StandardStreams streams_{};
  std::array<bool, 3> carries_{};
  int device_ = -1;  // One of `streams_`.
  const policy::Masker* masker_ = nullptr;
  bool interactive_ = false;
  termios cooked_{};
  std::function<void(std::string_view)> tap_;
  std::function<std::string_view(std::string_view)> admit_;

  // Destroyed from the bottom up: the pumps use the master, and raw mode outlasts the output.
  OwnedFd master_;
  std::optional<RawMode> raw_;
  std::unique_ptr<Pump> output_;
  std::unique_ptr<Pump> input_;
};

}  // namespace picket::sandbox

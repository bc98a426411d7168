// Running a command from a test, on pipes or on a terminal, and never past its deadline.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"

namespace picket::test {

using Words = std::vector<std::string>;

inline constexpr std::string_view kSystemPath =
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

struct WindowSize {
  int rows = 24;
  int columns = 80;
};

// The command starts in a session of its own, with umask 022, default signal handling and no
// descriptors but the standard three and `descriptors`.
struct Command {
  Words argv;  // The first is looked up in PATH.
  std::string input;
  // All that it gets, beside PATH=kSystemPath and LANG=C.UTF-8, which this may override.
  std::map<std::string, std::string> environment;
  std::string directory = "/";
  std::optional<uid_t> user;           // Also its group. Takes root.
  std::map<int, int> descriptors;      // Its number to ours. May replace a standard stream.
  std::optional<WindowSize> terminal;  // A controlling terminal in place of the three pipes.
  std::chrono::seconds deadline{120};  // For its whole life. Missing it fails the test.
};

struct Outcome {
  int exit_code = -1;  // 128+N after signal N.
  int signal = 0;
  std::string output;  // On a terminal, all that it showed.
  std::string errors;
};

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome);

// A running command. Destroying it kills its process group.
class Process {
 public:
  explicit Process(const Command& command);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  const Outcome& so_far() const { return outcome_; }

  // Returns once the command's input has taken all of `text`, or has closed.
  void Send(std::string_view text);
  void Signal(int signal) const;
  void Resize(WindowSize size) const;

  // Reads until the output has `text`, after the previous match. False if it ends first.
  [[nodiscard]] bool Await(std::string_view text);

  // Closes the input (unless it is a terminal), and waits for the exit and the end of the output.
  Outcome Finish();

 private:
  // Moves bytes until `done`. False if nothing more can happen, or at the deadline.
  bool PumpUntil(const std::function<bool()>& done);
  void Feed();
  void Reap();

  std::string name_;
  std::chrono::steady_clock::time_point deadline_;
  bool on_terminal_;
  bool finishing_ = false;
  pid_t pid_ = -1;
  OwnedFd exit_;  // A pidfd, until the process is reaped.
  OwnedFd input_;
  OwnedFd output_;
  OwnedFd errors_;
  std::string unsent_;
  size_t matched_ = 0;
  Outcome outcome_;
};

// Runs `command` to its end. (Inside a TEST, `Run` would name GoogleTest's own.)
Outcome Execute(const Command& command);

// For a state that no descriptor reports: looks again and again. False after 30 seconds.
[[nodiscard]] bool Eventually(const std::function<bool()>& condition);

}  // namespace picket::test

// Asks the person at our controlling terminal, in a way that the guest can neither forge nor
// answer.
//
//  - While it lives, none of the guest's output is passed on, and no key reaches the guest.
//  - It first undoes what the guest may have done to hide or move text, and drops whatever was
//  typed,
//    or sent by the terminal, until then.
//  - A yes is a code that is made for this showing and is written only to the terminal. A prompt
//  that
//    the guest draws can collect keys, but no code that is good for anything.
//
// Nothing here blocks.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "base/fd.h"
#include "sandbox/raw_mode.h"
#include "sandbox/relay.h"

namespace picket::sandbox {

class Prompt {
 public:
  using Time = std::chrono::steady_clock::time_point;
  enum class Reply { kOnce, kForRun, kNo, kTerminalLost };

  // Null if there is no terminal, or another program has its keys. `text` is printable lines.
  static std::unique_ptr<Prompt> Open(Relay& relay, std::string text);
  Prompt(const Prompt&) = delete;
  Prompt& operator=(const Prompt&) = delete;
  ~Prompt();

  // Call Step when this is readable, and at that time.
  int fd() const { return terminal_.get(); }
  Time wake_at() const;
  std::optional<Reply> Step();
  void Say(std::string_view text);

 private:
  enum class Escape { kNone, kBegun, kControl, kString };

  Prompt(Relay& relay, OwnedFd terminal, std::string text, std::string code);
  void Flush();
  bool IsKey(char byte);
  std::optional<Reply> OnKey(char key);
  std::optional<Reply> OnLine(const std::string& line);

  Relay& relay_;
  OwnedFd terminal_;
  std::optional<RawMode> raw_;  // Unless the relay has made it raw.
  std::string text_;
  std::string code_;
  std::string unsent_;
  bool shown_ = false;
  Time show_at_;
  Time show_by_;
  Escape escape_ = Escape::kNone;
  std::string line_;
  int mistakes_ = 0;
};

// Letters that are hard to mistake for each other, from the kernel's random source.
Result<std::string> RandomCode();

}  // namespace picket::sandbox

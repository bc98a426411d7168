#include "sandbox/prompt.h"

#include <fcntl.h>
#include <sys/random.h>
#include <unistd.h>

#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "base/strings.h"

namespace picket::sandbox {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

// For the terminal's replies to the guest's last output, and for a person who is typing to pause.
constexpr auto kQuiet = 200ms;
constexpr auto kLongestWait = 2s;
constexpr auto kRetry = 20ms;
constexpr int kMaxMistakes = 3;
constexpr size_t kMaxTypedLine = 32;
constexpr char kEscape = '\x1b';

constexpr std::string_view kReset =
    "\x18\x1b\\"               // Ends a sequence or string that was left open.
    "\x1b<\x1b[4i\x1b[?2026l"  // No VT52 mode, printer or deferred drawing.
    "\x1b"
    "7\x1b[?69l\x1b[r\x1b"
    "8"                                    // No margins.
    "\x1b[0m\x1b(B\x0f"                    // Plain ASCII, in plain colours.
    "\x1b[4l\x1b[?7h\x1b[?25h\r\n\x1b[J";  // Lines wrap, over nothing.

}  // namespace

Result<std::string> RandomCode() {
  constexpr std::string_view kLetters = "bcdfghjkmnpqrstvwxz";
  std::array<uint16_t, 6> numbers{};
  TRY(Checked(getrandom(numbers.data(), sizeof numbers, 0)));
  std::string code;
  for (const uint16_t number : numbers) code += kLetters[number % kLetters.size()];
  return code;
}

std::unique_ptr<Prompt> Prompt::Open(Relay& relay, std::string text) {
  // An opening of our own, so that it can be non-blocking.
  Result<OwnedFd> terminal = OpenAt(AT_FDCWD, "/dev/tty", O_RDWR | O_NONBLOCK | O_NOCTTY);
  const Result<std::string> code = RandomCode();
  termios settings{};
  if (!terminal.ok() || !code.ok() || tcgetpgrp(terminal->get()) != getpgrp() ||
      tcgetattr(terminal->get(), &settings) != 0) {
    return nullptr;
  }
  const Terminal* relayed = relay.terminal();
  const bool raw = relayed != nullptr && relayed->interactive();
  // A pager or an editor shows that it has the keys by leaving cooked mode.
  if (raw ? relayed->WantsForeground() || tcgetpgrp(STDIN_FILENO) != getpgrp()
          : (settings.c_lflag & ICANON) == 0) {
    return nullptr;
  }
  relay.Hold(true);
  std::unique_ptr<Prompt> prompt(new Prompt(relay, std::move(*terminal), std::move(text), *code));
  if (!raw) prompt->raw_.emplace(prompt->fd(), settings);
  prompt->Say(kReset);
  return prompt;
}

Prompt::Prompt(Relay& relay, OwnedFd terminal, std::string text, std::string code)
    : relay_(relay),
      terminal_(std::move(terminal)),
      text_(std::move(text)),
      code_(std::move(code)),
      show_at_(Clock::now() + kQuiet),
      show_by_(Clock::now() + kLongestWait) {}

Prompt::~Prompt() {
  if (IsForeground(fd())) tcflush(fd(), TCIFLUSH);  // The rest of an answer is not for the guest.
  raw_.reset();
  relay_.Hold(false);
}

Prompt::Time Prompt::wake_at() const {
  if (!unsent_.empty()) return Clock::now() + kRetry;
  return shown_ ? Time::max() : show_at_;
}

void Prompt::Say(std::string_view text) {
  unsent_ += absl::StrReplaceAll(Absl(text), {{"\r\n", "\r\n"}, {"\n", "\r\n"}});
  Flush();
}

void Prompt::Flush() {
  if (unsent_.empty() || !IsForeground(fd())) return;
  const ssize_t written = write(fd(), unsent_.data(), unsent_.size());
  if (written > 0) unsent_.erase(0, written);
}

std::optional<Prompt::Reply> Prompt::Step() {
  if (!IsForeground(fd())) return Reply::kTerminalLost;
  Flush();
  std::array<char, 4096> buffer{};
  const ssize_t size = read(fd(), buffer.data(), buffer.size());
  if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR)) return Reply::kTerminalLost;
  if (!shown_) {
    if (size > 0) show_at_ = std::min(Clock::now() + kQuiet, show_by_);
    if (Clock::now() < show_at_ || !unsent_.empty()) return std::nullopt;
    tcflush(fd(), TCIFLUSH);
    shown_ = true;
    Say(Cat(text_, "Type ", code_, " to approve it once, ", code_,
            " run for the rest of the run, or no.\n> "));
    return std::nullopt;
  }
  for (const char byte : std::string_view(buffer.data(), std::max<ssize_t>(size, 0))) {
    if (!IsKey(byte)) continue;
    if (const std::optional<Reply> reply = OnKey(byte)) return reply;
  }
  return std::nullopt;
}

// Reports of the mouse, of the focus and the like come as escape sequences.
bool Prompt::IsKey(char byte) {
  if (byte == kEscape || byte == '\r' || byte == '\x03') {
    escape_ = byte == kEscape ? Escape::kBegun : Escape::kNone;
    return byte != kEscape;
  }
  switch (std::exchange(escape_, Escape::kNone)) {
    case Escape::kNone:
      return true;
    case Escape::kBegun:
      if (byte == '[' || byte == 'O') escape_ = Escape::kControl;
      if (std::string_view("]PX^_").find(byte) != std::string_view::npos) escape_ = Escape::kString;
      break;
    case Escape::kControl:
      if (byte < '@') escape_ = Escape::kControl;
      break;
    case Escape::kString:
      if (byte != '\a') escape_ = Escape::kString;
      break;
  }
  return false;
}

std::optional<Prompt::Reply> Prompt::OnKey(char key) {
  if (key == '\x03' || key == '\x04') return Reply::kNo;  // Ctrl-C and Ctrl-D.
  if (key == '\r' || key == '\n') return OnLine(std::exchange(line_, {}));
  if ((key == '\b' || key == '\x7f') && !line_.empty()) {
    line_.pop_back();
    Say("\b \b");
  } else if (absl::ascii_isprint(key) && line_.size() < kMaxTypedLine) {
    line_ += absl::ascii_tolower(key);
    Say({&key, 1});
  }
  return std::nullopt;
}

std::optional<Prompt::Reply> Prompt::OnLine(const std::string& line) {
  const std::string words = absl::StrReplaceAll(line, {{" ", ""}});
  if (words.empty()) return std::nullopt;
  if (words == code_) return Reply::kOnce;
  if (words == code_ + "run") return Reply::kForRun;
  if (words == "n" || words == "no" || ++mistakes_ == kMaxMistakes) return Reply::kNo;
  Say(Cat("\nThat is not ", code_, ".\n> "));
  return std::nullopt;
}

}  // namespace picket::sandbox

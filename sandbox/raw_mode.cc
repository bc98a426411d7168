#include "sandbox/raw_mode.h"

#include <unistd.h>

#include <csignal>

namespace picket::sandbox {
namespace {

// Written only while no handler is installed.
int raw_terminal = -1;
termios cooked_settings;

void Restore() {
  // In the background, the settings are those of whoever has the terminal now.
  if (IsForeground(raw_terminal)) tcsetattr(raw_terminal, TCSANOW, &cooked_settings);
}

void RestoreAndDie(int number) {
  Restore();
  signal(number, SIG_DFL);
  raise(number);
}

bool KillsByDefault(int number) {
  const bool stops = number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
  return !stops && number != SIGCHLD && number != SIGCONT && number != SIGURG && number != SIGWINCH;
}

void ReplaceHandlers(sighandler_t from, sighandler_t to) {
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action {};
    if (!KillsByDefault(number) || sigaction(number, nullptr, &action) != 0) continue;
    if (action.sa_handler == from) signal(number, to);
  }
}

}  // namespace

bool IsForeground(int terminal) {
  // Job control applies only to our controlling terminal, and this fails on any other.
  const pid_t group = tcgetpgrp(terminal);
  return group < 0 || group == getpgrp();
}

RawMode::RawMode(int terminal, const termios& cooked) {
  raw_terminal = terminal;
  cooked_settings = cooked;
  ReplaceHandlers(SIG_DFL, RestoreAndDie);
  termios raw = cooked;
  cfmakeraw(&raw);
  tcsetattr(terminal, TCSANOW, &raw);  // Not TCSADRAIN, which waits for a stalled reader.
}

RawMode::~RawMode() {
  Restore();
  ReplaceHandlers(RestoreAndDie, SIG_DFL);
}

}  // namespace picket::sandbox

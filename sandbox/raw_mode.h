// Takes the caller's terminal out of the way, so that the guest's own sees every key.
#pragma once

#include <termios.h>

namespace picket::sandbox {

// Whether we may read and change this terminal without being stopped for it.
bool IsForeground(int terminal);

// Keeps a terminal raw while it lives. The settings also come back if a signal kills us, so there
// can be only one in a process.
class RawMode {
 public:
  // `terminal` is borrowed.
  RawMode(int terminal, const termios& cooked);
  RawMode(const RawMode&) = delete;
  RawMode& operator=(const RawMode&) = delete;
  ~RawMode();
};

}  // namespace picket::sandbox

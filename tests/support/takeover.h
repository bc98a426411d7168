// Makes system calls as one of the test's own processes, such as a sentry, with its descriptors,
// namespaces, capabilities and seccomp filter: all that code which had taken it over would have.
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "base/fd.h"

namespace picket::test {

// The process's first thread stands still while this exists, and is killed with it.
class Takeover {
 public:
  // A string is passed by its address, with a NUL after it.
  using Argument = std::variant<int64_t, std::string>;

  // What Call returns if the filter kills the process for it.
  static constexpr int64_t kKilledByFilter = INT64_MIN;

  // Waits for the process's next call. Throws if it cannot be traced.
  explicit Takeover(pid_t pid);
  Takeover(const Takeover&) = delete;
  Takeover& operator=(const Takeover&) = delete;
  ~Takeover();

  // The result, or the negated errno.
  int64_t Call(int number, const std::vector<Argument>& arguments);
  // The first bytes of one of its open files.
  std::string Read(int64_t fd);
  // Those that it holds.
  std::vector<int64_t> Descriptors() const;

 private:
  // To the next entry to or exit from a call. False if the process has ended.
  bool Advance();

  pid_t pid_;
  OwnedFd memory_;
  user_regs_struct registers_{};  // Just after a `syscall` instruction.
  int status_ = 0;
  bool ended_ = false;
};

}  // namespace picket::test

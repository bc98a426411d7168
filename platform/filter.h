// Seccomp filters, for the guest and for the sentry, by way of libseccomp.
#pragma once

#include <linux/filter.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/result.h"
#include "platform/call.h"

namespace picket::platform {

// A test of one register argument.
struct ArgumentTest {
  unsigned index = 0;
  uint64_t mask = 0;
  uint64_t value = 0;
  bool negated = false;  // Only with a full mask.

  bool Matches(const Call& call) const { return ((call.args[index] & mask) == value) != negated; }
};

// For an int or unsigned argument: the kernel ignores the register's upper half.
constexpr ArgumentTest IntIs(unsigned index, uint64_t value) {
  return {index, 0xffffffff, value & 0xffffffff};
}
constexpr ArgumentTest HasNone(unsigned index, uint64_t bits) { return {index, bits, 0}; }
constexpr ArgumentTest IsNot(unsigned index, uint64_t value) {
  return {index, ~uint64_t{0}, value, true};
}

enum class FilterAction { kAllow, kNotify, kTrace, kFail, kKill };

struct FilterRule {
  int number = 0;
  FilterAction action = FilterAction::kAllow;
  std::vector<ArgumentTest> all_of;
  int error = ENOSYS;  // For kFail.
};

struct Filter {
  std::vector<FilterRule> rules;  // No two that match one call may differ in action.
  FilterAction otherwise = FilterAction::kKill;
  FilterAction foreign_abi = FilterAction::kKill;
};

using FilterProgram = std::vector<sock_filter>;

absl::StatusOr<FilterProgram> CompileFilter(const Filter& filter);

// Returns the listener's number if one is asked for. Does not allocate.
Result<int> InstallFilter(std::span<const sock_filter> program, bool with_listener);

}  // namespace picket::platform

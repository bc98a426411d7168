// The one table that rules on every system call. The guest's filter, dispatch, the trace and
// docs/syscalls.md all come from it. A call with no row fails with ENOSYS.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "platform/call.h"
#include "platform/filter.h"

namespace picket::sentry {

class Task;

enum class Route : uint8_t {
  kDirect,   // Touches only the caller's memory, its process tree, or descriptors that it holds.
  kEmulate,  // Answered by the sentry.
  kRefuse,
};

// The guest's `--profile`, or `--containment landlock`. Each has narrower rows in place of some of
// the one before.
enum class Rows : uint8_t { kStandard, kStrict, kLandlock };

// One form of a call that may go straight to the kernel.
struct Allowed {
  std::string_view name;
  platform::ArgumentTest first;
  platform::ArgumentTest second{};  // By default, always true.

  bool Matches(const platform::Call& call) const {
    return first.Matches(call) && second.Matches(call);
  }
};

struct Handler {
  platform::Outcome (*invoke)(Task&, const platform::Call&) = nullptr;
  // One letter an argument, for the trace: see format.h.
  std::string_view signature;
};

struct SyscallRow {
  int number = 0;
  std::string_view name;
  Route route = Route::kRefuse;
  Handler handler{};
  std::string_view note{};  // How it differs from Linux, or why it is refused.
  // If not empty, only these forms are direct. The rest go to the handler, or else get `error`.
  std::span<const Allowed> direct_if{};
  Errno error{ENOSYS};
  // Its handler usually needs the caller's registers, so a notification would be a detour.
  bool wants_stop = false;
  // Emulated, except in this form, which only the fast lane uses.
  const platform::ArgumentTest* lane_form = nullptr;
  // Emulated, but its handler may have the guest make the host's call of this number.
  bool passes_on = false;
  // If not null, any other form gets `error`, and no handler sees it.
  const Allowed* only_if = nullptr;

  bool IsDirect(const platform::Call& call) const;
  // Whether any form of it, made by a guest thread, runs in the host kernel.
  bool ReachesHost() const;
};

// By number.
std::span<const SyscallRow> SyscallTable();
std::vector<SyscallRow> SyscallTable(Rows which);
const SyscallRow* FindRow(int number, Rows which = Rows::kStandard);
// Those of Rows::kStrict that differ.
std::span<const SyscallRow> StrictRows();
// Those of Rows::kLandlock that differ from them in turn.
std::span<const SyscallRow> LandlockRows();

}  // namespace picket::sentry

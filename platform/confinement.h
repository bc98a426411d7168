// What the sentry and the gate both build their walls from.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

#include "base/fd.h"
#include "base/result.h"
#include "platform/filter.h"

namespace picket::platform {

class AllowList {
 public:
  void Any(std::initializer_list<int> numbers) {
    for (const int number : numbers) filter.rules.push_back({number});
  }
  void If(int number, ArgumentTest test) {
    filter.rules.push_back({number, FilterAction::kAllow, {test}});
  }
  void OneOf(int number, unsigned index, std::initializer_list<uint64_t> values) {
    for (const uint64_t value : values) If(number, IntIs(index, value));
  }

  Filter filter;
};

// libc, libstdc++ and Abseil: memory that is never executable, locks, clocks and dying.
void AllowRuntime(AllowList& allow);

// For good, across execs too. `kept` is a set of capability bits.
Result<> KeepOnlyCapabilities(uint64_t kept);

using MountOptions = std::vector<std::pair<const char*, const char*>>;

// A detached mount. `attributes` are MOUNT_ATTR_* flags.
Result<OwnedFd> NewMount(const char* type, const MountOptions& options, unsigned attributes);
// Adds `attributes` to a mount and to all beneath it.
Result<> Restrict(int mount, uint64_t attributes);
// Makes a detached mount the read-only root of this mount namespace, and drops every other.
Result<> PivotInto(int root);
// The last step of that, for a mount that lies on "/" already.
Result<> DropAllBut(int root);

}  // namespace picket::platform

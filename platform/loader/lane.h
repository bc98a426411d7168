// The fast lane's side in the guest: see wire/fast_lane.h.
//
// It runs on the caller's stack, at any moment at which libc could make a system call: in a signal
// handler, after vfork, in many threads. So it takes no lock, writes no state of its own and leaves
// the vector registers alone.
#pragma once

#include <array>
#include <cstdint>
#include <ctime>

#include "wire/fast_lane.h"

namespace picket::platform::loader {

struct Lane {
  const wire::lane::Memory* memory;  // Null if the lane is closed to this program.
  const wire::lane::Context* context;
  int (*clock)(clockid_t, timespec*);
};

using Arguments = std::array<long, 6>;

// No call returns this.
inline constexpr long kNoAnswer = -4096;

// In lane_patch.cc. Maps the lane's memory from `fd`, and closes that.
void OpenLane(long fd, const wire::lane::Context& context, uint64_t vdso);
// mmap, which also patches a library that the sentry has found sites in.
long MapCode(const Arguments& arguments);

// In lane_answers.cc. What the sentry would answer, or kNoAnswer.
long Answer(const Lane& lane, long number, const Arguments& arguments);

}  // namespace picket::platform::loader

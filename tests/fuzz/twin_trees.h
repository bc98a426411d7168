// Plays file operations on a layer, through the sentry's own view, and on a real directory.
//
// Linux says what is right. Each step must give the same errno in both, and leave the same tree.
// Whatever the fast lane answers in between must be what the view would.
#pragma once

#include <cstddef>
#include <string_view>

namespace picket::fuzz {

inline constexpr size_t kFileStepSize = 4;

struct PlayedSteps {
  size_t changes = 0;       // Steps that succeeded.
  size_t lane_answers = 0;  // That were compared.
  size_t applied = 0;       // Paths.
};

// Any bytes are steps. After the last, it checks that a diff lists just the paths that differ, and
// that an apply makes the host's folder like the real one. Throws, with the steps so far, at the
// first difference. The working directory must be /proc.
PlayedSteps PlayFileSteps(std::string_view steps);

}  // namespace picket::fuzz

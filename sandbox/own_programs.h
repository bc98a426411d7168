// Picket's other programs, which lie beside the running one.
#pragma once

#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace picket::sandbox {

absl::StatusOr<std::string> FindBesideSelf(std::string_view name);

struct OwnProgram {
  std::string name = "picket";
  std::vector<std::string> arguments;
  std::string state;  // Its PICKET_STATE_DIR.
  int input = -1;     // Borrowed, or -1 for /dev/null. So is the next.
  int output = -1;
  std::optional<std::chrono::milliseconds> timeout;
  std::optional<uint64_t> max_file_size;
};

// Thread-safe. Returns what it said on standard error, without the "picket: " of each line. If it
// fails, that is the error's message.
absl::StatusOr<std::string> RunOwnProgram(const OwnProgram& program);

// Becomes the program. Returns only if that fails.
absl::Status BecomeOwnProgram(std::string_view name, const std::vector<std::string>& arguments);

}  // namespace picket::sandbox

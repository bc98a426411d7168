// What `--uplink` asks for.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace picket::sandbox {

struct UplinkChoice {
  // "socket" or "packet[:INTERFACE]".
  static absl::StatusOr<UplinkChoice> Parse(const std::string& text);
  const char* name() const { return packet ? "packet" : "socket"; }

  bool operator==(const UplinkChoice&) const = default;

  bool packet = false;
  std::string interface;  // Empty for the only one.
};

// For when `packet` was asked for, and cannot be had.
absl::Status UplinkError(const absl::Status& cause);

}  // namespace picket::sandbox

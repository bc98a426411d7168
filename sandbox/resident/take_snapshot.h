#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "sandbox/store.h"

namespace picket::sandbox {

// Of a sandbox that is up, which is paused meanwhile. The files are read inside it, so what its
// policy hides is left out, with a warning, and its secrets are masked.
absl::Status TakeSnapshot(const Store& store, const std::string& sandbox, const std::string& name,
                          uint64_t max_bytes);

}  // namespace picket::sandbox

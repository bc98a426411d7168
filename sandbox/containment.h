// The monitor's part of `--containment landlock`: what it needs, and what it cannot honour.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "sandbox/config.h"
#include "wire/control.pb.h"

namespace picket::sandbox {

// Whether this kernel and this user can have it.
absl::Status CheckLandlockHost();
// What it gives up on this kernel, in a line.
std::string LandlockLosses();

// These three do nothing for another containment.

// Refuses options that need namespaces, and chooses the strict profile.
absl::Status PlanContainment(Config& config);
// For a Spec that has all its mounts. Makes the scratch folder in `sandbox_folder`.
absl::Status AddContainment(const Config& config, const std::string& sandbox_folder,
                            wire::Spec& spec);
void RemoveScratch(const Config& config, const std::string& sandbox_folder);

}  // namespace picket::sandbox

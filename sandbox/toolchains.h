// Programs installed under the caller's home folder.
#pragma once

#include <string>

#include "sandbox/accounts.h"
#include "sandbox/mount_plan.h"

namespace picket::sandbox {

// Adds, read-only and at their own paths, the well-known toolchains and the PATH directories that
// are under the caller's home. If `guest_home` is somewhere else, it gets symlinks to them.
void AddToolchains(MountPlan& plan, const Caller& caller, const std::string& guest_home);

// Package managers read settings, registry tokens among them, from beside their own programs.
// Covers those that the plan would show, for the prefixes on the caller's PATH, with empty files.
void BlankToolchainSettings(MountPlan& plan, const Caller& caller);

}  // namespace picket::sandbox

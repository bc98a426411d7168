// The host paths that a Config names, resolved and checked.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sandbox/config.h"

namespace picket::sandbox {

struct Grant {
  std::string host;   // Absolute, without symlinks.
  std::string guest;  // Absolute and normalised.
  std::string alias;  // The path as it was given, if symlinks make that another than `guest`.
  bool read_only = false;
};

// No two have the same guest path, none is at "/", and none is a part of Picket's state.
struct Grants {
  Grant workspace;
  std::vector<Grant> shares;
  std::string rootfs;  // Empty if there is none.
  std::string saved_root;

  // What the root's layer lies over, if anything.
  const std::string& RootLower() const { return rootfs.empty() ? saved_root : rootfs; }
};

absl::StatusOr<Grants> ResolveGrants(const Config& config, const std::string& state_directory);

// Whether the way to the absolute host `path` leads through the workspace or a writable share, so
// that what is found there may be an earlier guest's choice.
bool GuestMayHaveWritten(const std::string& path, const Grants& grants);

}  // namespace picket::sandbox

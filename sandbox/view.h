// What the guest sees: Picket's defaults, and over them what the caller grants. A grant replaces
// every default at or beneath its guest path, so a workspace looks the same inside as outside.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sandbox/accounts.h"
#include "sandbox/config.h"
#include "sandbox/grants.h"
#include "sandbox/mount_plan.h"

namespace picket::sandbox {

inline constexpr std::string_view kHostname = "picket";

// Host directories, absolute and without symlinks.
struct Places {
  std::string state;
  std::string root_layer;
  std::string workspace_layer;
  std::string host_root = "/";  // Where the host's programs and /etc are.
};

struct View {
  MountPlan plan;
  std::vector<std::string> masked_host_paths;
  std::string home;
};

View BuildView(Mode mode, const Grants& grants, const Caller& caller, const GuestAccount& account,
               const Places& places);

}  // namespace picket::sandbox

// A layer (fs/layer.h) as a live file system: private, or copy-on-write over a host tree.
#pragma once

#include <cstdint>
#include <memory>

#include "fs/host_file.h"
#include "fs/layer.h"
#include "fs/node.h"

namespace picket::fs {

struct OverlayOptions {
  HostFilePtr lower;  // Never written. May be null; then these two apply:
  mode_t root_mode = 0755;
  uint64_t device = 0;
};

// Returns the root.
Result<NodePtr> MakeOverlay(Host& host, std::unique_ptr<Layer> layer, OverlayOptions options);

}  // namespace picket::fs

// Container images, as `docker save` and the OCI image layout have them. Hostile.
#pragma once

#include "absl/status/statusor.h"
#include "sandbox/snapshots.h"

namespace picket::archives {

// Lays the layers of the image whose archive has been unpacked in `files` over each other in
// `root`. Fills in the size and the environment.
absl::Status UnpackImage(int files, int root, sandbox::SnapshotInfo& info);

}  // namespace picket::archives

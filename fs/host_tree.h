// A host file or directory, shown as it is.
#pragma once

#include "fs/host_file.h"
#include "fs/node.h"

namespace picket::fs {

// Changes go straight to the host, less any set-id bit on a file. Locks and FIFOs are shared with
// the host.
NodePtr WritableHostTree(Host& host, HostFilePtr root);

// The same, but set-id bits reach the host too. If the host's mount is read-only, locks and FIFOs
// are still shared: containers use them to work together on a volume.
NodePtr ContainerHostTree(Host& host, HostFilePtr root);

// Nothing that the guest does is felt by the host: FIFOs are the sandbox's own, and a file is
// copied into the directory `copies` to be locked.
NodePtr ReadOnlyHostTree(Host& host, HostFilePtr root, int copies);

}  // namespace picket::fs

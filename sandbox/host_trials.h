// The kernel features that a sandbox needs, each tried once. They change the calling process for
// good, so each is the whole life of a Child, and like any Child's body does not allocate.
#pragma once

#include "base/result.h"

namespace picket::sandbox::trials {

// These run in a sentry's namespaces.
Result<> UseNamespaces();
Result<> MountProc();

// These run there too where that is possible, since Yama judges by the capabilities there.
Result<> TraceChild();
Result<> CompareDescriptors();

Result<> TakeSeccompListener();
Result<> SetSyncWakeUp();

}  // namespace picket::sandbox::trials

#pragma once

#include "platform/call.h"

namespace picket::platform {

// How a thread stands with the guest's debugger that traces it.
struct Standing {
  Tid debugger{};
  bool privileged = false;  // The debugger may trace any user's programs.
  bool stopped = false;
};

}  // namespace picket::platform

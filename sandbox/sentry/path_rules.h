// Joins the view's path rules and file events to the sentry's evidence.
#pragma once

#include <string>

#include "absl/status/status.h"

namespace picket::sentry {
class Kernel;
}

namespace picket::sandbox {

// Once the view is built. `rules` is Spec.paths.
absl::Status WatchPaths(const std::string& rules, sentry::Kernel& kernel);

}  // namespace picket::sandbox

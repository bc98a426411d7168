#include "cli/remove.h"

#include "base/exit_status.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "sandbox/resident/link.h"
#include "sandbox/store.h"

namespace picket::cli {

absl::StatusOr<int> Execute(const RemoveOptions& options) {
  const sandbox::Store store = TRY_STATUS(sandbox::Store::Open());
  int exit_status = 0;
  for (const std::string& name : options.names) {
    const bool discarded =
        options.force && sandbox::Ask({store.path(), name}, &wire::Call::set_discard).ok();
    const absl::Status removed = store.Remove(name);
    if (discarded && absl::IsNotFound(removed)) continue;
    if (removed.ok()) continue;
    LogError(Cat(removed.message()));
    exit_status = kExitFailed;
  }
  return exit_status;
}

}  // namespace picket::cli

#include "cli/remove.h"

#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "cli/exit_status.h"
#include "sandbox/store.h"

namespace picket::cli {

absl::StatusOr<int> Execute(const RemoveOptions& options) {
  const sandbox::Store store = TRY_STATUS(sandbox::Store::Open());
  int exit_status = 0;
  for (const std::string& name : options.names) {
    const absl::Status removed = store.Remove(name);
    if (removed.ok()) continue;
    LogError(Cat(removed.message()));
    exit_status = kExitFailed;
  }
  return exit_status;
}

}  // namespace picket::cli

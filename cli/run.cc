#include "cli/run.h"

#include "base/status.h"
#include "cli/prepared_run.h"

namespace picket::cli {

absl::StatusOr<int> Execute(const RunOptions& given) {
  PreparedRun run;
  TRY_STATUS(run.Prepare(given));
  return run.Run();
}

}  // namespace picket::cli

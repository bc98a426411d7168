// The grammar of `picket`. Only grammar/ includes CLI11, which is slow to compile.
//
// Each command has a header with a struct of its options and an overload
//   absl::StatusOr<int> Execute(const ItsOptions&);
// that returns the exit status. main prints an error and exits with kExitFailed.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/apply.h"
#include "cli/approvals.h"
#include "cli/control.h"
#include "cli/diff.h"
#include "cli/doctor.h"
#include "cli/exec.h"
#include "cli/files.h"
#include "cli/install.h"
#include "cli/list.h"
#include "cli/log.h"
#include "cli/policy_tools.h"
#include "cli/remove.h"
#include "cli/run.h"
#include "cli/start.h"

namespace picket::cli {

// --help or --version.
struct ShowText {
  std::string text;
};
absl::StatusOr<int> Execute(const ShowText& show);

using Command =
    std::variant<ShowText, AnswerOptions, ApplyOptions, ApprovalsOptions, DiffOptions,
                 DoctorOptions, InstallOptions, ListOptions, LogOptions, PolicyCheckOptions,
                 PolicyExplainOptions, PolicyImportOptions, PolicyLearnOptions, RemoveOptions,
                 RunOptions, CollectOptions, ControlOptions, CopyOptions, ExecOptions, McpOptions,
                 ServeOptions, ShowOptions, SnapshotOptions, SnapshotsOptions, StartOptions>;

// `arguments` are those after the program's name.
absl::StatusOr<Command> ParseCommandLine(std::vector<std::string> arguments);

}  // namespace picket::cli

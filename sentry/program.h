// From a file to be executed to a plan for the loader. Every error that Linux gives before the
// point of no return is found here, while the caller still exists.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sentry/task.h"

namespace picket::sentry {

struct Program {
  std::unique_ptr<Exec> exec;
  // For a script: what takes the place of the first argument.
  std::vector<std::string> prefix;
};

struct ProgramName {
  std::string path;          // What the program, or its interpreter, is told that it is.
  std::string task_name;     // Empty: the path's last name.
  bool path_closes = false;  // It leads through a descriptor that the exec will close.
};

Result<Program> PrepareProgram(Task& task, fs::NodePtr file, const ProgramName& name);

// Has process 1 start `command`, found as execvp would find it. NotFound or PermissionDenied if
// that would fail.
absl::Status PrepareInit(Task& init, const std::string& command, const std::string& search_path,
                         std::optional<int> terminal_fd);

}  // namespace picket::sentry

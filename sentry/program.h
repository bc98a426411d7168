// From a file to be executed to a plan for the loader. Every error that Linux gives before the
// point of no return is found here, while the caller still exists.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sentry/task.h"

namespace picket::sentry {

struct Program {
  struct File {
    std::string name;
    fs::NodePtr node;
    size_t from_end = 0;  // The place of its name in `prefix`, counted from 1.
  };

  std::unique_ptr<Exec> exec;
  // For a script: what takes the place of the first argument.
  std::vector<std::string> prefix;
  std::vector<File> files;  // The one that was named, then each interpreter.
};

struct ProgramName {
  std::string path;          // What the program, or its interpreter, is told that it is.
  std::string task_name;     // Empty: the path's last name.
  bool path_closes = false;  // It leads through a descriptor that the exec will close.
};

Result<Program> PrepareProgram(Task& task, fs::NodePtr file, const ProgramName& name);

struct FoundCommand {
  std::string path;  // Empty if there is no such file.
  // Why it cannot be executed. With a path, ENOENT is about its interpreter.
  std::optional<Errno> error;
};

// Searches as execvp does.
FoundCommand FindCommand(Task& task, const std::string& command, const std::string& search_path);

// The plan of a loader that is to execute `path`, not to load a program.
std::unique_ptr<Exec> PlanStart(const Task& task, platform::loader::Plan::Role role,
                                const std::string& path);

}  // namespace picket::sentry

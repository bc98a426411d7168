// `picket-oci`'s command line, which is runc's.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "runsc-shim/commands.h"

namespace picket::oci {

using Command = std::variant<PrintCommand, CreateCommand, ExecCommand, StartCommand, KillCommand,
                             DeleteCommand, FreezeCommand, UpdateCommand, StateCommand, ListCommand,
                             PsCommand, EventsCommand, SpecCommand>;

struct CommandLine {
  Runtime runtime;  // But for its log, which is not open yet.
  std::string log_path;
  std::string log_format = "text";
  // An error after the global flags still belongs in their log.
  absl::StatusOr<Command> command;
};

// `arguments` are without the program's name.
CommandLine ParseCommandLine(std::vector<std::string> arguments);

}  // namespace picket::oci

// Running a command under a limit on open files.
#pragma once

#include "base/strings.h"
#include "tests/support/process.h"

namespace picket::test {

inline Command WithDescriptors(int soft, int hard, Command command) {
  command.argv.insert(command.argv.begin(), {"prlimit", Cat("--nofile=", soft, ":", hard)});
  return command;
}

inline Command WithDescriptors(int count, const Command& command) {
  return WithDescriptors(count, count, command);
}

}  // namespace picket::test

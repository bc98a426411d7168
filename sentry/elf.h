// Reading what a file says about how to run it. The file is hostile.
#pragma once

#include <optional>
#include <string>

#include "base/result.h"
#include "platform/loader/protocol.h"

namespace picket::sentry {

struct ElfFile {
  platform::loader::Image image{};
  std::string interpreter;  // Empty if it is static.
  bool executable_stack = false;
};

// ENOEXEC if it is not a 64-bit ELF program for this machine.
Result<ElfFile> ReadElf(int fd);

struct ScriptLine {
  std::string interpreter;
  std::optional<std::string> argument;
};

// Nothing if the file does not start with "#!". ENOEXEC if the line names no interpreter.
Result<std::optional<ScriptLine>> ReadScriptLine(int fd);

}  // namespace picket::sentry

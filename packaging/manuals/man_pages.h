// A man page for each command.
#pragma once

#include <map>
#include <string>

#include "cli/outline.h"

namespace picket::manuals {

struct Edition {
  std::string version;
  std::string date;
};

// What a page starts with.
std::string TitleLine(const std::string& name, const Edition& edition);

// By their file names: picket.1, picket-run.1, picket-policy-check.1, ...
std::map<std::string, std::string> ManPages(const cli::Outline& command, const Edition& edition);

}  // namespace picket::manuals

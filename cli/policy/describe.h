// A whole policy in plain words.
#pragma once

#include <string>
#include <vector>

#include "policy/reader.h"

namespace picket::cli {

struct Statement {
  std::string section;
  std::string text;
  std::string source;       // "FILE:LINE", where that is known and not in `text`.
  bool of_ceiling = false;  // It holds as well as the policy's own.
};

std::vector<Statement> Describe(const policy::Policy& policy);

}  // namespace picket::cli

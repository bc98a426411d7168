// The grammar of `picket` as plain data, from which the build makes man pages and completions.
#pragma once

#include <string>
#include <vector>

namespace picket::cli {

// An option, or a positional argument.
struct Parameter {
  std::vector<std::string> flags;    // With their dashes. None for a positional argument.
  std::string value;                 // As the help names it. Empty if it takes none.
  std::vector<std::string> choices;  // If the value is one of a few words.
  std::string help;
  std::string group;
  bool required = false;
  bool takes_many = false;
};

struct Outline {
  std::vector<std::string> path;  // Such as {"picket", "policy", "check"}.
  std::string summary;
  std::string footer;
  std::vector<Parameter> options;
  std::vector<Parameter> positionals;
  bool takes_guest_command = false;  // After "--".
  std::vector<Outline> commands;
};

Outline OutlineOfGrammar();

}  // namespace picket::cli

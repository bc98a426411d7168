// One command of a rule, such as `git push` or `rm -rf /`, and what it matches. Pure.
//
// A rule that restricts matches loosely: any way of spelling the command. A rule that permits
// matches closely: only the program that its name stands for, with the words as written.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace picket::policy {

using Words = std::vector<std::string>;

// An exec. Paths are the guest's.
struct Execution {
  struct File {
    std::string called;   // As the caller, or a "#!" line, names it.
    std::string real;     // Absolute, and without symlinks.
    size_t position = 0;  // Of the word in `arguments` that stands for it.
  };

  std::vector<File> files;  // The one that was named, then each interpreter. Not empty.
  Words arguments;          // As the last of them gets them. Not empty.
  std::string directory;
  // The real path of an absolute path, or of a name in the sandbox's first PATH. Empty for none.
  std::function<std::string(const std::string&)> resolve;
  // What tells apart the pipes that are its standard input and output. 0 for anything else.
  uint64_t input = 0;
  uint64_t output = 0;
};

// One command that an exec amounts to: `python3 -m pip install` is `pip install` as well.
struct Reading {
  Words names;
  std::string real;  // Empty if it is not known.
  Words arguments;   // Those after the name.
  bool is_script = false;
  bool from_script_line = false;  // It runs only because a "#!" line names it.
};

std::vector<Reading> ReadingsOf(const Execution& execution);
bool IsShell(const Reading& reading);
// For a script whose "#!" line goes through `env`: how the arguments of env's own exec will end.
Words HandedOn(const Execution& execution);

// The words of each stage, as a rule's are read.
absl::StatusOr<std::vector<Words>> SplitPipeline(std::string_view text);

// As a shell would take them back.
std::string QuoteWords(const Words& words);

// What relative paths and "~" in a rule start from.
struct Places {
  std::string workspace = "/";
  std::string home = "/";
};

class CommandPattern {
 public:
  enum class Fit { kNone, kAlone, kWithChildren };

  // One pattern, or the two sides of a pipe.
  static absl::StatusOr<std::vector<CommandPattern>> Parse(std::string_view text,
                                                           const Places& places);

  bool MatchesLoosely(const Reading& reading, const Execution& execution) const;
  // Arguments beyond the rule's may name programs to run, so with them it fits only kAlone, unless
  // the rule ends in "...". So does a rule that is nothing but a program.
  Fit FitClosely(const Execution& execution) const;
  // Whether a "..." comes before its last word.
  bool has_gap() const;

 private:
  CommandPattern(const Words& words, const Places& places);
  void AddOption(const std::string& word);
  bool NamesProgram(const Reading& reading, const Execution& execution) const;

  std::string program_;  // A name, or an absolute path.
  std::string name_;
  Words words_;  // Those after the program.

  // The same words, taken apart for a loose match.
  std::string subcommand_;
  Words options_;
  Words operands_;
};

}  // namespace picket::policy

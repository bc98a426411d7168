#include "policy/command_pattern.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/strings.h"

namespace picket::policy {
namespace {

using Text = std::string_view;
using Arguments = std::span<const std::string>;

constexpr Text kAnything = "...";
constexpr size_t kMaxReadings = 16;
constexpr size_t kLongestCluster = 4;  // In a rule: "-xdff" is letters, and "-delete" is a word.

// Lists here are words with a space between.
constexpr Text kShells = "sh ash bash dash ksh mksh rbash zsh";
constexpr Text kInterpreters = "node nodejs perl python ruby";
constexpr Text kMultiCall = "busybox toybox";

// What is known of a program's arguments. Of others it is assumed that any option may take a value.
struct Dialect {
  Text programs;
  Text valued;    // All the options before the subcommand that take a value, if they are known.
  Text plain;     // Else, some that take none.
  Text synonyms;  // Groups, with a comma between.
  bool subcommands = true;
  bool clusters = true;
};

constexpr auto kDialects = std::to_array<Dialect>({
    {.programs = "git",
     .valued = "-C -c --git-dir --work-tree --namespace --config-env --super-prefix --attr-source "
               "--shallow-file",
     .synonyms = "-f --force,-d --delete"},
    {.programs = "npm pnpm yarn",
     .plain = "-g --global -s --silent -q --quiet -y --yes",
     .synonyms = "install add i in ins inst insta instal isnt isnta isntal isntall,"
                 "uninstall unlink remove rm r un,test t tst,run run-script rum urn,"
                 "exec x,-g --global"},
    {.programs = "rm cp", .synonyms = "-r -R --recursive,-f --force", .subcommands = false},
    {.programs = "chgrp chmod chown", .synonyms = "-R --recursive", .subcommands = false},
    {.programs = "cat curl dd make mv wget", .subcommands = false},
    {.programs = "find", .subcommands = false, .clusters = false},
});

bool Lists(Text list, Text word) {
  for (const absl::string_view item : absl::StrSplit(Absl(list), ' ', absl::SkipEmpty())) {
    if (item == Absl(word)) return true;
  }
  return false;
}

const Dialect& DialectOf(Text name) {
  static constexpr Dialect kUnknown;
  const auto* known = std::ranges::find_if(
      kDialects, [name](const Dialect& dialect) { return Lists(dialect.programs, name); });
  return known == kDialects.end() ? kUnknown : *known;
}

// With the word itself.
Words SynonymsOf(const Dialect& dialect, const std::string& word) {
  for (const absl::string_view group : absl::StrSplit(Absl(dialect.synonyms), ',')) {
    if (Lists({group.data(), group.size()}, word)) return absl::StrSplit(group, ' ');
  }
  return {word};
}

std::string LastName(Text path) { return std::string(path.substr(path.rfind('/') + 1)); }

// A login shell's has a dash in front.
std::string NameIn(Text first_argument) {
  return LastName(first_argument.substr(first_argument.starts_with('-') ? 1 : 0));
}

// "python3.11" is "python".
Text WithoutVersion(Text name) { return name.substr(0, name.find_last_not_of("0123456789.") + 1); }

bool IsAmong(const Reading& reading, Text list) {
  return std::ranges::any_of(
      reading.names, [list](const std::string& name) { return Lists(list, WithoutVersion(name)); });
}

bool IsOption(Text word) { return word.size() > 1 && word.starts_with('-'); }

// By its text alone.
std::string Absolute(Text path, Text directory) {
  const std::string whole = Cat(path.starts_with('/') ? "" : directory, "/", path);
  std::vector<absl::string_view> names;
  for (const absl::string_view name : absl::StrSplit(whole, '/', absl::SkipEmpty())) {
    if (name == ".." && !names.empty()) names.pop_back();
    if (name != ".." && name != ".") names.push_back(name);
  }
  return "/" + absl::StrJoin(names, "/");
}

bool Globs(const std::string& pattern, const std::string& word, int flags = 0) {
  return pattern == word || (pattern.find('*') != Text::npos &&
                             fnmatch(pattern.c_str(), word.c_str(), flags | FNM_NOESCAPE) == 0);
}

bool SameOperand(const std::string& wanted, const std::string& given, Text directory) {
  return (!wanted.starts_with('/') && Globs(wanted, given)) ||
         (!given.empty() &&
          Globs(Absolute(wanted, directory), Absolute(given, directory), FNM_PATHNAME));
}

// The command that starts at `arguments[at]`.
std::optional<Reading> ReadingAt(Arguments arguments, size_t at) {
  if (at >= arguments.size()) return std::nullopt;
  return Reading{.names = {LastName(arguments[at])},
                 .arguments = {arguments.begin() + at + 1, arguments.end()}};
}

std::optional<Reading> FileAt(Arguments arguments, size_t at, const Execution& execution) {
  std::optional<Reading> reading = ReadingAt(arguments, at);
  if (!reading) return std::nullopt;
  const std::string& path = arguments[at];
  reading->real =
      execution.resolve(path.starts_with('/') ? path : Cat(execution.directory, "/", path));
  if (!reading->real.empty()) reading->names.push_back(LastName(reading->real));
  reading->is_script = true;
  return reading;
}

// The index of the first argument that is neither an option nor the value of one in `valued`.
size_t FirstOperand(Arguments arguments, Text valued) {
  size_t at = 0;
  while (at < arguments.size() && IsOption(arguments[at]))
    at += Lists(valued, arguments[at]) ? 2 : 1;
  return std::min(at, arguments.size());
}

std::optional<Reading> RunByInterpreter(const Reading& reading, const Execution& execution) {
  const Arguments arguments = reading.arguments;
  const bool shell = IsShell(reading);
  size_t at = 0;
  while (at < arguments.size() &&
         (IsOption(arguments[at]) || (shell && arguments[at].starts_with('+')))) {
    const std::string& option = arguments[at++];
    if (Lists(shell ? "--rcfile --init-file" : "-W -X -r --require", option)) ++at;
    if (option.starts_with("--")) continue;
    if (IsAmong(reading, "python") && option.starts_with("-m") && option.size() > 2) {
      return Reading{{option.substr(2)}, "", {arguments.begin() + at, arguments.end()}};
    }
    if (IsAmong(reading, "python") && option.ends_with('m')) return ReadingAt(arguments, at);
    // The operand is then a program's text.
    if (shell ? option.find('c') != Text::npos : Lists("-c -e -p", option)) return std::nullopt;
    if (shell && option.find_first_of("oO") != Text::npos) ++at;  // As in -euo pipefail.
  }
  return FileAt(arguments, at, execution);
}

// What a program runs on its arguments' say. All but `env` do so without an exec.
std::optional<Reading> RunBy(const Reading& reading, const Execution& execution) {
  const Arguments arguments = reading.arguments;
  for (const std::string& name : reading.names) {
    if (name.starts_with("ld-") && name.find(".so") != Text::npos) {
      return FileAt(arguments, FirstOperand(arguments, "--library-path --preload --audit --argv0"),
                    execution);
    }
    if (!name.starts_with("git-")) continue;
    Reading git{.names = {"git"}, .arguments = {name.substr(name.find('-') + 1)}};
    git.arguments.insert(git.arguments.end(), arguments.begin(), arguments.end());
    return git;
  }
  if (Lists(kMultiCall, reading.names.front())) return ReadingAt(arguments, 0);
  if (IsShell(reading) || IsAmong(reading, kInterpreters))
    return RunByInterpreter(reading, execution);
  if (!IsAmong(reading, "env")) return std::nullopt;
  size_t at = FirstOperand(arguments, "-u -C --unset --chdir");
  while (at < arguments.size() && arguments[at].find('=') != Text::npos) ++at;
  return ReadingAt(arguments, at);
}

// A command's arguments, taken apart in every way that its program might.
struct Parts {
  Parts(const Dialect& dialect, Arguments arguments) {
    bool only_operands = false;
    bool settled = false;
    Text option;  // Just before this word.
    for (const std::string& word : arguments) {
      const Text before = std::exchange(option, {});
      if (!settled && Lists(dialect.valued, before)) {  // Whatever it looks like.
        operands.push_back(word);
      } else if (!only_operands && word == "--") {
        only_operands = true;
      } else if (!only_operands && IsOption(word)) {
        AddOption(dialect, word);
        if (word.find('=') == Text::npos) option = word;
      } else {
        operands.push_back(word);
        if (settled) continue;
        subcommands.push_back(word);
        const bool maybe_value =
            !before.empty() && dialect.valued.empty() && !Lists(dialect.plain, before);
        settled = !maybe_value && !word.starts_with('+');  // As in `cargo +nightly install`.
      }
    }
  }

  void AddOption(const Dialect& dialect, const std::string& word) {
    const size_t equals = word.find('=');
    options.insert(word.substr(0, equals));
    if (equals != Text::npos) operands.push_back(word.substr(equals + 1));
    if (word.starts_with("--") || !dialect.clusters) return;
    for (const char letter : word.substr(1, equals - 1)) options.insert({'-', letter});
    if (word.size() > 2) operands.push_back(word.substr(2));
  }

  // A long option may be cut short.
  bool Has(const std::string& option) const {
    for (size_t size = 3; option.starts_with("--") && size < option.size(); ++size) {
      if (options.contains(option.substr(0, size))) return true;
    }
    return options.contains(option);
  }

  std::set<std::string> options;
  Words operands;     // With the options' values.
  Words subcommands;  // Those of them that may be the first that is no value.
};

absl::Status Malformed(Text text, Text why) {
  return absl::InvalidArgumentError(Cat("'", text, "' ", why));
}

// The words of each stage.
absl::StatusOr<std::vector<Words>> Split(Text text) {
  std::vector<Words> stages(1);
  char quote = 0;
  bool in_word = false;
  for (const char letter : text) {
    if (quote == 0 && (letter == '|' || absl::ascii_isspace(letter))) {
      if (letter == '|') stages.emplace_back();
      in_word = false;
      continue;
    }
    if (letter == '\0' || (quote == 0 && Text(";&<>`()").find(letter) != Text::npos)) {
      return Malformed(text, "has shell syntax; a rule is one command, or two with | between");
    }
    if (!std::exchange(in_word, true)) stages.back().emplace_back();
    if (quote == 0 ? letter == '"' || letter == '\'' : letter == quote) {
      quote = quote == 0 ? letter : '\0';
    } else {
      stages.back().back() += letter;
    }
  }
  if (quote != 0) return Malformed(text, "has a quote that is not closed");
  return stages;
}

std::string Expanded(const std::string& word, const Places& places) {
  if (word == "*" || word == "\u2026") return std::string(kAnything);
  for (const Text home : {"~", "$HOME", "${HOME}"}) {
    if (word == home || word.starts_with(Cat(home, "/")))
      return places.home + word.substr(home.size());
  }
  return word;
}

}  // namespace

std::vector<Reading> ReadingsOf(const Execution& execution) {
  std::vector<Reading> readings;
  for (const Execution::File& file : execution.files) {
    const auto word = execution.arguments.begin() + static_cast<ptrdiff_t>(file.position);
    // The first argument comes first: it is what a program of many names goes by.
    readings.push_back({.names = {NameIn(*word), LastName(file.called), LastName(file.real)},
                        .real = file.real,
                        .arguments = {word + 1, execution.arguments.end()},
                        .is_script = &file != &execution.files.back(),
                        .from_script_line = !readings.empty()});
  }
  for (size_t i = 0; i < readings.size() && readings.size() < kMaxReadings; ++i) {
    if (std::optional<Reading> next = RunBy(readings[i], execution)) {
      next->from_script_line = readings[i].from_script_line;
      readings.push_back(*std::move(next));
    }
  }
  return readings;
}

bool IsShell(const Reading& reading) { return IsAmong(reading, kShells); }

Words HandedOn(const Execution& execution) {
  const std::vector<Execution::File>& files = execution.files;
  if (files.size() < 2 || LastName(files.back().called) != "env") return {};
  return {execution.arguments.begin() + static_cast<ptrdiff_t>(files[files.size() - 2].position),
          execution.arguments.end()};
}

absl::StatusOr<std::vector<Words>> SplitPipeline(Text text) { return Split(text); }

std::string QuoteWords(const Words& words) {
  const auto is_plain = [](char letter) {
    return absl::ascii_isalnum(letter) || Text("%+,-./:=@_").find(letter) != Text::npos;
  };
  return absl::StrJoin(words, " ", [&](std::string* line, const std::string& word) {
    const bool plain = !word.empty() && std::ranges::all_of(word, is_plain);
    *line += plain ? word : Cat("'", absl::StrReplaceAll(word, {{"'", "'\\''"}}), "'");
  });
}

absl::StatusOr<std::vector<CommandPattern>> CommandPattern::Parse(Text text, const Places& places) {
  std::vector<CommandPattern> patterns;
  for (const Words& words : TRY_STATUS(Split(text))) {
    if (words.empty() || words[0].empty()) return Malformed(text, "lacks a command");
    if (words[0] == kAnything || IsOption(words[0]) || words[0].ends_with('/') ||
        words[0].find_first_of("*=") != Text::npos) {
      return Malformed(text, "must start with a program's name or path");
    }
    patterns.push_back(CommandPattern(words, places));
  }
  if (patterns.size() > 2) {
    return Malformed(text, "has more than one |; name only the first and the last command");
  }
  return patterns;
}

CommandPattern::CommandPattern(const Words& words, const Places& places)
    : program_(Expanded(words[0], places)), name_(LastName(program_)) {
  if (program_ != name_) program_ = Absolute(program_, places.workspace);
  for (const std::string& written : std::span(words).subspan(1)) {
    const std::string& word = words_.emplace_back(Expanded(written, places));
    if (word == kAnything || word == "--") continue;
    if (IsOption(word)) {
      AddOption(word);
    } else if (words_.size() == 1 && DialectOf(name_).subcommands && absl::ascii_isalpha(word[0]) &&
               word.find_first_of("/.=") == Text::npos) {
      subcommand_ = word;
    } else {
      operands_.push_back(word);
    }
  }
}

void CommandPattern::AddOption(const std::string& word) {
  const size_t equals = word.find('=');
  if (equals != Text::npos) operands_.push_back(word.substr(equals + 1));
  if (word.starts_with("--") || equals != Text::npos || word.size() > kLongestCluster + 1 ||
      !DialectOf(name_).clusters) {
    options_.push_back(word.substr(0, equals));
  } else {
    for (const char letter : word.substr(1)) options_.push_back({'-', letter});
  }
}

bool CommandPattern::has_gap() const {
  return !words_.empty() && std::count(words_.begin(), words_.end() - 1, kAnything) > 0;
}

bool CommandPattern::NamesProgram(const Reading& reading, const Execution& execution) const {
  const bool named = std::ranges::any_of(reading.names, [this](Text name) {
    return name.starts_with(name_) && WithoutVersion(name.substr(name_.size())).empty();
  });
  if (program_ != name_) {
    return !reading.real.empty() && execution.resolve(program_) == reading.real &&
           (named || !Lists(kMultiCall, LastName(reading.real)));
  }
  if (named || (name_ == "sh" && IsShell(reading))) return true;
  if (name_ == "pip3" && IsAmong(reading, "pip")) return true;
  // A script by its own name, such as npm-cli.js for npm.
  return reading.is_script && !reading.real.empty() &&
         reading.names.front() == LastName(reading.real) &&
         execution.resolve(name_) == reading.real;
}

bool CommandPattern::MatchesLoosely(const Reading& reading, const Execution& execution) const {
  if (!NamesProgram(reading, execution)) return false;
  const Dialect& dialect = DialectOf(name_);
  const Parts parts(dialect, reading.arguments);
  const auto is_subcommand = [&](const std::string& wanted) {
    return std::ranges::any_of(parts.subcommands,
                               [&](const std::string& given) { return Globs(wanted, given); });
  };
  if (!subcommand_.empty() &&
      std::ranges::none_of(SynonymsOf(dialect, subcommand_), is_subcommand)) {
    return false;
  }
  const auto is_given = [&](const std::string& option) { return parts.Has(option); };
  for (const std::string& option : options_) {
    if (std::ranges::none_of(SynonymsOf(dialect, option), is_given)) return false;
  }
  auto wanted = operands_.begin();
  for (const std::string& given : parts.operands) {
    if (wanted != operands_.end() && SameOperand(*wanted, given, execution.directory)) ++wanted;
  }
  return wanted == operands_.end();
}

CommandPattern::Fit CommandPattern::FitClosely(const Execution& execution) const {
  const Execution::File& file = execution.files.front();
  const Arguments line = Arguments(execution.arguments).subspan(file.position);
  if (LastName(file.called) != name_ || NameIn(line[0]) != name_) return Fit::kNone;

  const bool open = !words_.empty() && words_.back() == kAnything;
  const Arguments wanted = Arguments(words_).first(words_.size() - (open ? 1 : 0));
  size_t at = 1;
  // These choose where git works and how it prints, and name no program.
  while (name_ == "git" && !subcommand_.empty() && at < line.size() &&
         Lists("-C -P --no-pager", line[at])) {
    at += line[at] == "-C" ? 2 : 1;
  }
  for (const std::string& word : wanted) {
    if (at >= line.size() || IsOption(word) != IsOption(line[at]) || !Globs(word, line[at])) {
      return Fit::kNone;
    }
    ++at;
  }
  if (execution.resolve(program_) != file.real) return Fit::kNone;
  const bool exact = !wanted.empty() && line.size() == wanted.size() + 1;
  return open || exact ? Fit::kWithChildren : Fit::kAlone;
}

}  // namespace picket::policy

// The pieces that the grammar is made of.
#pragma once

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <map>
#include <memory>
#include <utility>

#include "base/status.h"
#include "base/strings.h"
#include "cli/command_line.h"

namespace picket::cli {

// A command's parser and the options that it fills, which live as long as the parser.
template <typename Options>
struct Subcommand {
  CLI::App& app;
  Options& options;
};

// Adds a command that, once parsed, leaves its options in `chosen`.
template <typename Options>
Subcommand<Options> Add(CLI::App& parent, Command& chosen, const char* name, const char* summary) {
  auto options = std::make_shared<Options>();
  CLI::App* app = parent.add_subcommand(name, summary);
  app->callback([options, &chosen] { chosen = std::move(*options); });
  return {*app, *options};
}

// Adds a repeatable option. `take` checks and stores each value.
inline CLI::Option* AddValue(CLI::App& app, const char* name, const char* value_name,
                             const char* help,
                             std::function<absl::Status(const std::string&)> take) {
  const auto take_all = [name, take = std::move(take)](const CLI::results_t& values) {
    for (const std::string& value : values) {
      const absl::Status taken = take(value);
      if (!taken.ok()) throw CLI::ValidationError(name, Cat(taken.message()));
    }
    return true;
  };
  return app.add_option(name, take_all, help)->type_name(value_name)->take_all();
}

// The same, for a single value that `parse` turns into `target`.
template <typename Target, typename Parse>
CLI::Option* AddParsed(CLI::App& app, const char* name, const char* value_name, const char* help,
                       Target& target, Parse parse) {
  return AddValue(app, name, value_name, help,
                  [&target, parse = std::move(parse),
                   given = false](const std::string& text) mutable -> absl::Status {
                    if (std::exchange(given, true))
                      return absl::InvalidArgumentError("given more than once");
                    target = TRY_STATUS(parse(text));
                    return absl::OkStatus();
                  });
}

// Tells the completions which words an option takes, as "one|two". CLI11 has no place for them that
// changes neither the help nor the errors, but for the name of a validator that is switched off.
inline void Suggest(CLI::Option* option, const std::string& words) {
  option->check(CLI::Validator().active(false), words);
}

// As AddParsed, for one of a few words.
template <typename T>
void AddChoice(CLI::App& app, const char* name, const char* value_name, const char* help, T& target,
               std::map<std::string, T> choices) {
  std::string all;
  for (const auto& choice : choices) all += Cat(choice.first, "|");
  CLI::Option* option = AddParsed(
      app, name, value_name, help, target,
      [choices = std::move(choices)](const std::string& text) -> absl::StatusOr<T> {
        if (choices.contains(text)) return choices.at(text);
        std::string words;
        for (const auto& choice : choices) words += Cat(choice.first, ", ");
        return absl::InvalidArgumentError(Cat("expected one of ", words, "not '", text, "'"));
      });
  Suggest(option, all);
}

inline absl::StatusOr<std::string> AnyText(const std::string& text) { return text; }

// Adds a repeatable option, each of whose values `parse` turns into an item of `list`.
template <typename T>
void AddEach(CLI::App& app, const char* name, const char* value_name, const char* help,
             std::vector<T>& list, absl::StatusOr<T> (*parse)(const std::string&)) {
  AddValue(app, name, value_name, help, [&list, parse](const std::string& text) -> absl::Status {
    list.push_back(TRY_STATUS(parse(text)));
    return absl::OkStatus();
  });
}

inline bool TakesCommand(std::string_view name) { return name == "run" || name == "exec"; }

// command_line.cc: makes an empty `app` the whole of `picket`. `command` is what followed "--".
void DefineGrammar(CLI::App& app, Command& chosen, const std::vector<std::string>& command);

// sandboxes.cc: the commands that start a sandbox, or deal with one that is up.
void AddSandboxCommands(CLI::App& parent, Command& chosen, const std::vector<std::string>& command);

}  // namespace picket::cli

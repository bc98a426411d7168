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
inline void AddValue(CLI::App& app, const char* name, const char* value_name, const char* help,
                     std::function<absl::Status(const std::string&)> take) {
  const auto take_all = [name, take = std::move(take)](const CLI::results_t& values) {
    for (const std::string& value : values) {
      const absl::Status taken = take(value);
      if (!taken.ok()) throw CLI::ValidationError(name, Cat(taken.message()));
    }
    return true;
  };
  app.add_option(name, take_all, help)->type_name(value_name)->take_all();
}

// The same, for a single value that `parse` turns into `target`.
template <typename Target, typename Parse>
void AddParsed(CLI::App& app, const char* name, const char* value_name, const char* help,
               Target& target, Parse parse) {
  AddValue(app, name, value_name, help,
           [&target, parse = std::move(parse),
            given = false](const std::string& text) mutable -> absl::Status {
             if (std::exchange(given, true))
               return absl::InvalidArgumentError("given more than once");
             target = TRY_STATUS(parse(text));
             return absl::OkStatus();
           });
}

// The same, for one of a few words.
template <typename T>
void AddChoice(CLI::App& app, const char* name, const char* value_name, const char* help, T& target,
               std::map<std::string, T> choices) {
  AddParsed(app, name, value_name, help, target,
            [choices = std::move(choices)](const std::string& text) -> absl::StatusOr<T> {
              if (choices.contains(text)) return choices.at(text);
              std::string words;
              for (const auto& choice : choices) words += Cat(choice.first, ", ");
              return absl::InvalidArgumentError(Cat("expected one of ", words, "not '", text, "'"));
            });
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

// sandboxes.cc: the commands that start a sandbox, or deal with one that is up. `command` is what
// followed "--".
void AddSandboxCommands(CLI::App& parent, Command& chosen, const std::vector<std::string>& command);

}  // namespace picket::cli

#include "cli/command_line.h"

#include <unistd.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <memory>

#include "base/fd.h"
#include "base/status.h"
#include "base/strings.h"

namespace picket::cli {
namespace {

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

void AddRemove(CLI::App& parent, Command& chosen) {
  auto [app, options] =
      Add<RemoveOptions>(parent, chosen, "rm", "Remove sandboxes, with any unapplied changes");
  app.add_option("NAME", options.names, "The sandboxes to remove")->required()->type_name("");
}

absl::Status UsageError(const CLI::App& app, std::string_view problem) {
  const std::vector<CLI::App*> given = app.get_subcommands();
  const std::string command = given.empty() ? "" : given.front()->get_name() + " ";
  return absl::InvalidArgumentError(Cat(problem, "; see `picket ", command, "--help`"));
}

}  // namespace

absl::StatusOr<int> Execute(const ShowText& show) {
  TRY_STATUS(Explain(WriteAll(STDOUT_FILENO, show.text), "cannot write to standard output"));
  return 0;
}

absl::StatusOr<Command> ParseCommandLine(std::vector<std::string> arguments) {
  CLI::App app("Run a command in a sandbox, then review what it changed.", "picket");
  app.set_version_flag("--version", "picket " PICKET_VERSION, "Print the version and exit");
  app.require_subcommand(0, 1);

  Command chosen;
  AddRemove(app, chosen);

  std::ranges::reverse(arguments);  // As CLI11 takes them.
  try {
    app.parse(arguments);
  } catch (const CLI::CallForHelp&) {
    return ShowText{app.help()};
  } catch (const CLI::CallForVersion& version) {
    return ShowText{Cat(version.what(), "\n")};
  } catch (const CLI::ParseError& error) {
    return UsageError(app, error.what());
  }
  if (app.get_subcommands().empty()) return UsageError(app, "no command was given");
  return chosen;
}

}  // namespace picket::cli

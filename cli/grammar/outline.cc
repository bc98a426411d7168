#include "cli/outline.h"

#include "absl/strings/str_split.h"
#include "cli/grammar/options.h"

namespace picket::cli {
namespace {

std::vector<std::string> ChoicesOf(CLI::Option& option) {
  try {
    return absl::StrSplit(option.get_validator()->get_name(), '|', absl::SkipEmpty());
  } catch (const CLI::OptionNotFound&) {
    return {};
  }
}

void AddParameter(CLI::Option& option, Outline& outline) {
  Parameter parameter{.value = option.get_name(/*positional=*/true),
                      .choices = ChoicesOf(option),
                      .help = option.get_description(),
                      .group = option.get_group(),
                      .required = option.get_required(),
                      .takes_many = option.get_items_expected_max() > 1};
  if (option.get_positional()) {
    outline.positionals.push_back(parameter);
  } else {
    parameter.value = option.get_items_expected_max() == 0 ? "" : option.get_type_name();
  }
  for (const std::string& name : option.get_snames()) parameter.flags.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) parameter.flags.push_back("--" + name);
  if (!parameter.flags.empty()) outline.options.push_back(std::move(parameter));
}

Outline OutlineOf(CLI::App& app, std::vector<std::string> path) {
  path.push_back(app.get_name());
  Outline outline{.path = path,
                  .summary = app.get_description(),
                  .footer = app.get_footer(),
                  .takes_guest_command = path.size() == 2 && TakesCommand(path.back())};
  for (CLI::Option* option : app.get_options()) AddParameter(*option, outline);
  for (CLI::App* command : app.get_subcommands(/*filter=*/nullptr)) {
    outline.commands.push_back(OutlineOf(*command, path));
  }
  return outline;
}

}  // namespace

Outline OutlineOfGrammar() {
  CLI::App app;
  Command unused;
  DefineGrammar(app, unused, {});
  return OutlineOf(app, {});
}

}  // namespace picket::cli

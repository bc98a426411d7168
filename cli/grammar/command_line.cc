#include "cli/command_line.h"

#include <algorithm>

#include "cli/grammar/options.h"
#include "cli/output.h"

namespace picket::cli {
namespace {

constexpr const char* kFooter = R"(Example:
  picket run --name try -- make test
  picket diff try
  picket apply try

`picket COMMAND --help` lists a command's options.)";

void AddList(CLI::App& parent, Command& chosen) {
  auto [app, options] = Add<ListOptions>(parent, chosen, "ls", "List sandboxes");
  app.add_flag("--json", options.json, "Print JSON");
}

void AddLog(CLI::App& parent, Command& chosen) {
  auto [app, options] =
      Add<LogOptions>(parent, chosen, "log", "Print or verify a sandbox's audit log");
  CLI::Option* name = app.add_option("NAME", options.name, "The sandbox")->type_name("");
  CLI::Option* file = app.add_option("--file", options.file, "Read this log, such as a bundle's");
  file->type_name("FILE")->excludes(name);
  CLI::Option* verify = app.add_flag("--verify", options.verify, "Check its hash chain");
  app.add_flag("--list", options.list, "List the logs kept of sandboxes that have gone")
      ->excludes(name, file, verify);
  app.add_flag("--json", options.json, "Print one JSON object a line");
}

void AddApprovals(CLI::App& parent, Command& chosen) {
  auto [app, options] = Add<ApprovalsOptions>(parent, chosen, "approvals",
                                              "List the requests that wait for approval");
  app.add_option("NAME", options.name, "The sandbox")->required()->type_name("");
  app.add_flag("--json", options.json, "Print JSON");
}

void AddAnswer(CLI::App& parent, Command& chosen, bool approve) {
  auto [app, options] = Add<AnswerOptions>(parent, chosen, approve ? "approve" : "deny",
                                           approve ? "Approve a request" : "Refuse a request");
  options.approve = approve;
  app.add_option("NAME", options.name, "The sandbox")->required()->type_name("");
  app.add_option("ID", options.id, "The request")->required()->type_name("");
  if (approve)
    app.add_flag("--for-run", options.for_run, "Also whenever it comes again in this run");
}

void AddDoctor(CLI::App& parent, Command& chosen) {
  auto [app, options] =
      Add<DoctorOptions>(parent, chosen, "doctor", "Check what this host lacks, with the remedy");
  app.add_flag("--json", options.json, "Print JSON");
}

void AddDiff(CLI::App& parent, Command& chosen) {
  auto [app, options] =
      Add<DiffOptions>(parent, chosen, "diff", "Print a sandbox's changes as a patch");
  app.add_option("NAME", options.name, "The sandbox")->required()->type_name("");
  app.add_option("PATH", options.paths, "Only these, from the workspace")->type_name("");
  CLI::Option* stat = app.add_flag("--stat", options.stat, "List the changed paths instead");
  app.add_flag("--json", options.json, "List the changed paths as JSON")->excludes(stat);
}

void AddApply(CLI::App& parent, Command& chosen) {
  auto [app, options] =
      Add<ApplyOptions>(parent, chosen, "apply", "Write a sandbox's changes to its workspace");
  app.add_option("NAME", options.name, "The sandbox")->required()->type_name("");
  app.add_option("PATH", options.paths, "Only these, from the workspace")->type_name("");
  app.add_flag("--force", options.force, "Overwrite files that the host changed meanwhile");
}

void AddRemove(CLI::App& parent, Command& chosen) {
  auto [app, options] =
      Add<RemoveOptions>(parent, chosen, "rm", "Remove sandboxes, with any unapplied changes");
  app.add_option("NAME", options.names, "The sandboxes to remove")->required()->type_name("");
  app.add_flag("--force", options.force, "Also those that are up");
}

void AddInstall(CLI::App& parent, Command& chosen) {
  auto [app, options] =
      Add<InstallOptions>(parent, chosen, "install", "Add Picket to a container engine's runtimes");
  CLI::Option* engine = app.add_option("ENGINE", options.engine, "docker, containerd or podman");
  Suggest(engine->required()->type_name(""), "docker|containerd|podman");
  AddParsed(app, "--config", "FILE", "Edit this file, not the engine's usual one", options.config,
            AnyText);
  app.add_flag("--dry-run", options.dry_run, "Print the change as a patch, and make none");
}

void AddPolicyCheck(CLI::App& parent, Command& chosen) {
  auto [app, options] =
      Add<PolicyCheckOptions>(parent, chosen, "check", "Find a policy's mistakes and risks");
  app.add_option("FILE", options.file, "The policy")->required()->type_name("");
  app.add_flag("--strict", options.strict, "Exit with 1 for a warning too");
  app.add_flag("--json", options.json, "Print JSON");
}

void AddPolicyExplain(CLI::App& parent, Command& chosen) {
  auto [app, options] = Add<PolicyExplainOptions>(
      parent, chosen, "explain", "Say what a policy allows, as a whole or of one thing");
  app.add_option("FILE,--policy", options.file, "The policy (default: none)")->type_name("FILE");
  AddEach(app, "--path", "PATH", "Judge reading and writing this", options.paths, AnyText);
  AddEach(app, "--command", "LINE", "Judge this command or pipeline", options.commands, AnyText);
  AddEach(app, "--host", "NAME[:PORT]|URL", "Judge a connection or a request", options.hosts,
          AnyText);
  AddParsed(app, "--method", "METHOD", "That of a URL (default: GET)", options.method, AnyText);
  AddEach(app, "--secret", "NAME", "Judge this variable", options.variables, AnyText);
  app.add_flag("--json", options.json, "Print JSON");
}

void AddPolicyLearn(CLI::App& parent, Command& chosen) {
  auto [app, options] = Add<PolicyLearnOptions>(
      parent, chosen, "learn", "Print the least policy that a sandbox's runs needed");
  CLI::Option* name = app.add_option("NAME", options.name, "The sandbox")->type_name("");
  app.add_option("--file", options.file, "Read this log, such as a bundle's")
      ->type_name("FILE")
      ->excludes(name);
  app.add_flag("--json", options.json, "Print JSON");
}

void AddPolicyImport(CLI::App& parent, Command& chosen) {
  auto [app, options] = Add<PolicyImportOptions>(
      parent, chosen, "import", "Print a policy for sandbox-runtime's or Codex's settings");
  app.add_option("FILE", options.file, "The settings, in JSON or TOML")->required()->type_name("");
  app.add_flag("--json", options.json, "Print JSON");
}

void AddPolicy(CLI::App& parent, Command& chosen) {
  CLI::App& app = *parent.add_subcommand("policy", "Check, explain, learn or import a policy");
  app.require_subcommand(1);
  AddPolicyCheck(app, chosen);
  AddPolicyExplain(app, chosen);
  AddPolicyLearn(app, chosen);
  AddPolicyImport(app, chosen);
}

// The guest's command never goes through CLI11, which gives some arguments a meaning.
std::vector<std::string> TakeGuestCommand(std::vector<std::string>& arguments) {
  const auto dashes = std::ranges::find(arguments, "--");
  if (dashes == arguments.end() || !TakesCommand(arguments.front())) return {};
  std::vector<std::string> command(dashes + 1, arguments.end());
  arguments.erase(dashes, arguments.end());
  return command;
}

// CLI11's own message lists all that it did not expect, backwards.
std::string DescribeUnexpected(const CLI::App& app) {
  const std::string first = app.remaining(/*recurse=*/true).at(0);
  if (first.starts_with('-')) return Cat("unknown option ", first.substr(0, first.find('=')));
  if (app.get_subcommands().empty()) return Cat("unknown command '", first, "'");
  return Cat("unexpected argument '", first, "'",
             TakesCommand(app.get_subcommands().front()->get_name())
                 ? " (the command goes after --)"
                 : "");
}

absl::Status UsageError(const CLI::App& app, std::string_view problem) {
  const std::vector<CLI::App*> given = app.get_subcommands();
  const std::string command = given.empty() ? "" : given.front()->get_name() + " ";
  return absl::InvalidArgumentError(Cat(problem, "; see `picket ", command, "--help`"));
}

}  // namespace

absl::StatusOr<int> Execute(const ShowText& show) {
  TRY_STATUS(Print(show.text));
  return 0;
}

void DefineGrammar(CLI::App& app, Command& chosen, const std::vector<std::string>& command) {
  app.name("picket")->description("Run a command in a sandbox, then review what it changed.");
  app.set_version_flag("--version", "picket " PICKET_VERSION, "Print the version and exit");
  app.require_subcommand(0, 1);
  AddSandboxCommands(app, chosen, command);
  AddList(app, chosen);
  AddDiff(app, chosen);
  AddApply(app, chosen);
  AddLog(app, chosen);
  AddApprovals(app, chosen);
  AddAnswer(app, chosen, /*approve=*/true);
  AddAnswer(app, chosen, /*approve=*/false);
  AddPolicy(app, chosen);
  AddRemove(app, chosen);
  AddDoctor(app, chosen);
  AddInstall(app, chosen);
  app.footer(kFooter);  // Last, or the commands would inherit it.
}

absl::StatusOr<Command> ParseCommandLine(std::vector<std::string> arguments) {
  CLI::App app;
  Command chosen;
  const std::vector<std::string> guest_command = TakeGuestCommand(arguments);
  DefineGrammar(app, chosen, guest_command);

  std::ranges::reverse(arguments);  // As CLI11 takes them.
  try {
    app.parse(arguments);
  } catch (const CLI::CallForHelp&) {
    return ShowText{app.help()};
  } catch (const CLI::CallForVersion& version) {
    return ShowText{Cat(version.what(), "\n")};
  } catch (const CLI::ExtrasError&) {
    return UsageError(app, DescribeUnexpected(app));
  } catch (const CLI::ParseError& error) {
    return UsageError(app, error.what());
  }
  if (app.get_subcommands().empty()) return UsageError(app, "no command was given");
  if (TakesCommand(app.get_subcommands().front()->get_name()) && guest_command.empty()) {
    return UsageError(app, Cat("no command to run: it goes after --, as in `picket ",
                               app.got_subcommand("run") ? "run" : "exec NAME", " -- make`"));
  }
  return chosen;
}

}  // namespace picket::cli

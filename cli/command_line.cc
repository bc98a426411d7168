#include "cli/command_line.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "base/status.h"
#include "base/strings.h"
#include "cli/option_values.h"
#include "cli/output.h"
#include "sandbox/store.h"

namespace picket::cli {
namespace {

constexpr const char* kFooter = R"(Example:
  picket run --name try -- make test
  picket diff try
  picket apply try

`picket COMMAND --help` lists a command's options.)";

constexpr const char* kRunSummary = "Run a command in a sandbox";
constexpr const char* kRunFooter =
    R"(With no options the command sees the current folder, the host's programs and
libraries, a private /tmp and home, and nothing else.

Exit status: the command's own; 128+N after signal N; 124 timeout;
125 Picket failed; 126 refused or not executable; 127 not found.)";

// CLI11 does not know of run's COMMAND, so its usage line lacks it.
class RunFormatter : public CLI::Formatter {
 public:
  std::string make_usage(const CLI::App* /*app*/, std::string /*name*/) const override {
    return "Usage: picket run [OPTIONS] -- COMMAND [ARG...]\n";
  }
};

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
void AddValue(CLI::App& app, const char* name, const char* value_name, const char* help,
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

absl::StatusOr<std::string> AnyText(const std::string& text) { return text; }

absl::StatusOr<std::string> ParseName(const std::string& text) {
  TRY_STATUS(sandbox::ValidateName(text));
  return text;
}

// Adds a repeatable option, each of whose values `parse` turns into an item of `list`.
template <typename T>
void AddEach(CLI::App& app, const char* name, const char* value_name, const char* help,
             std::vector<T>& list, absl::StatusOr<T> (*parse)(const std::string&)) {
  AddValue(app, name, value_name, help, [&list, parse](const std::string& text) -> absl::Status {
    list.push_back(TRY_STATUS(parse(text)));
    return absl::OkStatus();
  });
}

void AddShares(CLI::App& app, const char* name, const char* help,
               std::vector<sandbox::Share>& shares) {
  AddEach(app, name, "HOST[:GUEST]", help, shares, ParseShare);
}

void AddFileOptions(CLI::App& app, RunOptions& options) {
  sandbox::Config& config = options.config;
  app.option_defaults()->group("Files");
  AddChoice(app, "--mode", "MODE",
            "review (default): keep changes aside until `picket apply`\n"
            "workspace-write: write to the workspace, except protected paths\n"
            "read-only: the workspace cannot be written\n"
            "ephemeral: as review, but the changes are discarded at the end",
            options.mode,
            {{"review", sandbox::Mode::kReview},
             {"workspace-write", sandbox::Mode::kWorkspaceWrite},
             {"read-only", sandbox::Mode::kReadOnly},
             {"ephemeral", sandbox::Mode::kEphemeral}});
  AddParsed(app, "--name", "NAME", "Keep the sandbox under this name, or continue it", config.name,
            ParseName);
  AddParsed(app, "--workspace", "DIR[:GUEST]", "The folder to work in (default: the current one)",
            config.workspace, ParseShare);
  AddShares(app, "--ro", "Also show this file or folder, read-only; repeatable", config.read_only);
  AddShares(app, "--rw", "The same, with writes going straight to the host", config.writable);
  AddParsed(app, "--rootfs", "DIR", "Use this folder as /, in place of the host's programs",
            config.rootfs, AnyText);
}

void AddNetworkOptions(CLI::App& app, RunOptions& options) {
  app.option_defaults()->group("Network and policy");
  sandbox::NetworkConfig& network = options.config.network;
  AddParsed(app, "--policy", "FILE", "A policy in YAML or JSON, to which the options add",
            options.policy_file, AnyText);
  AddParsed(app, "--bundle", "DIR", "Write a review bundle into this new folder", options.bundle,
            AnyText);
  AddParsed(app, "--task", "TEXT|@FILE", "What the command was asked to do, for the log and bundle",
            options.task, AnyText);
  AddEach(app, "--allow-host", "NAME[:PORT]",
          "Let it reach a name, *.name, address or CIDR; repeatable", network.allowed_hosts,
          ParseAllowedHost);
  AddEach(app, "--allow-registry", "npm|pip|apt|cargo|go",
          "Let it reach the registries that you use with this tool; repeatable", network.registries,
          ParseRegistry);
  AddEach(app, "--publish", "[HOSTPORT:]PORT",
          "Offer its TCP port on the host's loopback; repeatable", network.published,
          ParsePublishedPort);
  AddEach(app, "--dns", "ADDRESS[:PORT]",
          "Look up allowed names here, not at the host's name servers", network.name_servers,
          ParseNameServer);
}

void AddProcessOptions(CLI::App& app, RunOptions& options) {
  app.option_defaults()->group("Process");
  AddValue(app, "--env", "NAME[=VALUE]", "Set a variable, or pass on the host's; repeatable",
           [&guest = options.config.environment](const std::string& text) {
             return AddVariable(text, sandbox::CurrentEnvironment(), guest);
           });
  AddParsed(app, "--user", "UID[:GID]", "Who the command is inside (default: you)",
            options.config.user, ParseUser);
}

void AddLimitOptions(CLI::App& app, policy::Limits& limits) {
  app.option_defaults()->group("Limits");
  AddParsed(app, "--timeout", "DURATION", "End the sandbox after this long, such as 30s or 5m",
            limits.timeout, policy::ParseDuration);
  AddParsed(app, "--memory", "SIZE", "The most memory that it may use, such as 512M or 1.5G",
            limits.memory, policy::ParseMemory);
  AddParsed(app, "--cpus", "NUMBER", "How many CPUs' worth of time it may use, such as 2 or 0.5",
            limits.cpus, policy::ParseCpus);
  AddParsed(app, "--pids", "NUMBER", "The most processes and threads that it may have at once",
            limits.pids, policy::ParsePids);
  AddParsed(app, "--disk", "SIZE", "The most that its own files may take, such as 1G", limits.disk,
            policy::ParseDisk);
  AddParsed(app, "--max-output", "SIZE", "End it once it has printed more, such as 10M",
            limits.max_output, policy::ParseSize);
}

void AddCallOptions(CLI::App& app, RunOptions& options) {
  app.option_defaults()->group("System calls");
  AddChoice(app, "--platform", "notify|ptrace", "How calls are caught (default: notify)",
            options.config.platform,
            {{"notify", sandbox::Platform::kNotify}, {"ptrace", sandbox::Platform::kPtrace}});
  AddChoice(app, "--trap", "names|all", "Catch the calls that name something (default), or all",
            options.config.trap_all, {{"names", false}, {"all", true}});
  app.add_flag("--no-fast-lane", options.config.no_fast_lane,
               "Answer no call inside the guest: ask the sentry each time");
  AddParsed(app, "--trace", "FILE", "Write each caught call to FILE, or with - to standard error",
            options.trace, AnyText);
  app.add_flag("--stats", options.config.stats, "Print counts and times by call at the end");
}

void AddRun(CLI::App& parent, Command& chosen, const std::vector<std::string>& command) {
  auto [app, options] = Add<RunOptions>(parent, chosen, "run", kRunSummary);
  app.formatter(std::make_shared<RunFormatter>())->footer(kRunFooter);
  options.config.command = command;
  AddFileOptions(app, options);
  AddNetworkOptions(app, options);
  AddProcessOptions(app, options);
  AddLimitOptions(app, options.limits);
  AddCallOptions(app, options);
}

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
}

void AddInstall(CLI::App& parent, Command& chosen) {
  auto [app, options] =
      Add<InstallOptions>(parent, chosen, "install", "Add Picket to a container engine's runtimes");
  app.add_option("ENGINE", options.engine, "docker, containerd or podman")
      ->required()
      ->type_name("");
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
  app.add_option("FILE,--policy", options.file, "The policy (default: none)")->type_name("");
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

// What follows `run ... --` never goes through CLI11, which gives some arguments a meaning.
std::vector<std::string> TakeGuestCommand(std::vector<std::string>& arguments) {
  const auto dashes = std::ranges::find(arguments, "--");
  if (dashes == arguments.end() || arguments.front() != "run") return {};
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
             app.got_subcommand("run") ? " (the command goes after --)" : "");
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

absl::StatusOr<Command> ParseCommandLine(std::vector<std::string> arguments) {
  CLI::App app("Run a command in a sandbox, then review what it changed.", "picket");
  app.set_version_flag("--version", "picket " PICKET_VERSION, "Print the version and exit");
  app.require_subcommand(0, 1);

  Command chosen;
  const std::vector<std::string> guest_command = TakeGuestCommand(arguments);
  AddRun(app, chosen, guest_command);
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
  if (app.got_subcommand("run") && guest_command.empty()) {
    return UsageError(app, "no command to run: it goes after --, as in `picket run -- make`");
  }
  return chosen;
}

}  // namespace picket::cli

#include "absl/strings/numbers.h"
#include "cli/grammar/options.h"
#include "cli/option_values.h"
#include "sandbox/store.h"

namespace picket::cli {
namespace {

constexpr const char* kRunSummary = "Run a command in a sandbox";
constexpr const char* kRunFooter =
    R"(With no options the command sees the current folder, the host's programs and
libraries, a private /tmp and home, and nothing else.

Exit status: the command's own; 128+N after signal N; 124 timeout;
125 Picket failed; 126 refused or not executable; 127 not found.)";

// CLI11 does not know of the COMMAND, so its usage line lacks it.
class UsageFormatter : public CLI::Formatter {
 public:
  explicit UsageFormatter(std::string usage) : usage_(std::move(usage)) {}

  std::string make_usage(const CLI::App* /*app*/, std::string /*name*/) const override {
    return Cat("Usage: picket ", usage_, " [OPTIONS] -- COMMAND [ARG...]\n");
  }

 private:
  std::string usage_;
};

absl::StatusOr<std::string> ParseName(const std::string& text) {
  TRY_STATUS(sandbox::ValidateName(text));
  return text;
}

absl::StatusOr<uint32_t> ParseHostId(const std::string& text) {
  if (uint32_t id = 0; absl::SimpleAtoi(text, &id) && id > 0 && id < INT32_MAX) return id;
  return absl::InvalidArgumentError(Cat("expected a user's number other than 0, not '", text, "'"));
}

void AddSandboxName(CLI::App& app, std::string& name) {
  app.add_option("NAME", name, "The sandbox")->required()->type_name("");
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
            options.workspace, ParseShare);
  AddShares(app, "--ro", "Also show this file or folder, read-only; repeatable", config.read_only);
  AddShares(app, "--rw", "The same, with writes going straight to the host", config.writable);
  AddParsed(app, "--rootfs", "DIR", "Use this folder as /, in place of the host's programs",
            config.rootfs, AnyText);
  AddParsed(app, "--image", "FILE", "The same, with an OCI or `docker save` archive", options.image,
            AnyText);
  AddParsed(app, "--from", "SNAPSHOT", "Start with a snapshot's files and workspace", options.from,
            AnyText);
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
  AddEach(app, "--deny-host", "NAME[:PORT]",
          "Keep it from one, whatever else allows it; repeatable", network.denied_hosts,
          ParseAllowedHost);
  app.add_flag("--no-network", network.closed, "Let it reach nothing, whatever else allows it");
  AddEach(app, "--allow-registry", "npm|pip|apt|cargo|go",
          "Let it reach the registries that you use with this tool; repeatable", network.registries,
          ParseRegistry);
  AddEach(app, "--publish", "[HOSTPORT:]PORT",
          "Offer its TCP port on the host's loopback; repeatable", network.published,
          ParsePublishedPort);
  AddEach(app, "--dns", "ADDRESS[:PORT]",
          "Look up allowed names here, not at the host's name servers", network.name_servers,
          ParseNameServer);
  AddParsed(app, "--uplink", "socket|packet[:INTERFACE]",
            "Leave by the host's sockets (default), or by Picket's own TCP/IP", network.uplink,
            sandbox::UplinkChoice::Parse);
}

void AddProcessOptions(CLI::App& app, sandbox::Environment& guest,
                       std::optional<sandbox::UserIds>& user, const char* user_help) {
  AddValue(app, "--env", "NAME[=VALUE]", "Set a variable, or pass on the host's; repeatable",
           [&guest](const std::string& text) {
             return AddVariable(text, sandbox::CurrentEnvironment(), guest);
           });
  AddParsed(app, "--user", "UID[:GID]", user_help, user, ParseUser);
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
  AddChoice(app, "--containment", "namespaces|landlock",
            "landlock: a weaker second wall, for hosts without user namespaces",
            options.config.containment,
            {{"namespaces", sandbox::Containment::kNamespaces},
             {"landlock", sandbox::Containment::kLandlock}});
  AddChoice(app, "--profile", "standard|strict",
            "strict: leave it less of the host kernel (default: as its last run, or standard)",
            options.config.profile,
            {{"standard", sandbox::Profile::kStandard}, {"strict", sandbox::Profile::kStrict}});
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

void AddRunOptions(CLI::App& app, RunOptions& options) {
  sandbox::Config& config = options.config;
  AddFileOptions(app, options);
  AddNetworkOptions(app, options);
  app.option_defaults()->group("Process");
  AddProcessOptions(app, config.environment, config.user,
                    "Who the command is inside (default: you)");
  app.add_flag("--anonymous", config.anonymous,
               "Show it nothing of your account, and an empty /home/user as workspace");
  AddParsed(app, "--host-id", "UID", "For root: the host's user and group that it runs as",
            config.host_id, ParseHostId);
  AddLimitOptions(app, options.limits);
  app.add_flag("--reserve-disk", config.reserve_disk,
               "For root: take all of --disk from the host at once");
  AddCallOptions(app, options);
}

void AddRun(CLI::App& parent, Command& chosen, const std::vector<std::string>& command) {
  auto [app, options] = Add<RunOptions>(parent, chosen, "run", kRunSummary);
  app.formatter(std::make_shared<UsageFormatter>("run"))->footer(kRunFooter);
  options.config.command = command;
  AddRunOptions(app, options);
}

template <typename Options>
void AddStaying(CLI::App& parent, Command& chosen, const char* name, const char* summary) {
  auto [app, options] = Add<Options>(parent, chosen, name, summary);
  app.footer("--timeout is for the whole sandbox, and --max-output for each of its commands.");
  AddRunOptions(app, options.run);
}

void AddExec(CLI::App& parent, Command& chosen, const std::vector<std::string>& command) {
  auto [app, options] =
      Add<ExecOptions>(parent, chosen, "exec", "Run a command in a sandbox that is up");
  app.formatter(std::make_shared<UsageFormatter>("exec NAME"));
  options.command = command;
  AddSandboxName(app, options.name);
  AddProcessOptions(app, options.environment, options.user,
                    "Who the command is inside (default: the sandbox's user)");
  AddParsed(app, "--cwd", "DIR", "Where it starts (default: the workspace)", options.directory,
            AnyText);
  AddParsed(app, "--timeout", "DURATION", "End it and its descendants after this long",
            options.limits.timeout, policy::ParseDuration);
  AddParsed(app, "--max-output", "SIZE", "The same, once it has printed more",
            options.limits.max_output, policy::ParseSize);
  app.add_flag("--tty", options.terminal, "Give it a terminal even if you have none");
  app.add_flag("--detach", options.detach, "Print its pid and leave it running");
}

void AddControl(CLI::App& parent, Command& chosen, ControlOptions::Action action, const char* name,
                const char* summary) {
  auto [app, options] = Add<ControlOptions>(parent, chosen, name, summary);
  options.action = action;
  app.add_option("NAME", options.names, "The sandboxes")->required()->type_name("");
}

void AddCopy(CLI::App& parent, Command& chosen) {
  auto [app, options] =
      Add<CopyOptions>(parent, chosen, "cp", "Copy files into or out of a sandbox");
  app.add_option("FROM", options.from, "PATH, or NAME:PATH")->required()->type_name("");
  app.add_option("TO", options.to, "NAME:PATH, or PATH")->required()->type_name("");
}

void AddShow(CLI::App& parent, Command& chosen) {
  auto [app, options] = Add<ShowOptions>(parent, chosen, "show", "Describe a sandbox");
  AddSandboxName(app, options.name);
  app.add_flag("--json", options.json, "Print JSON");
}

void AddCollect(CLI::App& parent, Command& chosen) {
  auto [app, options] =
      Add<CollectOptions>(parent, chosen, "gc", "Remove what nothing needs any more");
  AddParsed(app, "--older-than", "DURATION",
            "Also stopped sandboxes without changes, unused for this long", options.older_than,
            policy::ParseDuration);
  app.add_flag("--json", options.json, "Print JSON");
}

void AddSnapshot(CLI::App& parent, Command& chosen) {
  auto [app, options] =
      Add<SnapshotOptions>(parent, chosen, "snapshot", "Freeze a sandbox's files, for --from");
  AddSandboxName(app, options.sandbox);
  app.add_option("SNAPSHOT", options.name, "The new snapshot's name")->required()->type_name("");
  AddParsed(app, "--max-size", "SIZE", "Fail if the files are larger", options.max_size,
            policy::ParseSize);
}

void AddSnapshots(CLI::App& parent, Command& chosen) {
  using enum SnapshotsOptions::Action;
  auto [app, options] = Add<SnapshotsOptions>(parent, chosen, "snapshots",
                                              "List, remove, export or import snapshots");
  app.require_subcommand(0, 1)->add_flag("--json", options.json, "Print JSON");
  const auto add = [&app = app, &options = options](SnapshotsOptions::Action action,
                                                    const char* name, const char* summary) {
    CLI::App& one = *app.add_subcommand(name, summary);
    one.callback([&options, action] { options.action = action; });
    const auto add_file = [&] {
      one.add_option("FILE", options.file, "The archive, or - for a standard stream")
          ->required()
          ->type_name("");
    };
    if (action == kImport) add_file();
    one.add_option("SNAPSHOT", options.name, "The snapshot")->required()->type_name("");
    if (action == kExport) add_file();
  };
  add(kRemove, "rm", "Remove one that no sandbox lies over");
  add(kExport, "export", "Write one to a tar file");
  add(kImport, "import", "Make one from an exported snapshot, or an OCI or `docker save` archive");
}

void AddServe(CLI::App& parent, Command& chosen) {
  auto [app, options] =
      Add<ServeOptions>(parent, chosen, "serve", "Host tenants' sandboxes, with E2B's API");
  AddParsed(app, "--listen", "ADDRESS:PORT", "Where to listen (default: 127.0.0.1:8280)",
            options.listen, AnyText);
  AddParsed(app, "--config", "FILE", "Tenants, their policies and quotas, templates and TLS",
            options.config, AnyText);
  AddParsed(app, "--new-key", "TENANT", "Print a new API key, and exit", options.new_key, AnyText);
  AddParsed(app, "--drop-keys", "TENANT", "Revoke all of its keys, and exit", options.drop_keys,
            AnyText);
}

}  // namespace

void AddSandboxCommands(CLI::App& parent, Command& chosen,
                        const std::vector<std::string>& command) {
  using enum ControlOptions::Action;
  AddRun(parent, chosen, command);
  AddStaying<StartOptions>(parent, chosen, "start", "Start a sandbox that stays up");
  AddExec(parent, chosen, command);
  AddCopy(parent, chosen);
  AddControl(parent, chosen, kPause, "pause", "Keep a sandbox's processes from running");
  AddControl(parent, chosen, kResume, "resume", "Let them go on");
  AddControl(parent, chosen, kStop, "stop", "End a sandbox's processes, and keep its files");
  AddControl(parent, chosen, kReset, "reset", "End its processes, and discard its changes");
  AddShow(parent, chosen);
  AddSnapshot(parent, chosen);
  AddSnapshots(parent, chosen);
  AddCollect(parent, chosen);
  AddServe(parent, chosen);
  AddStaying<McpOptions>(parent, chosen, "mcp",
                         "Serve a sandbox to an agent, by MCP on standard streams");
}

}  // namespace picket::cli

#include "runsc-shim/command_line.h"

#include <unistd.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <memory>

#include "base/strings.h"
#include "runsc-shim/resources.h"

namespace picket::oci {
namespace {

constexpr int kMaxPreserved = 200;

// Rootless Podman is user 0, but has a runtime folder of its own.
std::string DefaultRoot() {
  const char* own = getenv("XDG_RUNTIME_DIR");
  const bool may_use_run = geteuid() == 0 && access("/run", W_OK) == 0;
  return own != nullptr && !may_use_run ? Cat(own, "/picket-oci") : "/run/picket-oci";
}

class Parser {
 public:
  explicit Parser(CommandLine& line) : line_(line) {
    app_.require_subcommand(1);
    // Engines take a runtime's version from its first line.
    app_.set_version_flag("-v,--version", "picket-oci version " PICKET_VERSION "\nspec: 1.2.0");
    AddGlobalFlags();
    AddCreate(Add("create", "Make a container from a bundle", CreateCommand{.attachment = {true}}));
    AddRun();
    AddExec();
    AddChanges();
    AddInspections();
  }

  void Parse(std::vector<std::string> arguments) {
    std::ranges::reverse(arguments);  // As CLI11 takes them.
    try {
      app_.parse(arguments);
    } catch (const CLI::CallForVersion& version) {
      line_.command = PrintCommand{Cat(version.what(), "\n")};
    } catch (const CLI::Success&) {
      line_.command = PrintCommand{app_.help()};
    } catch (const CLI::ParseError& error) {
      const std::vector<std::string> unknown = app_.remaining();
      const bool lost = app_.get_subcommands().empty() && !unknown.empty();
      line_.command = absl::InvalidArgumentError(
          Cat(lost ? "there is no command or global flag " + unknown[0] : error.what(),
              "; see `picket-oci --help`"));
    }
  }

 private:
  template <typename Options>
  struct Subcommand {
    CLI::App& app;
    Options& options;
  };

  template <typename Options>
  Subcommand<Options> Add(const char* name, const char* summary, Options initial = {}) {
    auto options = std::make_shared<Options>(std::move(initial));
    CLI::App* app = app_.add_subcommand(name, summary);
    app->callback([options, this] { line_.command = std::move(*options); });
    if constexpr (requires { options->id; }) {
      app->add_option("ID", options->id, "The container")->required();
    }
    return {*app, *options};
  }

  static void AddFormat(CLI::App& app, std::string& format) {
    app.add_option("-f,--format", format)->check(CLI::IsMember({"table", "json"}));
  }

  // One value for each time that it is given, so that it cannot swallow the id.
  template <typename Value>
  static void AddRepeated(CLI::App& app, const char* name, std::vector<Value>& values,
                          const char* help) {
    app.add_option(name, values, help)->allow_extra_args(false);
  }

  // Takes all that follows the id as it is.
  static void AddRest(CLI::App& app, const char* name, std::vector<std::string>& rest) {
    app.positionals_at_end();
    app.add_option(name, rest);
  }

  void AddGlobalFlags() {
    Runtime& runtime = line_.runtime;
    runtime.root = DefaultRoot();
    app_.option_defaults()->take_last();
    app_.add_option("--root", runtime.root, "Where containers' state is kept");
    // These two take effect at once, since a later mistake belongs in that log.
    app_.add_option("--log", line_.log_path, "A file for errors")->trigger_on_parse();
    app_.add_option("--log-format", line_.log_format)
        ->check(CLI::IsMember({"text", "json"}))
        ->trigger_on_parse();
    app_.add_flag("--systemd-cgroup", runtime.systemd_cgroup, "Have systemd make the cgroup");
    app_.add_option_function<std::string>(
            "--platform",
            [&runtime](const std::string& name) { runtime.ptrace_platform = name == "ptrace"; },
            "How calls are caught")
        ->check(CLI::IsMember({"notify", "ptrace"}));
    app_.add_flag("--no-fast-lane", runtime.no_fast_lane, "Answer no call inside the guest");
    app_.add_option_function<std::string>(
        "--uplink",
        [&runtime](const std::string& text) {
          const auto choice = sandbox::UplinkChoice::Parse(text);
          if (!choice.ok()) throw CLI::ValidationError("--uplink", Cat(choice.status().message()));
          runtime.uplink = *choice;
        },
        "socket or packet[:INTERFACE] (default: packet, where a container has an interface to "
        "itself)");
    app_.add_option("--policy", runtime.policy.name, "The policy of every container");
    app_.add_option("--policy-dir", runtime.policy.directory, "Where policies are");
    app_.add_option("--audit-dir", runtime.audit_directory, "Where audit logs go");
    app_.add_flag("--debug")->description("No effect");
    app_.add_option("--rootless")
        ->description("No effect: cgroups that cannot be written are always left out");
    app_.add_option("--criu")->description("No effect");
    app_.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::Throw);
  }

  static void AddAttachment(CLI::App& app, Attachment& attachment) {
    app.add_option("--console-socket", attachment.console_socket, "Receives the terminal's master");
    app.add_option("--pid-file", attachment.pid_file, "Receives the pid to wait for");
    app.add_option("--preserve-fds", attachment.preserved_descriptors, "Pass N more descriptors")
        ->check(CLI::Range(0, kMaxPreserved));
  }

  static void AddCreate(const Subcommand<CreateCommand>& create) {
    create.app.add_option("-b,--bundle", create.options.bundle, "The bundle's folder");
    AddAttachment(create.app, create.options.attachment);
    create.app.add_flag("--no-new-keyring")->description("No effect: the guest has no key ring");
    create.app.add_flag("--no-pivot")
        ->description("No effect: the host's root must not be an initramfs");
  }

  void AddRun() {
    const auto run = Add("run", "Create and start a container", CreateCommand{.start = true});
    AddCreate(run);
    run.app.add_flag("-d,--detach", run.options.attachment.detach, "Do not wait for it");
    run.app.add_flag("--keep", run.options.keep, "Do not delete it afterwards");
    run.app.add_flag("--no-subreaper")->description("No effect");
  }

  void AddExec() {
    const auto [app, exec] = Add<ExecCommand>("exec", "Start another process in a container");
    AddRest(app, "COMMAND", exec.arguments);
    AddAttachment(app, exec.attachment);
    app.add_flag("-d,--detach", exec.attachment.detach, "Do not wait for it");
    app.add_option("-p,--process", exec.process_file, "A file with OCI's `process`");
    app.add_flag("-t,--tty", exec.terminal, "Give it a terminal");
    app.add_option("--cwd", exec.directory, "Its working directory");
    app.add_option("-u,--user", exec.user, "UID[:GID]");
    AddRepeated(app, "-e,--env", exec.environment, "NAME=VALUE");
    AddRepeated(app, "-g,--additional-gids", exec.groups, "A further group");
    AddRepeated(app, "-c,--cap", exec.capabilities, "A further capability");
    app.add_flag("--no-new-privs", exec.no_new_privileges, "Set no_new_privs");
    app.add_flag("--ignore-paused", exec.ignore_paused, "In a paused container, wait for `resume`");
  }

  void AddChanges() {
    Add<StartCommand>("start", "Run a created container's command");
    Add("pause", "Freeze a container", FreezeCommand{.frozen = true});
    Add<FreezeCommand>("resume", "Thaw a container");

    const auto kill = Add<KillCommand>("kill", "Signal a container's first process");
    kill.app.add_option("SIGNAL", kill.options.signal, "A name or a number; TERM by default");
    kill.app.add_flag("-a,--all", kill.options.all, "Signal all its processes");

    const auto remove = Add<DeleteCommand>("delete", "Remove a stopped container");
    remove.app.add_flag("-f,--force", remove.options.force, "Kill it first");

    const auto update = Add<UpdateCommand>("update", "Change a container's limits");
    update.app.add_option("-r,--resources", update.options.resources_file,
                          "A file with OCI's `linux.resources`, or - for standard input");
    for (const auto& [flag, help] : ResourceFlags()) {
      update.app.add_option("--" + flag, update.options.flags[flag], help);
    }
  }

  void AddInspections() {
    Add<StateCommand>("state", "Print a container's state");

    const auto list = Add<ListCommand>("list", "List containers");
    AddFormat(list.app, list.options.format);
    list.app.add_flag("-q,--quiet", list.options.quiet, "Only their ids");

    const auto ps = Add<PsCommand>("ps", "List a container's processes, by the host's numbers");
    AddRest(ps.app, "PS_OPTIONS", ps.options.ps_arguments);
    AddFormat(ps.app, ps.options.format);

    const auto events = Add<EventsCommand>("events", "Print statistics and out-of-memory kills");
    events.app.add_option("--interval", events.options.interval, "How often");
    events.app.add_flag("--stats", events.options.once, "Print the statistics once");

    const auto spec = Add<SpecCommand>("spec", "Write an example config.json");
    spec.app.add_option("-b,--bundle", spec.options.bundle, "The bundle's folder");
    spec.app.add_flag("--rootless", spec.options.rootless, "For a caller without cgroups");

    app_.add_subcommand("features", "Print what this runtime supports")->callback([this] {
      line_.command = PrintCommand{Features()};
    });
  }

  CommandLine& line_;
  CLI::App app_{"An OCI runtime that runs containers in Picket's sandbox.", "picket-oci"};
};

}  // namespace

CommandLine ParseCommandLine(std::vector<std::string> arguments) {
  CommandLine line;
  Parser(line).Parse(std::move(arguments));
  return line;
}

}  // namespace picket::oci

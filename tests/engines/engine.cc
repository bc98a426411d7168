#include "tests/engines/engine.h"

#include <unistd.h>

#include <cstdlib>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>
#include <stdexcept>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/strings.h"

namespace picket::test {
namespace {

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

void Append(Words& words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
}

// Its output. Throws if it fails.
std::string OutputOf(const Command& command) {
  const Outcome outcome = Execute(command);
  if (outcome.exit_code == 0) return outcome.output;
  throw std::runtime_error(Cat(absl::StrJoin(command.argv, " "), ": ", outcome.errors));
}

std::string NewName() {
  static int count = 0;
  return Cat("test-", getpid(), "-", ++count);
}

std::string UserAndGroup(uid_t user) { return Cat(user, ":", user); }

// Docker and Podman take the same.
Words DockerArguments(const std::string& name, const ContainerSpec& spec) {
  Words words = {"run", "--runtime", "picket", "--pull", "never", "--interactive", "--name", name};
  for (const Volume& volume : spec.volumes) {
    Append(words, {"--volume", Cat(volume.host, ":", volume.guest, volume.read_only ? ":ro" : "")});
  }
  for (const std::string& variable : spec.environment) Append(words, {"--env", variable});
  if (spec.terminal) Append(words, {"--tty"});
  if (spec.read_only) Append(words, {"--read-only"});
  if (spec.user) Append(words, {"--user", UserAndGroup(*spec.user)});
  if (spec.memory != 0) {
    Append(words, {"--memory", Cat(spec.memory), "--memory-swap", Cat(spec.memory)});
  }
  if (spec.pids != 0) Append(words, {"--pids-limit", Cat(spec.pids)});
  Append(words, spec.options);
  Append(words, {spec.image});
  Append(words, spec.argv);
  return words;
}

Words CtrRuntime(Engine engine) {
  if (engine == Engine::kCtr) return {"--runc-binary", Variable("PICKET_RUNTIME")};
  return {"--runtime", RuntimeIsRunc() ? "io.containerd.runc.v2" : "io.containerd.picket.v1"};
}

// What `ctr run` and `ctr containers create` take alike.
Words CtrDescription(const std::string& name, const ContainerSpec& spec) {
  Words words = {"--allow-new-privs"};  // As the other engines do.
  for (const Volume& volume : spec.volumes) {
    Append(words, {"--mount", Cat("type=bind,src=", volume.host, ",dst=", volume.guest,
                                  ",options=rbind:", volume.read_only ? "ro" : "rw")});
  }
  for (const std::string& variable : spec.environment) Append(words, {"--env", variable});
  if (spec.terminal) Append(words, {"--tty"});
  if (spec.read_only) Append(words, {"--read-only"});
  Append(words, spec.options);
  Append(words, {spec.image, name});
  Append(words, spec.argv);
  return words;
}

// The config.json that ctr would make, with what it has no options for.
std::string CtrConfig(const std::string& name, const ContainerSpec& spec, const std::string& root) {
  Words create = {"containers", "create"};
  Append(create, CtrDescription(name, spec));
  OutputOf(Client(Engine::kCtr, create));
  auto config =
      nlohmann::json::parse(OutputOf(Client(Engine::kCtr, {"containers", "info", "--spec", name})));
  OutputOf(Client(Engine::kCtr, {"containers", "delete", name}));

  config["root"]["path"] = root;
  if (spec.user) config["process"]["user"] = {{"uid", *spec.user}, {"gid", *spec.user}};
  auto& resources = config["linux"]["resources"];
  if (spec.memory != 0) resources["memory"] = {{"limit", spec.memory}, {"swap", spec.memory}};
  if (spec.pids != 0) resources["pids"]["limit"] = spec.pids;
  return config.dump();
}

// From "3 32.5MiB / 1GiB". The units are only roughly told apart.
Usage ParseStats(const std::string& line) {
  int pids = 0;
  double memory = 0;
  char unit = 'B';
  std::istringstream(line) >> pids >> memory >> unit;
  for (size_t power = std::string_view("BKMG").find(absl::ascii_toupper(unit)); power > 0;
       --power) {
    if (power == std::string_view::npos) throw std::runtime_error("strange statistics: " + line);
    memory *= 1024;
  }
  return {.memory = static_cast<int64_t>(memory), .pids = pids};
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, Engine engine) {
  constexpr std::array kNames = {"docker", "ctr", "shim", "podman"};
  return stream << kNames.at(static_cast<size_t>(engine));
}

std::vector<Engine> AllEngines() {
  return {Engine::kDocker, Engine::kCtr, Engine::kShim, Engine::kPodman};
}

std::vector<Engine> FullEngines() { return {Engine::kDocker, Engine::kPodman}; }

bool IsContainerd(Engine engine) { return engine == Engine::kCtr || engine == Engine::kShim; }

bool RuntimeIsRunc() { return Variable("PICKET_TEST_RUNTIME") == "runc"; }

Command Client(Engine engine, const Words& arguments) {
  Command command = {
      .argv = {IsContainerd(engine) ? "ctr" : testing::PrintToString(engine)},
      .environment = {{"DOCKER_CONFIG", Variable("DOCKER_CONFIG")}, {"HOME", Variable("TMPDIR")}},
      .directory = Variable("TMPDIR"),  // Podman leaves a file here when memory runs out.
      .deadline = std::chrono::seconds(90)};
  Append(command.argv, arguments);
  return command;
}

std::string LoadImage(const std::string& name, const std::string& root) {
  static std::set<std::string> loaded;
  if (!loaded.contains(name)) {
    Command command = Client(Engine::kDocker, {});
    command.argv = {"load-image", name, root};
    command.deadline = std::chrono::seconds(300);
    OutputOf(command);
    loaded.insert(name);
  }
  return name;
}

std::string DebianImage() { return LoadImage("localhost/debian:1", "/run/engine/debian.tar"); }

Container::Container(Engine engine, const ContainerSpec& spec) : engine_(engine), name_(NewName()) {
  Command command =
      Client(engine, IsContainerd(engine) ? CtrArguments(spec) : DockerArguments(name_, spec));
  command.terminal = spec.terminal;
  client_ = std::make_unique<Process>(command);
}

Container::~Container() {
  client_.reset();
  if (!IsContainerd(engine_)) {
    Words remove = {"rm", "--force", "--volumes", name_};
    if (engine_ == Engine::kPodman) remove.insert(remove.begin() + 1, "--time=0");
    EXPECT_THAT(Execute(Client(engine_, remove)), Succeeds());
    return;
  }
  Execute(Client(engine_, {"tasks", "delete", "--force", name_}));  // Gone, if it ran to its end.
  EXPECT_THAT(Execute(Client(engine_, {"containers", "delete", name_})), Succeeds());
  if (!mounted_root_) return;
  EXPECT_THAT(Execute(Client(engine_, {"images", "unmount", "--rm", *mounted_root_})), Succeeds());
}

Words Container::CtrArguments(const ContainerSpec& spec) {
  Words words = {"run"};
  Append(words, CtrRuntime(engine_));
  if (!spec.user && spec.memory == 0 && spec.pids == 0) {
    Append(words, CtrDescription(name_, spec));
    return words;
  }
  // Given a config.json, ctr leaves the root to its caller.
  mounted_root_ = files_.MakeDirectory("root");
  OutputOf(Client(engine_, {"images", "mount", "--rw", spec.image, *mounted_root_}));
  if (spec.terminal) Append(words, {"--tty"});
  Append(words,
         {"--config", files_.Write("config.json", CtrConfig(name_, spec, *mounted_root_)), name_});
  return words;
}

Command Container::Exec(const ExecSpec& spec) const {
  const bool ctr = IsContainerd(engine_);
  Words words = ctr ? Words{"tasks", "exec", "--exec-id", NewName()} : Words{"exec", "-i"};
  if (spec.terminal) Append(words, {"--tty"});
  if (spec.user) Append(words, {"--user", UserAndGroup(*spec.user)});
  if (!spec.directory.empty()) Append(words, {ctr ? "--cwd" : "--workdir", spec.directory});
  Append(words, {name_});
  Append(words, spec.argv);
  Command command = Client(engine_, words);
  command.terminal = spec.terminal;
  return command;
}

Outcome Container::Act(const std::string& verb) const {
  return Execute(
      Client(engine_, IsContainerd(engine_) ? Words{"tasks", verb, name_} : Words{verb, name_}));
}

Outcome Container::Stop() const {
  if (IsContainerd(engine_)) return Kill("TERM");
  return Execute(Client(engine_, {"stop", "--time", "100", name_}));
}

Outcome Container::Kill(const std::string& signal) const {
  Words words = {"kill", "--signal", "SIG" + signal, name_};
  if (IsContainerd(engine_)) words.insert(words.begin(), "tasks");
  return Execute(Client(engine_, words));
}

Outcome Container::Pause() const { return Act("pause"); }

Outcome Container::Resume() const { return Act(IsContainerd(engine_) ? "resume" : "unpause"); }

std::string Container::State() const {
  std::string state;
  if (!IsContainerd(engine_)) {
    std::istringstream(OutputOf(Client(engine_, {"inspect", "-f", "{{.State.Status}}", name_}))) >>
        state;
    return state;
  }
  std::istringstream table(OutputOf(Client(engine_, {"tasks", "list"})));
  for (std::string task, pid; table >> task >> pid >> state;) {
    if (task == name_) return absl::AsciiStrToLower(state);
  }
  return "exited";
}

Usage Container::Stats() const {
  if (!IsContainerd(engine_)) {
    return ParseStats(OutputOf(
        Client(engine_, {"stats", "--no-stream", "--format", "{{.PIDs}} {{.MemUsage}}", name_})));
  }
  const auto metrics = nlohmann::json::parse(
      OutputOf(Client(engine_, {"tasks", "metrics", "--format", "json", name_})));
  const auto& usage = metrics.at("memory").at("usage");  // Under cgroup v1 it has parts.
  return {.memory = (usage.is_object() ? usage.at("usage") : usage).get<int64_t>(),
          .pids = metrics.at("pids").at("current").get<int>()};
}

void EngineTest::SetUp() {
  const std::string needed =
      IsContainerd(engine()) ? "containerd" : testing::PrintToString(engine());
  if (Variable("PICKET_ENGINE") != needed) {
    GTEST_SKIP() << "runs inside tests/engines/bin/with-engine " << needed;
  }
}

Outcome EngineTest::Contain(const ContainerSpec& spec) {
  return Container(engine(), spec).client().Finish();
}

Outcome EngineTest::Ask(const Words& arguments) { return Execute(Client(engine(), arguments)); }

testing::Matcher<Outcome> ExitsWith(int code) {
  return testing::Field("exit_code", &Outcome::exit_code, code);
}

Words Idle() { return Shell("trap 'exit 0' TERM; sleep 1000 & echo ready; wait"); }

}  // namespace picket::test

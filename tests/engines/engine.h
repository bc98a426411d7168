// Real container engines, for tests that are written once and run on each:
//
//   using GreetingTest = EngineTest;
//   PICKET_INSTANTIATE(GreetingTest, AllEngines());
//
//   TEST_P(GreetingTest, Greets) { EXPECT_THAT(Contain({Shell("echo hello")}), Prints("hello\n"));
//   }
//
// ctest runs all the tests of one engine in one process, inside bin/with-engine. So they may run
// `docker`, `ctr` or `podman`, use any port, and change /etc, but must leave the engine running.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "tests/support/testbed.h"

namespace picket::test {

enum class Engine {
  kDocker,
  kCtr,   // containerd's own shim, with picket-oci in the place of runc.
  kShim,  // containerd with Picket's shim.
  kPodman,
};

// Such as "docker", which ends the names of that engine's tests.
std::ostream& operator<<(std::ostream& stream, Engine engine);

std::vector<Engine> AllEngines();
// Docker and Podman, which give containers networks and much else that ctr does not.
std::vector<Engine> FullEngines();

// Whether PICKET_TEST_RUNTIME=runc has put runc in Picket's place.
bool RuntimeIsRunc();

// ENGINE ARGUMENTS, such as `docker ps`.
Command Client(Engine engine, const Words& arguments);

// Has the users root, user (1000, also in the group staff, 50) and nobody.
inline constexpr std::string_view kBusyBox = "localhost/test:1";
// Gives the engine an image of a folder or tar file, unless it has one of that name. Returns
// `name`.
std::string LoadImage(const std::string& name, const std::string& root);
// Has PostgreSQL, nginx and Redis.
std::string DebianImage();

struct Volume {
  std::string host;
  std::string guest;
  bool read_only = false;
};

struct ContainerSpec {
  Words argv;
  std::string image{kBusyBox};
  std::vector<Volume> volumes;
  Words environment;  // NAME=VALUE
  std::optional<WindowSize> terminal;
  bool read_only = false;
  std::optional<uid_t> user;  // Also its group.
  int64_t memory = 0;         // In bytes, with no swap.
  int pids = 0;
  Words options;  // For the engine's own `run`.
};

struct ExecSpec {
  Words argv;
  std::optional<WindowSize> terminal;
  std::optional<uid_t> user;
  std::string directory;
};

struct Usage {
  int64_t memory = 0;
  int pids = 0;
};

// A container, and the client that runs it and is attached to its streams. Destroying it removes
// the container, whatever its state.
class Container {
 public:
  // Returns without waiting for it to start: await some output before doing anything else.
  Container(Engine engine, const ContainerSpec& spec);
  Container(const Container&) = delete;
  Container& operator=(const Container&) = delete;
  ~Container();

  const std::string& name() const { return name_; }
  Process& client() const { return *client_; }

  Command Exec(const ExecSpec& spec) const;
  // The engine's way to ask it to end: SIGTERM.
  Outcome Stop() const;
  Outcome Kill(const std::string& signal) const;
  Outcome Pause() const;
  Outcome Resume() const;
  // Such as "running" or "paused".
  std::string State() const;
  Usage Stats() const;

 private:
  Words CtrArguments(const ContainerSpec& spec);
  Outcome Act(const std::string& verb) const;

  Engine engine_;
  std::string name_;
  Scratch files_;
  std::optional<std::string> mounted_root_;
  std::unique_ptr<Process> client_;
};

// Skips unless its engine is running.
class EngineTest : public testing::TestWithParam<Engine> {
 protected:
  void SetUp() override;
  static Engine engine() { return GetParam(); }

  // Runs a container to its end.
  static Outcome Contain(const ContainerSpec& spec);
  // Runs the engine's client.
  static Outcome Ask(const Words& arguments);
};

bool IsContainerd(Engine engine);

testing::Matcher<Outcome> ExitsWith(int code);

// Prints "ready", and ends with 0 at SIGTERM.
Words Idle();

}  // namespace picket::test

// Waits for a Process to print `text`.
#define PICKET_AWAIT(process, text) ASSERT_TRUE((process).Await(text)) << (process).so_far()

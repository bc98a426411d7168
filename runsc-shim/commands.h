// `picket-oci`'s commands, which are runc's. Each returns the status to exit with.
#pragma once

#include <chrono>
#include <csignal>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "runsc-shim/log.h"
#include "runsc-shim/network.h"

namespace picket::oci {

class Container;

// From the global flags.
struct Runtime {
  std::string root;
  EngineLog log;
  bool systemd_cgroup = false;
  bool ptrace_platform = false;
  bool no_fast_lane = false;
  std::optional<sandbox::UplinkChoice> uplink;
  PolicyChoice policy;
  std::string audit_directory = "/var/log/picket";
};

// What `create`, `run` and `exec` share.
struct Attachment {
  bool detach = false;
  std::string console_socket;
  std::string pid_file;
  int preserved_descriptors = 0;
};

// `create`, and `run`.
struct CreateCommand {
  std::string id;
  std::string bundle = ".";
  Attachment attachment;
  bool start = false;
  bool keep = false;
};

struct ExecCommand {
  std::string id;
  Attachment attachment;
  bool ignore_paused = false;
  std::string process_file;
  // Without that file, these change the bundle's process.
  std::vector<std::string> arguments;
  std::vector<std::string> environment;
  std::vector<std::string> capabilities;
  std::vector<uint32_t> groups;
  std::string directory;
  std::string user;
  bool terminal = false;
  bool no_new_privileges = false;
};

struct StartCommand {
  std::string id;
};

struct KillCommand {
  std::string id;
  std::string signal = "TERM";
  bool all = false;
};

struct DeleteCommand {
  std::string id;
  bool force = false;
};

// `pause`, and `resume`.
struct FreezeCommand {
  std::string id;
  bool frozen = false;
};

struct UpdateCommand {
  std::string id;
  std::string resources_file;
  std::map<std::string, std::string> flags;  // Of ResourceFlags. Empty if not given.
};

struct StateCommand {
  std::string id;
};

struct ListCommand {
  std::string format = "table";
  bool quiet = false;
};

struct PsCommand {
  std::string id;
  std::string format = "table";
  std::vector<std::string> ps_arguments;
};

struct EventsCommand {
  std::string id;
  std::string interval = "5s";
  bool once = false;
};

struct SpecCommand {
  std::string bundle = ".";
  bool rootless = false;
};

// `features`, and the answer to `--help` or `--version`.
struct PrintCommand {
  std::string text;
};

// create.cc and exec.cc.
absl::StatusOr<int> Execute(const Runtime& runtime, const CreateCommand& command);
absl::StatusOr<int> Execute(const Runtime& runtime, const ExecCommand& command);

// lifecycle.cc.
absl::StatusOr<int> Execute(const Runtime& runtime, const StartCommand& command);
absl::StatusOr<int> Execute(const Runtime& runtime, const KillCommand& command);
absl::StatusOr<int> Execute(const Runtime& runtime, const DeleteCommand& command);
absl::StatusOr<int> Execute(const Runtime& runtime, const FreezeCommand& command);
absl::StatusOr<int> Execute(const Runtime& runtime, const UpdateCommand& command);
absl::Status Start(const Runtime& runtime, const Container& container);
// Ends a locked container, and removes all that was made for it.
absl::Status Destroy(const Runtime& runtime, Container& container);
absl::Status WritePidFile(const Attachment& attachment, pid_t pid);

// inspect.cc.
absl::StatusOr<int> Execute(const Runtime& runtime, const StateCommand& command);
absl::StatusOr<int> Execute(const Runtime& runtime, const ListCommand& command);
absl::StatusOr<int> Execute(const Runtime& runtime, const PsCommand& command);
absl::StatusOr<int> Execute(const Runtime& runtime, const EventsCommand& command);
absl::StatusOr<int> Execute(const Runtime& runtime, const SpecCommand& command);
absl::StatusOr<int> Execute(const Runtime& runtime, const PrintCommand& command);

}  // namespace picket::oci

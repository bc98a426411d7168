// An OCI bundle's config.json, checked and turned into what Picket runs.
//
// An error names the field, as in "config.json: linux.intelRdt: ...". Nothing here changes the
// host.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sandbox/cgroup/resources.h"
#include "wire/control.pb.h"

namespace picket::oci {

using StringMap = std::map<std::string, std::string>;

struct Hook {
  std::string path;
  std::vector<std::string> arguments;  // With argv[0]; never empty.
  std::vector<std::string> environment;
  std::optional<int> timeout_seconds;
};

struct Hooks {
  std::vector<Hook> create_runtime;  // Those of `prestart` first.
  std::vector<Hook> create_container;
  std::vector<Hook> start_container;
  std::vector<Hook> poststart;
  std::vector<Hook> poststop;
};

struct Namespace {
  enum class Kind { kCallers, kNew, kByPath };
  Kind kind = Kind::kCallers;
  std::string path;
};

// OCI's `process`. Without `capabilities` there, `process.has_capabilities()` is false.
struct ProcessConfig {
  wire::Process process;
  std::optional<int> oom_score_adjustment;
  // Of the terminal; 0 if not given.
  uint16_t rows = 0;
  uint16_t columns = 0;
  // What was asked for and left out, for the log. A Bundle has those of its first process too.
  std::vector<std::string> warnings;
};

struct Bundle {
  std::string directory;  // Absolute, as is the next.
  std::string rootfs;
  std::string oci_version;
  StringMap annotations;

  // The view, the host name and the seccomp profile. Its `process` is that of `first`.
  wire::Spec spec;
  ProcessConfig first;

  Namespace network;
  Namespace ipc;
  Namespace uts;
  // By dotted name. Each belongs to one of those three namespaces, which is not the caller's.
  // `spec.sysctls()` has the same by path.
  StringMap sysctls;

  Hooks hooks;
  std::string cgroups_path;
  sandbox::Resources resources;

  std::vector<std::string> warnings;
};

absl::StatusOr<Bundle> LoadBundle(const std::string& directory);
// Only its `process`: the rest may name what the host no longer has.
absl::StatusOr<ProcessConfig> LoadFirstProcess(const std::string& directory);

// Makes what the mounts need in the root file system, as runc does: their mount points, and the
// working directory. No symlink in it leads outside.
absl::Status PrepareRoot(const Bundle& bundle);

// The file of `exec --process`. `file_name` is for errors.
absl::StatusOr<ProcessConfig> ReadProcess(std::string_view text, std::string_view file_name);

// The bit of "CAP_CHOWN", and so on.
std::optional<int> CapabilityNumber(std::string_view name);

// What `spec` writes, and what `features` prints.
std::string ExampleConfig(bool rootless);
std::string Features();

}  // namespace picket::oci

#include "cli/install.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>

#include "base/fd.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "cli/install_merge.h"
#include "cli/output.h"
#include "fs/changes/libgit.h"
#include "sandbox/paths.h"

namespace picket::cli {
namespace {

constexpr size_t kMaxConfigSize = 1 << 20;

struct Engine {
  std::string_view name;
  const char* config;
  const char* program;
  absl::StatusOr<Merged> (*merge)(const std::string&, const std::string&);
  const char* next_steps;
};

constexpr auto kEngines = std::to_array<Engine>({
    {"docker", "/etc/docker/daemon.json", "picket-oci", MergeDocker,
     "Have Docker read it: systemctl reload docker\nThen: docker run --runtime picket IMAGE\n"},
    {"containerd", "/etc/containerd/config.toml", "containerd-shim-picket-v1", MergeContainerd,
     "Restart containerd: systemctl restart containerd\n"
     "Then give Kubernetes a RuntimeClass with the handler \"picket\".\n"},
    {"podman", "/etc/containers/containers.conf.d/picket.conf", "picket-oci", MergePodman,
     "Nothing needs a restart: podman --runtime picket run IMAGE\n"},
});

struct ConfigFile {
  std::string path;  // Past any symlink, which so stays one.
  std::string text;
  std::optional<struct stat> attributes;  // If it exists.
};

absl::StatusOr<std::string> ProgramToInstall(const char* name) {
  const std::string self =
      TRY_STATUS(Explain(ReadLinkAt(AT_FDCWD, "/proc/self/exe"), "cannot read /proc/self/exe"));
  std::string path = sandbox::Join(sandbox::Parent(self), name);
  struct stat info {};
  TRY_STATUS(Explain(Succeeded(stat(path.c_str(), &info)), "cannot find " + path));
  if (Printable(path) != path) return absl::InvalidArgumentError(path + " is not plain text");
  if (info.st_uid != 0) LogWarning(path + " is not root's, yet an engine may run it as root");
  return path;
}

Result<ConfigFile> ReadConfig(const std::string& path) {
  struct stat info {};
  if (Succeeded(lstat(path.c_str(), &info)).Is(ENOENT)) return ConfigFile{.path = path};
  ConfigFile file{.path = TRY(sandbox::RealPath(path))};
  TRY(Succeeded(stat(file.path.c_str(), &info)));
  if (!S_ISREG(info.st_mode)) return Errno{S_ISDIR(info.st_mode) ? EISDIR : EINVAL};
  file.text = TRY(ReadFileAt(AT_FDCWD, file.path, kMaxConfigSize));
  file.attributes = info;
  return file;
}

Result<> Fill(int fd, std::string_view text, const ConfigFile& model) {
  TRY(WriteAll(fd, text));
  if (model.attributes) {
    TRY(Succeeded(fchown(fd, model.attributes->st_uid, model.attributes->st_gid)));
  }
  TRY(Succeeded(fchmod(fd, model.attributes ? model.attributes->st_mode & 07777 : 0644)));
  return Succeeded(fsync(fd));
}

// Writes a new file beside `model`, with its mode and owner. Returns its path, which has a number
// after `suffix` if need be.
Result<std::string> WriteBeside(const ConfigFile& model, std::string_view suffix,
                                std::string_view text) {
  for (int number = 1;; ++number) {
    std::string path = Cat(model.path, suffix, number == 1 ? "" : Cat(".", number));
    Result<OwnedFd> made = OpenAt(AT_FDCWD, path, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (made.Is(EEXIST)) continue;
    const OwnedFd file = TRY(std::move(made));
    const Result<> filled = Fill(file.get(), text, model);
    if (filled.ok()) return path;
    unlink(path.c_str());
    return filled.error();
  }
}

Result<> Replace(const ConfigFile& file, std::string_view text) {
  std::error_code ignored;            // The write says what is wrong.
  const mode_t callers = umask(022);  // Rootless engines must be able to look into new folders.
  std::filesystem::create_directories(std::filesystem::path(file.path).parent_path(), ignored);
  umask(callers);
  const std::string temporary = TRY(WriteBeside(file, ".new", text));
  const Result<> renamed = Succeeded(rename(temporary.c_str(), file.path.c_str()));
  if (!renamed.ok()) unlink(temporary.c_str());
  return renamed;
}

// Returns what to tell the user.
absl::StatusOr<std::string> Apply(const ConfigFile& file, std::string_view text) {
  std::string report = Cat("Added the runtime \"picket\" to ", file.path, "\n");
  if (file.attributes) {
    const std::string backup = TRY_STATUS(
        Explain(WriteBeside(file, ".before-picket", file.text), "cannot back up " + file.path));
    report += Cat("The old file is ", backup, "\n");
  }
  TRY_STATUS(Explain(Replace(file, text), "cannot write " + file.path));
  return report;
}

absl::StatusOr<std::string> Install(const Engine& engine, const InstallOptions& options) {
  const std::string path = options.config.empty() ? engine.config : options.config;
  const std::string program = TRY_STATUS(ProgramToInstall(engine.program));
  const ConfigFile file = TRY_STATUS(Explain(ReadConfig(path), "cannot read " + path));
  const absl::StatusOr<Merged> merged = engine.merge(file.text, program);
  if (!merged.ok()) {
    return absl::Status(merged.status().code(),
                        Cat("left ", path, " as it is: ", merged.status().message()));
  }
  for (const std::string& warning : merged->warnings) LogWarning(warning);
  if (engine.merge == MergeContainerd && !file.attributes && path != engine.config) {
    LogWarning(
        "if the main file imports this new one, containerd 1 drops the main file's CRI settings");
  }
  if (merged->text == file.text) return Cat(path, " already has the runtime \"picket\"\n");
  if (!options.dry_run) return TRY_STATUS(Apply(file, merged->text)) + engine.next_steps;
  return Cat("--- ", file.attributes ? file.path : "/dev/null", "\n+++ ", file.path, "\n",
             TRY_STATUS(fs::changes::TextHunks(file.text, merged->text)));
}

}  // namespace

absl::StatusOr<int> Execute(const InstallOptions& options) {
  const auto* engine = std::ranges::find(kEngines, options.engine, &Engine::name);
  if (engine == kEngines.end()) {
    return absl::InvalidArgumentError(
        Cat("expected docker, containerd or podman, not '", options.engine, "'"));
  }
  TRY_STATUS(Print(TRY_STATUS(Install(*engine, options))));
  return 0;
}

}  // namespace picket::cli

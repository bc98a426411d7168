#include "sandbox/toolchains.h"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <set>

#include "absl/strings/str_split.h"
#include "base/within.h"
#include "sandbox/paths.h"

namespace picket::sandbox {
namespace {

// Where a tool keeps credentials beside its programs (~/.cargo, ~/.gem, ~/.deno, ~/.dotnet), only
// the programs are listed.
// clang-format off
constexpr auto kToolchains = std::to_array<std::string_view>({
    // Several languages.
    ".asdf", ".tool-versions", ".local/bin", ".local/lib", ".local/share/mise/installs",
    ".local/share/mise/shims",
    // Python.
    ".pyenv", ".local/pipx/shared", ".local/pipx/venvs", ".local/share/pipx/shared",
    ".local/share/pipx/venvs", ".local/share/pypoetry/venv", ".local/share/uv/python",
    ".local/share/uv/tools", ".conda/envs", ".pixi/bin", ".pixi/envs", "anaconda3", "mambaforge",
    "micromamba", "miniconda3", "miniforge3",
    // JavaScript.
    ".nvm", ".nodenv", ".volta", ".bun/bin", ".bun/install/global", ".deno/bin", ".npm-global",
    ".local/share/fnm", ".local/share/pnpm/global",
    // Rust and Go.
    ".rustup", ".cargo/bin", ".cargo/env", ".goenv", "go/bin",
    // The JVM.
    ".sdkman/candidates", ".jenv", ".jdks",
    // Others.
    ".rbenv", ".rubies", ".ghcup", ".elan", ".juliaup", ".julia/juliaup"});
// clang-format on

constexpr auto kSettings = std::to_array<std::string_view>({".condarc", "etc/npmrc", "pip.conf"});

std::set<std::string> PathDirectories(const Caller& caller) {
  std::set<std::string> directories;
  const std::string path = ValueOf(caller.environment, "PATH");
  for (const absl::string_view piece : absl::StrSplit(path, ':')) {
    const std::string directory(piece);
    if (directory.starts_with('/')) directories.insert(Normalize(directory));
  }
  return directories;
}

std::string_view LastName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

class Toolchains {
 public:
  Toolchains(MountPlan& plan, std::string home, std::string real_home, std::string guest_home)
      : plan_(plan),
        home_(std::move(home)),
        real_home_(std::move(real_home)),
        guest_home_(std::move(guest_home)) {}

  void AddKnown(std::string_view relative) {
    const std::string path = Join(home_, relative);
    if (access(path.c_str(), R_OK) != 0) return;
    const Result<std::string> host = RealPath(path);
    if (host.ok()) Add(path, *host);
  }

  void AddFromPath(std::string directory) {
    if (!IsWithin(directory, home_) || added_.Covering(directory) != nullptr) return;
    // A virtual environment's programs need the rest of it.
    const std::string marker = Join(Parent(directory), "pyvenv.cfg");
    if (access(marker.c_str(), F_OK) == 0) directory = Parent(directory);
    const Result<std::string> host = RealPath(directory);
    if (!host.ok() || access(Join(*host, ".").c_str(), R_OK) != 0) return;
    // A project's folder can be on PATH, where an earlier guest may have left a symlink to ~/.ssh.
    if (LastName(*host) == LastName(directory)) Add(directory, *host);
  }

 private:
  void Add(const std::string& path, const std::string& host) {
    if (IsWithin(real_home_, host) || !IsWithin(path, home_)) return;
    added_.Put(path);
    plan_.Clear(path);
    plan_.PutReadOnly(path, host, MountPlan::Readers::kGuest);
    if (guest_home_ == home_) return;
    const std::string link = guest_home_ + path.substr(home_.size());
    plan_.Clear(link);
    plan_.PutSymlink(link, path);
  }

  MountPlan& plan_;
  MountPlan added_;
  std::string home_;
  std::string real_home_;
  std::string guest_home_;
};

void BlankSettingsIn(MountPlan& plan, const std::string& prefix) {
  const wire::Mount* mount = plan.Covering(prefix);
  if (mount == nullptr || !mount->has_host()) return;
  const std::string host_prefix = mount->host().path() + prefix.substr(mount->guest_path().size());
  for (const std::string_view setting : kSettings) {
    const std::string path = Join(host_prefix, setting);
    if (access(path.c_str(), F_OK) != 0) continue;
    // The file is covered where it really is, since a mount cannot lie beyond a symlink.
    const Result<std::string> real = RealPath(path);
    if (!real.ok() || !IsWithin(*real, mount->host().path())) continue;
    plan.PutFile(mount->guest_path() + real->substr(mount->host().path().size()), "");
  }
}

}  // namespace

void AddToolchains(MountPlan& plan, const Caller& caller, const std::string& guest_home) {
  const std::optional<std::string> home = HomeOf(caller);
  if (!home) return;
  const Result<std::string> real_home = RealPath(*home);
  struct stat info {};
  // With HOME=/tmp, anyone could choose what is shown.
  if (!real_home.ok() || stat(real_home->c_str(), &info) != 0 || (info.st_mode & S_IWOTH) != 0) {
    return;
  }
  Toolchains toolchains(plan, *home, *real_home, guest_home);
  for (const std::string_view relative : kToolchains) toolchains.AddKnown(relative);
  for (const std::string& directory : PathDirectories(caller)) toolchains.AddFromPath(directory);
}

void BlankToolchainSettings(MountPlan& plan, const Caller& caller) {
  std::set<std::string> prefixes = {"/usr", "/usr/local"};
  for (const std::string& directory : PathDirectories(caller)) prefixes.insert(Parent(directory));
  for (const auto& [guest, mount] : plan.mounts()) {
    if (mount.has_host() && !mount.host().public_only()) prefixes.insert(guest);
  }
  for (const std::string& prefix : prefixes) BlankSettingsIn(plan, prefix);
}

}  // namespace picket::sandbox

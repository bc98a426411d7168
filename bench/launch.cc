#include "bench/launch.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/fd.h"
#include "base/status.h"
#include "base/strings.h"

namespace picket::bench {
namespace {

namespace files = std::filesystem;
using Json = nlohmann::json;

absl::Status WriteFile(const std::string& path, std::string_view text) {
  const OwnedFd file =
      TRY_STATUS(Explain(OpenAt(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, 0644), path));
  return Explain(WriteAll(file.get(), text), path).status();
}

void Append(Words& words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
}

// Makes a root file system of links and mount points, and returns the host's folders that are to
// be bound into it.
absl::StatusOr<Words> MakeRoot(const std::string& root, const std::string& workspace) {
  for (const char* folder : {"/dev", "/etc", "/proc", "/sys", "/tmp", workspace.c_str()}) {
    files::create_directories(root + folder);
  }
  TRY_STATUS(WriteFile(root + "/etc/passwd", "root:x:0:0::/tmp:/bin/sh\n"));
  TRY_STATUS(WriteFile(root + "/etc/group", "root:x:0:\n"));
  Words trees;
  for (const char* path :
       {"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache"}) {
    const files::file_status status = files::symlink_status(path);
    if (is_directory(status)) {
      files::create_directory(root + path);
      trees.emplace_back(path);
    } else if (exists(status) && !exists(files::symlink_status(root + path))) {
      files::copy(path, root + path, files::copy_options::copy_symlinks);
    }
  }
  return trees;
}

Json Mount(const char* type, const std::string& source, const std::string& target,
           const Words& options) {
  return {{"type", type}, {"source", source}, {"destination", target}, {"options", options}};
}

constexpr const char* kOurEndOfVeth = "192.0.2.1";

// The pair of the last container may not have gone yet.
Json VethHook() {
  const std::string script = Cat(R"sh(
    pid=$(grep -o '"pid": *[0-9]*' | tr -dc 0-9)
    ip link delete bench 2>/dev/null || true
    ip link add bench up type veth peer eth0 netns "$pid"
    ip address add )sh",
                                 kOurEndOfVeth, R"sh(/24 dev bench
    nsenter --net --target="$pid" sh -ec '
      ip address add 192.0.2.2/24 dev eth0; ip link set eth0 up; ip link set lo up')sh");
  return {{"path", "/bin/sh"},
          {"args", {"sh", "-ec", script}},
          {"env", Words{Cat("PATH=", kJobPath, ":/usr/sbin:/sbin")}}};
}

std::string Configuration(const Peer& peer, const Command& command, const Words& trees) {
  Json mounts = {Mount("proc", "proc", "/proc", {}), Mount("tmpfs", "tmpfs", "/dev", {"nosuid"}),
                 Mount("sysfs", "sysfs", "/sys", {"ro"}), Mount("tmpfs", "tmpfs", "/tmp", {}),
                 Mount("bind", command.folder, command.folder, {"bind", "rw"})};
  for (const std::string& tree : trees) mounts.push_back(Mount("bind", tree, tree, {"bind", "ro"}));
  Json namespaces;
  for (const char* type : {"pid", "network", "ipc", "uts", "mount"}) {
    namespaces.push_back({{"type", type}});
  }
  const Json process = {{"args", command.argv},           {"env", command.environment},
                        {"cwd", command.folder},          {"user", {{"uid", 0}, {"gid", 0}}},
                        {"capabilities", Json::object()}, {"noNewPrivileges", true}};
  Json configuration = {
      {"ociVersion", "1.0.2"},
      {"process", process},
      {"root", {{"path", "root"}, {"readonly", true}}},
      {"mounts", mounts},
      {"linux", {{"namespaces", namespaces}, {"readonlyPaths", Words{"/proc/sys"}}}}};
  if (peer.on_veth) configuration["hooks"]["prestart"].push_back(VethHook());
  return configuration.dump();
}

absl::StatusOr<Command> InContainer(const Peer& peer, Command command, const std::string& home) {
  if (geteuid() != 0) return absl::PermissionDeniedError("it is run only by root");
  const std::string root = home + "/root";
  Words trees = TRY_STATUS(MakeRoot(root, command.folder));
  if (peer.family == Family::kGvisor) {
    // gVisor caches its root, where an image's programs are, but not its mounts. So that it is not
    // at a disadvantage, the host's programs are in the root before it starts.
    for (const std::string& tree : trees) command.binds.push_back({tree, root + tree});
    trees.clear();
  }
  TRY_STATUS(WriteFile(home + "/config.json", Configuration(peer, command, trees)));
  command.argv = {peer.program, "--root", home + "/state"};
  Append(command.argv, peer.options);
  Append(command.argv, {"run", "--bundle", home, Cat("picket-bench-", getpid())});
  command.makes_cgroup = peer.family != Family::kGvisor;
  return command;
}

absl::StatusOr<Words> Bubblewrap(const Peer& peer, const std::string& folder,
                                 const std::string& home) {
  const std::string root = home + "/root";
  const Words trees = TRY_STATUS(MakeRoot(root, folder));
  Words words = {peer.program, "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"};
  Append(words, {"--ro-bind", root, "/", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"});
  for (const std::string& tree : trees) Append(words, {"--ro-bind", tree, tree});
  Append(words, {"--bind", folder, folder, "--chdir", folder, "--"});
  return words;
}

constexpr const char* kHostName = "bench.example.com";

absl::StatusOr<Words> Picket(const Peer& peer, const std::string& home,
                             std::optional<uint16_t> port) {
  Words words = {peer.program, "run"};
  Append(words, peer.options);
  std::string policy(peer.policy);
  if (port) {
    policy += Cat("network: {hosts: {", kHostName, ": 127.0.0.1}}\n");
    Append(words, {"--allow-host", Cat(kHostName, ":", *port)});
  }
  if (!policy.empty()) {
    TRY_STATUS(WriteFile(home + "/policy.yaml", policy));
    Append(words, {"--policy", home + "/policy.yaml"});
  }
  words.emplace_back("--");
  return words;
}

absl::StatusOr<Command> Wrap(const Peer& peer, Command command, const std::string& home,
                             std::optional<uint16_t> port) {
  files::create_directories(home);
  if (port) {
    const char* host = peer.family == Family::kPicket ? kHostName : "127.0.0.1";
    command.argv.insert(command.argv.begin(),
                        {"env", Cat("ANSWERER_HOST=", peer.on_veth ? kOurEndOfVeth : host),
                         Cat("ANSWERER_PORT=", *port)});
  }
  Words words;
  switch (peer.family) {
    case Family::kNative:
      break;
    case Family::kRunc:
    case Family::kGvisor:
    case Family::kPicketOci:
      return InContainer(peer, std::move(command), home);
    case Family::kBubblewrap:
      words = TRY_STATUS(Bubblewrap(peer, command.folder, home));
      break;
    case Family::kPicket:
      words = TRY_STATUS(Picket(peer, home, port));
      Append(command.environment, {Cat("PICKET_STATE_DIR=", home, "/state"), kSecret});
      break;
    case Family::kRuntime:
      words = {peer.program, "--root", home + "/state", "run"};
      command.makes_cgroup = true;
      break;
  }
  command.argv.insert(command.argv.begin(), words.begin(), words.end());
  return command;
}

}  // namespace

absl::StatusOr<Command> Under(const Peer& peer, Command command, const std::string& home,
                              std::optional<uint16_t> port) {
  try {
    return Wrap(peer, std::move(command), home, port);
  } catch (const std::exception& error) {  // Of std::filesystem, or a path that is not UTF-8.
    return absl::InternalError(error.what());
  }
}

bool ReachesTheHost(const Peer& peer) {
  return peer.family == Family::kNative || peer.family == Family::kPicket || peer.on_veth;
}

}  // namespace picket::bench

#include "sandbox/sentry/host_mounts.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "base/status.h"
#include "base/strings.h"
#include "base/within.h"
#include "platform/confinement.h"
#include "platform/loader/protocol.h"
#include "platform/platform.h"
#include "wire/mounts.h"

namespace picket::sandbox {
namespace {

using platform::NewMount;
using platform::Restrict;
using wire::TreePath;

constexpr uint64_t kInert = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;

constexpr uint64_t kDevice = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID;

Result<OwnedFd> Clone(const std::string& path, uint64_t attributes, bool recursive) {
  const unsigned flags = OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | (recursive ? AT_RECURSIVE : 0);
  OwnedFd tree = TRY(Own(open_tree(AT_FDCWD, path.c_str(), flags)));
  TRY(Restrict(tree.get(), attributes));
  return tree;
}

absl::StatusOr<OwnedFd> Grant(const std::string& path, uint64_t attributes) {
  return Explain(Clone(path, attributes, true), "cannot show " + path + " in the sandbox");
}

// Covers `path` with an empty directory, if a granted tree would otherwise show it.
absl::Status Mask(const wire::Spec& spec, const std::string& path) {
  const auto shows = [&path](const wire::Mount& mount) {
    return !TreePath(mount).empty() && IsWithin(path, TreePath(mount));
  };
  if (std::ranges::none_of(spec.mounts(), shows)) return absl::OkStatus();
  const Result<> masked = Succeeded(mount("tmpfs", path.c_str(), "tmpfs", MS_RDONLY, "mode=0555"));
  return Explain(masked, "cannot hide " + path + " from the sandbox").status();
}

std::vector<std::string> MaskedPaths(const wire::Spec& spec) {
  std::vector<std::string> masked = {"/proc", "/sys"};
  masked.insert(masked.end(), spec.masked_host_paths().begin(), spec.masked_host_paths().end());
  return masked;
}

absl::StatusOr<std::vector<GrantedTree>> GrantTrees(const wire::Spec& spec) {
  std::vector<std::string> masked = MaskedPaths(spec);
  std::vector<GrantedTree> trees(spec.mounts_size());
  const auto grant = [&](bool beneath_mask) -> absl::Status {
    for (int i = 0; i < spec.mounts_size(); ++i) {
      const wire::Mount& mount = spec.mounts(i);
      const std::string& path = TreePath(mount);
      const auto covers = [&path](const std::string& mask) { return IsWithin(path, mask); };
      if (path.empty() || std::ranges::any_of(masked, covers) != beneath_mask) continue;
      trees[i].tree =
          TRY_STATUS(Grant(path, kInert | (wire::WritesToTree(mount) ? 0 : MOUNT_ATTR_RDONLY)));
    }
    return absl::OkStatus();
  };

  // First what the masks would hide: the layers, and any tree that was granted by name.
  for (int i = 0; i < spec.mounts_size(); ++i) {
    const wire::Mount& mount = spec.mounts(i);
    if (mount.has_layer()) trees[i].layer = TRY_STATUS(Grant(mount.layer().path(), kInert));
  }
  TRY_STATUS(grant(true));
  std::ranges::sort(masked, std::greater());  // One may lie within another.
  for (const std::string& path : masked) TRY_STATUS(Mask(spec, path));
  TRY_STATUS(grant(false));
  return trees;
}

// `options` are the defaults.
platform::MountOptions WithParameters(platform::MountOptions options,
                                      const wire::ContainerMount& mount) {
  for (const auto& parameter : mount.parameters()) {
    options.emplace_back(parameter.name().c_str(), parameter.value().c_str());
  }
  return options;
}

absl::StatusOr<OwnedFd> MountTerminals(const wire::Spec& spec) {
  platform::MountOptions options = {{"mode", "0620"}, {"ptmxmode", "0666"}, {"max", "1024"}};
  std::string what = "cannot make the sandbox's terminals (see `picket doctor`)";
  for (const wire::ContainerMount& mount : spec.view().mounts()) {
    if (mount.kind() != wire::ContainerMount::DEVPTS) continue;
    options = WithParameters(std::move(options), mount);
    what = Cat("config.json: ", mount.field(), ": cannot make a devpts with these options");
  }
  return Explain(NewMount("devpts", options, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC), what);
}

// No descriptor for a mount that the sentry makes up.
absl::StatusOr<OwnedFd> GrantToContainer(const wire::ContainerMount& mount) {
  const std::string field = Cat("config.json: ", mount.field(), ": ");
  const unsigned attributes = kInert | (mount.no_exec() ? MOUNT_ATTR_NOEXEC : 0);
  if (mount.kind() == wire::ContainerMount::TMPFS) {
    // Writable in any case: the sentry fills it, and it holds nothing of the host's.
    return Explain(NewMount("tmpfs", WithParameters({}, mount), attributes),
                   field + "cannot make a tmpfs with these options");
  }
  if (mount.kind() == wire::ContainerMount::DEVICE && mount.source() != "tty") {
    return Grant("/dev/" + mount.source(), kDevice);
  }
  if (mount.kind() != wire::ContainerMount::BIND) return OwnedFd();
  Result<OwnedFd> tree = Clone(
      mount.source(), attributes | (mount.read_only() ? MOUNT_ATTR_RDONLY : 0), mount.recursive());
  if (tree.Is(EINVAL) && !mount.recursive()) {
    // Linux keeps a user namespace from uncovering what the host's mounts hide.
    return absl::InvalidArgumentError(
        Cat(field, mount.source(), " has mounts beneath it, so it needs the option rbind"));
  }
  return Explain(std::move(tree), Cat(field, "cannot bind ", mount.source()));
}

// In the sentry's own namespaces, where the guest's sockets and shared memory really are.
absl::Status SetSysctls(const wire::Spec& spec) {
  constexpr std::string_view kWhat = "cannot set up the sandbox's network namespace";
  const OwnedFd proc = TRY_STATUS(Explain(NewMount("proc", {}, kInert | MOUNT_ATTR_NOEXEC), kWhat));
  const auto set = [&proc](const std::string& path, const std::string& value) -> Result<> {
    return WriteAll(TRY(OpenAt(proc.get(), "sys/" + path, O_WRONLY)).get(), value);
  };
  // UDP sockets are Unix datagram sockets, which in a new namespace queue only 10 datagrams.
  TRY_STATUS(Explain(set("net/unix/max_dgram_qlen", "512"), kWhat));
  for (const auto& sysctl : spec.sysctls()) {
    if (!sysctl.name().starts_with("kernel/shm")) continue;
    TRY_STATUS(Explain(set(sysctl.name(), sysctl.value()),
                       Cat("config.json: linux.sysctl: cannot set ", sysctl.name())));
  }
  return absl::OkStatus();
}

// The kernel waits for an RCU grace period for each detached tree that it frees, 4 ms in all. Trees
// that are attached when the host's root is detached share one. That also parts a tree from the
// mounts that we have put on it, so one that has a mask is left out.
void ShareGracePeriod(const wire::Spec& spec, const HostMounts& mounts) {
  const auto attach = [](const OwnedFd& tree, const std::string& path) {
    if (tree.valid()) move_mount(tree.get(), "", AT_FDCWD, path.c_str(), MOVE_MOUNT_F_EMPTY_PATH);
  };
  for (const auto& [name, device] : mounts.devices) attach(device, "/dev/" + name);
  const std::vector<std::string> masks = MaskedPaths(spec);
  for (int i = 0; i < spec.mounts_size(); ++i) {
    const std::string& path = TreePath(spec.mounts(i));
    const auto is_inside = [&path](const std::string& mask) { return IsWithin(mask, path); };
    if (std::ranges::none_of(masks, is_inside)) attach(mounts.trees[i].tree, path);
  }
}

Result<> Pivot(const wire::Spec& spec, const HostMounts& mounts) {
  // What the sentry still has open there, its own executable above all, becomes unchangeable.
  TRY(Restrict(TRY(OpenAt(AT_FDCWD, "/", O_PATH)).get(), MOUNT_ATTR_RDONLY));
  ShareGracePeriod(spec, mounts);

  const OwnedFd root = TRY(NewMount("tmpfs", {{"mode", "0111"}, {"size", "1m"}}, kInert));
  TRY(WriteLoader(root.get()));
  TRY(platform::PivotInto(root.get()));
  return Succeeded(fchdir(mounts.proc.get()));
}

}  // namespace

Result<> WriteLoader(int folder) {
  const OwnedFd file =
      TRY(OpenAt(folder, platform::loader::kPath, O_CREAT | O_EXCL | O_WRONLY, 0555));
  return WriteAll(file.get(), platform::LoaderImage());
}

absl::StatusOr<OwnedFd> MountProcesses() {
  return Explain(NewMount("proc", {{"subset", "pid"}}, kInert | MOUNT_ATTR_NOEXEC),
                 "cannot mount a procfs (`picket doctor` names the remedy)");
}

absl::StatusOr<HostMounts> GrantMounts(const wire::Spec& spec) {
  constexpr std::string_view kWhat = "cannot make the sandbox's mounts (see `picket doctor`)";
  TRY_STATUS(Explain(Succeeded(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr)), kWhat));
  HostMounts mounts;
  mounts.proc = TRY_STATUS(MountProcesses());
  TRY_STATUS(SetSysctls(spec));
  for (const char* name : kPlainDevices) {
    mounts.devices[name] = TRY_STATUS(Grant(Cat("/dev/", name), kDevice));
    if (spec.container()) break;  // For masking files. Its devices are among its mounts.
  }
  mounts.terminals = TRY_STATUS(MountTerminals(spec));
  mounts.scratch = TRY_STATUS(Explain(NewMount("tmpfs", {{"mode", "0700"}}, kInert), kWhat));
  mounts.stand_ins = TRY_STATUS(Explain(NewMount("tmpfs", {{"mode", "0700"}}, kInert), kWhat));
  if (!spec.container()) mounts.trees = TRY_STATUS(GrantTrees(spec));
  for (const wire::ContainerMount& mount : spec.view().mounts()) {
    mounts.trees.push_back({TRY_STATUS(GrantToContainer(mount))});
  }
  return mounts;
}

absl::Status EnterEmptyRoot(const wire::Spec& spec, const HostMounts& mounts) {
  return Explain(Pivot(spec, mounts), "cannot leave the host's file system").status();
}

}  // namespace picket::sandbox

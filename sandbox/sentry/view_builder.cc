#include "sandbox/sentry/view_builder.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/sysmacros.h>

#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/strings.h"
#include "fs/host_tree.h"
#include "fs/operations.h"
#include "fs/overlay.h"
#include "sentry/evidence.h"
#include "sentry/ipc/posix_queues.h"
#include "sentry/kernel.h"
#include "sentry/proc/procfs.h"
#include "sentry/reasons.h"
#include "sentry/terminals.h"

namespace picket::sandbox {
namespace {

const fs::NewFile kPlainDirectory{S_IFDIR | 0755};

// Anonymous devices, from the top of their range: the host counts its own from the bottom.
uint64_t NextDevice(uint64_t& made) { return makedev(0, (1U << 20) - 1 - made++); }

fs::MountOptions OptionsOf(const wire::Mount& mount) {
  if (!mount.has_host() && !mount.has_layer()) return kFiller;
  return {.type = mount.has_layer() ? "picket" : "hostfs",
          .read_only = mount.read_only(),
          .public_only = mount.host().public_only(),
          .protect = mount.protect()};
}

}  // namespace

ViewBuilder::ViewBuilder(const wire::Spec& spec, HostMounts& mounts, fs::Host& host)
    : spec_(spec),
      mounts_(mounts),
      host_(host),
      synthetic_{.proc = {host, NextDevice(devices_made_), PROC_SUPER_MAGIC},
                 .sys = {host, NextDevice(devices_made_), SYSFS_MAGIC},
                 .cgroup = {host, NextDevice(devices_made_), CGROUP2_SUPER_MAGIC},
                 .dev = {host, NextDevice(devices_made_), TMPFS_MAGIC},
                 .mqueue = {host, NextDevice(devices_made_), sentry::PosixQueues::kMagic},
                 .filler = {host, NextDevice(devices_made_), TMPFS_MAGIC, /*steady=*/true}} {}

absl::StatusOr<fs::View*> ViewBuilder::MakeRoot() {
  if (spec_.container()) {
    view_ = TRY_STATUS(MakeContainerRoot(spec_, mounts_, host_));
    return view_.get();
  }
  if (spec_.mounts_size() == 0 || !spec_.mounts(0).has_layer()) {
    return absl::InvalidArgumentError("the sandbox's first mount must be a layer");
  }
  fs::NodePtr root = TRY_STATUS(MakeTree(spec_.mounts(0), mounts_.trees[0]));
  OwnedFd scratch = TRY_STATUS(Explain(Duplicate(mounts_.scratch.get()), "cannot make the view"));
  // The root is the sandbox's own, or the one that it was given to be a system of its own.
  fs::MountOptions options = OptionsOf(spec_.mounts(0));
  options.no_set_id = false;
  view_ = std::make_unique<fs::View>(host_, std::move(scratch), root, options);
  return view_.get();
}

absl::Status ViewBuilder::AddMounts(sentry::Kernel& kernel) {
  if (spec_.container()) return AddContainerMounts(spec_, mounts_, synthetic_, kernel);
  TRY_STATUS(Explain(AddKernelFileSystems(kernel), "cannot make /proc, /sys and /dev"));
  for (int i = 1; i < spec_.mounts_size(); ++i) TRY_STATUS(Add(spec_.mounts(i), mounts_.trees[i]));
  auto denials = std::make_shared<fs::GeneratedFile>(
      synthetic_.filler,
      [&kernel]() -> Result<std::string> { return kernel.evidence().Denials(); });
  // The guest of an earlier run, or another root, may have put a file in its way.
  Attach(std::string(sentry::kDenialsPath), std::move(denials), kFiller).IgnoreError();
  return absl::OkStatus();
}

Result<> ViewBuilder::AddKernelFileSystems(sentry::Kernel& kernel) {
  TRY(Attach("/proc", sentry::MakeProcfs(kernel, synthetic_.proc), {"proc"}));
  TRY(Attach("/sys", sentry::MakeSysfs(kernel, synthetic_.sys),
             {.type = "sysfs", .read_only = true}));
  if (spec_.has_limits()) {
    TRY(Attach("/sys/fs/cgroup", sentry::MakeCgroupfs(kernel, synthetic_.cgroup),
               {.type = "cgroup2", .read_only = true}));
  }
  return AddDevices(kernel);
}

Result<> ViewBuilder::AddDevices(sentry::Kernel& kernel) {
  auto dev = std::make_shared<fs::SyntheticDirectory>(synthetic_.dev, 0755);
  dev->AddSymlink("fd", "/proc/self/fd");
  dev->AddSymlink("stdin", "/proc/self/fd/0");
  dev->AddSymlink("stdout", "/proc/self/fd/1");
  dev->AddSymlink("stderr", "/proc/self/fd/2");
  dev->AddSymlink("ptmx", "pts/ptmx");
  TRY(Attach("/dev", dev, {"tmpfs"}));
  for (auto& [name, device] : mounts_.devices) {
    view_->Attach(dev, name, TRY(MakeHostTree(std::move(device), false)), kFiller);
  }
  view_->Attach(dev, "tty", sentry::MakeControllingTerminalNode(kernel, synthetic_.dev), kFiller);
  const fs::NodePtr terminals =
      mounts_.terminals.valid() ? TRY(MakeHostTree(std::move(mounts_.terminals), true))
                                : std::make_shared<fs::SyntheticDirectory>(synthetic_.filler, 0755);
  view_->Attach(dev, "pts", terminals, {"devpts"});
  for (auto& [name, terminal] : mounts_.terminal_files) {
    view_->Attach(terminals, name, TRY(MakeHostTree(std::move(terminal), true)),
                  {.type = "devpts", .hidden = true});
  }

  TRY(Succeeded(mkdirat(mounts_.scratch.get(), "shm", 0700)));
  auto memory = fs::Layer::Transient(TRY(OpenAt(mounts_.scratch.get(), "shm", O_DIRECTORY)));
  const fs::OverlayOptions options{.root_mode = 01777, .device = NextDevice(devices_made_)};
  view_->Attach(dev, "shm", TRY(fs::MakeOverlay(host_, std::move(memory), options)), {"tmpfs"});
  return Ok{};
}

absl::Status ViewBuilder::Add(const wire::Mount& mount, GrantedTree& granted) {
  const std::string what = Cat("cannot make ", mount.guest_path(), " in the sandbox");
  if (mount.has_directory()) {
    const wire::Mount::Directory& wanted = mount.directory();
    const fs::NewFile file{S_IFDIR | (wanted.mode() & 07777), wanted.uid(), wanted.gid()};
    return Explain(ReachDirectory(mount.guest_path(), file), what).status();
  }
  fs::NodePtr root = TRY_STATUS(MakeTree(mount, granted));
  return Explain(Attach(mount.guest_path(), std::move(root), OptionsOf(mount)), what).status();
}

Result<fs::NodePtr> ViewBuilder::MakeHostTree(OwnedFd tree, bool writable) {
  fs::HostFilePtr root = TRY(fs::HostFile::Adopt(host_, std::move(tree)));
  if (writable) return fs::WritableHostTree(host_, std::move(root));
  // Copies made for locks go on the disk that holds the root's layer.
  return fs::ReadOnlyHostTree(host_, std::move(root), mounts_.trees[0].layer.get());
}

absl::StatusOr<fs::NodePtr> ViewBuilder::MakeTree(const wire::Mount& mount, GrantedTree& granted) {
  const std::string what = Cat("cannot show ", mount.guest_path(), " in the sandbox");
  if (mount.has_symlink())
    return std::make_shared<fs::GeneratedSymlink>(synthetic_.filler, mount.symlink());
  if (mount.has_file())
    return std::make_shared<fs::GeneratedFile>(synthetic_.filler, mount.file(), 0644);
  if (mount.has_host())
    return Explain(MakeHostTree(std::move(granted.tree), !mount.read_only()), what);

  fs::OverlayOptions options{.device = NextDevice(devices_made_)};
  if (granted.tree.valid()) {
    options.lower = TRY_STATUS(Explain(fs::HostFile::Adopt(host_, std::move(granted.tree)), what));
  }
  OwnedFd directory = TRY_STATUS(Explain(OpenAt(granted.layer.get(), ".", O_DIRECTORY), what));
  auto layer = TRY_STATUS(fs::Layer::Open(std::move(directory), fs::Layer::Access::kWrite));
  return Explain(fs::MakeOverlay(host_, std::move(layer), std::move(options)), what);
}

Result<fs::NodePtr> ViewBuilder::ReachDirectory(const std::string& path, const fs::NewFile& last) {
  const fs::Credentials almighty{.capabilities = ~uint64_t{0}};
  const fs::Caller caller{*view_, almighty};
  fs::NodePtr at = view_->root();
  const std::vector<std::string> names = absl::StrSplit(path, '/', absl::SkipEmpty());
  for (const std::string& name : names) {
    Result<fs::NodePtr> next = fs::Walk(caller).Resolve(at, name, true);
    if (next.Is(ENOENT)) {
      // Only the root's layer is ours to write: elsewhere it would be a change to the user's files.
      if (&at->mount() == &view_->root()->mount() && view_->Child(at, name).Is(ENOENT)) {
        TRY(at->Create(name, &name == &names.back() ? last : kPlainDirectory));
      } else {
        view_->Attach(at, name, std::make_shared<fs::SyntheticDirectory>(synthetic_.filler, 0755),
                      kFiller);
      }
      next = view_->Child(at, name);
    }
    at = TRY(std::move(next));
    if (!at->is_directory()) return Errno{ENOTDIR};
  }
  return at;
}

Result<> ViewBuilder::Attach(const std::string& path, fs::NodePtr root,
                             const fs::MountOptions& options) {
  const size_t slash = path.rfind('/');
  if (slash == std::string::npos || slash + 1 == path.size()) return Errno{EINVAL};
  const fs::NodePtr parent = TRY(ReachDirectory(path.substr(0, slash), kPlainDirectory));
  view_->Attach(parent, path.substr(slash + 1), std::move(root), options);
  return Ok{};
}

}  // namespace picket::sandbox

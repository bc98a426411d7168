#include "sandbox/sentry/container_view.h"

#include <fcntl.h>
#include <sys/statvfs.h>

#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/strings.h"
#include "fs/copy_tree.h"
#include "fs/host_tree.h"
#include "netstack/stack.h"
#include "sandbox/paths.h"
#include "sandbox/sentry/view_builder.h"
#include "sentry/kernel.h"
#include "sentry/proc/procfs.h"
#include "sentry/terminals.h"

namespace picket::sandbox {
namespace {

using Mount = wire::ContainerMount;

const char* TypeOf(const Mount& mount) {
  switch (mount.kind()) {
    case Mount::BIND:
      return "hostfs";
    case Mount::PROC:
      return "proc";
    case Mount::SYSFS:
      return "sysfs";
    case Mount::CGROUP:
      return "cgroup2";
    case Mount::DEVPTS:
      return "devpts";
    case Mount::MQUEUE:
      return "mqueue";
    default:
      return "tmpfs";
  }
}

Result<fs::MountOptions> OptionsOf(const Mount& mount, fs::Node& root) {
  if (mount.kind() == Mount::DEVICE) return kFiller;
  // A bind is no more permissive than the host's mount.
  const auto inherited = mount.kind() == Mount::BIND ? TRY(root.StatFs()).f_flags : 0;
  fs::MountOptions options{.type = TypeOf(mount),
                           .read_only = mount.read_only() || (inherited & ST_RDONLY) != 0,
                           .no_exec = mount.no_exec() || (inherited & ST_NOEXEC) != 0,
                           .no_set_id = mount.no_set_id(),
                           .no_devices = mount.kind() != Mount::DEVPTS};
  for (const Mount::Parameter& parameter : mount.parameters()) {
    options.parameters += Cat(",", parameter.name(), "=", parameter.value());
  }
  return options;
}

Result<fs::NodePtr> AdoptTree(fs::Host& host, OwnedFd tree) {
  return fs::ContainerHostTree(host, TRY(fs::HostFile::Adopt(host, std::move(tree))));
}

std::string Failure(const Mount& mount) {
  return Cat("config.json: ", mount.field(), ": cannot mount ", mount.destination());
}

// A name in a directory, and what is there now, if anything.
struct Place {
  fs::NodePtr directory;
  std::string name;
  fs::NodePtr node;
};

class Mounter {
 public:
  Mounter(const wire::Spec& spec, HostMounts& mounts, const SyntheticFileSystems& synthetic,
          sentry::Kernel& kernel)
      : spec_(spec),
        mounts_(mounts),
        synthetic_(synthetic),
        kernel_(kernel),
        view_(kernel.view()) {}

  Result<> Add(const Mount& mount, OwnedFd tree) {
    const Place place = TRY(Reach(mount.destination()));
    if (mount.kind() == Mount::FIFO) {
      return Make(place, {S_IFIFO | mount.mode(), mount.uid(), mount.gid()});
    }
    if (!place.directory) return Errno{EBUSY};  // A symlink has led to the root.
    const fs::NodePtr root = TRY(MakeTree(mount, std::move(tree)));
    if (place.node && place.node->is_directory() != root->is_directory()) {
      return Errno{root->is_directory() ? ENOTDIR : EISDIR};
    }
    if (place.node && mount.copy_up() && mount.kind() == Mount::TMPFS) {
      TRY(fs::CopyTree(place.node, root));
    }
    // The view needs no mount point, but whoever looks at the tree from outside expects one.
    if (mount.kind() != Mount::DEVICE) {
      Make(place, {(root->is_directory() ? S_IFDIR : S_IFREG) | 0755U}).IgnoreError();
    }
    view_.Attach(place.directory, place.name, root, TRY(OptionsOf(mount, *root)));
    if (mount.kind() == Mount::BIND) {
      kernel_.network().AddVolume(root->mount().id, Normalize(mount.destination()));
    }
    return Ok{};
  }

  // One that the image has stays, unless this one is to `replace` it.
  Result<> AddDeviceLink(const std::string& name, const std::string& target, bool replace) {
    const fs::NodePtr dev = TRY(ReachDirectory("/dev"));
    const bool taken = view_.Child(dev, name).ok();
    if (taken ? replace : !Make({dev, name}, {.mode = S_IFLNK | 0777, .target = target}).ok()) {
      auto link = std::make_shared<fs::GeneratedSymlink>(synthetic_.filler, target);
      view_.Attach(dev, name, std::move(link), kFiller);
    }
    return Ok{};
  }

  Result<> MakeReadOnly(const std::string& path) {
    const fs::NodePtr node = TRY(FindIfThere(path));
    if (node) view_.MakeReadOnly(node);
    return Ok{};
  }

  Result<> Mask(const std::string& path) {
    const fs::NodePtr node = TRY(FindIfThere(path));
    if (!node) return Ok{};
    if (!node->parent()) return Errno{EBUSY};
    if (!null_) null_ = TRY(fs::HostFile::Adopt(view_.host(), std::move(mounts_.devices["null"])));
    fs::NodePtr mask = std::make_shared<fs::DeviceNode>(synthetic_.dev, null_, 0666);
    if (node->is_directory()) mask = std::make_shared<fs::SyntheticDirectory>(synthetic_.filler);
    view_.Attach(node->parent(), node->name(), std::move(mask),
                 {.type = "tmpfs", .read_only = true});
    return Ok{};
  }

  // Makes what is missing of it, even behind a dangling symlink.
  Result<fs::NodePtr> ReachDirectory(const std::string& path) {
    const Place place = TRY(Reach(path + "/."));
    return place.node;
  }

 private:
  Result<fs::NodePtr> MakeTree(const Mount& mount, OwnedFd tree) {
    switch (mount.kind()) {
      case Mount::PROC:
        return sentry::MakeProcfs(kernel_, synthetic_.proc);
      case Mount::SYSFS:
        return sentry::MakeSysfs(kernel_, synthetic_.sys);
      case Mount::CGROUP:
        return sentry::MakeCgroupfs(kernel_, synthetic_.cgroup);
      case Mount::MQUEUE:
        return fs::NodePtr(std::make_shared<fs::SyntheticDirectory>(synthetic_.mqueue, 01777));
      case Mount::DEVPTS:
        return AdoptTree(view_.host(), TRY(Duplicate(mounts_.terminals.get())));
      case Mount::DEVICE:
        return MakeDevice(mount, std::move(tree));
      default:
        return AdoptTree(view_.host(), std::move(tree));
    }
  }

  Result<fs::NodePtr> MakeDevice(const Mount& mount, OwnedFd file) {
    if (mount.source() == "tty")
      return sentry::MakeControllingTerminalNode(kernel_, synthetic_.dev);
    auto device = std::make_shared<fs::DeviceNode>(
        synthetic_.dev, TRY(fs::HostFile::Adopt(view_.host(), std::move(file))), mount.mode());
    device->SetOwner([owner = std::pair(mount.uid(), mount.gid())] { return owner; });
    return fs::NodePtr(std::move(device));
  }

  // Null if there is no such file.
  Result<fs::NodePtr> FindIfThere(const std::string& path) {
    const Result<Place> place = Reach(path, false);
    if (place.Is(ENOENT) || place.Is(ENOTDIR)) return fs::NodePtr();
    return TRY(place).node;
  }

  // Unless something is there already.
  static Result<> Make(const Place& place, const fs::NewFile& file) {
    if (place.node) return Ok{};
    const Result<fs::OpenNode> made = place.directory->Create(place.name, file);
    if (!made.ok() && !made.Is(EEXIST)) return made.error();
    return Ok{};
  }

  // Follows every symlink. With `make`, it makes the directories on the way.
  Result<Place> Reach(const std::string& path, bool make = true) {
    std::vector<std::string> ahead;  // The next name last.
    fs::NodePtr at = view_.root();
    const auto push = [&](const std::string& more) {
      const std::vector<std::string> names = absl::StrSplit(more, '/', absl::SkipEmpty());
      ahead.insert(ahead.end(), names.rbegin(), names.rend());
      if (more.starts_with('/')) at = view_.root();
    };
    fs::Walk walk(caller_);
    for (push(path); !ahead.empty();) {
      if (!at->is_directory()) return Errno{ENOTDIR};
      const Place place{at, ahead.back()};
      ahead.pop_back();
      Result<fs::NodePtr> next = walk.Last({at, place.name});
      if (next.Is(ENOENT) && ahead.empty()) return place;
      const fs::NodePtr node =
          TRY(next.Is(ENOENT) && make ? MakeDirectory(place) : std::move(next));
      if (node->is_symlink()) {
        if (node->mount().type == "proc") return Errno{ENOENT};  // They lead to tasks: none yet.
        TRY(walk.EnterLink(*node));
        push(TRY(node->ReadLink()));
      } else {
        at = node;
      }
    }
    return Place{at->parent(), at->name(), at};
  }

  Result<fs::NodePtr> MakeDirectory(const Place& place) {
    if (!Make(place, {S_IFDIR | 0755}).ok()) {
      view_.Attach(place.directory, place.name,
                   std::make_shared<fs::SyntheticDirectory>(synthetic_.filler, 0755), kFiller);
    }
    return view_.Child(place.directory, place.name);
  }

  const wire::Spec& spec_;
  HostMounts& mounts_;
  const SyntheticFileSystems& synthetic_;
  sentry::Kernel& kernel_;
  fs::View& view_;
  const fs::Credentials almighty_{.capabilities = ~uint64_t{0}};
  const fs::Caller caller_{view_, almighty_};
  fs::HostFilePtr null_;
};

Result<> AddDeviceLinks(Mounter& mounter, bool with_console) {
  TRY(mounter.AddDeviceLink("fd", "/proc/self/fd", false));
  TRY(mounter.AddDeviceLink("stdin", "/proc/self/fd/0", false));
  TRY(mounter.AddDeviceLink("stdout", "/proc/self/fd/1", false));
  TRY(mounter.AddDeviceLink("stderr", "/proc/self/fd/2", false));
  if (with_console) TRY(mounter.AddDeviceLink("console", "pts/0", true));
  return mounter.AddDeviceLink("ptmx", "pts/ptmx", true);
}

}  // namespace

absl::StatusOr<std::unique_ptr<fs::View>> MakeContainerRoot(const wire::Spec& spec,
                                                            HostMounts& mounts, fs::Host& host) {
  if (spec.view().mounts().empty()) return absl::InvalidArgumentError("the container has no root");
  const Mount& mount = spec.view().mounts(0);
  const auto make = [&]() -> Result<std::unique_ptr<fs::View>> {
    const fs::NodePtr root = TRY(AdoptTree(host, std::move(mounts.trees[0].tree)));
    return std::make_unique<fs::View>(host, std::move(mounts.scratch), root,
                                      TRY(OptionsOf(mount, *root)));
  };
  return Explain(make(), Failure(mount));
}

absl::Status AddContainerMounts(const wire::Spec& spec, HostMounts& mounts,
                                const SyntheticFileSystems& synthetic, sentry::Kernel& kernel) {
  Mounter mounter(spec, mounts, synthetic, kernel);
  const wire::ContainerView& wanted = spec.view();
  for (int i = 1; i < wanted.mounts_size(); ++i) {
    const Mount& mount = wanted.mounts(i);
    TRY_STATUS(Explain(mounter.Add(mount, std::move(mounts.trees[i].tree)), Failure(mount)));
  }
  TRY_STATUS(Explain(AddDeviceLinks(mounter, spec.process().terminal()), "cannot set up /dev"));
  const std::string& directory = spec.process().working_directory();
  TRY_STATUS(Explain(mounter.ReachDirectory(directory),
                     Cat("config.json: process.cwd: cannot make ", directory)));
  for (const std::string& path : wanted.read_only_paths()) {
    TRY_STATUS(
        Explain(mounter.MakeReadOnly(path), Cat("config.json: linux.readonlyPaths: ", path)));
  }
  for (const std::string& path : wanted.masked_paths()) {
    TRY_STATUS(Explain(mounter.Mask(path), Cat("config.json: linux.maskedPaths: ", path)));
  }
  return absl::OkStatus();
}

}  // namespace picket::sandbox

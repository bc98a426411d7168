// What the container sees: the root, mounts, devices, and masked and read-only paths.

#include <mntent.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <array>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/strings.h"
#include "base/within.h"
#include "runsc-shim/bundle/sections.h"
#include "sandbox/paths.h"

namespace picket::oci {
namespace {

using Mount = wire::ContainerMount;

struct FileSystem {
  std::string_view name;
  Mount::Kind kind;
  std::string_view usual_place{};
  bool only_there = false;
};

constexpr auto kFileSystems = std::to_array<FileSystem>({
    {"tmpfs", Mount::TMPFS},
    {"proc", Mount::PROC},
    {"sysfs", Mount::SYSFS, "/sys"},
    {"mqueue", Mount::MQUEUE, "/dev/mqueue"},
    {"devpts", Mount::DEVPTS, "/dev/pts", true},
    {"cgroup", Mount::CGROUP, "/sys/fs/cgroup", true},
    {"cgroup2", Mount::CGROUP, "/sys/fs/cgroup", true},
});

struct Device {
  std::string_view name;
  unsigned major_number;
  unsigned minor_number;
};

// Every container has these. Any other would put a driver of the host's within the guest's reach.
constexpr auto kDevices = std::to_array<Device>({{"null", 1, 3},
                                                 {"zero", 1, 5},
                                                 {"full", 1, 7},
                                                 {"random", 1, 8},
                                                 {"urandom", 1, 9},
                                                 {"tty", 5, 0}});

constexpr std::string_view kOnlyHarmless =
    " cannot be given to a container: only null, zero, full, random, urandom and tty can";

const Device* FindDevice(uint64_t major_number, uint64_t minor_number) {
  const auto* found = std::ranges::find_if(kDevices, [&](const Device& device) {
    return device.major_number == major_number && device.minor_number == minor_number;
  });
  return found == kDevices.end() ? nullptr : found;
}

void MakeDevice(const Device& device, Mount& mount) {
  mount.set_kind(Mount::DEVICE);
  mount.set_source(std::string(device.name));
  mount.set_mode(0666);
}

bool IsAt(const Mount& mount, std::string_view path) {
  return sandbox::Normalize(mount.destination()) == path;
}

bool HasMountAt(const wire::ContainerView& view, std::string_view path) {
  return std::ranges::any_of(view.mounts(), [&](const Mount& mount) { return IsAt(mount, path); });
}

// The host's mount points that are nosuid.
const std::vector<std::string>& NoSetIdMounts() {
  static const std::vector<std::string> kPoints = [] {
    const std::unique_ptr<FILE, int (*)(FILE*)> table(setmntent("/proc/self/mounts", "re"),
                                                      endmntent);
    std::vector<std::string> points;
    while (const mntent* entry = table ? getmntent(table.get()) : nullptr) {
      if (hasmntopt(entry, "nosuid") != nullptr) points.emplace_back(entry->mnt_dir);
    }
    return points;
  }();
  return kPoints;
}

bool BringsNoSetIdMount(const Mount& mount) {
  return mount.recursive() && std::ranges::any_of(NoSetIdMounts(), [&](const std::string& point) {
           return point != mount.source() && IsWithin(point, mount.source());
         });
}

// Sets the source of a bind, and returns what is there.
struct stat ReadSource(const Field& field, const Bundle& bundle, Mount& mount) {
  std::string path = field.Text();
  if (path.empty()) field.Refuse("is required");
  if (!path.starts_with('/')) path = Cat(bundle.directory, "/", path);
  struct stat info {};
  const Result<std::string> real = sandbox::RealPath(path);
  if (real.ok() && stat(real->c_str(), &info) == 0) {
    mount.set_source(*real);
    // The sentry cannot tell, since all its own mounts are nosuid.
    struct statvfs host {};
    if (statvfs(real->c_str(), &host) != 0 || (host.f_flag & ST_NOSUID) != 0 ||
        BringsNoSetIdMount(mount)) {
      mount.set_no_set_id(true);
    }
  } else {
    field.Refuse(Cat(ErrnoStatus(real.ok() ? LastErrno() : real.error(), path).message()));
  }
  return info;
}

void ReadRoot(const Field& root, Bundle& bundle) {
  Mount& mount = *bundle.spec.mutable_view()->add_mounts();
  const Field path = root.Required()["path"];
  mount.set_field(path.name());
  mount.set_destination("/");
  mount.set_recursive(true);
  mount.set_read_only(root["readonly"].Flag());
  if (!S_ISDIR(ReadSource(path, bundle, mount).st_mode)) path.Refuse("is not a directory");
  bundle.rootfs = mount.source();
}

void ReadBind(const Field& item, const Bundle& bundle, Mount& mount) {
  ReadMountOptions(item["options"], mount);
  // Engines bind the host's where they lack the privilege to mount a new one.
  for (const FileSystem& own : kFileSystems) {
    if (IsAt(mount, own.usual_place) && item["source"].Text() == own.usual_place) {
      return mount.set_kind(own.kind);
    }
  }
  const struct stat info = ReadSource(item["source"], bundle, mount);
  if (IsWithin(mount.source(), "/proc") || IsWithin(mount.source(), "/sys") ||
      mount.source() == "/dev" || IsAt(mount, "/dev/pts")) {
    item["source"].Refuse(Cat("the host's ", mount.source(), " cannot be shown in a container"));
  }
  if (!S_ISCHR(info.st_mode) && !S_ISBLK(info.st_mode)) return;
  const Device* device = FindDevice(major(info.st_rdev), minor(info.st_rdev));
  if (device != nullptr && S_ISCHR(info.st_mode)) return MakeDevice(*device, mount);
  item["source"].Refuse(Cat("the device ", mount.source(), kOnlyHarmless));
}

Mount ReadMount(const Field& item, const Bundle& bundle) {
  Mount mount;
  mount.set_field(item.name());
  const std::string destination = item["destination"].Required().Text();
  mount.set_destination(destination.starts_with('/') ? destination : "/" + destination);
  if (IsAt(mount, "/")) item["destination"].Refuse("cannot be the root");
  item["uidMappings"].RefuseIfFilled("id-mapped mounts are not supported");
  item["gidMappings"].RefuseIfFilled("id-mapped mounts are not supported");

  const std::string type = item["type"].Text();
  const auto binds = [](const std::string& word) { return word == "bind" || word == "rbind"; };
  if (binds(type) || std::ranges::any_of(item["options"].Texts(), binds)) {
    mount.set_recursive(type == "rbind");
    ReadBind(item, bundle, mount);
  } else if (const FileSystem* known = FindNamed(kFileSystems, type)) {
    mount.set_kind(known->kind);
    ReadMountOptions(item["options"], mount);
    if (known->only_there && !IsAt(mount, known->usual_place)) {
      item["destination"].Refuse(Cat(type, " can be mounted only at ", known->usual_place));
    }
  } else {
    item["type"].Refuse(Cat("\"", type, "\" is not supported; mount it on the host and bind that"));
  }
  return mount;
}

// Nothing if it is not harmless.
std::optional<Mount> ReadDevice(const Field& item) {
  Mount mount;
  mount.set_field(item.name());
  mount.set_destination(item["path"].AbsolutePath());
  const std::string type = item["type"].Required().Text();
  const Device* device = FindDevice(item["major"].Number(), item["minor"].Number());
  if (type == "p") {
    mount.set_kind(Mount::FIFO);
  } else if (type != "c" && type != "u" && type != "b") {
    item["type"].Refuse("must be c, u, b or p");
  } else if (type == "b" || device == nullptr) {
    return std::nullopt;
  } else {
    MakeDevice(*device, mount);
  }
  mount.set_mode(item["fileMode"].present() ? item["fileMode"].Number(UINT32_MAX) & 0777 : 0666);
  mount.set_uid(item["uid"].Id());
  mount.set_gid(item["gid"].Id());
  return mount;
}

// As for a privileged container, whose engine lists whatever devices the host happens to have.
bool AllowsEveryDevice(const Field& rules) {
  return std::ranges::any_of(rules.Items(), [](const Field& rule) {
    return rule["allow"].Flag() && (!rule["type"].filled() || rule["type"].Text() == "a");
  });
}

void ReadDevices(const Field& section, wire::ContainerView& view) {
  const Field list = section["devices"];
  std::vector<std::string> left_out;
  for (const Field& item : list.Items()) {
    const std::string path = item["path"].Text();
    if (path == "/dev/ptmx") continue;  // Always a link into the container's own devpts.
    if (std::optional<Mount> device = ReadDevice(item)) {
      *view.add_mounts() = *std::move(device);
    } else if (AllowsEveryDevice(section["resources"]["devices"])) {
      left_out.push_back(path);
    } else {
      item.Refuse(Cat("the device ", path, kOnlyHarmless));
    }
  }
  if (!left_out.empty()) list.Warn(Cat("leaving out ", absl::StrJoin(left_out, ", ")));
}

// What the specification promises every container.
void AddDefaults(wire::ContainerView& view) {
  const auto add = [&view](const std::string& path, Mount mount) {
    mount.set_destination(path);
    mount.set_field("mounts");
    if (!HasMountAt(view, path)) *view.add_mounts() = std::move(mount);
  };
  for (const Device& device : kDevices) {
    Mount mount;
    MakeDevice(device, mount);
    add(Cat("/dev/", device.name), std::move(mount));
  }
  Mount terminals;
  terminals.set_kind(Mount::DEVPTS);
  add("/dev/pts", std::move(terminals));
}

// Whichever it is, the guest can mount nothing, and the host's later mounts do not reach it.
void CheckPropagation(const Field& field) {
  std::string mode = field.Text();
  if (mode.starts_with('r')) mode.erase(0, 1);
  if (field.filled() && mode != "private" && mode != "slave" && mode != "shared" &&
      mode != "unbindable") {
    field.Refuse("must be private, slave, shared or unbindable");
  }
}

}  // namespace

void ReadView(const Field& config, Bundle& bundle) {
  ReadRoot(config["root"], bundle);
  wire::ContainerView& view = *bundle.spec.mutable_view();
  for (const Field& item : config["mounts"].Items()) *view.add_mounts() = ReadMount(item, bundle);
  const Field section = config["linux"];
  ReadDevices(section, view);
  AddDefaults(view);
  CheckPropagation(section["rootfsPropagation"]);
  for (const Field& path : section["readonlyPaths"].Items()) {
    view.add_read_only_paths(path.AbsolutePath());
  }
  for (const Field& path : section["maskedPaths"].Items()) {
    view.add_masked_paths(path.AbsolutePath());
  }
}

}  // namespace picket::oci

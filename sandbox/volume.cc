#include "sandbox/volume.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "base/status.h"
#include "base/strings.h"
#include "policy/limits.h"
#include "sandbox/child.h"
#include "sandbox/paths.h"
#include "sandbox/remove_tree.h"

namespace picket::sandbox {
namespace {

constexpr const char* kDraft = "volume.new";
constexpr const char* kImage = "volume.image";
constexpr const char* kMountPoint = "volume";
constexpr const char* kFormatter = "/sbin/mke2fs";
constexpr const char* kLoopControl = "/dev/loop-control";

constexpr int kFolderFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW;
constexpr int kDeviceAttempts = 100;
constexpr int64_t kBlock = 4096;
// With an eighth of the limit, more than ext4 takes for itself.
constexpr int64_t kExt4Overhead = int64_t{32} << 20;
constexpr int64_t kSpareInodes = 1024;
constexpr int64_t kMostInodes = 4'000'000;      // What two layers can hold.
constexpr int64_t kLargest = int64_t{8} << 40;  // Its image must fit in one file of the host's.

// For anyone but root.
Result<int64_t> Room(int file) {
  struct statvfs info {};
  TRY(Succeeded(fstatvfs(file, &info)));
  return static_cast<int64_t>(info.f_bavail * info.f_frsize);
}

// One percent is kept for root, which the sentry is and the guest is not: removing a file from a
// full layer takes a record in its journal.
absl::Status Format(const std::string& image, int64_t limit) {
  const std::string inodes = Cat(std::min(limit / kBlock, kMostInodes) + kSpareInodes);
  const auto arguments = std::to_array<const char*>(
      {kFormatter, "-qF", "-text4", "-b4096", "-I256", "-m1", "-N", inodes.c_str(),
       "-O^resize_inode,sparse_super2", "-Elazy_itable_init=1,lazy_journal_init=1,nodiscard",
       image.c_str(), nullptr});
  const OwnedFd null = TRY_STATUS(Explain(OpenAt(AT_FDCWD, "/dev/null", O_RDWR), "/dev/null"));
  Child child = TRY_STATUS(Child::Start([&] {
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null.get(), stream);
    const std::array<char*, 1> environment = {nullptr};
    return execve(kFormatter, const_cast<char* const*>(arguments.data()), environment.data());
  }));
  const int status = TRY_STATUS(Explain(child.Reap(), kFormatter));
  if (status == 0) return absl::OkStatus();
  return {WIFSIGNALED(status) ? absl::StatusCode::kInternal : absl::StatusCode::kUnimplemented,
          Cat(kFormatter, " ", DescribeWaitStatus(status))};
}

// Detached. The device frees itself when the mount has gone.
Result<OwnedFd> MountDevice(const std::string& device) {
  const OwnedFd context = TRY(Own(fsopen("ext4", FSOPEN_CLOEXEC)));
  TRY(Succeeded(fsconfig(context.get(), FSCONFIG_SET_STRING, "source", device.c_str(), 0)));
  TRY(Succeeded(fsconfig(context.get(), FSCONFIG_SET_FLAG, "noinit_itable", nullptr, 0)));
  TRY(Succeeded(fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0)));
  return Own(fsmount(context.get(), FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV));
}

// `image` is locked.
Result<OwnedFd> MountImage(int image) {
  const OwnedFd control = TRY(OpenAt(AT_FDCWD, kLoopControl, O_RDWR));
  loop_config config{.fd = static_cast<uint32_t>(image), .block_size = kBlock};
  config.info.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO;
  for (int attempt = 1;; ++attempt) {
    const std::string path =
        Cat("/dev/loop", TRY(Checked(ioctl(control.get(), LOOP_CTL_GET_FREE))));
    const OwnedFd device = TRY(OpenAt(AT_FDCWD, path, O_RDWR));
    const Result<> taken = Succeeded(ioctl(device.get(), LOOP_CONFIGURE, &config));
    if (taken.ok()) return MountDevice(path);
    // Another process can take a free device first.
    if (!taken.Is(EBUSY) || attempt == kDeviceAttempts) return taken.error();
  }
}

// A sparse image is kept within what the host can really give it.
absl::StatusOr<OwnedFd> MountNewImage(const std::string& path, int64_t& limit, bool reserve) {
  if (geteuid() != 0) return absl::PermissionDeniedError("a hard one needs root");
  TRY_STATUS(Explain(OpenAt(AT_FDCWD, kLoopControl, O_RDWR), kLoopControl));
  TRY_STATUS(Explain(Succeeded(access(kFormatter, X_OK)), Cat(kFormatter, ", of e2fsprogs")));
  unlink(path.c_str());
  const OwnedFd image =
      TRY_STATUS(Explain(OpenAt(AT_FDCWD, path, O_RDWR | O_CREAT | O_EXCL, 0600), path));
  const int64_t room = TRY_STATUS(Explain(Room(image.get()), path));
  limit = std::min({limit, kLargest, reserve ? limit : room});
  const int64_t size = limit + limit / 8 + kExt4Overhead;
  const std::string what =
      Cat("cannot reserve ", policy::FormatBytes(size), " for the sandbox's disk");
  if (reserve && size > room) return ErrnoStatus(Errno{ENOSPC}, what);
  TRY_STATUS(Explain(Succeeded(ftruncate(image.get(), size)), path));
  TRY_STATUS(Format(path, limit));
  if (reserve) TRY_STATUS(Explain(Succeeded(fallocate(image.get(), 0, 0, size)), what));
  TRY_STATUS(Explain(Succeeded(flock(image.get(), LOCK_EX)), path));
  return Explain(MountImage(image.get()), "cannot mount a loop device");
}

Result<> CopyFile(int from, int to, const std::string& name, const struct stat& info) {
  const OwnedFd source = TRY(OpenAt(from, name, O_RDONLY | O_NOFOLLOW));
  const OwnedFd copy = TRY(OpenAt(to, name, O_WRONLY | O_CREAT | O_EXCL, 0600));
  TRY(CopyContent(source.get(), copy.get()));
  const std::array times = {info.st_atim, info.st_mtim};
  return Succeeded(futimens(copy.get(), times.data()));
}

// A layer is hostile, so only what a sound one has is taken (fs/layer.h): files of one name each,
// in it and in the folders directly beneath it. Returns how many.
Result<size_t> CopyLayer(int from_parent, int to_parent, const std::string& name, bool top = true) {
  TRY(RemoveTree(to_parent, name));
  TRY(Succeeded(mkdirat(to_parent, name.c_str(), S_IRWXU)));
  const OwnedFd from = TRY(OpenAt(from_parent, name, kFolderFlags));
  const OwnedFd to = TRY(OpenAt(to_parent, name, kFolderFlags));
  size_t count = 0;
  for (const DirectoryEntry& entry : TRY(ListDirectory(from.get()))) {
    struct stat info {};
    TRY(Succeeded(fstatat(from.get(), entry.name.c_str(), &info, AT_SYMLINK_NOFOLLOW)));
    if (S_ISDIR(info.st_mode) && top) {
      count += TRY(CopyLayer(from.get(), to.get(), entry.name, /*top=*/false));
    } else if (S_ISREG(info.st_mode) && info.st_nlink == 1) {
      TRY(CopyFile(from.get(), to.get(), entry.name, info));
      ++count;
    }
  }
  return count;
}

// The copy is on disk before the original can go.
Result<> CopyLayers(int from, int to, const Volume::Layers& layers) {
  size_t count = 0;
  for (const std::string& layer : layers) count += TRY(CopyLayer(from, to, layer));
  return count == 0 ? Ok{} : Succeeded(syncfs(to));
}

// Takes up all room but `limit`, with blocks that are never written and so cost the host nothing.
Result<> AddBallast(int root, int64_t limit) {
  const OwnedFd ballast = TRY(OpenAt(root, "ballast", O_WRONLY | O_CREAT | O_EXCL, 0600));
  const int64_t extra = TRY(Room(root)) - limit;
  return extra > 0 ? Succeeded(fallocate(ballast.get(), 0, 0, extra)) : Ok{};
}

Result<> EmptyLayers(int folder, const Volume::Layers& layers) {
  for (const std::string& layer : layers) {
    TRY(RemoveTree(folder, layer));
    TRY(Succeeded(mkdirat(folder, layer.c_str(), S_IRWXU)));
  }
  return Ok{};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Volume>> Volume::Pack(const std::string& folder,
                                                     const Layers& layers, int64_t limit,
                                                     bool reserve) {
  const std::string draft = Join(folder, kDraft);
  const auto pack = [&]() -> absl::StatusOr<std::unique_ptr<Volume>> {
    absl::StatusOr<OwnedFd> mount = MountNewImage(draft, limit, reserve);
    if (reserve && absl::IsResourceExhausted(mount.status())) return mount.status();
    // A process that was killed says nothing of what this host can do.
    if (absl::IsInternal(mount.status())) return mount.status();
    if (!mount.ok()) return absl::UnimplementedError(mount.status().message());
    std::unique_ptr<Volume> volume(new Volume(folder, *std::move(mount)));
    const absl::Status attached = Explain(volume->Attach(), "cannot mount a volume").status();
    if (!attached.ok()) return absl::UnimplementedError(attached.message());
    TRY_STATUS(volume->Fill(layers, limit));
    return volume;
  };
  absl::StatusOr<std::unique_ptr<Volume>> volume = pack();
  if (!volume.ok()) unlink(draft.c_str());
  return volume;
}

absl::Status Volume::Recover(const std::string& folder, const Layers& layers) {
  const std::string path = Join(folder, kImage);
  Result<OwnedFd> opened = OpenAt(AT_FDCWD, path, O_RDWR | O_NOFOLLOW);
  if (opened.Is(ENOENT)) return absl::OkStatus();
  const std::string what = "cannot recover a killed run's files from " + path;
  const OwnedFd image = TRY_STATUS(Explain(std::move(opened), what));
  TRY_STATUS(Explain(Succeeded(TEMP_FAILURE_RETRY(flock(image.get(), LOCK_EX))), what));
  // Another reader of the sandbox may have done it meanwhile.
  if (access(path.c_str(), F_OK) != 0) return absl::OkStatus();
  return Volume(folder, TRY_STATUS(Explain(MountImage(image.get()), what))).Unpack(layers);
}

Volume::~Volume() {
  if (attached_) umount2(path().c_str(), MNT_DETACH | UMOUNT_NOFOLLOW);
  rmdir(path().c_str());
}

std::string Volume::path() const { return Join(folder_, kMountPoint); }

// The sentry is given its layers by path, and starts with a copy of our mounts.
Result<> Volume::Attach() {
  if (mkdir(path().c_str(), S_IRWXU) != 0 && errno != EEXIST) return LastErrno();
  TRY(Succeeded(unshare(CLONE_NEWNS)));
  TRY(Succeeded(mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr)));
  TRY(Succeeded(move_mount(mount_.get(), "", AT_FDCWD, path().c_str(), MOVE_MOUNT_F_EMPTY_PATH)));
  attached_ = true;
  return Ok{};
}

absl::Status Volume::Fill(const Layers& layers, int64_t limit) {
  const std::string what = "cannot move the sandbox's files into " + Join(folder_, kDraft);
  const OwnedFd folder = TRY_STATUS(Explain(OpenAt(AT_FDCWD, folder_, kFolderFlags), what));
  const OwnedFd root = TRY_STATUS(Explain(OpenAt(mount_.get(), ".", kFolderFlags), what));
  TRY_STATUS(Explain(AddBallast(root.get(), limit), what));
  const Result<> copied = CopyLayers(folder.get(), root.get(), layers);
  if (copied.Is(ENOSPC)) {
    return absl::ResourceExhaustedError(Cat("the sandbox's files already take more than ",
                                            policy::FormatBytes(limit),
                                            "; raise the disk limit, or make room on the host"));
  }
  TRY_STATUS(Explain(copied, what));
  TRY_STATUS(Explain(Succeeded(renameat(folder.get(), kDraft, folder.get(), kImage)), what));
  return Explain(EmptyLayers(folder.get(), layers), what).status();
}

absl::Status Volume::Unpack(const Layers& layers) {
  const std::string what = "cannot move the sandbox's files out of " + Join(folder_, kImage);
  const OwnedFd folder = TRY_STATUS(Explain(OpenAt(AT_FDCWD, folder_, kFolderFlags), what));
  TRY_STATUS(Explain(CopyLayers(mount_.get(), folder.get(), layers), what));
  return Explain(Succeeded(unlinkat(folder.get(), kImage, 0)), what).status();
}

}  // namespace picket::sandbox

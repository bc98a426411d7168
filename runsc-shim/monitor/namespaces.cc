#include "runsc-shim/monitor/namespaces.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/status.h"
#include "base/strings.h"
#include "platform/confinement.h"

namespace picket::oci {
namespace {

constexpr unsigned kInert = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC;

absl::Status Join(const Namespace& wanted, int kind) {
  if (wanted.kind != Namespace::Kind::kByPath) return absl::OkStatus();
  const std::string what = Cat("linux.namespaces: cannot join ", wanted.path);
  const OwnedFd file =
      TRY_STATUS(Explain(OpenAt(AT_FDCWD, wanted.path, O_RDONLY | O_NONBLOCK), what));
  const Result<> joined = Succeeded(setns(file.get(), kind));
  if (joined.Is(EINVAL)) return absl::InvalidArgumentError(what + ": not a namespace of that type");
  return Explain(joined, what).status();
}

Result<> RaiseLoopback() {
  const OwnedFd any = TRY(Own(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)));
  ifreq request{};
  std::string_view("lo").copy(request.ifr_name, IFNAMSIZ);
  request.ifr_flags = IFF_UP;
  return Succeeded(ioctl(any.get(), SIOCSIFFLAGS, &request));
}

Result<> WriteSysctl(const std::string& name, const std::string& value) {
  const OwnedFd settings = TRY(OpenAt(AT_FDCWD, "/proc/sys", O_PATH));
  const open_how how{.flags = O_WRONLY | O_CLOEXEC, .resolve = RESOLVE_BENEATH};
  const OwnedFd file =
      TRY(Own(syscall(SYS_openat2, settings.get(), name.c_str(), &how, sizeof how)));
  return WriteAll(file.get(), value);
}

Result<OwnedFd> EmptyMount() { return platform::NewMount("tmpfs", {}, kInert | MOUNT_ATTR_RDONLY); }

Result<OwnedFd> CloneTree(const wire::ContainerMount& mount) {
  OwnedFd tree = TRY(
      Own(open_tree(AT_FDCWD, mount.source().c_str(),
                    OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | (mount.recursive() ? AT_RECURSIVE : 0))));
  TRY(platform::Restrict(tree.get(), kInert | (mount.read_only() ? MOUNT_ATTR_RDONLY : 0)));
  return tree;
}

// What lives only in the sentry is covered, so that nothing is written beneath it unseen.
Result<> Mirror(int root, const wire::ContainerMount& mount) {
  const open_how how{.flags = O_PATH | O_CLOEXEC,
                     .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
  const OwnedFd point(
      static_cast<int>(syscall(SYS_openat2, root, mount.destination().c_str(), &how, sizeof how)));
  struct stat info {};
  if (!point.valid() || fstat(point.get(), &info) < 0) return Ok{};  // It is beneath a cover.
  const bool bind = mount.kind() == wire::ContainerMount::BIND;
  if (!bind && !S_ISDIR(info.st_mode)) return Ok{};
  const OwnedFd tree = TRY(bind ? CloneTree(mount) : EmptyMount());
  return Succeeded(move_mount(tree.get(), "", point.get(), "",
                              MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH));
}

Result<> MirrorAndLeave(const wire::ContainerView& view) {
  const OwnedFd proc = TRY(OpenAt(AT_FDCWD, "/proc", O_PATH));
  const OwnedFd root = TRY(CloneTree(view.mounts(0)));
  // Paths still start from the old root, beneath this one.
  TRY(Succeeded(move_mount(root.get(), "", AT_FDCWD, "/", MOVE_MOUNT_F_EMPTY_PATH)));
  for (int i = 1; i < view.mounts_size(); ++i) TRY(Mirror(root.get(), view.mounts(i)));
  TRY(platform::DropAllBut(root.get()));

  TRY(Succeeded(fchdir(TRY(EmptyMount()).get())));
  TRY(Succeeded(chroot(".")));
  return Succeeded(fchdir(proc.get()));
}

}  // namespace

absl::Status EnterNamespaces(const Bundle& bundle) {
  int fresh = CLONE_NEWPID | CLONE_NEWNS;
  for (const auto& [wanted, kind] :
       {std::pair(&bundle.network, CLONE_NEWNET), std::pair(&bundle.ipc, CLONE_NEWIPC),
        std::pair(&bundle.uts, CLONE_NEWUTS)}) {
    TRY_STATUS(Join(*wanted, kind));
    if (wanted->kind == Namespace::Kind::kNew) fresh |= kind;
  }
  constexpr std::string_view kWhat = "linux.namespaces: cannot make them";
  TRY_STATUS(Explain(Succeeded(unshare(fresh)), kWhat));
  return Explain(Succeeded(mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr)), kWhat)
      .status();
}

absl::Status FurnishNamespaces(const Bundle& bundle) {
  TRY_STATUS(
      Explain(Succeeded(mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr)),
              "cannot mount a procfs (`picket doctor` names the remedy)"));
  if (bundle.network.kind == Namespace::Kind::kNew) {
    TRY_STATUS(Explain(RaiseLoopback(), "cannot bring the loopback interface up"));
  }
  if (bundle.uts.kind != Namespace::Kind::kCallers) {
    if (const std::string& name = bundle.spec.hostname(); !name.empty()) {
      TRY_STATUS(Explain(Succeeded(sethostname(name.data(), name.size())), "hostname"));
    }
    if (const std::string& name = bundle.spec.domainname(); !name.empty()) {
      TRY_STATUS(Explain(Succeeded(setdomainname(name.data(), name.size())), "domainname"));
    }
  }
  for (const wire::ContainerMount::Parameter& sysctl : bundle.spec.sysctls()) {
    TRY_STATUS(
        Explain(WriteSysctl(sysctl.name(), sysctl.value()), Cat("linux.sysctl: ", sysctl.name())));
  }
  return absl::OkStatus();
}

void ReadHostNames(wire::Spec& spec) {
  utsname names{};
  uname(&names);
  spec.set_hostname(names.nodename);
  spec.set_domainname(names.domainname);
}

absl::Status LeaveHostFiles(const Bundle& bundle) {
  return Explain(MirrorAndLeave(bundle.spec.view()),
                 "the monitor cannot leave the host's file system")
      .status();
}

}  // namespace picket::oci

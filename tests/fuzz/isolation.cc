#include "tests/fuzz/isolation.h"

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "base/fd.h"
#include "platform/confinement.h"
#include "wire/gate_launch.h"

namespace picket::fuzz {
namespace {

Result<> WriteOwn(const std::string& name, const std::string& text) {
  return WriteAll(TRY(OpenAt(AT_FDCWD, "/proc/self/" + name, O_WRONLY)).get(), text);
}

Result<> EnterNamespaces() {
  const std::string user = std::to_string(geteuid());
  const std::string group = std::to_string(getegid());
  TRY(Succeeded(unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC)));
  TRY(WriteOwn("setgroups", "deny"));
  TRY(WriteOwn("uid_map", "0 " + user + " 1"));
  return WriteOwn("gid_map", "0 " + group + " 1");
}

Result<> RaiseLoopback() {
  const OwnedFd any = TRY(Own(socket(AF_INET, SOCK_DGRAM, 0)));
  ifreq request{{"lo"}};
  request.ifr_flags = IFF_UP;
  return Succeeded(ioctl(any.get(), SIOCSIFFLAGS, &request));
}

Result<> FreezeFiles(const std::string& kept) {
  TRY(Succeeded(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr)));
  OwnedFd writable;
  if (!kept.empty()) writable = TRY(Own(open_tree(AT_FDCWD, kept.c_str(), OPEN_TREE_CLONE)));
  TRY(platform::Restrict(TRY(OpenAt(AT_FDCWD, "/", O_PATH)).get(), MOUNT_ATTR_RDONLY));
  if (writable.valid()) {
    TRY(Succeeded(move_mount(writable.get(), "", AT_FDCWD, kept.c_str(), MOVE_MOUNT_F_EMPTY_PATH)));
  }
  TRY(Succeeded(mount("tmpfs", kScratchRoot, "tmpfs", 0, "size=64m,nr_inodes=16k")));
  return Succeeded(setenv("TMPDIR", kScratchRoot, 1));
}

}  // namespace

Result<> Isolate(const std::string& kept) {
  TRY(Succeeded(close_range(3, ~0U, 0)));
  TRY(EnterNamespaces());
  TRY(RaiseLoopback());
  TRY(FreezeFiles(kept));
  while (TRY(Checked(open("/dev/null", O_RDONLY))) < wire::kGateSentryFd) {
  }
  signal(SIGPIPE, SIG_IGN);
  umask(0);
  return Succeeded(chdir("/proc"));
}

}  // namespace picket::fuzz

#include "platform/confinement.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

namespace picket::platform {

void AllowRuntime(AllowList& allow) {
  allow.Any({SYS_brk,
             SYS_munmap,
             SYS_mremap,
             SYS_futex,
             SYS_rseq,
             SYS_set_robust_list,
             SYS_rt_sigprocmask,
             SYS_rt_sigaction,
             SYS_rt_sigreturn,
             SYS_restart_syscall,
             SYS_sched_yield,
             SYS_sched_getaffinity,
             SYS_sched_getparam,
             SYS_sched_getscheduler,
             SYS_clock_gettime,
             SYS_gettimeofday,
             SYS_clock_nanosleep,
             SYS_getpid,
             SYS_gettid,
             SYS_getrandom,
             SYS_writev,
             SYS_exit,
             SYS_exit_group});
  allow.If(SYS_mmap, HasNone(2, PROT_EXEC));
  allow.If(SYS_mprotect, HasNone(2, PROT_EXEC));
  allow.OneOf(SYS_madvise, 2, {MADV_DONTNEED});
  // glibc 2.42 asks this for a thread's stack, and falls back to mprotect.
  constexpr uint64_t kGuardInstall = 102;
  allow.filter.rules.push_back(
      {SYS_madvise, FilterAction::kFail, {IntIs(2, kGuardInstall)}, EINVAL});
}

Result<> KeepOnlyCapabilities(uint64_t kept) {
  // Being user 0 must not bring them back at an exec.
  TRY(Succeeded(prctl(PR_SET_SECUREBITS, SECBIT_NOROOT | SECBIT_NOROOT_LOCKED)));
  for (int capability = 0; prctl(PR_CAPBSET_DROP, capability) == 0;) ++capability;
  if (errno != EINVAL) return LastErrno();  // EINVAL: past the last one.
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  const auto low = static_cast<uint32_t>(kept);
  const auto high = static_cast<uint32_t>(kept >> 32);
  std::array<__user_cap_data_struct, 2> sets = {{{low, low, 0}, {high, high, 0}}};
  return Succeeded(syscall(SYS_capset, &header, sets.data()));
}

Result<OwnedFd> NewMount(const char* type, const MountOptions& options, unsigned attributes) {
  const OwnedFd context = TRY(Own(fsopen(type, FSOPEN_CLOEXEC)));
  for (const auto& [key, value] : options) {
    TRY(Succeeded(fsconfig(context.get(), FSCONFIG_SET_STRING, key, value, 0)));
  }
  TRY(Succeeded(fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0)));
  return Own(fsmount(context.get(), FSMOUNT_CLOEXEC, attributes));
}

Result<> Restrict(int mount, uint64_t attributes) {
  mount_attr change{.attr_set = attributes};
  return Succeeded(mount_setattr(mount, "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof change));
}

Result<> PivotInto(int root) {
  TRY(Restrict(root, MOUNT_ATTR_RDONLY));
  TRY(Succeeded(move_mount(root, "", AT_FDCWD, "/", MOVE_MOUNT_F_EMPTY_PATH)));
  return DropAllBut(root);
}

Result<> DropAllBut(int root) {
  TRY(Succeeded(fchdir(root)));
  // This stacks the old root on the new one, from where it can be taken off.
  TRY(Succeeded(syscall(SYS_pivot_root, ".", ".")));
  return Succeeded(umount2(".", MNT_DETACH));
}

}  // namespace picket::platform

// The handlers, by family; each family has a file. The table takes their signatures from here.
#pragma once

#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysinfo.h>
#include <sys/time.h>
#include <sys/utsname.h>
#include <utime.h>

#include <array>
#include <cstdint>
#include <string>

#include "platform/loader/protocol.h"
#include "sentry/arguments.h"

namespace picket::sentry {

class Task;

// open.cc
Outcome SysOpen(Task& task, GuestString path, OpenFlags flags, Mode mode);
Outcome SysCreat(Task& task, GuestString path, Mode mode);
Outcome SysOpenat(Task& task, GuestFd directory, GuestString path, OpenFlags flags, Mode mode);
Outcome SysOpenat2(Task& task, GuestFd directory, GuestString path, GuestBuffer how, size_t size);
// EMFILE if the task has no free number for a descriptor.
Result<> CheckRoomForDescriptor(const Task& task);

// stat.cc
Result<> SysStat(Task& task, GuestString path, GuestPtr<struct stat> out);
Result<> SysLstat(Task& task, GuestString path, GuestPtr<struct stat> out);
Result<> SysFstat(Task& task, GuestFd fd, GuestPtr<struct stat> out);
Result<> SysNewfstatat(Task& task, GuestFd directory, GuestString path, GuestPtr<struct stat> out,
                       AtFlags flags);
Result<> SysStatx(Task& task, GuestFd directory, GuestString path, AtFlags flags, Bits mask,
                  GuestPtr<struct statx> out);
Result<> SysStatfs(Task& task, GuestString path, GuestPtr<struct statfs> out);
Result<> SysFstatfs(Task& task, GuestFd fd, GuestPtr<struct statfs> out);
Result<> SysAccess(Task& task, GuestString path, int access);
Result<> SysFaccessat(Task& task, GuestFd directory, GuestString path, int access);
Result<> SysFaccessat2(Task& task, GuestFd directory, GuestString path, int access, AtFlags flags);
Result<int64_t> SysReadlink(Task& task, GuestString path, GuestBuffer out, int size);
Result<int64_t> SysReadlinkat(Task& task, GuestFd directory, GuestString path, GuestBuffer out,
                              int size);

// names.cc
Result<> SysMkdir(Task& task, GuestString path, Mode mode);
Result<> SysMkdirat(Task& task, GuestFd directory, GuestString path, Mode mode);
Result<> SysMknod(Task& task, GuestString path, Mode mode);
Result<> SysMknodat(Task& task, GuestFd directory, GuestString path, Mode mode);
Result<> SysSymlink(Task& task, GuestString target, GuestString path);
Result<> SysSymlinkat(Task& task, GuestString target, GuestFd directory, GuestString path);
Result<> SysLink(Task& task, GuestString from, GuestString to);
Result<> SysLinkat(Task& task, GuestFd from_directory, GuestString from, GuestFd to_directory,
                   GuestString to, AtFlags flags);
Result<> SysUnlink(Task& task, GuestString path);
Result<> SysRmdir(Task& task, GuestString path);
Result<> SysUnlinkat(Task& task, GuestFd directory, GuestString path, AtFlags flags);
Result<> SysRename(Task& task, GuestString from, GuestString to);
Result<> SysRenameat(Task& task, GuestFd from_directory, GuestString from, GuestFd to_directory,
                     GuestString to);
Result<> SysRenameat2(Task& task, GuestFd from_directory, GuestString from, GuestFd to_directory,
                      GuestString to, unsigned flags);

// metadata.cc
using TwoTimespecs = GuestPtr<const std::array<timespec, 2>>;
using TwoTimevals = GuestPtr<const std::array<timeval, 2>>;
Result<> SysChmod(Task& task, GuestString path, Mode mode);
Result<> SysFchmod(Task& task, GuestFd fd, Mode mode);
Result<> SysFchmodat(Task& task, GuestFd directory, GuestString path, Mode mode);
Result<> SysFchmodat2(Task& task, GuestFd directory, GuestString path, Mode mode, AtFlags flags);
Result<> SysChown(Task& task, GuestString path, int uid, int gid);
Result<> SysLchown(Task& task, GuestString path, int uid, int gid);
Result<> SysFchown(Task& task, GuestFd fd, int uid, int gid);
Result<> SysFchownat(Task& task, GuestFd directory, GuestString path, int uid, int gid,
                     AtFlags flags);
Result<> SysUtime(Task& task, GuestString path, GuestPtr<const utimbuf> times);
Result<> SysUtimes(Task& task, GuestString path, TwoTimevals times);
Result<> SysFutimesat(Task& task, GuestFd directory, GuestString path, TwoTimevals times);
Result<> SysUtimensat(Task& task, GuestFd directory, GuestString path, TwoTimespecs times,
                      AtFlags flags);
Result<> SysTruncate(Task& task, GuestString path, int64_t size);

// xattr.cc. Each comes in three forms, told apart by how the file is named.
struct Followed : GuestString {};
struct NotFollowed : GuestString {};
template <typename File>
Result<int64_t> SysGetxattr(Task& task, File file, GuestString name, GuestBuffer out, size_t size);
template <typename File>
Result<int64_t> SysListxattr(Task& task, File file, GuestBuffer out, size_t size);
template <typename File>
Result<> SysSetxattr(Task& task, File file, GuestString name, GuestBuffer value, size_t size,
                     int flags);
template <typename File>
Result<> SysRemovexattr(Task& task, File file, GuestString name);

// directory.cc
Result<int64_t> SysGetcwd(Task& task, GuestBuffer out, size_t size);
Result<> SysChdir(Task& task, GuestString path);
Result<> SysChroot(Task& task, GuestString path);
Result<> SysFchdir(Task& task, GuestFd fd);
Result<int64_t> SysUmask(Task& task, Mode mask);
Result<int64_t> SysGetdents(Task& task, GuestFd fd, GuestBuffer out, unsigned size);
Result<int64_t> SysGetdents64(Task& task, GuestFd fd, GuestBuffer out, unsigned size);

// descriptors.cc
Result<int64_t> SysLseek(Task& task, GuestFd fd, int64_t offset, int whence);
Outcome SysIoctl(Task& task, GuestFd fd, Bits request, Bits argument);
Result<> SysFsync(Task& task, GuestFd fd);
Result<> SysFdatasync(Task& task, GuestFd fd);
Result<> SysSync(Task& task);
Result<> SysSyncfs(Task& task, GuestFd fd);

// locks.cc
Outcome SysFlock(Task& task, GuestFd fd, int operation);
Outcome SysFcntl(Task& task, GuestFd fd, int command, Bits argument);

// inotify.cc
Outcome SysInotifyInit(Task& task);
Outcome SysInotifyInit1(Task& task, Bits flags);
Result<int64_t> SysInotifyAddWatch(Task& task, GuestFd fd, GuestString path, Bits mask);
Result<> SysInotifyRmWatch(Task& task, GuestFd fd, int watch);

// process.cc
Outcome SysExecve(Task& task, GuestString path, GuestStrings arguments, GuestBuffer environment);
Outcome SysExecveat(Task& task, GuestFd directory, GuestString path, GuestStrings arguments,
                    GuestBuffer environment, AtFlags flags);
Outcome SysLoaderNextFile(Task& task, GuestPtr<platform::loader::Plan> out);
Outcome SysClone(Task& task, Bits flags, Bits stack, Bits parent_tid, Bits child_tid, Bits tls);
Outcome SysUnshare(Task& task, Bits flags);
Outcome SysCloseRange(Task& task, unsigned first, unsigned last, Bits flags);
Outcome SysPidfdSendSignal(Task& task, GuestFd fd, int signal, GuestBuffer info, unsigned flags);

// system.cc
Result<> SysUname(Task& task, GuestPtr<utsname> out);
Result<> SysSysinfo(Task& task, GuestPtr<struct sysinfo> out);
Result<int64_t> SysSysfs(Task& task, int option, Bits first, GuestBuffer out);
Result<> SysUstat(Task& task, unsigned device, GuestBuffer out);

// scheduling.cc
Outcome SysSchedGetaffinity(Task& task, pid_t pid, uint32_t size, GuestPtr<char> out);
Outcome SysSchedSetaffinity(Task& task, pid_t pid, uint32_t size, GuestPtr<char> cpus);
// sched_setparam, sched_setscheduler and sched_setattr.
Outcome SysSchedSet(Task& task, pid_t pid, Bits second, Bits third);
Outcome SysSetpriority(Task& task, int which, pid_t who, int priority);
Outcome SysPrlimit(Task& task, pid_t pid, int resource, GuestBuffer wanted, GuestBuffer out);

// debugging.cc
Outcome SysPtrace(Task& task, int64_t request, pid_t pid, Bits address, Bits data);
template <bool kWrites>
Result<int64_t> SysProcessVm(Task& task, pid_t pid, GuestBuffer local, uint64_t local_count,
                             GuestBuffer remote, uint64_t remote_count, Bits flags);
Outcome SysPidfdGetfd(Task& task, GuestFd pidfd, GuestFd fd, unsigned flags);
Result<int64_t> SysKcmp(Task& task, pid_t first, pid_t second, int kind, uint64_t first_index,
                        uint64_t second_index);

// sockets.cc
Outcome SysSocket(Task& task, int family, Bits type, int protocol);
Result<> SysBind(Task& task, GuestFd fd, GuestBuffer address, int size);
Outcome SysListen(Task& task, GuestFd fd, int backlog);
Outcome SysConnect(Task& task, GuestFd fd, GuestBuffer address, int size);
Outcome SysAccept(Task& task, GuestFd fd, GuestBuffer address, GuestPtr<int> size);
Outcome SysAccept4(Task& task, GuestFd fd, GuestBuffer address, GuestPtr<int> size, Bits flags);
Result<> SysShutdown(Task& task, GuestFd fd, int how);
Result<> SysGetsockname(Task& task, GuestFd fd, GuestBuffer address, GuestPtr<int> size);
Result<> SysGetpeername(Task& task, GuestFd fd, GuestBuffer address, GuestPtr<int> size);
Outcome SysGetsockopt(Task& task, GuestFd fd, int level, int name, GuestBuffer value,
                      GuestPtr<int> size);
Result<> SysSetsockopt(Task& task, GuestFd fd, int level, int name, GuestBuffer value, int size);
// ENOTTY unless it is a socket, and a request for one.
Outcome SocketIoctl(Task& task, GuestFd fd, uint32_t request, uint64_t argument);

// socket_data.cc. sendto and recvfrom come here only with an address, or MSG_ERRQUEUE.
Outcome SysSendto(Task& task, GuestFd fd, GuestBytes buffer, size_t size, Bits flags,
                  GuestBuffer address, int address_size);
Outcome SysSendmsg(Task& task, GuestFd fd, GuestBuffer message, Bits flags);
Outcome SysSendmmsg(Task& task, GuestFd fd, GuestBuffer messages, unsigned count, Bits flags);
Outcome SysRecvfrom(Task& task, GuestFd fd, GuestBuffer buffer, size_t size, Bits flags,
                    GuestBuffer address, GuestPtr<int> address_size);
Outcome SysRecvmsg(Task& task, GuestFd fd, GuestBuffer message, Bits flags);
Outcome SysRecvmmsg(Task& task, GuestFd fd, GuestBuffer messages, unsigned count, Bits flags,
                    GuestBuffer timeout);
// For the strict profile. The kernel never reads the guest's own message.
Outcome SysSendmsgFromCopy(Task& task, GuestFd fd, GuestBuffer message, Bits flags);
Outcome SysSendmmsgFromCopy(Task& task, GuestFd fd, GuestBuffer messages, unsigned count,
                            Bits flags);

// epoll.cc, for the strict profile.
Outcome SysEpollAdd(Task& task, GuestFd set, int operation, GuestFd fd, GuestBuffer event);
Outcome SysEpollCreate(Task& task, int size);
Outcome SysEpollCreate1(Task& task, Bits flags);
Outcome SysDup(Task& task, GuestFd fd);
Outcome SysDup2(Task& task, GuestFd fd, GuestFd target);
Outcome SysDup3(Task& task, GuestFd fd, GuestFd target, Bits flags);
Outcome SysFcntlInTurn(Task& task, GuestFd fd, int command, Bits argument);
// Of a descriptor's link in the sentry's procfs.
Result<bool> IsEpoll(const std::string& link);

// host_pids.cc, for a guest that has the host's process ids.
// ESRCH if `pid` is positive, and not the guest's to name.
Result<> CheckProcess(Task& task, pid_t pid);
Outcome SysOnProcess(Task& task, pid_t pid, Bits, Bits);
Outcome SysKill(Task& task, pid_t pid, int signal);
Outcome SysGetpriority(Task& task, int which, pid_t who);
Outcome SysSetpriorityOfGuest(Task& task, int which, pid_t who, int priority);
Outcome SysIoprio(Task& task, int which, pid_t who, int);
Outcome SysReadCpuClock(Task& task, int clock, GuestBuffer);
Outcome SysFcntlOwner(Task& task, GuestFd fd, int command, Bits argument);

// shared_memory.cc
Outcome SysShmget(Task& task, int key, uint64_t size, Bits flags);
Outcome SysShmat(Task& task, int id, GuestBuffer address, Bits flags);
Outcome SysShmctl(Task& task, int id, int command, GuestBuffer buffer);

// semaphores.cc
Result<int64_t> SysSemget(Task& task, int key, int count, Bits flags);
Outcome SysSemop(Task& task, int id, GuestBuffer list, unsigned count);
Outcome SysSemtimedop(Task& task, int id, GuestBuffer list, unsigned count,
                      GuestPtr<const timespec> timeout);
Result<int64_t> SysSemctl(Task& task, int id, int member, int command, Bits argument);

// messages.cc
Result<int64_t> SysMsgget(Task& task, int key, Bits flags);
Outcome SysMsgsnd(Task& task, int id, GuestBuffer buffer, size_t size, Bits flags);
Outcome SysMsgrcv(Task& task, int id, GuestBuffer buffer, int64_t size, int64_t type, Bits flags);
Result<int64_t> SysMsgctl(Task& task, int id, int command, GuestBuffer buffer);

// posix_queues.cc
Outcome SysMqOpen(Task& task, GuestString name, OpenFlags flags, Mode mode, GuestBuffer attributes);
Result<> SysMqUnlink(Task& task, GuestString name);
Outcome SysMqTimedsend(Task& task, GuestFd fd, GuestBytes message, size_t size, unsigned priority,
                       GuestPtr<const timespec> timeout);
Outcome SysMqTimedreceive(Task& task, GuestFd fd, GuestBuffer out, size_t size,
                          GuestPtr<unsigned> priority, GuestPtr<const timespec> timeout);
Result<> SysMqNotify(Task& task, GuestFd fd, GuestBuffer request);
Result<> SysMqGetsetattr(Task& task, GuestFd fd, GuestBuffer wanted, GuestBuffer out);

// identity.cc. Users and groups differ only in the kind.
enum class IdKind : uint8_t;
using IdPtr = GuestPtr<uint32_t>;
template <IdKind>
Result<int64_t> SysGetId(Task& task);
template <IdKind>
Result<int64_t> SysGetEffectiveId(Task& task);
template <IdKind>
Result<> SysGetResId(Task& task, IdPtr real, IdPtr effective, IdPtr saved);
template <IdKind>
Result<> SysSetId(Task& task, int id);
template <IdKind>
Result<> SysSetReId(Task& task, int real, int effective);
template <IdKind>
Result<> SysSetResId(Task& task, int real, int effective, int saved);
template <IdKind>
Result<int64_t> SysSetFsId(Task& task, int id);
Result<int64_t> SysGetgroups(Task& task, int size, IdPtr out);
Result<> SysSetgroups(Task& task, int size, IdPtr list);
Result<> SysCapget(Task& task, GuestBuffer header, GuestBuffer data);
Result<> SysCapset(Task& task, GuestBuffer header, GuestBuffer data);
Result<int64_t> SysPrctl(Task& task, int option, uint64_t second, uint64_t third, uint64_t fourth,
                         uint64_t fifth);

}  // namespace picket::sentry

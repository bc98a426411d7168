// The stat family: its members agree, and what they report follows each change.

#include <sys/mman.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>

#include <cstdio>

#include "tests/probes/harness/files.h"
#include "tests/probes/harness/seed.h"

namespace picket::probes {
namespace {

bool SameTime(const timespec& one, const timespec& other) {
  return one.tv_sec == other.tv_sec && one.tv_nsec == other.tv_nsec;
}

bool Agree(const struct stat& one, const struct stat& other) {
  return SameFile(one, other) && Describe(one) == Describe(other) && one.st_rdev == other.st_rdev &&
         SameTime(one.st_mtim, other.st_mtim) && SameTime(one.st_ctim, other.st_ctim);
}

struct stat FromStatx(int directory, const char* path, int flags) {
  struct statx extended {};
  MUST(statx(directory, path, flags, STATX_BASIC_STATS, &extended));
  struct stat status {};
  if ((extended.stx_mask & STATX_BASIC_STATS) != STATX_BASIC_STATS) return status;
  status.st_dev = makedev(extended.stx_dev_major, extended.stx_dev_minor);
  status.st_rdev = makedev(extended.stx_rdev_major, extended.stx_rdev_minor);
  status.st_ino = extended.stx_ino;
  status.st_mode = extended.stx_mode;
  status.st_nlink = extended.stx_nlink;
  status.st_uid = extended.stx_uid;
  status.st_gid = extended.stx_gid;
  status.st_size = static_cast<off_t>(extended.stx_size);
  status.st_mtim = {extended.stx_mtime.tv_sec, extended.stx_mtime.tv_nsec};
  status.st_ctim = {extended.stx_ctime.tv_sec, extended.stx_ctime.tv_nsec};
  return status;
}

void CompareCalls(const char* path, int flags) {
  const Context context(path);
  const int fd = MUST(open(path, flags | O_NOFOLLOW));
  const struct stat by_path = StatusOf(path);
  struct stat raw {};
  MUST(syscall(SYS_fstat, fd, &raw));
  SHOW(Describe(by_path));
  SHOW(Agree(by_path, raw));
  SHOW(Agree(by_path, StatusOf(fd)));
  SHOW(Agree(by_path, FromStatx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW)));
  SHOW(Agree(by_path, FromStatx(fd, "", AT_EMPTY_PATH)));
  SHOW(Agree(by_path, FromStatx(AT_FDCWD, ProcFd(fd).c_str(), 0)));
  SHOW(by_path.st_dev == StatusOf(".").st_dev);
  SHOW(by_path.st_blksize >= 512);
  struct statfs here {};
  struct statfs there {};
  SHOW(statfs(".", &here));
  SHOW(fstatfs(fd, &there));
  SHOW(here.f_type == there.f_type && here.f_bsize == there.f_bsize);
}

// The seed's files as they were made. The differential test also runs this after a sandbox has
// gone, to see that the host's copy is untouched.
PROBE(stat_seed) {
  SHOW(List("."));
  ShowTree("seed");
  SHOW(Names("many").size());
  SHOW(Describe("program"));
  for (const char* path : {"seed", "seed/file", "seed/other", "seed/linked", "seed/dir"}) {
    const Context context(path);
    SHOW(StatusOf(path).st_mtim.tv_sec);
    SHOW(StatusOf(path).st_mtim.tv_nsec);
  }
}

PROBE(stat_calls_agree) {
  InOldAndNewTree([] {
    MUST(mkfifo("fifo", 0640));
    for (const char* path : {"file", "linked", "dir", "."}) CompareCalls(path, O_RDONLY);
    for (const char* path : {"file", "dir", "to-file", "fifo"}) CompareCalls(path, O_PATH);
    CompareCalls("fifo", O_RDWR);
    CompareCalls("other", O_WRONLY);
    MUST(chmod("file", 0600));
    Append("linked2", "more");
    for (const char* path : {"file", "linked"}) CompareCalls(path, O_RDONLY);
  });
}

PROBE(stat_arguments) {
  struct statx extended {};
  SHOW(statx(AT_FDCWD, "seed", AT_STATX_FORCE_SYNC | AT_STATX_DONT_SYNC, 0, &extended));
  SHOW(statx(AT_FDCWD, "seed", AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT, 0, &extended));
  SHOW(statx(AT_FDCWD, "missing", 0, STATX__RESERVED, &extended));
  SHOW(statx(AT_FDCWD, "seed", 0, STATX_ALL, Bad<struct statx>()));
  SHOW(statx(AT_FDCWD, "seed", AT_REMOVEDIR, STATX_ALL, &extended));
  struct stat status {};
  SHOW(fstatat(AT_FDCWD, "seed", &status, AT_NO_AUTOMOUNT));
  SHOW(fstatat(AT_FDCWD, "seed", &status, AT_SYMLINK_FOLLOW));
  SHOW(syscall(SYS_fstat, AT_FDCWD, &status));
  struct statfs volume {};
  SHOW(fstatfs(kClosedFd, &volume));
  SHOW(statfs("seed", &volume));
  SHOW(volume.f_namelen);
  SHOW(volume.f_flags & ST_RDONLY);
  SHOW(volume.f_bsize > 0 && volume.f_bavail > 0 && volume.f_bfree <= volume.f_blocks);
  for (const char* path : {"/proc", "/dev/pts", "/dev/shm"}) {
    const Context context(path);
    SHOW(statfs(path, &volume));
    SHOW(Hex(volume.f_type));
  }
}

PROBE(stat_nameless_descriptors) {
  int pipe_ends[2];
  MUST(pipe(pipe_ends));
  SHOW(Describe(pipe_ends[0]));
  SHOW(SameFile(StatusOf(pipe_ends[0]), StatusOf(pipe_ends[1])));
  struct statfs volume {};
  SHOW(fstatfs(pipe_ends[0], &volume));
  SHOW(Hex(volume.f_type));
  const int memory = MUST(memfd_create("probe", 0));
  SHOW(Put(memory, "bytes"));
  SHOW(fchmod(memory, 0600));
  SHOW(Describe(memory));
  SHOW(ftruncate(memory, 2));
  SHOW(Agree(StatusOf(memory), FromStatx(memory, "", AT_EMPTY_PATH)));
}

PROBE(stat_link_counts) {
  InOldAndNewTree([] {
    const auto counts = [] {
      std::string text;
      for (const char* path : {".", "dir", "empty", "linked"}) {
        text += std::to_string(StatusOf(path).st_nlink) + " ";
      }
      return text;
    };
    SHOW(counts());
    SHOW((mkdir("dir/new", 0755), counts()));
    SHOW((link("linked", "empty/fourth"), counts()));
    SHOW((rename("dir/sub", "empty/sub"), counts()));
    SHOW((rename("empty/sub", "dir/new"), counts()));
    SHOW((renameat2(AT_FDCWD, "dir/new", AT_FDCWD, "file", RENAME_EXCHANGE), counts()));
    SHOW((rename("other", "linked2"), counts()));
    SHOW((unlink("dir/linked3"), counts()));
    SHOW((unlink("empty/fourth"), counts()));
    SHOW((unlink("file/deep"), rmdir("file"), counts()));
  });
}

// Dates `path` back, so that only the next call can have made it recent.
bool WasModified(const char* path) {
  const bool modified = StatusOf(path).st_mtim.tv_sec != kSeedTime;
  const timespec times[] = {{.tv_sec = kSeedTime}, {.tv_sec = kSeedTime}};
  if (modified) MUST(utimensat(AT_FDCWD, path, times, 0));
  return modified;
}

PROBE(stat_modification_times) {
  InOldAndNewTree([] {
    const int fd = MUST(open("file", O_RDWR));
    SHOW(WasModified("file"));
    SHOW(StatusOf("file").st_mtim.tv_nsec);
    SHOW((Put(fd, "x"), WasModified("file")));
    SHOW((Put(fd, "y"), WasModified("file")));
    SHOW(WasModified("."));
    SHOW((ftruncate(fd, 1), WasModified("file")));
    SHOW((truncate("file", 3), WasModified("file")));
    SHOW((Opened(open("file", O_WRONLY | O_TRUNC)), WasModified("file")));
    SHOW((chmod("other", 0600), WasModified("other")));
    SHOW((link("other", "empty/link"), WasModified("other")));
    SHOW(WasModified("empty"));
    SHOW((Append("dir/inner", "x"), WasModified("dir")));
    SHOW((mkdir("dir/sub/new", 0755), WasModified("dir/sub")));
    SHOW(WasModified("dir"));
    SHOW((mkdir("dir/sub", 0755), WasModified("dir")));
    SHOW((symlink("x", "dir/link"), WasModified("dir")));
    SHOW((unlink("dir/inner"), WasModified("dir")));
    SHOW((rename("linked", "dir/moved"), WasModified("dir/moved")));
    SHOW(WasModified("dir"));
    SHOW(WasModified("."));
    SHOW((rmdir("dir/sub/new"), WasModified("dir/sub")));
  });
}

// Whether `change` moves the change time of `fd`. It first lets the kernel's coarse clock tick.
template <typename Change>
bool MovesChangeTime(int fd, Change change) {
  const timespec before = StatusOf(fd).st_ctim;
  usleep(15'000);
  MUST(change());
  return !SameTime(before, StatusOf(fd).st_ctim);
}

PROBE(stat_change_times) {
  InOldAndNewTree([] {
    const int fd = MUST(open("file", O_RDONLY));
    SHOW(MovesChangeTime(fd, [] { return Opened(open("file", O_RDONLY)); }));
    SHOW(MovesChangeTime(fd, [] { return chmod("file", 0644); }));
    SHOW(MovesChangeTime(fd, [] { return link("file", "second"); }));
    SHOW(MovesChangeTime(fd, [] { return unlink("second"); }));
    SHOW(MovesChangeTime(fd, [] { return Put(open("file", O_WRONLY), "A"); }));
    SHOW(MovesChangeTime(fd, [] { return chown("file", getuid(), getgid()); }));
    SHOW(MovesChangeTime(MUST(open("dir", O_RDONLY)), [] { return mkdir("dir/new", 0755); }));
  });
}

}  // namespace
}  // namespace picket::probes

// Descriptors that outlive or lack a name: O_PATH, O_TMPFILE, and removed files and folders.

#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <sys/xattr.h>

#include <cstdio>

#include "tests/probes/harness/files.h"

namespace picket::probes {
namespace {

int Publish(int fd, const char* path) {
  return linkat(AT_FDCWD, ProcFd(fd).c_str(), AT_FDCWD, path, AT_SYMLINK_FOLLOW);
}

PROBE(handles_path_only_refusals) {
  for (const char* path : {"seed/file", "seed/dir", "seed/to-file"}) {
    const Context context(path);
    const int fd = MUST(open(path, O_PATH | O_NOFOLLOW | O_RDWR | O_APPEND));
    int number = 0;
    struct flock lock {};
    struct statfs volume {};
    SHOW(Octal(fcntl(fd, F_GETFL)));
    SHOW(Get(fd));
    SHOW(Put(fd, "x"));
    SHOW(lseek(fd, 0, SEEK_SET));
    SHOW(fchmod(fd, 0600));
    SHOW(fchown(fd, -1, -1));
    SHOW(futimens(fd, nullptr));
    SHOW(ftruncate(fd, 0));
    SHOW(fgetxattr(fd, "user.a", nullptr, 0));
    SHOW(flock(fd, LOCK_SH));
    SHOW(fcntl(fd, F_GETLK, &lock));
    SHOW(fcntl(fd, F_SETFL, O_NONBLOCK));
    SHOW(fsync(fd));
    SHOW(ioctl(fd, FIONREAD, &number));
    SHOW(mmap(nullptr, 1, PROT_READ, MAP_PRIVATE, fd, 0) == MAP_FAILED ? Error() : "mapped");
    SHOW(fstatfs(fd, &volume));
    SHOW(Describe(fcntl(fd, F_DUPFD_CLOEXEC, 0)));
  }
}

PROBE(handles_path_only_uses) {
  InOldAndNewTree([] {
    SHOW(Opened(open("missing", O_PATH | O_CREAT, 0644)));
    MUST(mkfifo("fifo", 0600));
    SHOW(Describe(open("fifo", O_PATH)));
    const int link = MUST(open("to-file", O_PATH | O_NOFOLLOW));
    SHOW(Target("", link));
    SHOW(Target(ProcFd(link)));
    SHOW(Content(ProcFd(link)));
    SHOW(fchdir(link));
    const int file = MUST(open("to-file", O_PATH));
    SHOW(Content(ProcFd(file)));
    SHOW(chmod(ProcFd(file).c_str(), 0600));
    Append(ProcFd(file), "more\n");
    SHOW(Publish(file, "second"));
    SHOW(unlink("file"));
    SHOW(Describe(file));
    SHOW(Content("second"));
    const int doomed = MUST(open("other", O_PATH));
    MUST(unlink("other"));
    SHOW(Describe(doomed));
    SHOW(Content(ProcFd(doomed)));
    SHOW(fchdir(open("dir", O_PATH | O_DIRECTORY)));
    SHOW(Cwd());
  });
}

PROBE(handles_temporary_files) {
  InOldAndNewTree([] {
    SHOW(Opened(open("missing", O_TMPFILE | O_RDONLY, 0600)));
    SHOW(Opened(open("empty", O_TMPFILE | O_RDWR | O_CREAT, 0600)));
    SHOW(Opened(open("empty", (O_TMPFILE & ~O_DIRECTORY) | O_RDWR, 0600)));
    const int fd = MUST(openat(open("empty", O_RDONLY), ".", O_TMPFILE | O_RDWR, 0660));
    SHOW(Put(fd, "draft\n"));
    SHOW(Describe(fd));
    SHOW(List("empty"));
    SHOW(Target(ProcFd(fd)).starts_with(Cwd() + "/empty/#"));
    SHOW(fchmod(fd, 0604));
    SHOW(Content(ProcFd(fd)));
    SHOW(link(ProcFd(fd).c_str(), "final"));
    SHOW(Publish(fd, "file"));
    SHOW(Publish(fd, "dir/final"));
    SHOW(SameFile(StatusOf(fd), StatusOf("dir/final")));
    SHOW(Put(fd, "later\n"));
    ShowTree("dir/final");
    SHOW(unlink("dir/final"));
    SHOW(Publish(fd, "again"));
    SHOW(Publish(MUST(open("empty", O_TMPFILE | O_WRONLY | O_EXCL, 0600)), "never"));
    SHOW(rmdir("empty"));
  });
}

PROBE(handles_unlinked_files) {
  InOldAndNewTree([] {
    const int fd = MUST(open("file", O_RDONLY));
    const struct stat before = StatusOf(fd);
    SHOW(unlink("file"));
    MakeFile("file", "successor\n");
    SHOW(Describe(fd));
    SHOW(SameFile(before, StatusOf(fd)));
    SHOW(SameFile(before, StatusOf("file")));
    SHOW(Target(ProcFd(fd)));
    SHOW(Publish(fd, "back"));
    SHOW(fchmod(fd, 0600));
    SHOW(fsetxattr(fd, "user.a", "x", 1, 0));
    SHOW(futimens(fd, nullptr));
    SHOW(Put(open(ProcFd(fd).c_str(), O_WRONLY | O_APPEND), "more\n"));
    SHOW(Describe(fd));
    SHOW(Rest(fd));
    ShowTree("file");
    const int shared = MUST(open("linked", O_RDONLY));
    MUST(unlink("linked"));
    SHOW(Describe(shared));
    SHOW(Target(ProcFd(shared)));
    SHOW(Publish(shared, "linked"));
  });
}

PROBE(handles_removed_working_directory) {
  InOldAndNewTree([] {
    const int top = MUST(open(".", O_RDONLY));
    MUST(chdir("empty"));
    const int fd = MUST(open(".", O_RDONLY));
    SHOW(rmdir("../empty"));
    SHOW(mkdirat(top, "empty", 0700));
    SHOW(Cwd());
    SHOW(Target("/proc/self/cwd"));
    SHOW(Target(ProcFd(fd)));
    SHOW(Describe("."));
    SHOW(List("."));
    SHOW(Opened(creat("x", 0644)));
    SHOW(mkdir("x", 0755));
    SHOW(symlink("x", "x"));
    SHOW(link("../file", "x"));
    SHOW(rename("../file", "x"));
    SHOW(fchmod(fd, 0711));
    SHOW(Describe(fd));
    SHOW(Content("../file"));
    SHOW(chdir(".."));
    SHOW(Cwd());
    SHOW(fchdir(fd));
    SHOW(Describe("../empty"));
  });
}

PROBE(handles_working_directory_name) {
  MUST(chdir("seed/to-sub"));
  const long size = static_cast<long>(Cwd().size()) + 1;
  char buffer[kPageSize];
  SHOW(syscall(SYS_getcwd, buffer, size) == size);
  SHOW(syscall(SYS_getcwd, buffer, size - 1));
  SHOW(syscall(SYS_getcwd, Bad(), 0));
  SHOW(syscall(SYS_getcwd, Bad(), size));
  SHOW(fchdir(kClosedFd));
  SHOW(fchdir(open("deep", O_RDONLY)));
  SHOW(fchdir(STDOUT_FILENO));
  SHOW((chdir(".."), Cwd()));
  SHOW((chdir("/.."), Cwd()));
}

}  // namespace
}  // namespace picket::probes

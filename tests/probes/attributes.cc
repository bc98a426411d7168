// Changing modes, times, sizes and extended attributes, by path and by descriptor.

#include <sys/resource.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <utime.h>

#include <algorithm>
#include <cstdio>

#include "tests/probes/harness/files.h"
#include "tests/probes/harness/seed.h"
#include "tests/probes/harness/tasks.h"

namespace picket::probes {
namespace {

std::string Times(const std::string& path) {
  const struct stat status = StatusOf(path);
  const auto text = [](const timespec& time) {
    constexpr time_t kRecent = 1'600'000'000;
    if (time.tv_sec > kRecent) return std::string("now");
    return std::to_string(time.tv_sec) + "." + std::to_string(time.tv_nsec);
  };
  return text(status.st_atim) + " " + text(status.st_mtim);
}

int SetTimes(const char* path, timespec accessed, timespec modified, int flags = 0) {
  const timespec times[] = {accessed, modified};
  return utimensat(AT_FDCWD, path, times, flags);
}

std::string Attribute(const char* path, const char* name) {
  char value[256];
  const ssize_t size = getxattr(path, name, value, sizeof value);
  return size < 0 ? Error() : std::string(value, size);
}

// Only the user's: a security module may add its own.
std::string Attributes(const char* path) {
  char list[1024];
  const ssize_t size = listxattr(path, list, sizeof list);
  if (size < 0) return Error();
  std::replace(list, list + size, '\0', ' ');
  std::vector<std::string> names = Split(std::string(list, size), " ");
  std::erase_if(names, [](const std::string& name) { return !name.starts_with("user."); });
  std::sort(names.begin(), names.end());
  return Join(names);
}

PROBE(attributes_mode_and_owner) {
  InOldAndNewTree([] {
    SHOW(chmod("to-file", 0));
    SHOW(Describe("file"));
    SHOW(chmod("file", S_IFDIR | 01640));
    SHOW(chmod("dir", 01700));
    MUST(mkfifo("fifo", 0600));
    for (const char* path : {"other", "empty", "frozen", "fifo"}) {
      const Context context(path);
      const int fd = MUST(open(path, O_RDONLY | O_NONBLOCK));
      SHOW(fchmod(fd, 0751));
      SHOW(fchown(fd, getuid(), getgid()));
      SHOW(Describe(fd));
    }
    SHOW(fchmod(kClosedFd, 0));
    SHOW(fchown(kClosedFd, -1, -1));
    SHOW(lchown("dangling", getuid(), getgid()));
    SHOW(chown("linked", 1201, -1));
    SHOW(chown("script", -1, 1301));
    SHOW(lchown("to-dir", 1201, 1301));
    SHOW(fchown(open("dir/sub", O_RDONLY), 1202, 1302));
    ShowTree(".");
  });
}

PROBE(attributes_umask) {
  for (const mode_t mask : {0, 077, 0250, 0777, 07022}) {
    const Context context(Octal(mask));
    SHOW(Octal(umask(mask)));
    SHOW((Opened(creat("file", 01777)), Mode("file")));
    SHOW((mkdir("directory", 01777), Mode("directory")));
    SHOW((mkfifo("fifo", 0777), Mode("fifo")));
    SHOW((symlink("file", "link"), Mode("link")));
    SHOW((chmod("file", 0777), Mode("file")));
    SHOW(Describe(open(".", O_TMPFILE | O_WRONLY, 0777)));
    for (const char* path : {"file", "directory", "fifo", "link"}) MUST(remove(path));
  }
  SHOW(Octal(umask(0)));
}

PROBE(attributes_setid_bits) {
  InOldAndNewTree([] {
    SHOW((Opened(creat("made", 06777)), Mode("made")));
    SHOW((mkdir("folder", 06777), Mode("folder")));
    for (const mode_t mode : {06755, 06644}) {
      const Context context(Octal(mode));
      SHOW((chmod("file", mode), Mode("file")));
      SHOW((chown("file", -1, -1), Mode("file")));
      SHOW((chmod("file", mode), truncate("file", 1), Mode("file")));
    }
    SHOW(chmod("dir", 02775));
    SHOW((chown("dir", -1, -1), Mode("dir")));
    SHOW((mkdir("dir/new", 0700), Mode("dir/new")));
    SHOW((Opened(creat("dir/made", 0644)), Mode("dir/made")));
    SHOW((rename("empty", "dir/moved"), Mode("dir/moved")));
  });
}

PROBE(attributes_times) {
  InOldAndNewTree([] {
    for (const char* path : {"file", "dir"}) {
      const Context context(path);
      SHOW((SetTimes(path, {1, 2}, {3, 4}), Times(path)));
      SHOW((SetTimes(path, {9, UTIME_OMIT}, {5, 999'999'999}), Times(path)));
      SHOW((SetTimes(path, {9, UTIME_NOW}, {9, UTIME_OMIT}), Times(path)));
      SHOW((SetTimes(path, {0, 0}, {-86'400, 0}), Times(path)));
      const int fd = MUST(open(path, O_RDONLY));
      SHOW((futimens(fd, nullptr), Times(path)));
      const timeval coarse[] = {{10, 11}, {12, 13}};
      SHOW((syscall(SYS_utimes, path, coarse), Times(path)));
      const utimbuf seconds{.actime = 20, .modtime = 21};
      SHOW((syscall(SYS_utime, path, &seconds), Times(path)));
      SHOW((syscall(SYS_futimesat, fd, nullptr, coarse), Times(path)));
    }
    SHOW((SetTimes("to-file", {30, 0}, {31, 0}, AT_SYMLINK_NOFOLLOW), Times("to-file")));
    SHOW(StatusOf("file").st_mtim.tv_sec);
    SHOW(SetTimes("missing", {0, UTIME_OMIT}, {0, UTIME_OMIT}));
    SHOW(SetTimes("other", {0, 1'000'000'000}, {0, 0}));
    SHOW(SetTimes("other", {0, 0}, {0, -1}));
    SHOW(SetTimes("missing", {0, -1}, {0, 0}));
    SHOW(utimensat(AT_FDCWD, "missing", Bad<timespec>(), 0));
    SHOW(syscall(SYS_utimensat, AT_FDCWD, nullptr, nullptr, 0));
    SHOW(syscall(SYS_utimensat, open("other", O_RDONLY), nullptr, nullptr, AT_SYMLINK_NOFOLLOW));
    SHOW(futimens(kClosedFd, nullptr));
    const timeval invalid[] = {{0, 1'000'000}, {0, 0}};
    SHOW(syscall(SYS_utimes, "missing", invalid));
    SHOW(StatusOf("other").st_mtim.tv_sec);
  });
}

PROBE(attributes_size) {
  InOldAndNewTree([] {
    SHOW((truncate("to-file", 2), Content("file")));
    SHOW((truncate("file", 5), Content("file")));
    SHOW(truncate("missing", -1));
    SHOW(truncate("/dev/null", 0));
    SHOW(ftruncate(open("other", O_RDONLY), 0));
    SHOW(ftruncate(open("dir", O_RDONLY), 0));
    SHOW(ftruncate(kClosedFd, 0));
    SHOW(ftruncate(kClosedFd, -1));
    const int fd = MUST(open("linked", O_WRONLY | O_APPEND));
    SHOW(fchmod(fd, 0444));
    SHOW(ftruncate(fd, 3));
    SHOW(Content("linked2"));
    InChild([] {
      const rlimit limit{.rlim_cur = 100, .rlim_max = 100};
      CountSignal(SIGXFSZ, 0);
      MUST(setrlimit(RLIMIT_FSIZE, &limit));
      SHOW(truncate("other", 100));
      SHOW(truncate("other", 101));
      SHOW(ftruncate(open("other", O_WRONLY), 101));
      SHOW(signals_seen);
    });
  });
}

PROBE(attributes_extended) {
  InOldAndNewTree([] {
    for (const char* path : {"linked", "dir"}) {
      const Context context(path);
      char buffer[64];
      const int fd = MUST(open(path, O_RDONLY));
      SHOW(Attributes(path));
      SHOW(removexattr(path, "user.a"));
      SHOW(setxattr(path, "user.a", "one", 3, XATTR_REPLACE));
      SHOW(setxattr(path, "user.a", "one", 3, XATTR_CREATE));
      SHOW(setxattr(path, "user.a", "two", 3, XATTR_CREATE));
      SHOW(fsetxattr(fd, "user.a", "t\0o!", 4, XATTR_REPLACE));
      SHOW(lsetxattr(path, "user.empty", nullptr, 0, 0));
      SHOW(fsetxattr(fd, "user.gone", "x", 1, 0));
      SHOW(fremovexattr(fd, "user.gone"));
      SHOW(Attribute(path, "user.a"));
      SHOW(Attribute(path, "user.empty"));
      SHOW(fgetxattr(fd, "user.a", nullptr, 0));
      SHOW(fgetxattr(fd, "user.a", buffer, 3));
      SHOW(fgetxattr(fd, "user.a", Bad(), 4));
      SHOW(flistxattr(fd, buffer, 3));
      SHOW(flistxattr(fd, nullptr, 0) == llistxattr(path, buffer, sizeof buffer));
    }
    MUST(rename("dir", "moved"));
    MUST(truncate("linked2", 0));
    SHOW(Attributes("moved"));
    SHOW(Attributes("moved/linked3"));
    SHOW(setxattr("to-file", "user.a", "x", 1, 0));
    SHOW(Attributes("file"));
    MUST(unlink("file"));
    MakeFile("file");
    SHOW(Attributes("file"));
  });
}

PROBE(attributes_extended_survive_changes) {
  InOldAndNewTree([] {
    for (const char* path : {"script", "dir/sub"}) {
      const Context context(path);
      SHOW(Attribute(path, "user.old"));
      SHOW((chmod(path, 0700), Attribute(path, "user.old")));
      SHOW((setxattr(path, "user.new", "x", 1, 0), Attributes(path)));
    }
    Append("script", "more");
    SHOW(Attributes("script"));
    SHOW((removexattr("dir/sub", "user.old"), Attributes("dir/sub")));
  });
}

PROBE(attributes_extended_errors) {
  MUST(chdir("seed"));
  MUST(mkfifo("fifo", 0600));
  const std::string too_long = "user." + std::string(251, 'n');
  for (const char* name : {"", "user.", "unknown.a", "trusted.a", too_long.c_str()}) {
    const Context context(std::string(name).substr(0, 12));
    SHOW(setxattr("file", name, "x", 1, 0));
    SHOW(Attribute("file", name));
    SHOW(removexattr("file", name));
  }
  SHOW(Attribute("file", "security.capability"));
  SHOW(setxattr("file", "user.a", "x", 1, 4));
  SHOW(setxattr("file", "user.a", Bad(), 1, 0));
  SHOW(setxattr("file", Bad(), "x", 1, 0));
  SHOW(setxattr("file", "user.a", std::string(65'537, 'v').data(), 65'537, 0));
  SHOW(lsetxattr("to-file", "user.a", "x", 1, 0));
  SHOW(lremovexattr("to-file", "user.a"));
  SHOW(setxattr("fifo", "user.a", "x", 1, 0));
  SHOW(Attribute("fifo", "user.a"));
  SHOW(setxattr("frozen", "user.a", "x", 1, 0));
  SHOW(fgetxattr(kClosedFd, "user.a", nullptr, 0));
  SHOW(Attributes("missing"));
}

}  // namespace
}  // namespace picket::probes

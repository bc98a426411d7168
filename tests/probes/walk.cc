// Path resolution: every call that takes a path, on every shape of path and of bad argument.

#include <sys/inotify.h>
#include <sys/statfs.h>
#include <sys/xattr.h>

#include <climits>
#include <cstdio>

#include "tests/probes/harness/files.h"
#include "tests/probes/harness/identity.h"
#include "tests/probes/harness/seed.h"
#include "tests/probes/harness/tasks.h"

namespace picket::probes {
namespace {

struct PathCall {
  const char* name;
  long (*call)(const char* path);
};

struct AtCall {
  const char* name;
  long (*call)(int directory, const char* path, int flags);
  bool takes_flags;
};

char scratch[kPageSize];

long ChangeAndReturn(const char* path) {
  const int start = MUST(open(".", O_RDONLY));
  const long result = chdir(path);
  const int error = errno;
  MUST(fchdir(start));
  close(start);
  errno = error;
  return result;
}

long Watch(const char* path, uint32_t flags) {
  static const int kQueue = MUST(inotify_init());
  return inotify_add_watch(kQueue, path, IN_DELETE_SELF | flags) < 0 ? -1 : 0;
}

long TypeFrom(long number, const char* path) {
  struct stat status {};
  return syscall(number, path, &status) < 0 ? -1L : status.st_mode >> 12;
}

template <int kFlags>
long OpenWith(const char* path) {
  return Opened(syscall(SYS_open, path, kFlags, 0644));
}

// These leave every name as it was.
constexpr PathCall kLookups[] = {
    {"stat", [](const char* path) { return TypeFrom(SYS_stat, path); }},
    {"lstat", [](const char* path) { return TypeFrom(SYS_lstat, path); }},
    {"statfs", [](const char* path) { return syscall(SYS_statfs, path, scratch); }},
    {"access", [](const char* path) { return syscall(SYS_access, path, F_OK); }},
    {"readlink", [](const char* path) { return syscall(SYS_readlink, path, scratch, 100); }},
    {"chdir", ChangeAndReturn},
    {"chmod", [](const char* path) { return syscall(SYS_chmod, path, 0755); }},
    {"chown", [](const char* path) { return syscall(SYS_chown, path, -1, -1); }},
    {"lchown", [](const char* path) { return syscall(SYS_lchown, path, -1, -1); }},
    {"utime", [](const char* path) { return syscall(SYS_utime, path, nullptr); }},
    {"truncate", [](const char* path) { return syscall(SYS_truncate, path, 1L); }},
    {"getxattr", [](const char* path) { return getxattr(path, "user.a", nullptr, 0); }},
    {"lgetxattr", [](const char* path) { return lgetxattr(path, "user.a", nullptr, 0); }},
    {"watch", [](const char* path) { return Watch(path, 0); }},
    {"watch link", [](const char* path) { return Watch(path, IN_DONT_FOLLOW); }},
    {"watch directory", [](const char* path) { return Watch(path, IN_ONLYDIR); }},
    {"O_RDONLY", OpenWith<O_RDONLY>},
    {"O_WRONLY", OpenWith<O_WRONLY>},
    {"O_TRUNC", OpenWith<O_TRUNC>},
    {"O_EXCL", OpenWith<O_EXCL>},
    {"O_NOFOLLOW", OpenWith<O_NOFOLLOW>},
    {"O_DIRECTORY", OpenWith<O_DIRECTORY>},
    {"O_DIRECTORY|O_NOFOLLOW", OpenWith<O_DIRECTORY | O_NOFOLLOW>},
    {"O_DIRECTORY|O_RDWR", OpenWith<O_DIRECTORY | O_RDWR>},
    {"O_PATH", OpenWith<O_PATH>},
    {"O_PATH|O_NOFOLLOW", OpenWith<O_PATH | O_NOFOLLOW>},
    {"O_PATH|O_NOFOLLOW|O_DIRECTORY", OpenWith<O_PATH | O_NOFOLLOW | O_DIRECTORY>},
    {"O_TMPFILE", OpenWith<O_TMPFILE | O_RDWR>},
};

constexpr PathCall kCreations[] = {
    {"O_CREAT", OpenWith<O_CREAT>},
    {"O_CREAT|O_EXCL", OpenWith<O_CREAT | O_EXCL | O_WRONLY>},
    {"O_CREAT|O_NOFOLLOW", OpenWith<O_CREAT | O_NOFOLLOW | O_WRONLY>},
    {"creat", [](const char* path) -> long { return Opened(syscall(SYS_creat, path, 0600)); }},
    {"mkdir", [](const char* path) { return syscall(SYS_mkdir, path, 0755); }},
    {"mknod", [](const char* path) { return syscall(SYS_mknod, path, S_IFIFO | 0644, 0); }},
    {"symlink", [](const char* path) { return syscall(SYS_symlink, "other", path); }},
    {"link to", [](const char* path) { return syscall(SYS_link, "other", path); }},
    {"link from", [](const char* path) { return syscall(SYS_link, path, "made"); }},
    {"link following",
     [](const char* path) -> long {
       return linkat(AT_FDCWD, path, AT_FDCWD, "made", AT_SYMLINK_FOLLOW);
     }},
};

constexpr PathCall kRemovals[] = {
    {"unlink", [](const char* path) { return syscall(SYS_unlink, path); }},
    {"rmdir", [](const char* path) { return syscall(SYS_rmdir, path); }},
    {"rename from", [](const char* path) { return syscall(SYS_rename, path, "made"); }},
    {"rename file to", [](const char* path) { return syscall(SYS_rename, "other", path); }},
    {"rename directory to", [](const char* path) { return syscall(SYS_rename, "empty", path); }},
};

constexpr AtCall kAtCalls[] = {
    {"openat", [](int at, const char* path, int) -> long { return Opened(openat(at, path, 0)); }},
    {"readlinkat", [](int at, const char* path, int) { return readlinkat(at, path, scratch, 99); }},
    {"faccessat",
     [](int at, const char* path, int) { return syscall(SYS_faccessat, at, path, 0); }},
    {"fchmodat",
     [](int at, const char* path, int) { return syscall(SYS_fchmodat, at, path, 0755); }},
    {"futimesat",
     [](int at, const char* path, int) { return syscall(SYS_futimesat, at, path, nullptr); }},
    {"mkdirat", [](int at, const char* path, int) { return syscall(SYS_mkdirat, at, path, 0755); }},
    {"mknodat",
     [](int at, const char* path, int) { return syscall(SYS_mknodat, at, path, S_IFIFO, 0); }},
    {"symlinkat",
     [](int at, const char* path, int) { return syscall(SYS_symlinkat, "x", at, path); }},
    {"renameat",
     [](int at, const char* path, int) { return syscall(SYS_renameat, at, path, at, path); }},
    {"linkat", [](int at, const char* path, int) -> long { return linkat(at, path, at, path, 0); }},
    {"newfstatat",
     [](int at, const char* path, int flags) {
       return syscall(SYS_newfstatat, at, path, scratch, flags);
     },
     true},
    {"statx",
     [](int at, const char* path, int flags) {
       return syscall(SYS_statx, at, path, flags, STATX_BASIC_STATS, scratch);
     },
     true},
    {"faccessat2",
     [](int at, const char* path, int flags) {
       return syscall(SYS_faccessat2, at, path, R_OK, flags);
     },
     true},
    {"fchownat",
     [](int at, const char* path, int flags) -> long { return fchownat(at, path, -1, -1, flags); },
     true},
    {"utimensat",
     [](int at, const char* path, int flags) -> long {
       return utimensat(at, path, nullptr, flags);
     },
     true},
};

std::vector<std::string> Shapes() {
  std::vector<std::string> shapes = {"",
                                     ".",
                                     "./",
                                     "to-sub/../inner",
                                     "to-sub/../file",
                                     "dir//sub///deep",
                                     "./dir/./sub/../../file"};
  for (const char* name :
       {"file", "dir", "empty", "missing", "to-file", "to-dir", "dangling", "loop"}) {
    for (const char* ending : {"/.", "/..", "/x/y", "/", "", "/x"}) {
      shapes.push_back(std::string(name) + ending);
    }
  }
  return shapes;
}

void Try(const PathCall& call, const char* path) {
  Show({__FILE__, __LINE__, call.name}, call.call(path));
}

// Each change that succeeds is shown, and the next call starts from a fresh tree.
void TryChanges(const PathCall& call) {
  static int trees = 0;
  for (const std::string& path : Shapes()) {
    const Context context(path);
    const long result = call.call(path.c_str());
    Show({__FILE__, __LINE__, call.name}, result);
    if (result < 0) continue;
    SHOW(List(".") + " | " + List("dir") + " | " + Describe(path) + " | " + Describe("made"));
    const std::string tree = "../tree" + std::to_string(++trees);
    MakeTree(tree);
    MUST(chdir(tree.c_str()));
  }
}

// For paths that name nothing, and so cannot be changed by one call under the next.
void TryEveryCall(const char* label, const char* path) {
  const Context context(label);
  for (const PathCall& call : kLookups) Try(call, path);
  for (const PathCall& call : kCreations) Try(call, path);
  for (const PathCall& call : kRemovals) Try(call, path);
}

PROBE(walk_lookups) {
  InOldAndNewTree([] {
    for (const std::string& path : Shapes()) {
      const Context context(path);
      for (const PathCall& call : kLookups) Try(call, path.c_str());
    }
  });
}

PROBE(walk_creations) {
  MUST(chdir("seed"));
  for (const PathCall& call : kCreations) TryChanges(call);
}

PROBE(walk_removals) {
  MUST(chdir("seed"));
  for (const PathCall& call : kRemovals) TryChanges(call);
}

PROBE(walk_bad_pointers) {
  MUST(chdir("seed"));
  TryEveryCall("inaccessible", Bad());
  TryEveryCall("null", nullptr);
  TryEveryCall("unterminated", AtPageEnd("file"));
  TryEveryCall("unterminated and too long", AtPageEnd(std::string(PATH_MAX, 'x')));
  TryEveryCall("unterminated and almost too long", AtPageEnd(std::string(PATH_MAX - 1, 'x')));
  SHOW(access(AtPageEnd({"file", sizeof "file"}), F_OK));
  SHOW(access(AtPageEnd(std::string("file", sizeof "file") + std::string(kPageSize - 3, 'x')),
              F_OK));
  SHOW(syscall(SYS_access, -1L, F_OK));
  SHOW(stat("file", Bad<struct stat>()));
  SHOW(stat("missing", Bad<struct stat>()));
  SHOW(syscall(SYS_stat, "file", AtPageEnd("too short")));
  SHOW(syscall(SYS_stat, "file", AtPageEnd(std::string(sizeof(struct stat), ' '))));
  SHOW(syscall(SYS_stat, "file", "a string constant is mapped read-only"));
  SHOW(syscall(SYS_fstat, STDOUT_FILENO, Bad()));
  SHOW(syscall(SYS_fstat, kClosedFd, Bad()));
  SHOW(statfs("file", Bad<struct statfs>()));
  SHOW(readlink("to-file", Bad(), 10));
  SHOW(readlink("file", Bad(), 10));
  SHOW(readlink("to-file", AtPageEnd("1234"), 100));
  SHOW(symlink(Bad(), "new"));
  SHOW(symlink(Bad(), "file"));
  SHOW(rename("missing/x", Bad()));
  SHOW(rename("missing", Bad()));
  SHOW(link("missing", Bad()));
  SHOW(List("."));
}

PROBE(walk_long_names) {
  MUST(chdir("seed"));
  const std::string longest(NAME_MAX, 'n');
  const std::string too_long = longest + "n";
  TryEveryCall("long name", too_long.c_str());
  TryEveryCall("long parent", (too_long + "/x").c_str());
  TryEveryCall("long name in a missing parent", ("missing/" + too_long).c_str());
  TryEveryCall("long name in a file", ("file/" + too_long).c_str());
  TryEveryCall("long path", ("." + std::string(PATH_MAX - 5, '/') + "file").c_str());
  SHOW(Content("." + std::string(PATH_MAX - 6, '/') + "file"));
  SHOW(rename("file", longest.c_str()));
  SHOW(Content(longest));
  SHOW(unlink(longest.c_str()));
  SHOW(symlink(std::string(PATH_MAX, 't').c_str(), "far"));
  SHOW(symlink(std::string(1000, 't').c_str(), "far"));
  SHOW(Target("far").size());
  SHOW(Content("far"));
}

PROBE(walk_deeper_than_path_max) {
  const std::string name(200, 'd');
  for (int depth = 0; depth < 25; ++depth) {
    MUST(mkdir(name.c_str(), 0755));
    MUST(chdir(name.c_str()));
  }
  MakeFile("file", "far down");
  SHOW(Cwd());
  SHOW(rename("file", "../moved"));
  SHOW(Content("../moved"));
  for (int depth = 0; depth < 25; ++depth) {
    MUST(chdir(".."));
    unlink("moved");
    MUST(rmdir(name.c_str()));
  }
  SHOW(Cwd());
}

PROBE(walk_symlinks) {
  MUST(chdir("seed"));
  MUST(symlink("file", "hop1"));
  for (int hop = 2; hop <= 41; ++hop) {
    MUST(symlink(("hop" + std::to_string(hop - 1)).c_str(), ("hop" + std::to_string(hop)).c_str()));
  }
  // Linux counts a link twice if it has to restart the walk, so the exact limit of 40 is unstable.
  SHOW(Content("hop20"));
  SHOW(Content("hop41"));
  MUST(symlink(".", "here"));
  std::string detour;
  for (int hop = 0; hop < 20; ++hop) detour += "here/";
  SHOW(Content(detour + "file"));
  SHOW(Content(detour + detour + "to-file"));
  const std::string absolute = Cwd() + "/dir";
  for (const char* target : {"file/", "dir/", "dir/.", "dir/..", "missing/", "to-sub/..",
                             "../seed/dir", "missing/x", absolute.c_str()}) {
    const Context context(target[0] == '/' ? "absolute" : target);
    MUST(symlink(target, "link"));
    SHOW(TypeFrom(SYS_stat, "link"));
    SHOW(Content("link/inner"));
    SHOW(OpenWith<O_CREAT | O_WRONLY>("link"));
    MUST(unlink("link"));
  }
  SHOW(SameFile(StatusOf("/"), StatusOf("/../../.")));
  SHOW(Content("/.." + Cwd() + "/file"));
}

PROBE(walk_from_descriptors) {
  MUST(chdir("seed"));
  int pipe_ends[2];
  MUST(pipe(pipe_ends));
  const std::string absolute = Cwd() + "/dir/inner";
  const std::pair<const char*, int> anchors[] = {
      {"cwd", AT_FDCWD},
      {"closed", kClosedFd},
      {"negative", -5},
      {"directory", MUST(open("dir", O_RDONLY))},
      {"file", MUST(open("file", O_RDONLY))},
      {"pipe", pipe_ends[0]},
      {"O_PATH directory", MUST(open("dir", O_PATH))},
      {"O_PATH link", MUST(open("to-dir", O_PATH | O_NOFOLLOW))},
  };
  for (const auto& [label, fd] : anchors) {
    const Context anchor(label);
    for (const AtCall& call : kAtCalls) {
      const Context context(call.name);
      SHOW(call.call(fd, "../dir/inner", 0));
      SHOW(call.call(fd, absolute.c_str(), 0));
      SHOW(call.call(fd, "", 0));
      if (!call.takes_flags) continue;
      SHOW(call.call(fd, "", AT_EMPTY_PATH));
      SHOW(call.call(fd, "inner", AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW));
      SHOW(call.call(fd, "missing", 1 << 20));
    }
  }
  // The kernel reads only the low half of an int argument.
  SHOW(syscall(SYS_faccessat, (1L << 40) | anchors[3].second, "inner", 1L << 40));
}

PROBE(root_walk_in_a_chroot) {
  MakeDirectory("jail");
  MakeDirectory("jail/inner");
  MakeFile("jail/file", "inside");
  MUST(symlink("/file", "jail/inner/absolute"));
  MUST(symlink("../../../file", "jail/inner/climbing"));
  const std::string start = Cwd();
  SHOW(chroot("missing"));
  SHOW(chroot("jail/file"));
  InChild([] {
    Become(kAlice, kStaff);
    SHOW(chroot("jail"));
  });
  InChild([&] {
    SHOW(chroot("jail"));
    // The working directory stays outside.
    std::string path(4096, '\0');
    MUST(syscall(SYS_getcwd, path.data(), path.size()));
    SHOW(path.starts_with("(unreachable)" + start));
    SHOW(Content("seed/file"));
    MUST(chdir("/inner"));
    SHOW(Cwd());
    for (const char* name : {"/file", "/../file", "../../file", "absolute", "climbing"}) {
      SHOW(Content(name));
    }
    SHOW(access("/file", R_OK));
    InChild([] { SHOW(List("/")); });
    InThread([] { SHOW(chroot(".")); });
    SHOW(Cwd());
    SHOW(Content("absolute"));
  });
  SHOW(Content(start + "/jail/file"));
}

PROBE(walk_odd_names) {
  for (const char* name : {" ", "...", "-", "a\nb", "caf\xc3\xa9", "\xff\xfe", "back\\slash",
                           ".wh.file", ".wh..wh..opq", "x (deleted)", "File"}) {
    const Context context(name);
    const std::string path = std::string("seed/") + name;
    MakeFile(path, name);
    SHOW(Content(path));
  }
  SHOW(List("seed"));
  SHOW(Content("seed/file"));
}

}  // namespace
}  // namespace picket::probes

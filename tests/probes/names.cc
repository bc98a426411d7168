// Making and removing names: mkdir, rmdir, mknod, link, symlink and unlink.

#include <cstdio>

#include "tests/probes/harness/files.h"

namespace picket::probes {
namespace {

PROBE(names_directories) {
  InOldAndNewTree([] {
    SHOW(mkdir("new//", 01777));
    SHOW(mkdir("new/typed", S_IFREG | 0700));
    ShowTree("new");
    SHOW(rmdir("dir"));
    SHOW(unlinkat(AT_FDCWD, "file", AT_REMOVEDIR));
    SHOW(unlinkat(AT_FDCWD, "empty", 0));
    SHOW(unlinkat(AT_FDCWD, "missing", AT_SYMLINK_NOFOLLOW));
    SHOW(unlinkat(kClosedFd, "file", 0));
    SHOW(unlinkat(kClosedFd, "", 0));
    SHOW(unlinkat(AT_FDCWD, "empty", AT_REMOVEDIR));
    for (const char* path : {"dir/sub/deep", "dir/sub", "dir/inner", "dir/linked3"}) {
      const Context context(path);
      SHOW(rmdir("dir"));
      SHOW(remove(path));
    }
    SHOW(rmdir("dir/"));
    SHOW(Describe("dir/inner"));
    SHOW(mkdir("dir", 0700));
    SHOW(Describe("dir/inner"));
    SHOW(mkdir("dir/sub", 0700));
    ShowTree(".");
  });
}

PROBE(names_change_type) {
  InOldAndNewTree([] {
    for (const char* name : {"file", "empty", "to-dir", "linked"}) {
      const Context context(name);
      SHOW((remove(name), mkdir(name, 0755), Describe(name)));
      SHOW(List(name));
      SHOW((remove(name), symlink("other", name), Content(name)));
      SHOW((remove(name), mkfifo(name, 0600), Describe(name)));
      SHOW((remove(name), Opened(creat(name, 0600)), Describe(name)));
      SHOW((remove(name), Describe(name)));
      SHOW(remove(name));
    }
    ShowTree(".");
  });
}

PROBE(names_mknod) {
  for (const int type : {0, S_IFREG, S_IFIFO, S_IFSOCK, S_IFDIR, S_IFLNK, S_IFMT}) {
    const Context context(Octal(type));
    SHOW(mknod("node", type | 0666, 0));
    SHOW(Describe("node"));
    SHOW(Opened(open("node", O_RDONLY | O_NONBLOCK)));
    SHOW(truncate("node", 0));
    SHOW(mknod("seed/file", type | 0666, 0));
    SHOW(mknod("missing/node", type | 0666, 0));
    SHOW(unlink("node"));
  }
}

PROBE(names_hard_links) {
  InOldAndNewTree([] {
    SHOW(link("file", "dir/second"));
    SHOW(SameFile(StatusOf("file"), StatusOf("dir/second")));
    SHOW(link("file", "file"));
    SHOW(link("dir", "file"));
    SHOW(link("missing", "file"));
    SHOW(link("dir", "missing/x"));
    SHOW(link("to-file", "second-link"));
    SHOW(SameFile(StatusOf("to-file"), StatusOf("second-link")));
    SHOW(linkat(AT_FDCWD, "missing", AT_FDCWD, "x", AT_SYMLINK_NOFOLLOW));
    SHOW(linkat(AT_FDCWD, "file", kClosedFd, "x", 0));
    SHOW(linkat(open("dir", O_RDONLY), "inner", open("empty", O_PATH), "inner", 0));
    MUST(mkfifo("fifo", 0600));
    SHOW(link("fifo", "fifo2"));
    SHOW(unlink("file"));
    Append("dir/second", "still here\n");
    SHOW(link("dir/second", "file"));
    ShowTree(".");
  });
}

PROBE(names_across_file_systems) {
  const std::string elsewhere = "/dev/shm/picket-probe-" + std::to_string(getpid());
  MakeFile(elsewhere);
  SHOW(link(elsewhere.c_str(), "here"));
  SHOW(link(elsewhere.c_str(), "seed/file"));
  SHOW(rename(elsewhere.c_str(), "here"));
  SHOW(rename("seed/file", elsewhere.c_str()));
  SHOW(rename("missing", elsewhere.c_str()));
  SHOW(rename("missing/x", elsewhere.c_str()));
  SHOW(rename(".", elsewhere.c_str()));
  SHOW(unlink(elsewhere.c_str()));
}

PROBE(names_symlinks) {
  InOldAndNewTree([] {
    SHOW(symlink("", "link"));
    SHOW(symlink("", "file"));
    SHOW(symlink("a//b/./../c/", "link"));
    SHOW(Target("link"));
    SHOW(Describe("link"));
    SHOW(symlinkat("/no/such/place", open("dir", O_RDONLY), "absolute"));
    SHOW(Target("to-dir/absolute"));
    char buffer[] = "........";
    SHOW(readlink("to-file", buffer, 2));
    SHOW(buffer);
    SHOW(readlink("to-file", buffer, 8));
    SHOW(buffer);
    SHOW(syscall(SYS_readlink, "missing", buffer, 0));
    SHOW(syscall(SYS_readlink, "to-file", buffer, -1));
    SHOW(rename("to-file", "dir/to-file"));
    SHOW(Content("dir/to-file"));
    SHOW(unlink("to-dir"));
    SHOW(symlink("empty", "to-dir"));
    SHOW(Content("to-dir/inner"));
  });
}

PROBE(names_no_phantoms) {
  for (const char* name : {".bashrc", ".env", ".git", ".gitconfig", ".gitmodules", ".npmrc",
                           ".profile", ".vscode", ".picket", "lost+found"}) {
    const Context context(name);
    SHOW(Describe(name));
  }
  SHOW(List("."));
  MakeFile("notes");
  SHOW(List("."));
}

}  // namespace
}  // namespace picket::probes

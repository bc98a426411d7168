// What modes and owners allow.

#include <sys/inotify.h>
#include <sys/xattr.h>

#include <cstdio>

#include "tests/probes/harness/files.h"
#include "tests/probes/harness/identity.h"
#include "tests/probes/harness/seed.h"
#include "tests/probes/harness/tasks.h"

namespace picket::probes {
namespace {

void TryFile(const char* path) {
  for (const int mode : {R_OK, W_OK, X_OK, R_OK | W_OK}) SHOW(access(path, mode));
  SHOW(Content(path));
  SHOW(Opened(open(path, O_WRONLY)));
  SHOW(Opened(open(path, O_RDWR | O_CREAT, 0777)));
  SHOW(Opened(open(path, O_PATH)));
  SHOW(Opened(open(path, O_RDONLY | O_NOATIME)));
  SHOW(truncate(path, 3));
  SHOW(utimensat(AT_FDCWD, path, nullptr, 0));
  const timespec times[] = {{.tv_sec = 1}, {.tv_sec = 1}};
  SHOW(utimensat(AT_FDCWD, path, times, 0));
  SHOW(getxattr(path, "user.absent", nullptr, 0));
  SHOW(setxattr(path, "user.a", "x", 1, 0));
  static const int kQueue = MUST(inotify_init());
  SHOW(inotify_add_watch(kQueue, path, IN_DELETE_SELF) < 0 ? Error() : "watched");
}

void TryDirectory() {
  for (const int mode : {R_OK, W_OK, X_OK}) SHOW(access("dir", mode));
  SHOW(List("dir"));
  for (const char* path : {"dir/", "dir/.", "dir/..", "dir/inner", "dir/missing", "to-sub/deep"}) {
    const Context context(path);
    SHOW(access(path, F_OK));
  }
  SHOW(Opened(open("dir/inner", O_WRONLY | O_CREAT, 0644)));
  SHOW(Opened(open("dir/inner", O_WRONLY | O_CREAT | O_EXCL, 0644)));
  SHOW(Opened(open("dir", O_WRONLY | O_TMPFILE, 0644)));
  SHOW(mkdir("dir/sub", 0755));
  SHOW(rmdir("dir/sub"));
  SHOW(rmdir("dir/inner"));
  SHOW(unlink("dir/sub"));
  SHOW(unlink("dir/missing"));
  SHOW(rename("dir/inner", "dir/inner"));
  SHOW(rename("dir/inner", "dir/sub"));
  SHOW(rename("dir/missing", "dir/inner"));
  SHOW(Opened(creat("dir/made", 0644)));
  SHOW(rename("dir/made", "dir/moved"));
  SHOW(unlink("dir/moved"));
  SHOW(mkdir("dir/made", 0755));
  SHOW(rmdir("dir/made"));
  SHOW(symlink("x", "dir/made"));
  SHOW(unlink("dir/made"));
  SHOW(rename("dir", "empty/dir") == 0 ? rename("empty/dir", "dir") : -1);
  SHOW(rename("dir", "renamed") == 0 ? rename("renamed", "dir") : -1);
  InChild([] {
    SHOW(fchdir(open("dir", O_PATH)));
    SHOW(Cwd());
  });
}

PROBE(permissions_of_own_files) {
  InOldAndNewTree([] {
    for (const mode_t mode : {0, 0100, 0200, 0400, 0600, 0077}) {
      const Context context(Octal(mode));
      MUST(chmod("file", mode));
      TryFile("file");
    }
    SHOW(Opened(open("frozen", O_RDONLY | O_TRUNC)));
    SHOW(Content("frozen"));
    SHOW(unlink("frozen"));
    SHOW(access("missing", 8));
    SHOW(faccessat(AT_FDCWD, "dangling", W_OK, AT_SYMLINK_NOFOLLOW));
    SHOW(faccessat(AT_FDCWD, "script", X_OK, AT_EACCESS));
  });
}

PROBE(permissions_of_own_directories) {
  InOldAndNewTree([] {
    for (const mode_t mode : {0, 0100, 0200, 0300, 0400, 0500, 0600, 0700}) {
      const Context context(Octal(mode));
      MUST(chmod("dir", mode));
      TryDirectory();
    }
  });
}

PROBE(permissions_after_opening) {
  InOldAndNewTree([] {
    const int file = MUST(open("dir/inner", O_RDWR));
    const int directory = MUST(open("dir", O_RDONLY));
    MUST(chdir("dir/sub"));
    MUST(fchmod(file, 0));
    MUST(fchmod(directory, 0));
    SHOW(Put(file, "I"));
    SHOW(Rest(file));
    SHOW(Content(ProcFd(file)));
    char entries[512];
    SHOW(syscall(SYS_getdents64, directory, entries, sizeof entries));
    SHOW(faccessat(directory, "inner", F_OK, 0));
    SHOW(Content("deep"));
    SHOW(Content(Cwd() + "/deep"));
    SHOW(Content("/proc/self/cwd/deep"));
    SHOW(Mode(".."));
    SHOW(Mode("../.."));
    SHOW(fchmod(directory, 0755));
  });
}

// Runs `body` as the owner of a file of kAlice and kStaff, as its group, and as neither.
void AsEachClass(void (*body)()) {
  const struct {
    const char* label;
    uid_t user;
    gid_t group;
    std::vector<gid_t> groups;
  } people[] = {{"owner", kAlice, kStaff, {}},
                {"group", kBob, kStaff, {}},
                {"supplementary", kBob, kGuests, {5, kStaff}},
                {"other", kBob, kGuests, {5}}};
  for (const auto& person : people) {
    const Context context(person.label);
    InChild([&] {
      Become(person.user, person.group, person.groups);
      body();
    });
  }
}

PROBE(root_permissions_by_class) {
  MUST(chdir("seed"));
  MUST(chown("file", kAlice, kStaff));
  MUST(chown("dir", kAlice, kStaff));
  for (const mode_t mode : {0750, 0071, 0407}) {
    const Context context(Octal(mode));
    MUST(chmod("file", mode));
    MUST(chmod("dir", mode));
    AsEachClass([] {
      TryFile("file");
      TryDirectory();
    });
  }
}

PROBE(root_permissions_to_change_owners) {
  MUST(chdir("seed"));
  MUST(chown("file", kAlice, kStaff));
  AsEachClass([] {
    SHOW(chmod("file", 0666));
    SHOW(fchmod(open("file", O_RDWR), 0666));
    SHOW(chown("file", -1, -1));
    SHOW(chown("file", kAlice, kStaff));
    SHOW(chown("file", kBob, -1));
    SHOW(chown("file", -1, kGuests));
  });
  Become(kAlice, kGuests, {5});
  SHOW(chown("file", -1, kStaff));
  SHOW(chown("file", -1, 5));
  SHOW(chown("file", -1, kStaff));
  SHOW(chown("file", -1, kGuests));
  SHOW(Describe("file"));
}

PROBE(root_permissions_sticky_directory) {
  MUST(chdir("seed"));
  MUST(chmod("dir", 01777));
  MUST(chown("dir", kAlice, kStaff));
  InChild([] {
    Become(kBob, kGuests);
    MakeFile("dir/mine");
    MakeDirectory("dir/folder");
    SHOW(symlink("x", "dir/link"));
    SHOW(mkfifo("dir/fifo", 0644));
    SHOW(unlink("dir/inner"));
    SHOW(rmdir("dir/sub"));
    SHOW(rename("dir/inner", "dir/moved"));
    SHOW(rename("dir/mine", "dir/inner"));
    SHOW(renameat2(AT_FDCWD, "dir/mine", AT_FDCWD, "dir/inner", RENAME_EXCHANGE));
    SHOW(rename("dir/mine", "dir/moved"));
    SHOW(setxattr("dir", "user.a", "x", 1, 0));
  });
  ShowTree("dir");
  SHOW(unlink("dir/link"));
  Become(kAlice, kStaff);
  SHOW(unlink("dir/inner"));
  SHOW(unlink("dir/moved"));
}

PROBE(root_permissions_setid_directory) {
  MUST(chdir("seed"));
  MUST(chown("empty", kAlice, kStaff));
  MUST(chmod("empty", 02777));
  AsEachClass([] {
    SHOW((Opened(creat("empty/file", 02755)), Describe("empty/file")));
    SHOW((chmod("empty/file", 02750), Describe("empty/file")));
    SHOW((mkdir("empty/folder", 0755), Describe("empty/folder")));
    SHOW((symlink("x", "empty/link"), Describe("empty/link")));
    SHOW(Describe(open("empty", O_TMPFILE | O_RDWR, 0600)));
    for (const char* path : {"empty/file", "empty/folder", "empty/link"}) MUST(remove(path));
  });
}

}  // namespace
}  // namespace picket::probes

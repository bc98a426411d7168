// Renaming.

#include <cstdio>

#include "tests/probes/harness/files.h"
#include "tests/probes/harness/seed.h"

namespace picket::probes {
namespace {

int Rename(const char* from, const char* to, unsigned flags) {
  return static_cast<int>(syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, flags));
}

// Every kind of name onto every other. After each success, the next starts from a fresh tree.
void TryEveryPair(unsigned flags) {
  constexpr const char* kNames[] = {"dir/.",   "dir/..",    "file/",   "to-dir/",
                                    "missing", "missing/",  "dir/sub", "dir",
                                    "empty/",  "dir/inner", "file",    "to-dir"};
  MUST(chdir("seed"));
  int trees = 0;
  for (const char* from : kNames) {
    ArmWatchdog();
    for (const char* to : kNames) {
      const Context context(std::string(from) + " to " + to);
      const int result = Rename(from, to, flags);
      SHOW(result);
      if (result < 0) continue;
      SHOW(Describe(from) + " | " + Describe(to) + " | " + List(to) + " | " + Describe("."));
      const std::string tree = "../tree" + std::to_string(++trees);
      MakeTree(tree);
      MUST(chdir(tree.c_str()));
    }
  }
}

PROBE(rename_pairs) { TryEveryPair(0); }
PROBE(rename_pairs_noreplace) { TryEveryPair(RENAME_NOREPLACE); }
PROBE(rename_pairs_exchange) { TryEveryPair(RENAME_EXCHANGE); }

PROBE(rename_errors) {
  InOldAndNewTree([] {
    SHOW(Rename("missing", "file", RENAME_NOREPLACE | RENAME_EXCHANGE));
    SHOW(Rename("missing", "file", 1U << 10));
    SHOW(Rename("file", "other", RENAME_WHITEOUT | RENAME_EXCHANGE));
    SHOW(rename("dir", "dir/sub/new"));
    SHOW(rename("dir", "to-sub/new"));
    SHOW(rename("dir/sub/deep", "dir"));
    SHOW(rename("missing", "file/x"));
    SHOW(rename("file/x", "missing/x"));
    SHOW(rename("loop/x", ""));
    SHOW(renameat(kClosedFd, "file", AT_FDCWD, "missing/x"));
    SHOW(renameat(AT_FDCWD, "missing", kClosedFd, "x"));
    SHOW(rename("linked", "linked2"));
    SHOW(Rename("linked", "linked2", RENAME_NOREPLACE));
    SHOW(Rename("linked", "dir/linked3", RENAME_EXCHANGE));
    ShowTree(".");
  });
}

PROBE(rename_files) {
  InOldAndNewTree([] {
    const int moved = MUST(open("file", O_RDONLY));
    const int replaced = MUST(open("other", O_RDONLY));
    SHOW(rename("file", "other"));
    SHOW(Describe(replaced));
    SHOW(Rest(replaced));
    SHOW(Target(ProcFd(moved)));
    SHOW(Target(ProcFd(replaced)));
    SHOW(rename("other", "dir/sub/far"));
    Append("dir/sub/far", "moved\n");
    SHOW(Rest(moved));
    SHOW(rename("dir/sub/far", "file"));
    SHOW(Rename("frozen", "script", RENAME_EXCHANGE));
    SHOW(Rename("dangling", "dir/inner", RENAME_EXCHANGE));
    MakeFile("draft", "saved by an editor");
    SHOW(rename("draft", "linked"));
    ShowTree(".");
  });
}

PROBE(rename_directories) {
  InOldAndNewTree([] {
    const int handle = MUST(open("dir", O_RDONLY));
    const int below = MUST(open("dir/sub", O_PATH));
    const struct stat before = StatusOf("dir");
    SHOW(rename("dir", "moved"));
    SHOW(SameFile(before, StatusOf("moved")));
    SHOW(Describe("dir/inner"));
    SHOW(Opened(openat(handle, "added", O_CREAT, 0644)));
    SHOW(mkdir("dir", 0755));
    SHOW(List("dir"));
    SHOW(rename("moved/sub", "empty"));
    SHOW(Target(ProcFd(below)));
    SHOW(faccessat(below, "../file", F_OK, 0));
    SHOW(rename("moved", "empty/nested"));
    SHOW(SameFile(StatusOf("empty/nested/.."), StatusOf(below)));
    SHOW(Rename("empty", "dir", RENAME_EXCHANGE));
    SHOW(Target(ProcFd(handle)));
    Append("dir/nested/linked3", "joined\n");
    SHOW(unlink("dir/deep"));
    ShowTree(".");
  });
  SHOW(rename("many", "seed/many"));
  SHOW(Names("seed/many").size());
  SHOW(rename("seed/many", "many"));
  SHOW(Names("many").size());
}

PROBE(rename_onto_emptied_directory) {
  InOldAndNewTree([] {
    const int replaced = MUST(open("dir/sub", O_RDONLY));
    SHOW(rename("empty", "dir/sub"));
    MUST(unlink("dir/sub/deep"));
    SHOW(rename("empty", "dir/sub"));
    SHOW(Describe("dir/sub/deep"));
    SHOW(Describe(replaced));
    SHOW(mkdirat(replaced, "x", 0755));
    ShowTree("dir");
  });
}

PROBE(rename_working_directory) {
  InOldAndNewTree([] {
    const int top = MUST(open(".", O_RDONLY));
    MUST(chdir("to-sub"));
    SHOW(Cwd());
    SHOW(renameat(top, "dir", top, "empty/above"));
    SHOW(Cwd());
    SHOW(rename("../sub", "../../../lifted"));
    SHOW(Cwd());
    SHOW(Content("deep"));
    SHOW(Content("../file"));
  });
}

}  // namespace
}  // namespace picket::probes

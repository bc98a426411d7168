#include "tests/probes/harness/seed.h"

#include <sys/xattr.h>

#include "tests/probes/harness/files.h"

namespace picket::probes {

void MakeTree(const std::string& path) {
  const int start = MUST(open(".", O_RDONLY));
  MakeDirectory(path);
  MUST(chdir(path.c_str()));
  MakeFile("file", "alpha\n");
  MakeFile("other", "gamma\n");
  MakeFile("linked", "beta\n");
  MakeFile("frozen", "ice\n", 0444);
  MakeFile("script", "#!/bin/sh\necho ran\n", 0755);
  MakeDirectory("empty");
  MakeDirectory("dir");
  MakeFile("dir/inner", "inner\n");
  MakeDirectory("dir/sub");
  MakeFile("dir/sub/deep", "deep\n");
  MUST(link("linked", "linked2"));
  MUST(link("linked", "dir/linked3"));
  MUST(symlink("file", "to-file"));
  MUST(symlink("dir", "to-dir"));
  MUST(symlink("dir/sub", "to-sub"));
  MUST(symlink("absent", "dangling"));
  MUST(symlink("loop", "loop"));
  // Not every file system has these, and only one probe looks for them.
  for (const char* name : {"script", "dir/sub"}) setxattr(name, "user.old", "kept", 4, 0);
  const timespec times[] = {{.tv_sec = kSeedTime}, {.tv_sec = kSeedTime, .tv_nsec = 123'456'789}};
  for (const char* name : {"file", "other", "linked", "frozen", "empty", "dir", "dir/sub", "."}) {
    MUST(utimensat(AT_FDCWD, name, times, 0));
  }
  MUST(fchdir(start));
  close(start);
}

void MakeSeed() {
  MUST(chmod(".", 0755));
  MakeTree("seed");
  MakeDirectory("many");
  // Links, because making this many files would be most of the cost of a short probe.
  MakeFile("many/f0");
  for (int index = 1; index < kManyFiles; ++index) {
    MUST(link("many/f0", ("many/f" + std::to_string(index)).c_str()));
  }
  InstallProgram("pie", "program");
}

}  // namespace picket::probes

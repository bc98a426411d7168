// Questions that are asked again and again, so that a cache has the answer, and then a change.

#include <sys/wait.h>

#include <cstdio>
#include <functional>
#include <thread>

#include "tests/probes/harness/files.h"
#include "tests/probes/harness/identity.h"

namespace picket::probes {
namespace {

using Paths = std::vector<std::string>;

// All that can be asked about a path without changing it.
std::string Ask(const std::string& path) {
  struct stat status {};
  struct statx extended {};
  const char* name = path.c_str();
  return Join(
      {Describe(path), stat(name, &status) == 0 ? Describe(status) : Error(),
       statx(AT_FDCWD, name, 0, STATX_BASIC_STATS, &extended) == 0 ? Octal(extended.stx_mode)
                                                                   : Error(),
       Outcome(access(name, F_OK)), Outcome(access(name, R_OK)), Outcome(access(name, X_OK)),
       Target(path), Outcome(Opened(open(name, O_RDONLY | O_NONBLOCK)))});
}

std::string AskAll(const Paths& paths) {
  Paths answers;
  for (const std::string& path : paths) answers.push_back(Ask(path) + ";");
  return Join(answers);
}

void AroundChange(const char* label, const Paths& paths, const std::function<void()>& change) {
  const Context context(label);
  const std::string first = AskAll(paths);
  const bool steady = AskAll(paths) == first && AskAll(paths) == first;
  change();
  SHOW(AskAll(paths));
  SHOW(first);
  SHOW(steady);
}

std::function<void()> ByChild(const std::function<void()>& change) {
  return [change] {
    if (MUST(fork()) == 0) {
      change();
      _exit(0);
    }
    MUST(wait(nullptr));
  };
}

PROBE(repeated_then_changed_by_another_process) {
  const auto around = [](const char* label, const Paths& paths, const std::function<void()>& act) {
    AroundChange(label, paths, ByChild(act));
  };
  const Paths files = {"many/new", "many/other", "many/link", "many/new/", "many/new/x"};
  around("create", files, [] { MakeFile("many/new", "a"); });
  around("append", files, [] { Append("many/new", "bc"); });
  around("truncate", files, [] { MUST(truncate("many/new", 1)); });
  around("chmod", files, [] { MUST(chmod("many/new", 0755)); });
  around("link", files, [] { MUST(link("many/new", "many/other")); });
  around("append to the link", files, [] { Append("many/other", "more"); });
  around("symlink", files, [] { MUST(symlink("other", "many/link")); });
  around("unlink", files, [] { MUST(unlink("many/other")); });
  around("rename", files, [] { MUST(rename("many/new", "many/other")); });
  around("mkdir", files, [] { MakeDirectory("many/new"); });
  around("create beneath", files, [] { MakeFile("many/new/x"); });
  around("exchange", files,
         [] { MUST(renameat2(AT_FDCWD, "many/new", AT_FDCWD, "many/other", RENAME_EXCHANGE)); });

  const Paths beneath = {"many/other/x", "many/other/..", "many/link/x", "moved/other/x"};
  around("deny search", beneath, [] { MUST(chmod("many", 0600)); });
  around("allow search", beneath, [] { MUST(chmod("many", 0755)); });
  around("move the folder", beneath, [] { MUST(rename("many", "moved")); });
  around("lead there", beneath, [] { MUST(symlink("moved", "many")); });
}

PROBE(repeated_then_written_through_a_descriptor) {
  for (const std::string path : {"program", "fresh"}) {
    const int reader = MUST(open(path.c_str(), O_RDONLY | O_CREAT, 0644));
    const int writer = MUST(open(path.c_str(), O_RDWR | O_TRUNC));
    AroundChange("write", {path}, [&] { MUST(Put(writer, "abc")); });
    AroundChange("allocate", {path}, [&] { MUST(posix_fallocate(writer, 0, 100)); });
    for (int round = 0; round < 3; ++round) {
      SHOW(Describe(reader) + Describe(reader));
      MUST(pwrite(writer, "x", 1, 100 + round));
    }
    MUST(fchmod(writer, 0600));
    SHOW(Describe(reader) + Describe(reader));
    MUST(unlink(path.c_str()));
    SHOW(Describe(reader));
  }
}

PROBE(repeated_then_another_directory) {
  MakeDirectory("a");
  MakeDirectory("b");
  MakeFile("a/file", "in a");
  const Paths paths = {"file", "../a/file", "."};
  AroundChange("chdir", paths, [] { MUST(chdir("a")); });
  AroundChange("by a thread", paths, [] { std::thread([] { MUST(chdir("../b")); }).join(); });
  AroundChange("by a child", paths, ByChild([] { MUST(chdir("../a")); }));
  AroundChange("by a thread with its own", paths, [&] {
    std::thread([&] {
      MUST(unshare(CLONE_FS));
      MUST(chdir("../a"));
      SHOW(AskAll(paths));
    }).join();
  });
  AroundChange("removed", {"file", "../a/file"}, [] { MUST(rmdir("../b")); });
}

PROBE(repeated_then_a_descriptor_is_reused) {
  MakeDirectory("a");
  MakeDirectory("b");
  MakeFile("a/file");
  const int fd = MUST(open("a", O_RDONLY));
  for (const char* next : {"b", "a/file", "/dev/null", "a"}) {
    const int other = MUST(open(next, O_RDONLY));
    struct stat status {};
    for (int round = 0; round < 3; ++round) fstatat(fd, "file", &status, 0);
    MUST(dup2(other, fd));
    SHOW(fstatat(fd, "file", &status, 0));
  }
}

PROBE(repeated_with_bad_pointers) {
  MUST(symlink("program", "link"));
  const int fd = MUST(open("program", O_RDONLY));
  struct stat status {};
  for (int round = 0; round < 3; ++round) {
    AskAll({"program", "link"});
    SHOW(stat("program", Bad<struct stat>()));
    SHOW(fstat(fd, Bad<struct stat>()));
    SHOW(stat(Bad(), &status));
    SHOW(stat(AtPageEnd("program"), &status));
    SHOW(stat(AtPageEnd({"program", sizeof "program"}), &status));
    SHOW(readlink("link", Bad(), 10));
  }
}

PROBE(root_repeated_then_another_user) {
  MakeDirectory("private", 0700);
  MakeFile("private/file");
  MakeFile("secret", "", 0600);
  const Paths paths = {"private/file", "private/missing", "secret"};
  AroundChange("in a child", paths, ByChild([&] {
                 Become(kAlice, kStaff);
                 SHOW(AskAll(paths));
                 SHOW(getuid() == kAlice && getegid() == kStaff);
               }));
  AroundChange("effective", paths, [] { MUST(seteuid(kAlice)); });
  SHOW(getuid() == 0 && geteuid() == kAlice);
  AroundChange("back", paths, [] { MUST(seteuid(0)); });
}

}  // namespace
}  // namespace picket::probes

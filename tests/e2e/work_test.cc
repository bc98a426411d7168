// The quick parts of scripts/test-work and scripts/test-cpython.

#include "base/strings.h"
#include "tests/support/stage.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

class DebuggingTest : public VariantTest {
 protected:
  Outcome RunJob(const std::string& name) const {
    const std::string script = ReadFile(SourcePath("tests/work/lib.sh")) +
                               ReadFile(SourcePath(Cat("tests/work/jobs/", name, ".sh")));
    return Execute(bed().Sandboxed({"bash", "-c", script}));
  }
};

PICKET_INSTANTIATE(DebuggingTest, std::vector<Variant>{{"notify", false, Starter::kUser},
                                                       {"notify", true, Starter::kRoot},
                                                       {"ptrace", false, Starter::kRoot}});

TEST_P(DebuggingTest, Gdb) { EXPECT_THAT(RunJob("gdb"), Succeeds()); }
TEST_P(DebuggingTest, Strace) { EXPECT_THAT(RunJob("strace"), Succeeds()); }
TEST_P(DebuggingTest, LeakSanitizer) { EXPECT_THAT(RunJob("asan"), Succeeds()); }

// The filter judges what a debugger has made of a call, as it would any other.
TEST_P(DebuggingTest, ADebuggerCannotLiftTheRulesOnCalls) {
  bed().workspace().Write("picket.yaml", "syscalls: {deny: [getsid]}\n");
  const auto run = [this](const std::string& call) {
    return Execute(
        bed().Sandboxed({"gdb", "-nx", "-batch", "-ex", "catch syscall exit_group", "-ex", "run",
                         "-ex", "set $orig_rax = " + call, "-ex", "set $rdi = 0", "-ex", "stepi",
                         "-ex", "print $rax >= 0", "-ex", "print $rax", "/bin/true"},
                        {"--policy", "picket.yaml"}));
  };
  EXPECT_THAT(run("121"), Prints(testing::HasSubstr("$1 = 1")));     // getpgid
  EXPECT_THAT(run("124"), Prints(testing::HasSubstr("$2 = -1\n")));  // getsid
  EXPECT_THAT(run("321"), Prints(testing::HasSubstr("$2 = -1\n")));  // bpf
}

class CPythonTest : public testing::TestWithParam<const char*> {};

INSTANTIATE_TEST_SUITE_P(, CPythonTest,
                         testing::Values("os", "posix", "shutil", "pathlib", "tempfile", "glob",
                                         "fcntl", "mmap", "fileio", "stat", "pty", "select",
                                         "epoll", "resource"),
                         [](const auto& module) { return module.param; });

TEST_P(CPythonTest, Passes) {
  const Testbed bed;
  const Words test = {
      "/usr/bin/python3",      "-m", "test", "--verbose3", "--tempdir", bed.workspace().path(),
      Cat("test_", GetParam())};
  EXPECT_THAT(Execute(bed.Sandboxed(test)), Prints(testing::HasSubstr("1 test OK")));
}

}  // namespace
}  // namespace picket::test

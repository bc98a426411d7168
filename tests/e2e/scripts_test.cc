// scripts/picket, in a checkout whose "product" is a shell script, and with a stand-in for Debian's
// package tools.

#include <array>

#include "base/strings.h"
#include "tests/support/stage.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

constexpr std::string_view kProject = R"(
cmake_minimum_required(VERSION 3.25)
project(picket NONE)
foreach(name picket picket-sentry picket-gate picket-helper picket-archive picket-server
        picket-oci containerd-shim-picket-v1)
  add_custom_command(OUTPUT bin/${name} DEPENDS cli/main
                     COMMAND sh -n ${PROJECT_SOURCE_DIR}/cli/main
                     COMMAND install -D ${PROJECT_SOURCE_DIR}/cli/main bin/${name})
  list(APPEND programs bin/${name})
endforeach()
add_custom_target(programs ALL DEPENDS ${programs})
)";

class ScriptTest : public testing::Test {
 protected:
  ScriptTest() {
    for (const char* name : {"scripts/picket", "scripts/common.sh"}) {
      checkout().Write(name, ReadFile(SourcePath(name)), 0755);
    }
    checkout().Write("CMakeLists.txt", kProject);
    checkout().Write("cmake/toolchain.cmake", "");
    checkout().Write("cli/CMakeLists.txt", "");
    SetProduct("echo first");
    Mock("dpkg-query", "echo installed");
  }

  const Testbed& bed() const { return bed_; }
  const Scratch& checkout() const { return bed_.outside(); }

  // Times move by clock ticks, so the build is aged instead of raced.
  void SetProduct(const std::string& script) const {
    EXPECT_THAT(Execute({.argv = {"find", checkout().path(), "-exec", "touch", "-d", "1 hour ago",
                                  "{}", "+"}}),
                Succeeds());
    checkout().Write("cli/main", Cat("#!/bin/sh\n", script, "\n"));
  }

  void Mock(const std::string& name, const std::string& script) const {
    bed_.home().Write("mocks/" + name, Cat("#!/bin/sh\n", script, "\n"), 0755);
  }

  void MakeCheckoutReadOnly() const {
    EXPECT_THAT(Execute({.argv = {"chmod", "-R", "a-w", checkout().path()}}), Succeeds());
  }

  Command Script() const {
    Command command = bed_.Native({checkout().Path("scripts/picket"), "two words", ""});
    command.environment["PATH"] = Cat(bed_.home().Path("mocks"), ":", kSystemPath);
    return command;
  }

 private:
  Testbed bed_;
};

TEST_F(ScriptTest, BuildsThenRunsWithTheCallersArgumentsInputAndFolder) {
  SetProduct(R"(printf '[%s]' "$@"; pwd; cat; exit 3)");
  Command command = Script();
  command.input = "input";
  const Outcome outcome = Execute(command);
  EXPECT_EQ(outcome.output, Cat("[two words][]", bed().workspace().path(), "\ninput"));
  EXPECT_EQ(outcome.exit_code, 3);
  EXPECT_THAT(outcome.errors, HasSubstr("building"));
  EXPECT_TRUE(checkout().Exists("build/bin/picket-oci"));
  EXPECT_TRUE(checkout().Exists("build/bin/containerd-shim-picket-v1"));
}

TEST_F(ScriptTest, BuildsAgainOnlyAfterAChange) {
  ASSERT_THAT(Execute(Script()), Prints("first\n"));
  EXPECT_EQ(Execute(Script()).errors, "");
  SetProduct("echo second");
  EXPECT_THAT(Execute(Script()), Prints("second\n"));
}

TEST_F(ScriptTest, AFailedBuildDoesNotRunTheOldProgram) {
  ASSERT_THAT(Execute(Script()), Prints("first\n"));
  SetProduct("(");
  const Outcome outcome = Execute(Script());
  EXPECT_THAT(outcome, AllOf(FailsWith("cli/main"), FailsWith("the build failed")));
  EXPECT_EQ(outcome.exit_code, 125);
  EXPECT_EQ(outcome.output, "");
}

TEST_F(ScriptTest, TwoAtOnceBuildOnce) {
  Process one(Script());
  Process other(Script());
  const std::array outcomes = {one.Finish(), other.Finish()};
  EXPECT_THAT(outcomes, testing::Each(Prints("first\n")));
  EXPECT_THAT(
      outcomes,
      testing::Contains(testing::Field(&Outcome::errors, HasSubstr("building in"))).Times(1));
}

TEST_F(ScriptTest, UsesACurrentBuildThatItCannotWrite) {
  ASSERT_THAT(Execute(Script()), Succeeds());
  MakeCheckoutReadOnly();
  EXPECT_THAT(Execute(Script()), Prints("first\n"));
  EXPECT_FALSE(bed().home().Exists(".cache/picket"));
}

TEST_F(ScriptTest, BuildsInTheCacheFolderBesideAStaleBuildThatItCannotWrite) {
  ASSERT_THAT(Execute(Script()), Succeeds());
  SetProduct("echo second");
  MakeCheckoutReadOnly();
  EXPECT_THAT(Execute(Script()), Prints("second\n"));
  EXPECT_TRUE(bed().home().Exists(".cache/picket"));

  Command homeless = Script();
  homeless.environment["HOME"] = checkout().Path("missing");
  EXPECT_THAT(Execute(homeless), FailsWith("set XDG_CACHE_HOME"));
}

TEST_F(ScriptTest, InstallsOnlyWhatIsMissingOrElseNamesIt) {
  Mock("dpkg-query",
       R"(case "$*" in *libgit2-dev) echo not-installed ;; *) echo installed ;; esac)");
  Mock("sudo", "exit 1");
  EXPECT_THAT(Execute(Script()), FailsWith("apt-get install libgit2-dev\n"));

  Mock("sudo", R"(echo "$*" | tee -a ~/as-root)");
  EXPECT_THAT(Execute(Script()), Prints("first\n"));
  EXPECT_THAT(bed().home().Read("as-root"),
              AllOf(HasSubstr(" libgit2-dev\n"), Not(HasSubstr("cmake"))));
}

}  // namespace
}  // namespace picket::test

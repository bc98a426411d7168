// What `cmake --install` and CPack make. scripts/test-install tries them in a fresh root.

#include <filesystem>
#include <regex>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/strings.h"
#include "tests/support/stage.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

// The first group of each match.
Words FindAll(const std::string& text, const char* pattern) {
  const std::regex expression(pattern);
  return {std::sregex_token_iterator(text.begin(), text.end(), expression, 1), {}};
}

class PackagingTest : public testing::Test {
 protected:
  const Testbed& bed() const { return bed_; }

  // Installs to one prefix, and returns another that it has been moved to.
  std::string InstallAndMove() const {
    const std::string first = bed_.outside().Path("first");
    EXPECT_THAT(Execute({.argv = {"cmake", "--install", BuildPath(""), "--prefix", first}}),
                Succeeds());
    std::string moved = bed_.outside().Path("moved here");
    std::filesystem::rename(first, moved);
    return moved;
  }

 private:
  Testbed bed_;
};

TEST_F(PackagingTest, AMovedInstallationFindsItsPrograms) {
  const std::string prefix = InstallAndMove();
  const auto picket = [&](const Words& arguments) {
    Command command = bed().Picket(arguments);
    command.argv[0] = prefix + "/bin/picket";
    return Execute(command);
  };
  EXPECT_THAT(picket({"doctor"}), Prints(HasSubstr(prefix + "/libexec/picket/picket-gate")));
  EXPECT_THAT(picket({"run", "--name", "one", "--", "sh", "-c", "echo made >file"}), Succeeds());
  EXPECT_THAT(picket({"diff", "one"}), Prints(HasSubstr("+made")));
  EXPECT_THAT(picket({"install", "containerd", "--dry-run", "--config", "new.toml"}),
              Prints(HasSubstr(prefix + "/libexec/picket/containerd-shim-picket-v1")));
  for (const char* name : {"picket", "picket-oci", "containerd-shim-picket-v1"}) {
    EXPECT_THAT(Execute({.argv = {Cat(prefix, "/bin/", name), "--version"}}),
                Prints(testing::StartsWith(name)));
  }
}

TEST_F(PackagingTest, EveryProgramOfTheProductIsInstalled) {
  const std::string prefix = InstallAndMove();
  const Outcome listed = Execute({.argv = {"bash", "-c", R"(source "$0"; echo "${programs[@]}")",
                                           SourcePath("scripts/common.sh")}});
  Words installed;
  for (const auto& entry : std::filesystem::directory_iterator(prefix + "/libexec/picket")) {
    installed.push_back(entry.path().filename());
  }
  EXPECT_THAT(installed,
              testing::UnorderedElementsAreArray(FindAll(listed.output, R"(bin/(\S+))")));
}

TEST_F(PackagingTest, AnInstallationListsItsFilesForRemoval) {
  const std::string prefix = InstallAndMove();
  EXPECT_THAT(Execute({.argv = Shell("touch bin/other && xargs rm <share/picket/files && "
                                     "find . ! -type d"),
                       .directory = prefix}),
              Prints("./bin/other\n"));
}

// In a mount namespace of the test's own, a file stands for the sysctl, and a chroot has the kernel
// refuse user namespaces.
TEST_F(PackagingTest, DoctorNamesTheAppArmorProfileWhereItIsTheRemedy) {
  if (geteuid() != 0 || Execute({.argv = {"unshare", "--mount", "true"}}).exit_code != 0) {
    GTEST_SKIP() << "Only root can make the mounts.";
  }
  const std::string prefix = InstallAndMove();
  const auto doctor = [&](const char* restricted) {
    return Execute({.argv = {"unshare", "--mount", "sh", "-ec", R"(
        mount -t tmpfs tmpfs /proc/sys/kernel
        echo $0 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
        mount --rbind / /mnt
        exec chroot --userspec=65534:65534 /mnt "$1/bin/picket" doctor)",
                             restricted, prefix},
                    .environment = {{"PICKET_STATE_DIR", bed().state().path()}}})
        .output;
  };
  const std::string profile = prefix + "/share/picket/apparmor/picket";
  EXPECT_THAT(doctor("1"), AllOf(HasSubstr(profile), HasSubstr(prefix + "/libexec/picket,")));
  EXPECT_THAT(doctor("0"), AllOf(HasSubstr("leave any chroot"), Not(HasSubstr("AppArmor"))));
  EXPECT_THAT(ReadFile(profile), HasSubstr("userns,"));
}

TEST_F(PackagingTest, ThePackageNamesWhatIsLoadedLaterAndRunsNothing) {
  if (access("/usr/bin/dpkg-shlibdeps", X_OK) != 0) GTEST_SKIP() << "It needs Debian's dpkg-dev.";
  const std::string folder = bed().outside().path();
  ASSERT_THAT(Execute({.argv = {"cpack", "--config", BuildPath("CPackConfig.cmake"), "-G", "DEB",
                                "-B", folder, "-D", "CPACK_DEBIAN_COMPRESSION_TYPE=none"}}),
              Succeeds());
  const auto ask = [&](const char* script) {
    return Execute({.argv = Shell(script), .directory = folder});
  };
  const Outcome depends = ask("dpkg-deb --field *.deb Depends");
  const Words packages = FindAll(depends.output, R"((lib[^ ,\n]+))");
  EXPECT_THAT(packages, testing::IsSupersetOf({"libc6", "libsqlite3-0", "libsystemd0"}));
  EXPECT_THAT(packages, testing::Contains(testing::StartsWith("libgit2-")));
  for (const std::string& package : packages) {
    EXPECT_THAT(Execute({.argv = {"dpkg-query", "--status", package}}), Succeeds());
  }
  EXPECT_THAT(ask("dpkg-deb --ctrl-tarfile *.deb | tar -t | sort"),
              Prints("./control\n./md5sums\n"));
  EXPECT_THAT(
      ask("dpkg-deb --contents *.deb"),
      Prints(AllOf(HasSubstr("./usr/bin/containerd-shim-picket-v1 -> ../libexec/"),
                   HasSubstr("./usr/lib/systemd/system/picket.service"),
                   HasSubstr("./usr/share/man/man1/picket-run.1.gz"),
                   HasSubstr("./usr/share/zsh/vendor-completions/_picket"),
                   HasSubstr("./usr/share/doc/picket/copyright"), Not(HasSubstr("./etc")))));
}

// Checks the page of a command and of those beneath it against their --help. Returns how many.
int CheckPages(const Words& command) {
  Words argv = command;
  argv[0] = PicketPath();
  argv.emplace_back("--help");
  const std::string help = Execute({.argv = argv}).output;
  const std::string page = BuildPath(Cat("share/man/man1/", absl::StrJoin(command, "-"), ".1"));
  const Outcome shown = Execute(
      {.argv = {"sh", "-c", R"(mandoc -T ascii -O width=500 "$0" | sed 's/.\x08//g')", page}});
  const Words options = FindAll(help, "(--[a-z-]+)");
  EXPECT_THAT(options, testing::Contains("--help")) << page;
  for (const std::string& option : options) EXPECT_THAT(shown, Prints(HasSubstr(option))) << page;

  int count = 1;
  const size_t list = help.find("Subcommands:");
  if (list == std::string::npos) return count;
  for (const std::string& name :
       FindAll(help.substr(list, help.find("\n\n", list) - list), R"(\n  (\w+))")) {
    Words child = command;
    child.push_back(name);
    EXPECT_THAT(shown.output, HasSubstr(absl::StrJoin(child, "-") + "(1)"));
    count += CheckPages(child);
  }
  return count;
}

TEST(ManPagesTest, EachCommandHasOneWithAllItsOptions) {
  const std::filesystem::directory_iterator pages(BuildPath("share/man/man1"));
  EXPECT_EQ(CheckPages({"picket"}) + 1, std::distance(pages, {}));  // And that of picket-oci.
}

TEST(ManPagesTest, AreWellFormed) {
  EXPECT_THAT(Execute({.argv = Shell("mandoc -T lint -W warning *.1"),
                       .directory = BuildPath("share/man/man1")}),
              Prints(""));
}

// Each shell prints what it offers at the end of a line, one to a line.
class CompletionTest : public testing::TestWithParam<std::string> {
 protected:
  Words Offered(const std::string& line) const {
    // Copies, since the checkout may be closed to the test's user.
    const std::string script = bed_.outside().Write(
        "offers", ReadFile(SourcePath("tests/e2e/completion/offers." + Extension())));
    Command command = bed_.Native({GetParam(), script, Staged("share"), line});
    command.environment["PATH"] = Cat(Staged("bin"), ":", kSystemPath);
    command.environment["PICKET_STATE_DIR"] = bed_.state().path();
    const Outcome outcome = Execute(command);
    EXPECT_EQ(outcome.errors, "") << line;
    return absl::StrSplit(outcome.output, '\n', absl::SkipEmpty());
  }

  const Testbed& bed() const { return bed_; }

 private:
  static std::string Extension() { return GetParam() == "bash" ? "sh" : GetParam(); }

  Testbed bed_;
};

INSTANTIATE_TEST_SUITE_P(, CompletionTest, testing::Values("bash", "zsh", "fish"),
                         [](const auto& shell) { return shell.param; });

using testing::ElementsAre;
using testing::IsSupersetOf;
using testing::UnorderedElementsAre;

TEST_P(CompletionTest, OffersCommandsAndTheirOptions) {
  EXPECT_THAT(Offered("picket "), IsSupersetOf({"run", "diff", "policy", "doctor"}));
  EXPECT_THAT(Offered("picket policy "),
              UnorderedElementsAre("check", "explain", "learn", "import"));
  EXPECT_THAT(Offered("picket run --stats --allow-"),
              UnorderedElementsAre("--allow-host", "--allow-registry"));
  EXPECT_THAT(Offered("picket policy check --s"), ElementsAre("--strict"));
  EXPECT_THAT(Offered("picket ls --allow-"), testing::IsEmpty());
}

TEST_P(CompletionTest, OffersValues) {
  EXPECT_THAT(Offered("picket run --mode "),
              UnorderedElementsAre("review", "workspace-write", "read-only", "ephemeral"));
  EXPECT_THAT(Offered("picket start --ro a:b --allow-registry n"), ElementsAre("npm"));
  EXPECT_THAT(Offered("picket install "), UnorderedElementsAre("docker", "containerd", "podman"));
  EXPECT_THAT(Offered("picket run --timeout "), testing::IsEmpty());

  bed().workspace().Write("some.yaml", "");
  bed().workspace().MakeDirectory("source");
  EXPECT_THAT(Offered("picket run --policy som"), ElementsAre("some.yaml"));
  EXPECT_THAT(Offered("picket run --rootfs so"), ElementsAre(testing::StartsWith("source")));
}

TEST_P(CompletionTest, OffersSandboxesAndSnapshots) {
  EXPECT_THAT(Offered("picket show "), testing::IsEmpty());
  for (const char* name : {"one", "two"}) {
    ASSERT_THAT(Execute(bed().Sandboxed({"true"}, {"--name", name})), Succeeds());
  }
  ASSERT_THAT(Execute(bed().Picket({"snapshot", "one", "frozen"})), Succeeds());
  EXPECT_THAT(Offered("picket show "), UnorderedElementsAre("one", "two"));
  EXPECT_THAT(Offered("picket rm --force one t"), ElementsAre("two"));
  EXPECT_THAT(Offered("picket run --from "), ElementsAre("frozen"));
}

TEST_P(CompletionTest, OffersProgramsAfterTheDashes) {
  EXPECT_THAT(Offered("picket run -- sha256s"), testing::Contains("sha256sum"));
  EXPECT_THAT(Offered("picket run -- true --allow-"), testing::IsEmpty());
}

}  // namespace
}  // namespace picket::test

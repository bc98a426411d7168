// The view, environment and identity that a request turns into, on a made-up host.
#include "sandbox/spec.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include "absl/strings/str_format.h"
#include "base/strings.h"
#include "base/within.h"
#include "tests/support/scratch.h"

namespace picket::sandbox {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

std::string Describe(const wire::Mount& mount) {
  std::string text;
  if (mount.has_host()) {
    text = Cat(mount.host().public_only() ? "public " : "host ", mount.host().path());
  } else if (mount.has_layer()) {
    text = Cat("layer ", mount.layer().path(), " over ", mount.layer().lower_path());
  } else if (mount.has_directory()) {
    text = absl::StrFormat("directory %o of %d", mount.directory().mode(), mount.directory().uid());
  } else {
    text = mount.has_file() ? "file " + mount.file() : "link " + mount.symlink();
  }
  return Cat(text, mount.read_only() ? " ro" : "", mount.protect() ? " protected" : "");
}

class SpecTest : public testing::Test {
 protected:
  SpecTest() {
    host_.MakeDirectory("usr/bin");
    config_.command = {"make"};
    config_.workspace.host = host_.MakeDirectory("project");
  }

  wire::Spec Build() const {
    const Places places{state_, "/layers/root", "/layers/workspace", host_.path()};
    return BuildSpec(config_, ResolveGrants(config_, state_).value(), caller_, places);
  }
  // The mount at exactly this guest path.
  std::string At(const std::string& guest) const {
    const wire::Spec spec = Build();
    for (const wire::Mount& mount : spec.mounts()) {
      if (mount.guest_path() == guest) return Describe(mount);
    }
    return "nothing";
  }
  std::string Refusal() const { return Cat(ResolveGrants(config_, state_).status().message()); }

  test::Scratch host_;
  std::string state_ = host_.MakeDirectory("state");
  std::string home_ = host_.MakeDirectory("home/ada");
  Caller caller_{.ids = {4321, 4322},
                 .groups = {4323},
                 .umask = 027,
                 .environment = {{"HOME", home_}, {"PATH", "/usr/bin"}}};
  Config config_;
};

TEST_F(SpecTest, TheRootComesFirstAndParentsBeforeChildren) {
  host_.MakeDirectory("home/ada/.cargo/bin");
  config_.read_only = {{home_, "/a/b"}, {home_, "/a-b"}, {home_, "/a"}};
  const wire::Spec spec = Build();
  EXPECT_EQ(Describe(spec.mounts(0)), "layer /layers/root over ");
  for (int i = 0; i < spec.mounts_size(); ++i) {
    for (int j = i + 1; j < spec.mounts_size(); ++j) {
      EXPECT_FALSE(IsWithin(spec.mounts(i).guest_path(), spec.mounts(j).guest_path()));
    }
  }
  EXPECT_EQ(At("/tmp"), "directory 1777 of 0");
  EXPECT_EQ(At(home_), "directory 700 of 4321");
  EXPECT_THAT(spec.masked_host_paths(), ElementsAre(state_));
}

TEST_F(SpecTest, TheModeDecidesHowTheWorkspaceIsShown) {
  const std::string project = config_.workspace.host;
  EXPECT_EQ(At(project), "layer /layers/workspace over " + project);
  config_.mode = Mode::kReadOnly;
  EXPECT_EQ(At(project), "layer /layers/workspace over " + project + " ro");
  config_.mode = Mode::kWorkspaceWrite;
  config_.workspace.guest = "/work/../src/";
  EXPECT_EQ(At("/src"), "host " + project + " protected");
  EXPECT_EQ(Build().process().working_directory(), "/src");
}

TEST_F(SpecTest, ProgramsAreShownAsTheHostHasThem) {
  host_.Symlink("bin", "usr/bin");
  host_.Symlink("opt", host_.MakeDirectory("disk/opt"));
  host_.MakeDirectory("srv");
  EXPECT_EQ(At("/usr"), "public " + host_.Path("usr") + " ro");
  EXPECT_EQ(At("/bin"), "link usr/bin");
  EXPECT_EQ(At("/opt"), "public " + host_.Path("disk/opt") + " ro");
  EXPECT_EQ(At("/lib64"), "nothing");
  EXPECT_EQ(At("/srv"), "nothing");
}

TEST_F(SpecTest, EtcShowsOnlyItsAllowList) {
  for (const char* name : {"ld.so.cache", "python3.11/site.py", "ssl/certs/a.pem"}) {
    host_.Write(Cat("etc/", name), "");
  }
  host_.Symlink("etc/localtime", "/usr/share/zoneinfo/UTC");
  for (const char* name : {"/etc/ld.so.cache", "/etc/python3.11", "/etc/ssl/certs"}) {
    EXPECT_EQ(At(name), Cat("public ", host_.path(), name, " ro"));
  }
  EXPECT_EQ(At("/etc/localtime"), "link /usr/share/zoneinfo/UTC");
  for (const char* name : {"etc/shadow", "etc/environment", "etc/npmrc", "etc/pip.conf",
                           "etc/gitconfig", "etc/profile.d", "etc/ssh", "etc/ssl/private"}) {
    host_.Write(name, "canary");
    EXPECT_EQ(At(Cat("/", name)), "nothing");
  }
  EXPECT_EQ(At("/etc"), "nothing");
  EXPECT_EQ(At("/etc/ssl"), "nothing");
}

TEST_F(SpecTest, AccountsAreGenerated) {
  EXPECT_EQ(At("/etc/passwd"),
            Cat("file root:x:0:0:root:/root:/bin/sh\n", "user4321:x:4321:4322:user4321:", home_,
                ":/bin/sh\n", "nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n"));
  EXPECT_THAT(At("/etc/group"), HasSubstr("group4322:x:4322:\ngroup4323:x:4323:user4321\n"));
  EXPECT_THAT(Build().process().groups(), ElementsAre(4323));
  EXPECT_EQ(Build().process().umask(), 027U);

  config_.user = UserIds{0, 0};
  EXPECT_THAT(At("/etc/passwd"), StartsWith(Cat("file root:x:0:0:root:", home_, ":")));
  EXPECT_THAT(Build().process().groups(), ElementsAre());
  EXPECT_EQ(At(home_), "directory 700 of 0");
}

TEST_F(SpecTest, ToolchainsComeWithoutTheirCredentials) {
  host_.MakeDirectory("home/ada/.cargo/bin");
  host_.Write("home/ada/.cargo/credentials.toml", "canary");
  host_.Write("home/ada/miniconda3/.condarc", "canary");
  host_.Write("home/ada/.nvm/versions/node/v20/etc/npmrc", "canary");
  caller_.environment["PATH"] = host_.MakeDirectory("home/ada/.nvm/versions/node/v20/bin");
  EXPECT_EQ(At(home_ + "/.cargo/bin"), "host " + home_ + "/.cargo/bin ro");
  EXPECT_EQ(At(home_ + "/.cargo"), "directory 755 of 4321");
  EXPECT_EQ(At(home_ + "/.cargo/credentials.toml"), "nothing");
  EXPECT_EQ(At(home_ + "/miniconda3/.condarc"), "file ");
  EXPECT_EQ(At(home_ + "/.nvm/versions/node/v20/etc/npmrc"), "file ");
  EXPECT_EQ(At(home_ + "/.nvm/versions"), "nothing");
}

TEST_F(SpecTest, PathDirectoriesUnderHomeAreShownButNeverHomeItself) {
  const std::string tools = host_.MakeDirectory("home/ada/tools/bin");
  const std::string planted =
      host_.Symlink("home/ada/app/bin", host_.MakeDirectory("home/ada/.ssh"));
  const std::string outside = host_.MakeDirectory("srv/bin");
  host_.Write("home/ada/venv/pyvenv.cfg", "");
  host_.Symlink("home/ada/.pyenv", home_);
  caller_.environment["PATH"] = Cat(tools, ":", planted, ":", outside, ":", home_,
                                    "::.:", host_.MakeDirectory("home/ada/venv/bin"));
  EXPECT_EQ(At(tools), "host " + tools + " ro");
  EXPECT_EQ(At(home_ + "/venv"), "host " + home_ + "/venv ro");
  EXPECT_EQ(At(planted), "nothing");
  EXPECT_EQ(At(outside), "nothing");
  EXPECT_EQ(At(home_ + "/.pyenv"), "nothing");
  EXPECT_EQ(At(home_), "directory 700 of 4321");
}

TEST_F(SpecTest, AGrantReplacesTheDefaultsBeneathIt) {
  host_.MakeDirectory("home/ada/.pyenv");
  config_.workspace.host = host_.Path("home");
  EXPECT_EQ(At(home_), "nothing");
  EXPECT_EQ(At(home_ + "/.pyenv"), "nothing");
  config_.workspace.guest = "/tmp";
  EXPECT_THAT(At("/tmp"), StartsWith("layer "));
  config_.workspace.guest = "/usr/src/app";
  EXPECT_THAT(At("/usr"), StartsWith("public "));
  EXPECT_THAT(At(home_ + "/.pyenv"), StartsWith("host "));
}

TEST_F(SpecTest, AnUnfitHomeIsMoved) {
  for (const char* home : {"", "/", "relative", "/usr/sbin", "/tmp", "/proc/1", "/a:b"}) {
    caller_.environment["HOME"] = home;
    EXPECT_THAT(Build().process().environment(), testing::Contains("HOME=/home/user4321")) << home;
    EXPECT_EQ(At("/home/user4321"), "directory 700 of 4321");
    EXPECT_EQ(At("/tmp"), "directory 1777 of 0");
  }
}

TEST_F(SpecTest, AHomeAmongTheProgramsIsMasked) {
  const std::string home = host_.MakeDirectory("opt/users/ada");
  caller_.environment["HOME"] = home;
  EXPECT_THAT(Build().masked_host_paths(), ElementsAre(state_));  // Not the caller's own.
  if (geteuid() != 0) caller_.ids = {geteuid(), getegid()};
  ASSERT_EQ(chown(home.c_str(), caller_.ids.uid, caller_.ids.gid), 0);
  EXPECT_THAT(Build().masked_host_paths(), ElementsAre(state_, home));
}

TEST_F(SpecTest, SharesAreResolvedAndKeepTheNameGiven) {
  const std::string data = host_.MakeDirectory("disk/data");
  const std::string file = host_.Write("notes", "");
  config_.read_only = {{host_.Symlink("data", data)}};
  config_.writable = {{file, "/etc/notes"}};
  EXPECT_EQ(At(data), "host " + data + " ro");
  EXPECT_EQ(At(host_.Path("data")), "link " + data);
  EXPECT_EQ(At("/etc/notes"), "host " + file);
}

TEST_F(SpecTest, AnotherRootGetsNothingOfTheHost) {
  host_.MakeDirectory("home/ada/.pyenv");
  config_.rootfs = host_.MakeDirectory("image");
  EXPECT_EQ(At("/"), "layer /layers/root over " + *config_.rootfs);
  EXPECT_EQ(At("/usr"), "nothing");
  EXPECT_EQ(At("/etc/passwd"), "nothing");
  EXPECT_EQ(At(home_ + "/.pyenv"), "nothing");
  EXPECT_THAT(
      Build().process().environment(),
      testing::Contains("PATH=/usr/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/sbin:/bin"));
}

TEST_F(SpecTest, TheEnvironmentIsAnAllowList) {
  caller_.environment.insert(
      {{"TOKEN", "canary"}, {"LC_TOKEN", "canary"}, {"LC_ALL", "C"}, {"TERM", "vt100"}});
  config_.environment = {{"TERM", "dumb"}, {"CI", "1"}};
  EXPECT_THAT(Build().process().environment(),
              ElementsAre("CI=1", "HOME=" + home_, "LC_ALL=C", "LOGNAME=user4321", "PATH=/usr/bin",
                          "TERM=dumb", "USER=user4321"));
}

TEST_F(SpecTest, GitGetsOnlyANameAndAnAddress) {
  EXPECT_EQ(At("/etc/gitconfig"), "nothing");
  host_.Write("home/ada/.config/git/config", "[user]\nname = Old\nemail = old@example.com\n");
  host_.Write("home/ada/more",
              "[User] Name = \"A \\\"B\\\" #1\" ; canary\n[include]\npath = more\n");
  host_.Write("home/ada/.gitconfig",
              "[user]\n\temail = a@exam\\\nple.com # canary\n\tsigningkey = canary\n"
              "[user \"other\"]\nname = canary\n[http]\nextraHeader = canary\n"
              "[include]\npath = ~/more\n");
  EXPECT_EQ(At("/etc/gitconfig"),
            "file [user]\n\temail = \"a@example.com\"\n\tname = \"A \\\"B\\\" #1\"\n");
}

TEST_F(SpecTest, UnfitGrantsAreRefusedWithTheCause) {
  const Config fit = config_;
  EXPECT_EQ(Refusal(), "");
  const std::vector<std::pair<Share, std::string>> workspaces = {
      {{"/"}, "cannot be /"},
      {{host_.Path("missing")}, "No such file"},
      {{host_.Write("file", "")}, "not a folder"},
      {{state_}, "Picket's own state"},
      {{host_.MakeDirectory("state/sandboxes/a")}, "Picket's own state"},
      {{"/proc"}, "never shown"},
      {{home_, "/tmp/.."}, "the sandbox's own"},
      {{home_, "/proc/1"}, "the sandbox's own"},
      {{home_, "relative"}, "not absolute"}};
  for (const auto& [workspace, cause] : workspaces) {
    config_.workspace = workspace;
    EXPECT_THAT(Refusal(), HasSubstr(cause));
  }
  config_ = fit;
  config_.writable = {fit.workspace};
  EXPECT_THAT(Refusal(), HasSubstr("already the workspace"));
  config_.writable = config_.read_only = {{home_}};
  EXPECT_THAT(Refusal(), HasSubstr("shown twice"));
  config_.read_only = {{"/dev/null"}};
  EXPECT_THAT(Refusal(), HasSubstr("neither a folder nor a regular file"));
}

}  // namespace
}  // namespace picket::sandbox

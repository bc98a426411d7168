// `picket install` on scratch files. tests/engines/install_test.cc has the engines read them.
#include <sys/stat.h>
#include <unistd.h>

#include "absl/strings/str_replace.h"
#include "tests/support/stage.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class InstallTest : public testing::Test {
 protected:
  Outcome Install(const std::string& engine, const Words& options = {}) const {
    Command command{{PicketPath(), "install", engine, "--config", files().Path("config")}};
    command.argv.insert(command.argv.end(), options.begin(), options.end());
    return Execute(command);
  }

  // What becomes of `text`, with the programs' folder as BIN. A second run must change nothing.
  std::string Merge(const std::string& engine, const std::string& text) const {
    files().Write("config", text);
    EXPECT_THAT(Install(engine), Succeeds());
    const std::string merged = files().Read("config");
    EXPECT_THAT(Install(engine), Prints(HasSubstr("already has")));
    EXPECT_EQ(files().Read("config"), merged);
    const std::string folder = std::filesystem::path(PicketPath()).parent_path();
    return absl::StrReplaceAll(merged, {{folder, "BIN"}});
  }

  void ExpectRefusal(const std::string& engine, const std::string& text,
                     const std::string& message) const {
    files().Write("config", text);
    EXPECT_THAT(Install(engine), FailsWith(message)) << text;
    EXPECT_EQ(files().Read("config"), text);
    EXPECT_EQ(Listing(), "config\n");
  }

  std::string Listing() const { return Execute({{"ls", "-A", files().path()}}).output; }
  const Scratch& files() const { return files_; }

 private:
  Scratch files_;
};

TEST_F(InstallTest, DockerKeepsOtherSettingsAndTheirOrder) {
  EXPECT_EQ(Merge("docker", "{\n\t\"z\": 1,\n\t\"runtimes\": {\"old\": {}},\n\t\"a\": \"é\"\n}"),
            "{\n\t\"z\": 1,\n\t\"runtimes\": {\n\t\t\"old\": {},\n\t\t\"picket\": {\n"
            "\t\t\t\"path\": \"BIN/picket-oci\"\n\t\t}\n\t},\n\t\"a\": \"é\"\n}\n");
  EXPECT_THAT(Merge("docker", R"({"runtimes": {"picket": {"path": "/x", "runtimeArgs": ["-y"]}}})"),
              AllOf(HasSubstr("BIN/picket-oci"), HasSubstr("-y"), Not(HasSubstr("/x"))));
  EXPECT_THAT(Merge("docker", "\n"), HasSubstr("BIN/picket-oci"));
}

TEST_F(InstallTest, ContainerdGetsRuncTooAndKeepsItsText) {
  EXPECT_EQ(Merge("containerd", "# Mine.\nversion = 2 # Keep."), R"(# Mine.
version = 2 # Keep.

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.picket]
runtime_type = "io.containerd.picket.v1"
runtime_path = "BIN/containerd-shim-picket-v1"
pod_annotations = ["io.picket.policy"]
)");
}

TEST_F(InstallTest, ContainerdsVersionNamesThePlugin) {
  EXPECT_THAT(Merge("containerd", "disabled_plugins = ['zfs']\n"),
              AllOf(StartsWith("disabled"), HasSubstr("[plugins.cri.containerd.runtimes.picket]")));
  EXPECT_THAT(Merge("containerd", "root = '/r'\n"),
              AllOf(StartsWith("version = 2\nroot"), HasSubstr("grpc.v1.cri")));
  EXPECT_THAT(Merge("containerd", "version = 3\n"),
              AllOf(HasSubstr(R"("io.containerd.cri.v1.runtime".containerd.runtimes.picket])"),
                    Not(HasSubstr("runc"))));
}

TEST_F(InstallTest, ContainerdsOwnRuntimesStay) {
  const std::string mine =
      "[plugins.cri.containerd.runtimes.crun]\n  runtime_type = 'a'\n[debug]\n";
  EXPECT_THAT(Merge("containerd", mine), AllOf(StartsWith(mine), Not(HasSubstr("runtimes.runc"))));
  EXPECT_EQ(Merge("containerd", R"([plugins.cri.containerd.runtimes.picket] # é
  pod_annotations = ["a"]
  runtime_path = '/é/old' # Moved.
[debug]
)"),
            R"([plugins.cri.containerd.runtimes.picket] # é
  pod_annotations = ["a"]
  runtime_path = "BIN/containerd-shim-picket-v1" # Moved.
  runtime_type = "io.containerd.picket.v1"
[debug]
)");
}

TEST_F(InstallTest, WarnsOfWhatWouldKeepKubernetesFromIt) {
  files().Write("config", "disabled_plugins = ['cri']\nimports = ['more.toml']\n[plugins.a]\n");
  EXPECT_THAT(Install("containerd").errors,
              AllOf(HasSubstr("disabled_plugins"), HasSubstr("import"), HasSubstr("`version`")));
  files().Write("config", "version = 2\ndisabled_plugins = ['a.b.c.zfs']\nimports = []\n");
  EXPECT_THAT(Install("containerd").errors,
              AllOf(Not(HasSubstr("disabled_plugins")), Not(HasSubstr("import")),
                    Not(HasSubstr("`version`"))));
}

TEST_F(InstallTest, PodmanGetsARuntime) {
  EXPECT_EQ(Merge("podman", ""), "[engine.runtimes]\npicket = [\"BIN/picket-oci\"]\n");
  EXPECT_EQ(Merge("podman", "[engine.runtimes]\npicket = [\n  '/old',\n] # Mine.\n"),
            "[engine.runtimes]\npicket = [\"BIN/picket-oci\"] # Mine.\n");
}

TEST_F(InstallTest, AFileThatCannotTakeItIsLeftAlone) {
  ExpectRefusal("docker", "{\n\"a\": 1,\n}", "line 3");
  ExpectRefusal("docker", "[]", "not a JSON object");
  ExpectRefusal("docker", R"({"a": 1, "b": {"a": 1}, "b": 2})", "\"b\" is there twice");
  ExpectRefusal("docker", R"({"runtimes": []})", "\"runtimes\" is not an object");
  ExpectRefusal("docker", R"({"runtimes": {"picket": {"runtimeType": "a"}}})", "runtimeType");
  ExpectRefusal("containerd", "version = 2\n[plugins\n", "line 2");
  ExpectRefusal("containerd", "version = 9\n", "version");
  ExpectRefusal("containerd", "plugins = 1\n", "plugins is not a table");
  ExpectRefusal("containerd", "plugins = {cri = {}}\n", "by hand");
  ExpectRefusal("containerd", "plugins.cri.containerd.runtimes.picket.runtime_type = 'a'",
                "type a");
  ExpectRefusal("podman", "engine = {runtimes = {a = []}}", "by hand");
  ExpectRefusal("lxd", "", "docker, containerd or podman");
}

TEST_F(InstallTest, ADryRunShowsThePatchAndWritesNothing) {
  EXPECT_THAT(Install("podman", {"--dry-run"}), Prints(HasSubstr("\n+[engine.runtimes]\n")));
  EXPECT_EQ(Listing(), "");
  files().Write("config", "{}\n");
  EXPECT_THAT(Install("docker", {"--dry-run"}),
              Prints(AllOf(HasSubstr("\n-{}\n"), HasSubstr("\n+    \"picket\": {\n"))));
  EXPECT_EQ(files().Read("config"), "{}\n");
  EXPECT_EQ(Listing(), "config\n");
}

TEST_F(InstallTest, KeepsEveryBackupAndTheModeOwnerAndSymlink) {
  const std::string real = files().Write("real", "{}", 0640);
  const uid_t owner = geteuid() == 0 ? 1234 : geteuid();
  ASSERT_EQ(chown(real.c_str(), owner, -1), 0);
  files().Symlink("config", "real");
  files().Write("real.before-picket", "older");

  EXPECT_THAT(Install("docker"),
              Prints(AllOf(HasSubstr("real.before-picket.2"), HasSubstr("reload docker"))));
  EXPECT_THAT(Install("docker"), Succeeds());
  EXPECT_EQ(Listing(), "config\nreal\nreal.before-picket\nreal.before-picket.2\n");
  EXPECT_EQ(files().Read("real.before-picket"), "older");
  EXPECT_EQ(files().Read("real.before-picket.2"), "{}");
  EXPECT_THAT(files().Read("real"), HasSubstr("picket-oci"));
  for (const char* name : {"real", "real.before-picket.2"}) {
    struct stat info {};
    ASSERT_EQ(stat(files().Path(name).c_str(), &info), 0);
    EXPECT_EQ(info.st_uid, owner);
    EXPECT_EQ(info.st_mode & 07777, 0640);
  }
}

TEST_F(InstallTest, MakesAMissingFileAndItsFolder) {
  EXPECT_THAT(Execute({{PicketPath(), "install", "podman", "--config", files().Path("a/b.conf")}}),
              Succeeds());
  EXPECT_EQ(files().Mode("a/b.conf"), 0644);
  files().MakeDirectory("config");
  EXPECT_THAT(Install("podman"), FailsWith("Is a directory"));
}

}  // namespace
}  // namespace picket::test

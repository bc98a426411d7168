// The engines read what `picket install` writes. Their /etc is the test's own.
#include <csignal>
#include <filesystem>

#include "tests/engines/engine.h"

namespace picket::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;

// Puts a file back as it was.
class Restored {
 public:
  explicit Restored(std::string path) : path_(std::move(path)), text_(ReadFile(path_)) {}
  ~Restored() { Execute({.argv = {"tee", path_}, .input = text_}); }

 private:
  std::string path_;
  std::string text_;
};

using InstallDockerTest = EngineTest;
PICKET_INSTANTIATE(InstallDockerTest, std::vector{Engine::kDocker});

TEST_P(InstallDockerTest, AReloadIsEnough) {
  if (RuntimeIsRunc()) GTEST_SKIP() << "it would put Picket in runc's place";
  const auto reload_until_known = [](bool known) {
    kill(std::stoi(ReadFile("/run/engine/dockerd.pid")), SIGHUP);
    return Eventually([&] {
      const std::string runtimes = Ask({"info", "--format", "{{json .Runtimes}}"}).output;
      return (runtimes.find("\"picket\"") != std::string::npos) == known;
    });
  };
  ASSERT_THAT(Execute({{"sed", "-i", "s/\"picket\"/\"other\"/", "/etc/docker/daemon.json"}}),
              Succeeds());
  EXPECT_TRUE(reload_until_known(false));
  EXPECT_THAT(Execute({{"picket", "install", "docker"}}), Succeeds());
  EXPECT_TRUE(reload_until_known(true));
  EXPECT_THAT(Contain({{"cat", "/proc/self/maps"}}), Prints(HasSubstr("[picket]")));
}

using InstallPodmanTest = EngineTest;
PICKET_INSTANTIATE(InstallPodmanTest, std::vector{Engine::kPodman});

TEST_P(InstallPodmanTest, TheDropInIsEnough) {
  const std::string main = "/etc/containers/containers.conf";
  const Restored restored(main);
  ASSERT_THAT(Execute({{"sed", "-i", "/^picket/d", main}}), Succeeds());
  EXPECT_THAT(Ask({"--runtime", "picket", "info"}), FailsWith("picket"));
  EXPECT_THAT(Execute({{"picket", "install", "podman"}}), Succeeds());
  EXPECT_THAT(Contain({{"cat", "/proc/self/maps"}}), Prints(HasSubstr("[picket]")));
  std::filesystem::remove(main + ".d/picket.conf");
}

using InstallContainerdTest = EngineTest;
PICKET_INSTANTIATE(InstallContainerdTest, std::vector{Engine::kShim});

TEST_P(InstallContainerdTest, KnowsBothRuntimesAfterwards) {
  const Scratch files;
  for (const std::string& text : {std::string(), std::string("version = 1\n"),
                                  Execute({{"containerd", "config", "default"}}).output}) {
    const std::string config = files.Write("config.toml", text);
    EXPECT_THAT(Execute({{"picket", "install", "containerd", "--config", config}}), Succeeds());
    EXPECT_THAT(Execute({{"containerd", "--config", config, "config", "dump"}}),
                Prints(AllOf(ContainsRegex("runtime_type = .io.containerd.runc.v2"),
                             ContainsRegex("runtime_type = .io.containerd.picket.v1"),
                             ContainsRegex("runtime_path = ./.*/containerd-shim-picket-v1"))));
  }
}

}  // namespace
}  // namespace picket::test

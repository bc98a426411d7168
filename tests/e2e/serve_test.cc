// `picket serve` and `picket mcp`, driven by the real clients: the tests are in tests/clients/.

#include <unistd.h>

#include <filesystem>

#include "base/strings.h"
#include "tests/support/cgroups.h"
#include "tests/support/stage.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

class ClientTest : public VariantTest {
 protected:
  void Drive(const std::string& name) const {
    const char* new_enough =
        "const [a, b] = process.versions.node.split('.'); process.exit(+(a < 20 || (a == 20 && b < "
        "18)))";
    if (Execute({{"node", "-e", new_enough}}).exit_code != 0)
      GTEST_SKIP() << "the e2b SDK needs Node.js 20.18";
    if (GetParam().starter == Starter::kRoot) {
      if (const auto obstacle = CgroupObstacle()) GTEST_SKIP() << *obstacle;
    }
    const Scratch scripts;
    for (const std::string& file : {name, std::string("harness.mjs")}) {
      scripts.Write(file, ReadFile(SourcePath("tests/clients/" + file)));
    }
    const std::string modules = BuildPath("clients/node_modules");
    ASSERT_TRUE(std::filesystem::exists(modules)) << "scripts/test installs the clients";
    if (GetParam().User() && !OpenToAll(modules)) {
      ASSERT_THAT(Execute({{"cp", "-r", modules, scripts.path()}}), Succeeds());
    } else {
      scripts.Symlink("node_modules", modules);
    }
    Command command = bed().Native({"node", scripts.Path(name)});
    command.environment.insert({{"PICKET", PicketPath()}, {"TMPDIR", bed().state().path()}});
    command.deadline = std::chrono::minutes(5);
    EXPECT_THAT(Execute(command), Prints(testing::HasSubstr("\n# fail 0\n")));
  }
};
PICKET_INSTANTIATE(ClientTest, EachStarter());

TEST_P(ClientTest, E2bSdk) { Drive("sdk.test.mjs"); }
TEST_P(ClientTest, Mcp) { Drive("mcp.test.mjs"); }
TEST_P(ClientTest, RefusalsAndRestarts) { Drive("faults.test.mjs"); }

using TenantsTest = ClientTest;
PICKET_INSTANTIATE(TenantsTest, std::vector<Variant>{{"notify", false, Starter::kRoot}});

TEST_P(TenantsTest, AreKeptApart) { Drive("tenants.test.mjs"); }

}  // namespace
}  // namespace picket::test

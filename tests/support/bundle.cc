#include "tests/support/bundle.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/support/stage.h"
#include "tests/support/variant.h"

namespace picket::test {
namespace {

using Json = nlohmann::json;

constexpr const char* kBusybox = "/bin/busybox";

std::string RuntimePath() {
  if (const char* other = getenv("PICKET_TEST_RUNTIME")) return other;
  return BuildPath("bin/picket-oci");
}

void FillRoot(const Scratch& folder) {
  const std::string bin = folder.MakeDirectory("rootfs/bin");
  std::filesystem::copy_file(kBusybox, bin + "/busybox");
  std::istringstream names(Execute({{kBusybox, "--list"}}).output);
  for (std::string name; names >> name;) {
    if (name != "busybox") std::filesystem::create_symlink("busybox", bin + "/" += name);
  }
  std::filesystem::permissions(folder.MakeDirectory("rootfs/tmp"), std::filesystem::perms{01777});
  folder.Write("rootfs/etc/passwd",
               "root:x:0:0::/root:/bin/sh\napp:x:1000:1000::/home/app:/bin/sh\n");
  folder.Write("rootfs/etc/group", "root:x:0:\napp:x:1000:\n");
}

}  // namespace

TestBundle::TestBundle()
    : id_("test-" + std::filesystem::path(folder_.path()).filename().string()),
      flags_{"--root", folder_.Path("state")} {
  if (!FastLaneIsOn()) flags_.emplace_back("--no-fast-lane");
  FillRoot(folder_);
  if (const Outcome made = Execute(Oci({"spec"})); made.exit_code != 0) {
    throw std::runtime_error("`spec` failed: " + made.errors);
  }
  const Json capabilities = {
      "CAP_CHOWN",      "CAP_DAC_OVERRIDE", "CAP_FSETID",      "CAP_FOWNER",          "CAP_MKNOD",
      "CAP_NET_RAW",    "CAP_SETGID",       "CAP_SETUID",      "CAP_SETFCAP",         "CAP_SETPCAP",
      "CAP_SYS_CHROOT", "CAP_KILL",         "CAP_AUDIT_WRITE", "CAP_NET_BIND_SERVICE"};
  Json patch = {{"root", {{"readonly", false}}}, {"linux", {{"cgroupsPath", id_}}}};
  patch["process"] = {{"terminal", false}, {"args", {"true"}}};
  patch["process"]["capabilities"] = {{"bounding", capabilities},
                                      {"effective", capabilities},
                                      {"permitted", capabilities},
                                      {"inheritable", nullptr},
                                      {"ambient", nullptr}};
  Patch(patch.dump());
}

TestBundle::~TestBundle() {
  const Outcome deleted = Execute(Oci({"delete", "--force", id_}));
  EXPECT_EQ(deleted.exit_code, 0) << deleted;
}

void TestBundle::Patch(const std::string& json) const {
  Json config = Json::parse(folder_.Read("config.json"));
  config.merge_patch(Json::parse(json));
  folder_.Write("config.json", config.dump(1));
}

void TestBundle::Append(const std::string& pointer, const std::string& json) const {
  Json config = Json::parse(folder_.Read("config.json"));
  config[Json::json_pointer(pointer)].push_back(Json::parse(json));
  folder_.Write("config.json", config.dump(1));
}

void TestBundle::SetScript(const std::string& script) const {
  Patch(Json{{"process", {{"args", {"sh", "-ec", script}}}}}.dump());
}

void TestBundle::AddFlags(const Words& flags) {
  flags_.insert(flags_.end(), flags.begin(), flags.end());
}

Command TestBundle::Oci(const Words& arguments) const {
  Command command{.argv = {RuntimePath()}, .directory = folder_.path()};
  command.argv.insert(command.argv.end(), flags_.begin(), flags_.end());
  command.argv.insert(command.argv.end(), arguments.begin(), arguments.end());
  return command;
}

Command TestBundle::Run(const std::string& script) const {
  SetScript(script);
  return Oci({"run", id_});
}

Command TestBundle::Exec(const std::string& script, const Words& options) const {
  Words arguments = {"exec"};
  arguments.insert(arguments.end(), options.begin(), options.end());
  arguments.insert(arguments.end(), {id_, "sh", "-ec", script});
  return Oci(arguments);
}

Outcome TestBundle::Detached(const Words& arguments) const {
  const OwnedFd null(open("/dev/null", O_RDONLY | O_CLOEXEC));
  const OwnedFd output(
      open(folder_.Path("output").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644));
  Command command = Oci(arguments);
  command.descriptors = {{0, null.get()}, {1, output.get()}, {2, output.get()}};
  Outcome outcome = Execute(command);
  if (outcome.exit_code != 0) outcome.errors = folder_.Read("output");
  return outcome;
}

std::string TestBundle::State(const std::string& field) const {
  return JsonAt(Execute(Oci({"state", id_})).output, "/" + field);
}

void BundleTest::SetUp() {
  if (geteuid() != 0) GTEST_SKIP() << "containers need root";
  bundle_ = std::make_unique<TestBundle>();
}

std::string JsonAt(const std::string& json, const std::string& pointer) {
  const Json value = Json::parse(json, nullptr, /*allow_exceptions=*/false);
  const Json::json_pointer where(pointer);
  if (!value.contains(where)) return "";
  return value[where].is_string() ? value[where].get<std::string>() : value[where].dump();
}

}  // namespace picket::test

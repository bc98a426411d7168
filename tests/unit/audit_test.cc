// What the monitor makes of events and changed files: masking, packages, and kept logs.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/strings.h"
#include "policy/reader.h"
#include "sandbox/audit_output.h"
#include "sandbox/kept_logs.h"
#include "sandbox/review/bundle.h"
#include "sandbox/review/installs.h"
#include "sandbox/review/key_patterns.h"
#include "sandbox/review/lock_files.h"
#include "tests/support/scratch.h"
#include "wire/audit.pb.h"

namespace picket::sandbox {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using wire::AuditEvent;
using Words = std::vector<std::string>;

AuditEvent Exec(uint64_t command, uint64_t parent, const Words& arguments) {
  AuditEvent event;
  event.set_type(AuditEvent::EXEC);
  event.set_allowed(true);
  event.set_command(command);
  event.set_pid(command + 100);
  event.set_parent(parent);
  event.set_program(arguments[0]);
  for (const std::string& argument : arguments) event.add_arguments(argument);
  return event;
}

AuditEvent Written(uint64_t command, const std::string& path) {
  AuditEvent event;
  event.set_type(AuditEvent::FILE);
  event.set_allowed(true);
  event.set_access(AuditEvent::WRITE);
  event.set_command(command);
  event.set_path(path);
  return event;
}

AuditEvent Connected(uint64_t command, const std::string& host) {
  AuditEvent event;
  event.set_type(AuditEvent::CONNECT);
  event.set_allowed(true);
  event.set_pid(command + 100);
  event.set_host(host);
  event.set_port(443);
  return event;
}

std::string PackagesOf(const std::vector<AuditEvent>& events) {
  const test::Scratch scratch;
  AuditLog log(scratch.Write("log", ""));
  Installs installs;
  for (const AuditEvent& event : events) installs.See(event);
  EXPECT_TRUE(installs.Record({}, log).ok());
  return scratch.Read("log");
}

TEST(InstallsTest, TellsPipsDoingsFromItsScripts) {
  AuditEvent build = Exec(2, 1, {"python3", "/pip/_in_process.py", "build_wheel", "/tmp/x"});
  build.set_directory("/tmp/pip-install-a1/my_lib_0f3a");
  EXPECT_THAT(
      PackagesOf({Exec(1, 0, {"python3", "-m", "pip", "install", "my_lib"}),
                  Connected(1, "index.example.com"), build, Connected(2, "b.example.com"),
                  Written(1, "/site-packages/my_lib-1.0.dist-info/METADATA"),
                  Written(9, "/site-packages/other-2.0.dist-info/METADATA")}),
      AllOf(HasSubstr(R"("registries":["index.example.com:443"],"packages":["my_lib@1.0"])"),
            HasSubstr(R"("package":"my_lib","stage":"build_wheel")")));
}

TEST(InstallsTest, KnowsWhereOtherManagersPutPackages) {
  EXPECT_THAT(PackagesOf({Exec(1, 0, {"apt-get", "-y", "install", "jq"}),
                          Written(1, "/var/cache/apt/archives/jq_1%3a1.6-2_amd64.deb"),
                          Exec(2, 1, {"dpkg"}),
                          Exec(3, 2, {"/bin/sh", "/var/lib/dpkg/info/jq.postinst", "configure"})}),
              AllOf(HasSubstr("jq@1:1.6-2"), HasSubstr(R"("package":"jq","stage":"postinst")")));
  EXPECT_THAT(PackagesOf({Exec(1, 0, {"cargo", "build"}), Written(1, "/c/a-b-1.0.0-rc.1.crate"),
                          Exec(2, 1, {"/p/target/debug/build/a-b-0f3a/build-script-build"})}),
              AllOf(HasSubstr("a-b@1.0.0-rc.1"), HasSubstr(R"("package":"a-b","stage":"build")")));
  EXPECT_THAT(PackagesOf({Exec(1, 0, {"go", "test"}),
                          Written(1, "/go/cache/download/example.com/m/@v/v1.2.0.ziphash")}),
              HasSubstr("example.com/m@v1.2.0"));
  EXPECT_EQ(PackagesOf({Exec(1, 0, {"cargo", "build"}), Exec(2, 0, {"npm", "run", "install"}),
                        Exec(3, 0, {"echo", "npm", "install"}), Exec(4, 0, {"node"})}),
            "");
}

TEST(InstallsTest, FollowsNpxAndYarnWithoutAVerb) {
  const auto script = [](const char* stage) {
    AuditEvent event = Exec(2, 1, {"sh", "-c", "tool"});
    event.set_package("a@1");
    event.set_package_stage(stage);
    return event;
  };
  EXPECT_THAT(PackagesOf({Exec(1, 0, {"node", "/bin/npx", "a"}), script("postinstall")}),
              AllOf(HasSubstr(R"(["npx","a"])"), HasSubstr(R"("stage":"postinstall")")));
  EXPECT_THAT(PackagesOf({Exec(1, 0, {"yarn", "--frozen-lockfile"}), script("postinstall")}),
              HasSubstr(R"("stage":"postinstall")"));
  EXPECT_EQ(PackagesOf({Exec(1, 0, {"npm", "exec", "a"}), script("npx")}), "");
  EXPECT_EQ(PackagesOf({Exec(1, 0, {"yarn", "--version"})}), "");
}

TEST(InstallsTest, MasksALockFileBeforeItIsTakenApart) {
  policy::Masker masker;
  ASSERT_TRUE(masker.Add("TOKEN", "canary-01=="));
  const test::Scratch scratch;
  AuditLog log(scratch.Path("log"));
  log.MaskWith(masker);
  const ChangedFile file{"requirements.txt", 0, S_IFREG, [] { return ""; },
                         [] { return "-i https://me:canary-01==@example.com"; }};
  ASSERT_TRUE(Installs().Record({{file}}, log).ok());
  EXPECT_THAT(scratch.Read("log"), HasSubstr("me:[secret:TOKEN]@example.com"));
}

std::set<std::string> Locked(std::string_view path, std::string_view text) {
  return LockFormatOf(path).value().parse(text).value();
}

TEST(LockFilesTest, ReadsEachFormat) {
  const auto both = ElementsAre("@s/b@2.0.0", "a@1.0.0");
  EXPECT_THAT(Locked("web/package-lock.json", R"({"packages": {"": {"name": "me"},
      "node_modules/alias": {"name": "a", "version": "1.0.0"},
      "node_modules/alias/node_modules/@s/b": {"version": "2.0.0"}}})"),
              both);
  EXPECT_THAT(Locked("package-lock.json", R"({"dependencies": {"a": {"version": "1.0.0",
      "dependencies": {"@s/b": {"version": "2.0.0"}}}}})"),
              both);
  EXPECT_THAT(Locked("yarn.lock",
                     "__metadata:\n  version: 6\na@^1, a@~1:\r\n  version \"1.0.0\"\r\n"
                     "\"@s/b@npm:^2\":\n  version: 2.0.0\n"),
              both);
  EXPECT_THAT(
      Locked("pnpm-lock.yaml",
             "importers:\n  .:\npackages:\n  /a@1.0.0(c@3):\n    dev: false\n  '@s/b@2.0.0':\n"),
      both);
  EXPECT_THAT(Locked("Cargo.lock", "version = 3\n[[package]]\nname = \"a\"\nversion = \"1\"\n"),
              ElementsAre("a@1"));
  EXPECT_THAT(Locked("go.sum", "example.com/a v1 h1:x\nexample.com/b v2/go.mod h1:y\n"),
              ElementsAre("example.com/a@v1"));
  EXPECT_THAT(Locked("requirements-dev.txt", "# c\na==1 \\\n --hash=x\nb>=2\n"),
              ElementsAre("a@1", "b>=2"));
  EXPECT_FALSE(LockFormatOf("node_modules/a/package.json"));
  EXPECT_FALSE(LockFormatOf("package.json").value().parse(std::string(100'000, '[')));
}

TEST(KeyPatternsTest, TellsKeysFromNames) {
  EXPECT_EQ(KeyKindIn("token=ghp_" + std::string(36, '7')), "a GitHub token");
  EXPECT_FALSE(KeyKindIn("ghp_short task-" + std::string(40, '7')));
  EXPECT_FALSE(KeyKindIn("npm_config_with_a_very_long_and_quite_ordinary_name"));
}

TEST(ArtifactsTest, NamesFilesFoldersAndGlobsInTheWorkspace) {
  EXPECT_THAT(policy::ReadPolicy("artifacts: {capture: [git diff, ./a//b/]}", "p")->artifacts.paths,
              ElementsAre("a/b"));
  for (const char* entry : {"/etc", "a/../../b", "~/a", "git log", "."}) {
    const auto read = policy::ReadPolicy(Cat("artifacts:\n  capture: ['", entry, "']"), "p");
    EXPECT_THAT(Cat(read.status().message()), AllOf(HasSubstr("p:2"), HasSubstr(entry)));
  }
  EXPECT_TRUE(policy::Captures("a", "a/b/c"));
  EXPECT_TRUE(policy::Captures("**/*.xml", "c.xml"));
  EXPECT_TRUE(policy::Captures("**/*.xml", "a/b/c.xml"));
  EXPECT_FALSE(policy::Captures("*.xml", "a/c.xml"));
  EXPECT_FALSE(policy::Captures("a", "ab"));
}

TEST(KeptLogsTest, DropsTheOldestPastEitherBound) {
  const test::Scratch state;
  const KeptLogs logs(state.path());
  const auto names = [&] {
    std::string all;
    for (const KeptLog& log : logs.List()) all += log.name;
    return all;
  };
  for (const char* name : {"d", "c", "b", "a"}) {
    ASSERT_TRUE(logs.Keep(state.Write("log", "0123456789"), name).ok());
  }
  ASSERT_TRUE(logs.Keep(state.Write("log", "small"), "e", 10).ok());
  logs.Prune(3, 100);
  EXPECT_EQ(names(), "cba");
  logs.Prune(3, 20);
  EXPECT_EQ(names(), "ba");
  logs.Prune(3, 1);
  EXPECT_EQ(names(), "a");
}

TEST(BundleMaskingTest, NoFileHasASecret) {
  const std::string secret = "canary-0123456789";
  policy::Masker masker;
  ASSERT_TRUE(masker.Add("TOKEN", secret));
  const test::Scratch scratch;
  AuditLog log(scratch.Path("log"));
  log.MaskWith(masker);
  ASSERT_TRUE(log.Record(Reporter::kSentry, Exec(1, 0, {"a", secret, "canary-01234..."})).ok());
  const auto capture = OutputCapture::Create(log).value();
  const auto take = capture->AddStream("stdout");
  take("see canary-012");
  take("3456789\ncanary\x1b[m\x1b[K-0123456789\ncanary-0123");
  ASSERT_TRUE(capture->Finish().ok());

  const auto content = [](const std::string& text) { return [text] { return text; }; };
  const ChangedFiles changed{{{"out/" + secret, 0, S_IFREG | 0644, content(""), content(secret)},
                              {"out/b", 0, S_IFREG | 0644, content(""), content('\0' + secret)}}};
  const BundlePlan plan{.task = secret,
                        .command = {secret},
                        .policy = secret,
                        .artifacts = {{"out"}},
                        .review_reason = [](const ChangedFile&) { return ""; }};
  ASSERT_TRUE(WriteBundle(*BundleFolder::Open(scratch.Path("bundle")), plan, changed, log).ok());
  EXPECT_EQ(scratch.Read("bundle/output.txt"),
            "see [secret:TOKEN]\n[secret:TOKEN]\n[secret:TOKEN]");
  EXPECT_THAT(scratch.Read("bundle/summary.md"), HasSubstr("`out/b`: `holds the value of TOKEN"));
  EXPECT_THAT(scratch.Read("bundle/changes.patch"), HasSubstr("literal 15\n"));
  for (const auto& entry : std::filesystem::recursive_directory_iterator(scratch.path())) {
    const std::string text = entry.is_directory() ? "" : test::ReadFile(entry.path());
    EXPECT_THAT(entry.path().string() + text, Not(HasSubstr("canary"))) << entry.path();
  }
}

}  // namespace
}  // namespace picket::sandbox

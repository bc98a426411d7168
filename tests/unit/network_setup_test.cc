// What the monitor makes of the host's network settings, on a made-up host, and its audit log.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>

#include "base/strings.h"
#include "policy/network.h"
#include "sandbox/audit_log.h"
#include "sandbox/network.h"
#include "sandbox/socket_files.h"
#include "tests/support/loopback.h"
#include "tests/support/scratch.h"
#include "wire/audit.pb.h"

namespace picket::sandbox {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

// Every secret in these tests has "canary" in it.
class RegistryTest : public testing::Test {
 protected:
  RegistryTest() {
    grants_.workspace.host = host_.MakeDirectory("project");
    environment_ = {{"HOME", host_.MakeDirectory("home")}, {"PATH", host_.Path("usr/bin")}};
  }

  absl::Status Allow(Registry registry) {
    rules_.Clear();
    guest_ = {};
    absl::Status status =
        AllowRegistry(registry, {environment_, grants_, host_.path()}, rules_, guest_);
    EXPECT_THAT(Cat(status.message()), Not(HasSubstr("canary")));
    for (const auto& [path, text] : guest_.files) EXPECT_THAT(text, Not(HasSubstr("canary")));
    for (const auto& [name, text] : guest_.environment) EXPECT_THAT(text, Not(HasSubstr("canary")));
    return status;
  }
  std::string Refusal(Registry registry) { return Cat(Allow(registry).message()); }
  std::set<std::string> Allowed(Registry registry) {
    EXPECT_EQ(Allow(registry), absl::OkStatus());
    std::set<std::string> targets;
    for (const wire::NetworkPolicy::Rule& rule : rules_.allow()) targets.insert(rule.target());
    return targets;
  }

  test::Scratch host_;
  Grants grants_;
  Environment environment_;
  wire::NetworkPolicy rules_;
  GuestSettings guest_;
};

TEST_F(RegistryTest, WithNoSettingsNamesTheOtherOption) {
  for (const Registry registry :
       {Registry::kNpm, Registry::kPip, Registry::kApt, Registry::kCargo, Registry::kGo}) {
    EXPECT_THAT(Refusal(registry), HasSubstr("--allow-host"));
  }
}

TEST_F(RegistryTest, NpmTakesItsDefaultThenFilesThenVariables) {
  host_.Symlink("usr/bin/npm", host_.Write("usr/lib/npm/bin/npm-cli.js", "", 0755));
  host_.Write("usr/lib/npm/lib/utils/config/definitions.js",
              "define('registry', {\n  default: 'https://usual.example.com/',\n})");
  EXPECT_THAT(Allowed(Registry::kNpm), ElementsAre("usual.example.com:443"));

  host_.Write("home/.npmrc",
              "\xef\xbb\xbfregistry = \"https://me:canary@A.example.com/npm/\"\r\n"
              "@acme:registry=http://b.example.com:81/?key=canary ; note\r\n"
              "//a.example.com/npm/:_authToken=canary\r\n");
  EXPECT_THAT(Allowed(Registry::kNpm), ElementsAre("a.example.com:443", "b.example.com:81"));
  EXPECT_EQ(guest_.files["/etc/picket/npmrc"],
            "@acme:registry=http://b.example.com:81/\nregistry=https://a.example.com/npm/\n");

  environment_["NPM_CONFIG_REGISTRY"] = "https://c.example.com";
  EXPECT_THAT(Allowed(Registry::kNpm), ElementsAre("b.example.com:81", "c.example.com:443"));
}

TEST_F(RegistryTest, RefusesAUrlThatMayHideACredential) {
  environment_["TOKEN"] = "canary";
  host_.Write("home/.npmrc", "registry=https://a.example.com/${TOKEN}/");
  EXPECT_THAT(Refusal(Registry::kNpm), HasSubstr("could be a credential"));
  host_.Write("home/.npmrc", "registry=https://canary:12/canary@a.example.com/");
  EXPECT_THAT(Refusal(Registry::kNpm), HasSubstr("not a well-formed"));
}

TEST_F(RegistryTest, NeverReadsWhatAGuestCouldHaveChosen) {
  const std::string settings = host_.Write("elsewhere/npmrc", "registry=https://a.example.com/");
  environment_["npm_config_userconfig"] = host_.Symlink("home/direct", settings);
  EXPECT_THAT(Allowed(Registry::kNpm), ElementsAre("a.example.com:443"));

  for (const std::string& path :
       {host_.Write("project/.npmrc", "registry=https://a.example.com/"),
        host_.Symlink("home/indirect", host_.Symlink("project/link", settings))}) {
    environment_["npm_config_userconfig"] = path;
    EXPECT_THAT(Refusal(Registry::kNpm), HasSubstr("no registry"));
  }
  environment_["npm_config_userconfig"] = settings;
  grants_.shares.push_back({.host = host_.Path("elsewhere")});
  EXPECT_THAT(Refusal(Registry::kNpm), HasSubstr("no registry"));
}

TEST_F(RegistryTest, PipReadsSectionsAndCopiesOnlyCertificates) {
  const std::string certificate = "-----BEGIN CERTIFICATE-----\nQUJD\n-----END CERTIFICATE-----\n";
  host_.Write("ca.pem", Cat("-----BEGIN KEY-----\ncanary\n-----END KEY-----\n", certificate));
  host_.Write("etc/pip.conf",
              Cat("[global]\nindex-url = https://old.example.com\ncert: ", host_.Path("ca.pem")));
  host_.Write("home/.config/pip/pip.conf",
              "[install]\nindex_url = https://me:canary@a.example.com/simple\nextra-index-url =\n"
              "  https://b.example.com/\n  http://localhost:3141/x\n[search]\nindex-url = "
              "https://no.example.com");
  EXPECT_THAT(Allowed(Registry::kPip),
              ElementsAre("a.example.com:443", "b.example.com:443", "host.picket.internal:3141"));
  EXPECT_EQ(guest_.environment["PIP_EXTRA_INDEX_URL"],
            "https://b.example.com/ http://host.picket.internal:3141/x");
  EXPECT_EQ(guest_.environment["PIP_TRUSTED_HOST"], "host.picket.internal");
  EXPECT_EQ(guest_.files[guest_.environment["PIP_CERT"]], certificate);
}

TEST_F(RegistryTest, PipContinuesAValueOnlyOnADeeperLine) {
  host_.Write("etc/pip.conf",
              "[global]\n  timeout = 60\n  index-url = https://a.example.com/\n"
              "  extra-index-url =\n    https://b.example.com/\n  proxy = http://no.example.com\n");
  EXPECT_THAT(Allowed(Registry::kPip), ElementsAre("a.example.com:443", "b.example.com:443"));
}

TEST_F(RegistryTest, NpmLeavesAScopesLinksAlone) {
  host_.Write("home/.npmrc", "registry=http://localhost:4873/\n@a:registry=https://a.example.com/");
  EXPECT_THAT(Allowed(Registry::kNpm),
              ElementsAre("a.example.com:443", "host.picket.internal:4873"));
  EXPECT_THAT(guest_.files["/etc/picket/npmrc"],
              testing::HasSubstr("replace-registry-host=localhost\n"));
}

TEST_F(RegistryTest, PipsDefaultHasAHostForFiles) {
  host_.Write(
      "usr/lib/python3/dist-packages/pip/_internal/models/index.py",
      "\nPyPI = PackageIndex(\"https://a.example.com/\", file_storage_domain=\"b.example.com\")");
  EXPECT_THAT(Allowed(Registry::kPip), ElementsAre("a.example.com:443", "b.example.com:443"));
  EXPECT_EQ(guest_.environment["PIP_INDEX_URL"], "https://a.example.com/simple");
}

TEST_F(RegistryTest, AptReadsBothFormats) {
  host_.Write("etc/apt/sources.list",
              "# deb http://canary.example.com x y\n"
              "deb [ arch=amd64 ] http://me:canary@a.example.com/d stable main # canary\n"
              "deb file:/disk stable main\n");
  host_.Write(
      "etc/apt/sources.list.d/b.sources",
      "Types: deb\nURIs: https://b.example.com/d\n https://c.example.com/d\nSuites: stable\n\n"
      "Types: deb\nURIs: https://canary.example.com\nEnabled: no\n");
  host_.Write("etc/apt/auth.conf", "machine a.example.com password canary");
  host_.Write("etc/apt/trusted.gpg.d/a.asc", "public");
  EXPECT_THAT(Allowed(Registry::kApt),
              ElementsAre("a.example.com:80", "b.example.com:443", "c.example.com:443"));
  EXPECT_EQ(guest_.files["/etc/apt/sources.list"],
            "deb [ arch=amd64 ] http://a.example.com/d stable main\n");
  EXPECT_EQ(
      guest_.files["/etc/apt/sources.list.d/host.sources"],
      "URIs: https://b.example.com/d https://c.example.com/d\nTypes: deb\nSuites: stable\n\n");
  EXPECT_EQ(guest_.files["/etc/apt/trusted.gpg.d/a.asc"], "public");
}

TEST_F(RegistryTest, CargoFollowsReplacements) {
  host_.Write("home/.cargo/config.toml",
              "[source.crates-io]\nreplace-with = 'mirror'\n"
              "[source.mirror]\nregistry = 'sparse+https://a.example.com/index/'\n"
              "[registries]\nacme = {index = 'https://b.example.com/git', token = 'canary'}\n");
  EXPECT_THAT(Allowed(Registry::kCargo), ElementsAre("a.example.com:443", "b.example.com:443"));
  EXPECT_THAT(guest_.files["/.cargo/config.toml"],
              HasSubstr("\"sparse+https://a.example.com/index/\""));
  host_.Write("home/.cargo/config.toml", "\ntoken = canary");
  EXPECT_THAT(Refusal(Registry::kCargo), HasSubstr("config.toml:2 is not valid TOML"));
  for (const char* text : {"café = 1", "[\n"}) {
    host_.Write("home/.cargo/config.toml", text);
    EXPECT_THAT(Refusal(Registry::kCargo), HasSubstr("is not valid TOML")) << text;
  }
}

TEST_F(RegistryTest, GoTakesProxiesAndTheChecksumDatabase) {
  host_.Symlink("usr/bin/go", host_.Write("usr/lib/go/bin/go", "", 0755));
  host_.Write("usr/lib/go/go.env",
              "GOPROXY=https://a.example.com,direct\nGOSUMDB=sum.example.com\n");
  EXPECT_THAT(Allowed(Registry::kGo), ElementsAre("a.example.com:443", "sum.example.com:443"));
  host_.Write("home/.config/go/env", "GOSUMDB=off\n");
  environment_["GOPROXY"] = "https://me:canary@b.example.com|c.example.com,off";
  EXPECT_THAT(Allowed(Registry::kGo), ElementsAre("b.example.com:443", "c.example.com:443"));
  EXPECT_EQ(guest_.environment["GOPROXY"], "https://b.example.com|https://c.example.com,off");
}

TEST(ProxySettingsTest, ReadsBothCases) {
  wire::GateSpec spec;
  ASSERT_TRUE(ReadProxies({{"https_proxy", "http://me:p%40ss@[::1]:3128/"},
                           {"HTTPS_PROXY", "other.example.com"},
                           {"HTTP_PROXY", "a.example.com:81"},
                           {"NO_PROXY", ".example.org"}},
                          spec)
                  .ok());
  EXPECT_EQ(spec.https_proxy().host(), "::1");
  EXPECT_EQ(spec.https_proxy().credentials(), "me:p@ss");
  EXPECT_EQ(spec.http_proxy().port(), 81);
  EXPECT_EQ(spec.no_proxy(), ".example.org");
  EXPECT_THAT(
      Cat(ReadProxies({{"HTTPS_PROXY", "socks5://me:canary@a.example.com"}}, spec).message()),
      AllOf(HasSubstr("HTTPS_PROXY must be"), Not(HasSubstr("canary"))));
}

wire::AuditEvent Refused(const std::string& host,
                         std::string_view rule = policy::kDefaultDenyRule) {
  wire::AuditEvent event;
  event.set_host(host);
  event.set_rule(std::string(rule));
  event.set_reason("why");
  return event;
}

TEST(AuditLogTest, BoundsAndEscapesHostileText) {
  const test::Scratch scratch;
  AuditLog log(scratch.Path("log"));
  wire::AuditEvent event = Refused("a\n{\"forged\":1}\x1b[2J\xff");
  event.set_program(std::string(60'000, 'x'));
  ASSERT_TRUE(log.Record(Reporter::kSentry, event).ok());
  const std::string text = scratch.Read("log");
  EXPECT_LT(text.size(), 1000);
  EXPECT_EQ(std::ranges::count_if(text, [](char c) { return c < ' ' || c > '~'; }), 1);
  EXPECT_THAT(log.DescribeRefusals(),
              AllOf(Not(HasSubstr("\x1b")), Not(HasSubstr("--allow-host"))));

  event.set_protocol(static_cast<wire::AuditEvent::Protocol>(7));
  EXPECT_THAT(Cat(log.Record(Reporter::kSentry, event).message()), HasSubstr("malformed"));
}

TEST(AuditLogTest, OnlyTheMonitorReportsAPersonsAnswer) {
  const test::Scratch scratch;
  AuditLog log(scratch.Path("log"));
  wire::AuditEvent event;
  event.set_type(wire::AuditEvent::APPROVAL);
  for (const Reporter reporter : {Reporter::kSentry, Reporter::kGate, Reporter::kMonitor}) {
    EXPECT_EQ(log.Record(reporter, event).ok(), reporter == Reporter::kMonitor);
  }
}

TEST(AuditLogTest, StopsAtItsLimitAndKeepsWhatItHas) {
  const test::Scratch scratch;
  ASSERT_TRUE(AuditLog(scratch.Path("log"), 300).Record(Reporter::kGate, Refused("a")).ok());
  const std::string before = scratch.Read("log");
  EXPECT_TRUE(absl::IsResourceExhausted(
      AuditLog(scratch.Path("log"), 300).Record(Reporter::kGate, Refused("b"))));
  EXPECT_EQ(scratch.Read("log"), before);
}

TEST(AuditLogTest, GoesOnOnceItHasBeenEmptied) {
  const test::Scratch scratch;
  AuditLog log(scratch.Path("log"), 300);
  ASSERT_TRUE(log.Prepare().ok());
  ASSERT_TRUE(log.Record(Reporter::kGate, Refused("first")).ok());
  EXPECT_TRUE(absl::IsResourceExhausted(log.Record(Reporter::kGate, Refused("second"))));
  ASSERT_EQ(truncate(scratch.Path("log").c_str(), 0), 0);
  EXPECT_TRUE(log.Record(Reporter::kGate, Refused("third")).ok());
  EXPECT_THAT(scratch.Read("log"), AllOf(testing::StartsWith("{"), HasSubstr("third")));
}

TEST(AuditLogTest, StartsAFreshLineAfterATornOne) {
  const test::Scratch scratch;
  ASSERT_TRUE(AuditLog(scratch.Write("log", "{\"ver")).Record(Reporter::kGate, Refused("a")).ok());
  EXPECT_THAT(scratch.Read("log"), testing::StartsWith("{\"ver\n{\"version\":1,"));
}

TEST(AuditLogTest, SuggestsOnlyARemedyThatIsSafeAndWorks) {
  const test::Scratch scratch;
  AuditLog log(scratch.Path("log"));
  ASSERT_TRUE(log.Record(Reporter::kGate, Refused("_http._tcp.example.com")).ok());
  EXPECT_EQ(log.DescribeRefusals(), "");
  for (const wire::AuditEvent& event :
       {Refused("a.example.com", "deny a.example.com"), Refused("169.254.0.1"), Refused("*.com"),
        Refused("$(id)")}) {
    ASSERT_TRUE(log.Record(Reporter::kGate, event).ok());
    EXPECT_THAT(log.DescribeRefusals(), Not(HasSubstr("--allow-host")));
  }
  ASSERT_TRUE(log.Record(Reporter::kGate, Refused("b.example.com")).ok());
  EXPECT_EQ(log.DescribeRefusals(),
            "network access was refused to b.example.com, among 5 destinations; "
            "`--allow-host b.example.com` would allow it");
}

// The sentry asks for none of these, but the monitor does not count on that.
TEST(VolumeSocketTest, OnlyWhatLiesInAnAllowedVolumeIsDialled) {
  if (geteuid() != 0) GTEST_SKIP() << "it takes root to connect as another user";
  const test::Scratch scratch;
  Volumes volumes{.allowed = {"/v"}};
  for (const char* name : {"v", "w"}) {
    volumes.roots[Cat("/", name)] = OpenAt(AT_FDCWD, scratch.MakeDirectory(name), O_PATH).value();
  }
  const OwnedFd inside = test::ListenUnix(scratch.Path("v/s"));
  const OwnedFd outside = test::ListenUnix(scratch.Path("w/s"));
  scratch.Symlink("v/link", "../w/s");
  scratch.Symlink("v/folder", scratch.Path("w"));
  const auto dial = [&](const std::string& path, uid_t uid = 1000) {
    return DialInVolume(volumes, path, "/proc/self/fd/", {uid, 1000});
  };
  for (const char* path : {"/w/s", "/v/../w/s", "v/s", ""}) {
    EXPECT_TRUE(dial(path).Is(EACCES)) << path;
  }
  for (const char* path : {"/v/link", "/v/folder/s"}) EXPECT_TRUE(dial(path).Is(ELOOP)) << path;
  EXPECT_TRUE(dial("/v/s", ~uid_t{0}).Is(EINVAL));
  EXPECT_FALSE(test::HasInput(inside.get()) || test::HasInput(outside.get()));
  EXPECT_TRUE(dial("/v/s").ok());
  EXPECT_TRUE(test::HasInput(inside.get()));
}

}  // namespace
}  // namespace picket::sandbox

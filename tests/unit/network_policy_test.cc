// The policy file, and what its network section decides.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/strings.h"
#include "policy/network.h"
#include "policy/reader.h"

namespace picket::policy {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::Not;

IpAddress Ip(const std::string& text) {
  const std::optional<IpAddress> address = IpAddress::Parse(text);
  EXPECT_TRUE(address) << text;
  return address.value_or(IpAddress());
}

wire::NetworkPolicy Rules(const std::string& text) {
  const absl::StatusOr<Policy> policy = ReadPolicy(text, "p.yaml");
  EXPECT_TRUE(policy.ok()) << policy.status();
  return policy.ok() ? policy->network : wire::NetworkPolicy();
}

NetworkPolicy Network(const std::string& section) {
  return NetworkPolicy::Create(Rules(Cat("network: {", section, "}"))).value();
}

std::string ErrorOf(const std::string& text) {
  return Cat(ReadPolicy(text, "p.yaml").status().message());
}

// A made-up public address, which these tests only ever judge.
constexpr const char* kPublic = "2a00::1";

TEST(AddressTest, AMappedAddressIsTheIpv4One) {
  EXPECT_EQ(Ip("::ffff:10.1.2.3"), Ip("10.1.2.3"));
  EXPECT_EQ(Ip("::ffff:a01:203").ToString(), "10.1.2.3");
  EXPECT_EQ(IpAddress::FromBytes(Ip("10.1.2.3").ToBytes()), Ip("10.1.2.3"));
  EXPECT_EQ(IpAddress::FromBytes("12345"), std::nullopt);
}

TEST(AddressTest, KnowsSpecialSpace) {
  const std::map<std::string, std::vector<std::string>> spaces = {
      {"loopback", {"127.0.0.1", "127.255.255.255", "::1", "::ffff:127.0.0.1", "64:ff9b::7f00:1"}},
      {"link-local", {"169.254.0.1", "fe80::1"}},
      {"private",
       {"10.0.0.0", "172.16.0.1", "172.31.255.255", "192.168.1.1", "100.64.0.1", "fd00::1"}},
      {"reserved",
       {"0.0.0.0", "::", "::127.0.0.1", "224.0.0.1", "255.255.255.255", "ff02::1",
        "2002:7f00:1::"}},
      {"public", {"172.15.255.255", "172.32.0.0", "11.0.0.0", kPublic, "64:ff9b::b00:0"}}};
  for (const auto& [space, addresses] : spaces) {
    for (const std::string& text : addresses)
      EXPECT_EQ(NameOf(Classify(Ip(text)).space), space) << text;
  }
}

TEST(TargetTest, TakesWhatPeopleType) {
  const std::map<std::string, std::string> normal = {
      {"Example.COM.", "example.com"},
      {"*.Example.com.:443", "*.example.com:443"},
      {"HTTPS://Example.com/", "example.com:443"},
      {"http://example.com:8080", "example.com:8080"},
      {"10.1.2.3/8:22", "10.0.0.0/8:22"},
      {"::ffff:10.0.0.0/104", "10.0.0.0/8"},
      {"::1", "::1"},
      {"[::1]", "::1"},
      {"[fd00::/8]:80", "[fd00::/8]:80"}};
  for (const auto& [text, wanted] : normal) {
    EXPECT_EQ(Target::Parse(text).value_or(Target()).ToString(), wanted);
    EXPECT_EQ(Target::Parse(wanted).value_or(Target()).ToString(), wanted);
  }
}

TEST(TargetTest, RefusesWhatIsUnclear) {
  for (const char* text : {"",
                           "*",
                           "*.",
                           "a.*.com",
                           "*example.com",
                           "a..b",
                           "a b",
                           "a,b",
                           "127.1",
                           "0x7f000001",
                           "010.0.0.1",
                           "10.0.0.0/33",
                           "10.0.0.0/",
                           "a:0",
                           "a:65536",
                           "a:",
                           ":80",
                           "[a]:80",
                           "fe80::1%eth0",
                           "example.com/x",
                           "https://example.com/x",
                           "ftp://example.com",
                           "bücher.example"}) {
    EXPECT_FALSE(Target::Parse(text).ok()) << text;
  }
  EXPECT_THAT(Cat(Target::Parse("https://me:canary@example.com").status().message()),
              testing::AllOf(HasSubstr("password"), Not(HasSubstr("canary"))));
}

TEST(NetworkPolicyTest, MatchesNamesAndPorts) {
  const NetworkPolicy policy = Network("allow: [a.example.com:443, '*.example.org']");
  EXPECT_THAT(policy.JudgeName("A.example.com.", 443),
              FieldsAre(true, "allow a.example.com:443", "allowed by p.yaml:1", false));
  EXPECT_THAT(policy.JudgeName("a.example.com", 80),
              FieldsAre(false, "default deny", "no rule allows it", false));
  EXPECT_TRUE(policy.JudgeLookup("a.example.com").allowed);
  EXPECT_TRUE(policy.JudgeName("x.y.example.org", 1).allowed);
  for (const char* name : {"example.org", "badexample.org", "x.a.example.com", ".example.org",
                           "*.example.org", "a/b.example.org", ""}) {
    EXPECT_FALSE(policy.JudgeLookup(name).allowed) << name;
  }
  EXPECT_FALSE(policy.JudgeAddress(Ip(kPublic), 443).allowed);
}

TEST(NetworkPolicyTest, DenyBeatsAllow) {
  const NetworkPolicy policy = Network(
      "default: allow, allow: [a.example.com], deny: [a.example.com, b.example.com:22, "
      "11.0.0.0/8]");
  EXPECT_EQ(policy.JudgeLookup("a.example.com").rule, "deny a.example.com");
  EXPECT_TRUE(policy.JudgeLookup("b.example.com").allowed);
  EXPECT_TRUE(policy.JudgeName("b.example.com", 80).allowed);
  EXPECT_FALSE(policy.JudgeName("b.example.com", 22).allowed);
  EXPECT_TRUE(policy.JudgeResolved("b.example.com", Ip(kPublic), 80).allowed);
  for (const char* address : {"11.0.0.1", "::ffff:11.0.0.1", "64:ff9b::b00:1"}) {
    EXPECT_EQ(policy.JudgeAddress(Ip(address), 80).rule, "deny 11.0.0.0/8");
    EXPECT_EQ(policy.JudgeResolved("b.example.com", Ip(address), 80).rule, "deny 11.0.0.0/8");
  }
}

TEST(NetworkPolicyTest, SpecialAddressesMustBeGivenThemselves) {
  const NetworkPolicy policy = Network(
      "default: allow, allow: [0.0.0.0/0, '::/0', 10.1.0.0/16:80], hosts: {mock.example.com: "
      "127.0.0.1}");
  for (const char* address : {"127.0.0.1", "::1", "10.2.0.1", "169.254.0.1", "0.0.0.0"}) {
    EXPECT_EQ(policy.JudgeAddress(Ip(address), 80).rule, kSpecialAddressRule) << address;
    EXPECT_EQ(policy.JudgeResolved("a.example.com", Ip(address), 80).rule, kSpecialAddressRule);
  }
  EXPECT_TRUE(policy.JudgeAddress(Ip("10.1.0.1"), 80).allowed);
  EXPECT_TRUE(policy.JudgeResolved("a.example.com", Ip("10.1.0.1"), 80).allowed);
  EXPECT_FALSE(policy.JudgeResolved("a.example.com", Ip("10.1.0.1"), 81).allowed);
  EXPECT_TRUE(policy.JudgeResolved("mock.example.com", Ip("127.0.0.1"), 80).allowed);
  EXPECT_FALSE(policy.JudgeResolved("mock.example.com", Ip("127.0.0.2"), 80).allowed);
}

TEST(NetworkPolicyTest, AFixedAnswerAllowsNothingByItself) {
  const NetworkPolicy policy = Network("hosts: {Mock.example.com.: [127.0.0.1, '::1']}");
  EXPECT_THAT(policy.FixedAddresses("mock.example.com"), ElementsAre(Ip("127.0.0.1"), Ip("::1")));
  EXPECT_FALSE(policy.JudgeResolved("mock.example.com", Ip("127.0.0.1"), 80).allowed);
}

TEST(NetworkPolicyTest, TheHostsLoopbackOpensOnePortAtATime) {
  wire::NetworkPolicy rules = Rules("network: {default: allow}");
  GiveHostLoopback(rules, "127.0.0.1", 4873);
  const NetworkPolicy policy = NetworkPolicy::Create(rules).value();
  EXPECT_TRUE(policy.JudgeResolved(kHostName, Ip("127.0.0.1"), 4873).allowed);
  EXPECT_FALSE(policy.JudgeResolved(kHostName, Ip("127.0.0.1"), 22).allowed);
}

TEST(NetworkPolicyTest, AMirrorMayBePrivateButNotLinkLocal) {
  wire::NetworkPolicy rules = Rules("network: {default: allow, allow: mirror.example.com:443}");
  rules.mutable_allow(0)->set_may_be_private(true);
  const NetworkPolicy policy = NetworkPolicy::Create(rules).value();
  EXPECT_TRUE(policy.JudgeResolved("mirror.example.com", Ip("10.0.0.1"), 443).allowed);
  EXPECT_FALSE(policy.JudgeResolved("mirror.example.com", Ip("10.0.0.1"), 22).allowed);
  EXPECT_FALSE(policy.JudgeResolved("mirror.example.com", Ip("169.254.0.1"), 443).allowed);
  EXPECT_FALSE(policy.JudgeResolved("other.example.com", Ip("10.0.0.1"), 443).allowed);
}

TEST(NetworkPolicyTest, UnixSocketsMustBeListed) {
  const NetworkPolicy policy = Network("default: allow, unix_sockets: [/run/a.sock]");
  EXPECT_TRUE(policy.JudgeUnixSocket("/run/a.sock").allowed);
  EXPECT_FALSE(policy.JudgeUnixSocket("/run/b.sock").allowed);
}

std::string Utf16(std::string_view ascii, bool little_endian) {
  std::string text = little_endian ? "\xff\xfe" : "\xfe\xff";
  for (const char c : ascii) text += little_endian ? std::string{c, '\0'} : std::string{'\0', c};
  return text;
}

TEST(PolicyReaderTest, ReadsFilesAsPeopleSaveThem) {
  const std::string crlf = "# Note\r\nnetwork:\r\n  allow:\r\n    - A.example.com.\r\n";
  for (const std::string& text : std::vector<std::string>{
           crlf, "\xef\xbb\xbf" + crlf, Utf16(crlf, true), Utf16(crlf, false),
           "# Note\rnetwork:\r  allow: a.example.com\r",
           "---\nnetwork:\n  deny:\n  allow: [{host: a.example.com}]\n...\n",
           "{\n\t\"network\": {\n\t\t\"allow\": [\"a.example.com\"]\n\t}\n}"}) {
    EXPECT_THAT(Rules(text).allow(), ElementsAre(testing::Property(
                                         &wire::NetworkPolicy::Rule::target, "a.example.com")));
  }
  EXPECT_FALSE(AllowsAnything(Rules("# Nothing yet.\n")));
}

TEST(PolicyReaderTest, NamesTheLineAndTheNearestKey) {
  EXPECT_EQ(ErrorOf("network:\n  default: deny\n  alow: [a]\n"),
            "p.yaml:3: network: unknown key 'alow'; the nearest known key is 'allow'");
  EXPECT_EQ(ErrorOf("\nNetwrok: {}"),
            "p.yaml:2: unknown key 'Netwrok'; the nearest known key is 'network'");
}

TEST(PolicyReaderTest, NamesTheCauseOfAnError) {
  const std::map<std::string, std::string> causes = {
      {"", "is empty"},
      {",", "not valid YAML"},
      {std::string(100'000, '['), "not valid YAML"},
      {"[a]", "expected a mapping"},
      {"network:\n  deny: [a]\n  deny: [b]", "p.yaml:3: network: 'deny' is given twice"},
      {"network: {}\n---\nnetwork: {deny: [a]}", "holds only one"},
      {"network:\n  allow:\n    - *.example.com", "needs quotes"},
      {"network:\n  allow:\n    - a\n    - b c", "p.yaml:4: network.allow: 'b c' is not a name"},
      {"network:\n  allow:\n    - !a b", "'!a' has no meaning"},
      {"network:\n\tdefault: deny", "not tabs"},
      {"network: {allow: [{}]}", "needs a 'host'"},
      {"network: {allow: [[a]]}", "expected one value"},
      {"network: {default: }", "a value is missing"},
      {"network: {default: yes}", "expected deny, require_approval or allow"},
      {"network: {hosts: {a: b}}", "'b' is not an IP address"},
      {"network: {hosts: {a: []}}", "an address is missing"},
      {"network: {hosts: {'*.a': 10.0.0.1}}", "not a plain host name"},
      {"network: {unix_sockets: [~/a]}", "not a plain path"}};
  for (const auto& [text, cause] : causes) EXPECT_THAT(ErrorOf(text), HasSubstr(cause));
}

}  // namespace
}  // namespace picket::policy

// The `secrets` section, rules on requests, and the gate's reader of replies.
#include "policy/requests.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/strings.h"
#include "netstack/gate/http_reply.h"
#include "policy/reader.h"
#include "sandbox/interception.h"

namespace picket::policy {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Verdict = SecretDecision::Verdict;

Policy Parsed(const std::string& text, std::string_view file = "p.yaml") {
  return ReadPolicy(text, file).value();
}

RequestPolicy Rules(const std::string& network, const std::string& ceiling = "") {
  wire::NetworkPolicy rules = Parsed(Cat("network: {", network, "}")).network;
  *rules.mutable_ceiling() = Parsed(Cat("network: {", ceiling, "}"), "ceiling.yaml").network;
  return RequestPolicy::Create(rules).value();
}

bool Allows(const RequestPolicy& policy, const std::string& method, const std::string& path) {
  return policy.Judge({"a.test", 443, method, path}).allowed;
}

TEST(RequestPolicyTest, MatchesGlobsBySegment) {
  const RequestPolicy policy =
      Rules("allow: {host: a.test, paths: ['/a/**', '/b/*/c', '/**/*.tgz', '/p/g%2Fp']}");
  for (const char* path : {"/a", "/a/", "/a/x/y", "/%61/x%2Fy", "/b/x/c", "/x/y.tgz", "/p/g%2fp"}) {
    EXPECT_TRUE(Allows(policy, "GET", path)) << path;
  }
  for (const char* path : {"/", "/ab", "/A/x", "/b/c", "/b/x/y/c", "/b/x%2Fy/c", "/x;.tgz", "*",
                           "/a/../x", "/a/%252e%252e/x", "/a/..\\x", "/a/%00", "/x#/y.tgz"}) {
    EXPECT_FALSE(Allows(policy, "GET", path)) << path;
  }
  EXPECT_EQ(policy.Judge({"a.test", 443, "GET", "/x/.%2e//a/./%7Eb/"}).path, "/a/%7Eb/");
}

TEST(RequestPolicyTest, DeniesEveryReadingOfAPath) {
  const RequestPolicy policy =
      Rules("allow: a.test, deny: {host: a.test, methods: put, paths: /a/b}");
  for (const char* path :
       {"/a/b", "/a/b/", "//a//b", "/A/B", "/a%2fb", "/a\\b", "/a;x/b;y", "/a/%2562"}) {
    EXPECT_FALSE(Allows(policy, "PUT", path)) << path;
    EXPECT_TRUE(Allows(policy, "GET", path)) << path;
  }
  EXPECT_TRUE(Allows(policy, "PUT", "/a/b/c"));
}

TEST(RequestPolicyTest, OnlyARuleOnTheWholeHostWidensOneAndNothingTheCeiling) {
  const std::string reads = "{host: 'a.test:443', methods: GET}";
  const RequestPolicy open = Rules("default: allow, allow: " + reads);
  EXPECT_FALSE(Allows(open, "PUT", "/"));
  EXPECT_TRUE(open.Limits("a.test", 443));
  EXPECT_FALSE(open.Limits("a.test", 22) || open.Limits("b.test", 443));

  const RequestPolicy widened = Rules(Cat("allow: ['*.test', ", reads, "]"));
  EXPECT_TRUE(Allows(widened, "PUT", "/"));
  EXPECT_THAT(widened.Warnings(), ElementsAre(HasSubstr("allows all of *.test")));

  const RequestPolicy capped =
      Rules("allow: a.test", Cat("allow: ", reads, ", deny: {host: a.test, paths: /x}"));
  EXPECT_TRUE(capped.Limits("a.test", 443) && Allows(capped, "GET", "/"));
  EXPECT_FALSE(Allows(capped, "PUT", "/"));
  EXPECT_EQ(capped.Judge({"a.test", 443, "GET", "/x"}).reason, "denied by ceiling.yaml:1");
}

TEST(SecretsPolicyTest, TheCeilingGivesNothingAndItsLimitsHold) {
  const SecretsSection ceiling =
      Parsed("secrets: {deny: 'CLOUD_*', expose: E, inject: {env: I, hosts: '*.a.test'}}").secrets;
  const auto judge = [&](const std::string& secrets, std::string_view name) {
    return JudgeSecret(Parsed(Cat("secrets: {", secrets, "}")).secrets, ceiling, name).verdict;
  };
  EXPECT_EQ(judge("expose: CLOUD_KEY", "CLOUD_KEY"), Verdict::kDeny);
  EXPECT_EQ(judge("expose: CLOUDY", "CLOUDY"), Verdict::kExpose);
  EXPECT_EQ(judge("", "E"), Verdict::kMask);
  EXPECT_EQ(judge("", "OTHER"), Verdict::kUnlisted);
  EXPECT_EQ(judge("inject: {env: I, hosts: 'x.a.test:443'}", "I"), Verdict::kInject);
  for (const char* wider : {"", "expose: I", "inject: {env: I, hosts: [x.a.test, b.test]}",
                            "inject: {env: I, hosts: 'http://x.a.test'}"}) {
    EXPECT_EQ(judge(wider, "I"), Verdict::kDeny) << wider;
  }
}

TEST(SecretsPolicyTest, AMistakeNamesItsLineAndTheFix) {
  const std::map<std::string, std::string> fixes = {
      {"secrets: {expose: $TOKEN}", "with no '$'"},
      {"secrets: {inject: [TOKEN]}", "as in {env:"},
      {"secrets: {inject: {env: A, hosts: 10.0.0.1}}", "give it a name"},
      {"secrets: {expose: A, inject: {env: A, hosts: a.test}}", "keep one entry"},
      {"network: {allow: {host: a.test, methods: []}}", "leave the key out"},
      {"network: {allow: {host: a.test, methods: 'GET, PUT'}}", "such as [GET, HEAD]"},
      {"network: {deny: {host: a.test, paths: a/b}}", "start with a slash"},
      {"network: {deny: {host: a.test, paths: '/a**'}}", "between slashes"},
      {"network: {deny: {host: a.test, paths: '/a?b=1'}}", "a query is not judged"},
      {"network: {deny: {host: 10.0.0.1, methods: GET}}", "need a name"}};
  for (const auto& [text, fix] : fixes) {
    EXPECT_THAT(Cat(ReadPolicy("\n" + text, "p.yaml").status().message()),
                testing::AllOf(HasSubstr("p.yaml:2: "), HasSubstr(fix)));
  }
}

TEST(SecretsPolicyTest, AContainersPolicyMayNotHaveTheseKeys) {
  EXPECT_TRUE(sandbox::RequireNoInterception(Parsed("network: {allow: a.test}")).ok());
  for (const auto& [key, text] : std::map<std::string, std::string>{
           {"'secrets'", "secrets: {deny: A}"},
           {"'methods'", "network: {allow: {host: a.test, methods: GET}}"},
           {"'paths'", "network: {deny: {host: a.test, paths: /}}"},
           {"'ca_files'", "network: {ca_files: a.pem}"}}) {
    EXPECT_THAT(Cat(sandbox::RequireNoInterception(Parsed(text)).message()), HasSubstr(key));
  }
}

// Feeds it a byte at a time. What follows the reply comes after a '|'.
std::string Relayed(std::string_view reply, gate::HttpReply::Options options = {}) {
  Masker masker;
  EXPECT_TRUE(masker.Add("KEY", "sesame"));
  gate::HttpReply reader(masker, options);
  std::string out;
  for (; !reply.empty() && !reader.finished(); reply.remove_prefix(1)) {
    std::string_view byte = reply.substr(0, 1);
    if (const absl::Status read = reader.Feed(byte, out); !read.ok()) return Cat(read.message());
  }
  return Cat(out, "|", reply);
}

TEST(HttpReplyTest, FindsTheEndOfEachKindOfReply) {
  const std::string ok = "HTTP/1.1 200 OK\r\n";
  const std::string sized = ok + "Content-Length: 9\r\n\r\n";
  EXPECT_EQ(Relayed(sized + "sesame sex"), sized + "****** se|x");
  EXPECT_EQ(Relayed(sized + "x", {.for_head = true}), sized + "|x");
  const std::string empty = "HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 304 Same\r\n\r\n";
  EXPECT_EQ(Relayed(empty + "x"), empty + "|x");
  const std::string chunked = ok + "Transfer-Encoding: chunked\r\n";
  EXPECT_EQ(
      Relayed(chunked + "Content-Length: 1\r\n\r\n3;sesame\r\nses\r\n4\r\names\r\n0\r\n\r\nx"),
      chunked + "\r\n6\r\n******\r\n1\r\ns\r\n0\r\n\r\n|x");
}

TEST(HttpReplyTest, RefusesWhatItCannotRead) {
  const std::string ok = "HTTP/1.1 200 OK\r\n";
  EXPECT_THAT(Relayed("HTTP/1.1 101 Go\r\n\r\n"), HasSubstr("another protocol"));
  EXPECT_THAT(Relayed("SSH-2.0-server\r\n\r\n"), HasSubstr("not HTTP/1"));
  EXPECT_THAT(Relayed(ok + "Content-Length: 1, 2\r\n\r\n"), HasSubstr("malformed length"));
  EXPECT_THAT(Relayed(ok + "Transfer-Encoding: gzip, chunked\r\n\r\n"), HasSubstr("coding"));
  EXPECT_THAT(Relayed(ok + "Content-Encoding: br\r\n\r\n"), HasSubstr("compressed"));
  EXPECT_THAT(Relayed(ok + std::string(200'000, 'x')), HasSubstr("too long"));
}

}  // namespace
}  // namespace picket::policy

// The pure parts of the gate. Nothing here touches a socket.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "netstack/gate/inspector.h"
#include "netstack/gate/router.h"
#include "tests/support/loopback.h"
#include "wire/policy.pb.h"

namespace picket::gate {
namespace {

using policy::IpAddress;
using test::ClientHello;
using test::ServerNameExtension;
using test::TlsExtension;
using test::TlsRecord;
using testing::HasSubstr;
using testing::Not;
using Resolved = wire::GateReply::Resolved;

const std::string kGet = "GET / HTTP/1.1\r\nHost: good.test\r\n\r\n";
const std::string kEvilGet = "GET / HTTP/1.1\r\nHost: evil.test\r\n\r\n";
const std::string kPost = "POST / HTTP/1.1\r\nHost: good.test\r\n";
const std::string kChunked = kPost + "Transfer-Encoding: chunked\r\n\r\n";

std::string Hello(std::string_view name) {
  return TlsRecord(22, ClientHello(ServerNameExtension(name)));
}

std::string ByteByRecord(std::string_view message) {
  std::string records;
  for (const char& byte : message) records += TlsRecord(22, {&byte, 1});
  return records;
}

struct Conversation {
  // False once something has been refused.
  bool Say(std::string_view bytes, size_t step = std::string_view::npos) {
    while (!bytes.empty() && reason.empty()) {
      const std::string_view part = TakeFront(bytes, step);
      std::string cleared;
      if (inspector.finished()) {
        cleared = part;
      } else {
        reason = std::string(inspector.FromGuest(part, cleared).message());
      }
      if (reason.empty()) out += cleared;
    }
    return reason.empty();
  }

  uint16_t port = 443;
  Inspector inspector{{"good.test", port}};
  std::string out;
  std::string reason;
};

// However the bytes are cut up.
void ExpectPasses(const std::string& bytes, std::initializer_list<uint16_t> ports = {443, 7000}) {
  for (const uint16_t port : ports) {
    for (const size_t step : {bytes.size(), size_t{1}, size_t{7}}) {
      Conversation talk{port};
      EXPECT_TRUE(talk.Say(bytes, step)) << talk.reason << " in " << testing::PrintToString(bytes);
      EXPECT_EQ(talk.out, bytes);
    }
  }
}

void ExpectRefused(const std::string& bytes, const std::string& reason) {
  for (const uint16_t port : {443, 7000}) {
    for (const size_t step : {bytes.size(), size_t{1}, size_t{7}}) {
      Conversation talk{port};
      talk.Say(bytes, step);
      EXPECT_THAT(talk.reason, HasSubstr(reason)) << testing::PrintToString(bytes.substr(0, 200));
      EXPECT_THAT(talk.out, Not(HasSubstr("evil")));
    }
  }
}

TEST(InspectorTest, TheServerNameMustAgree) {
  ExpectPasses(Hello("good.test"));
  ExpectPasses(Hello("GOOD.test."));
  ExpectPasses(ByteByRecord(ClientHello(ServerNameExtension("good.test"))));
  ExpectRefused(Hello("evil.test"), "evil.test, not good.test");
  ExpectRefused(Hello(std::string("good.test\0.evil", 15)), "not good.test");
  ExpectRefused(ByteByRecord(ClientHello(ServerNameExtension("evil.test"))), "evil.test");
}

TEST(InspectorTest, AHelloMayNotHideTheName) {
  const std::string good = ServerNameExtension("good.test");
  ExpectPasses(TlsRecord(22, ClientHello(TlsExtension(21, "padding") + good)));
  ExpectRefused(TlsRecord(22, ClientHello("")), "names no server");
  ExpectRefused(TlsRecord(22, ClientHello(good + TlsExtension(0xfe0d, "evil"))), "ECH");
  ExpectRefused(TlsRecord(22, ClientHello(good + ServerNameExtension("evil.test"))), "malformed");
  ExpectRefused(TlsRecord(22, ClientHello(good) + "evil"), "malformed");
  ExpectRefused(TlsRecord(21, "\1\x5a") + Hello("evil.test"), "malformed");
  ExpectRefused(TlsRecord(22, ClientHello(TlsExtension(21, std::string(40000, 'x')))), "too long");
  ExpectRefused(Hello("evil.test").replace(1, 2, "\1\n"), "evil.test");
}

TEST(InspectorTest, TheHelloAfterARetryIsCheckedToo) {
  const std::string start = std::string("\2\0\0\x40\3\3", 6);
  const std::string retry = TlsRecord(
      22, start +
              "\xcf\x21\xad\x74\xe5\x9a\x61\x11\xbe\x1d\x8c\x02\x1e\x65\xb8\x91\xc2\xa2\x11\x16\x7a"
              "\xbb\x8c\x5e\x07\x9e\x09\xe2\xc8\xa8\x33\x9c");
  for (const std::string name : {"good.test", "evil.test"}) {
    Conversation talk;
    ASSERT_TRUE(talk.Say(Hello("good.test") + TlsRecord(23, "early")));
    talk.inspector.FromServer(retry);
    EXPECT_EQ(talk.Say(TlsRecord(20, "\1") + Hello(name)), name == "good.test");
  }
  ExpectRefused(Hello("good.test") + Hello("evil.test"), "before the server had answered");

  Conversation talk;
  ASSERT_TRUE(talk.Say(Hello("good.test")));
  talk.inspector.FromServer(TlsRecord(22, start + std::string(32, 'r')));
  EXPECT_TRUE(talk.inspector.finished());
}

TEST(InspectorTest, EveryRequestMustAgree) {
  ExpectPasses(kGet + "\r\n" + kGet);
  ExpectPasses("OPTIONS * HTTP/1.0\r\nhOsT:\tGood.Test:443 \r\n\r\n", {443});
  ExpectPasses("GET http://good.test/a HTTP/1.1\r\nHost: good.test\r\n\r\n");
  ExpectRefused(kEvilGet, "for evil.test");
  ExpectRefused("\r\n" + kEvilGet, "for evil.test");
  ExpectRefused(kGet + kEvilGet, "for evil.test");
  ExpectRefused("GET / HTTP/1.1\r\nHost: good.test:81\r\n\r\n", "for good.test:81");
  ExpectRefused("GET / HTTP/1.1\r\nHost: good.test:443@evil.test\r\n\r\n", "evil.test");
  ExpectRefused("GET http://evil.test/ HTTP/1.1\r\nHost: good.test\r\n\r\n", "for evil.test");
  ExpectRefused("GET http://good.test@evil.test/ HTTP/1.1\r\n", "evil.test");
  ExpectRefused(kPost + "Host: evil.test\r\n\r\n", "two Hosts");
  ExpectRefused("GET / HTTP/1.0\r\n\r\n", "no Host");
  ExpectRefused("CONNECT good.test:443 HTTP/1.1\r\nHost: good.test\r\n\r\n", "CONNECT");
  ExpectRefused("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "HTTP/2");
}

TEST(InspectorTest, BodiesAreFramedAndNotJudged) {
  const std::string sized = Cat(kPost, "Content-Length: ", kEvilGet.size(), "\r\n\r\n", kEvilGet);
  const std::string chunked =
      Cat(kChunked, absl::Hex(kEvilGet.size()), ";a=b\r\n", kEvilGet, "\r\n0\r\nSum: 1\r\n\r\n");
  ExpectPasses(sized + chunked + kGet);
  ExpectRefused(kPost + "Content-Length: 2\r\n\r\nab" + kEvilGet, "for evil.test");
  ExpectRefused(kChunked + "1\r\na\r\n0\r\n\r\n" + kEvilGet, "for evil.test");
  ExpectRefused(kChunked + "0\r\nHost: evil.test\r\n\r\n", "two Hosts");
}

TEST(InspectorTest, WhatServersReadDifferentlyIsRefused) {
  ExpectPasses(kPost + "A: b\r\nContent-Length: 0\r\n\r\n");
  for (const char* line : {"Host : evil.test", "A: b\r\n Host: evil.test", "A: b\nHost: evil.test",
                           "A: b\rHost: evil.test", "Content-Length: +1", "Content-Length: 1, 1",
                           "Content-Length:", "Content-Length: 18446744073709551617",
                           "Transfer-Encoding: gzip, chunked", "NoColon"}) {
    ExpectRefused(kPost + line + "\r\n\r\n", "malformed");
  }
  for (const char* line : {"GET  / HTTP/1.1", " GET / HTTP/1.1", "GET\t/\tHTTP/1.1",
                           "GET / http/1.1", "SSH-2.0-x / HTTP/1.2", "GET http://evil.test/"}) {
    ExpectRefused(Cat(line, "\r\nHost: evil.test\r\n\r\n"), "malformed");
  }
  ExpectRefused(kPost + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", "two lengths");
  ExpectRefused(kChunked + "0x1\r\n", "malformed chunk");
  ExpectRefused(kChunked + "1\r\nab\r\n", "malformed chunk");
  ExpectRefused(kPost + "A: " + std::string(70000, 'a'), "too long");
}

TEST(InspectorTest, ALongFirstLineIsNoWayPast) {
  const std::string line = "GET /" + std::string(40000, 'a') + " HTTP/1.1\r\n";
  ExpectPasses("GET /" + std::string(2000, 'a') + " HTTP/1.1\r\nHost: good.test\r\n\r\n");
  for (const uint16_t port : {443, 7000}) {
    Conversation talk{port};
    EXPECT_FALSE(talk.Say(line + "Host: evil.test\r\n\r\n", 1000));
    EXPECT_THAT(talk.out, Not(HasSubstr("\n")));
  }
}

TEST(InspectorTest, OnlyAWebSocketThatTheServerAcceptsEndsTheWatch) {
  const std::string upgrade = kPost + "Upgrade: websocket\r\n\r\n";
  for (const std::string status : {"101", "200"}) {
    Conversation talk;
    ASSERT_TRUE(talk.Say(upgrade));
    talk.inspector.FromServer("HTTP/1.1 " + status + " \r\n\r\n");
    talk.inspector.FromServer("HTTP/1.1 101 in a body");
    EXPECT_EQ(talk.Say(kEvilGet), status == "101");
  }
  for (const std::string& bytes : {kGet + upgrade, kGet + kPost + "Upgrade: h2c\r\n\r\n"}) {
    Conversation talk;
    ASSERT_TRUE(talk.Say(bytes));
    EXPECT_EQ(talk.out, kGet + kPost + "\r\n");
    talk.inspector.FromServer("HTTP/1.1 101 \r\n\r\n");
    EXPECT_FALSE(talk.Say(kEvilGet));
  }
}

TEST(InspectorTest, OtherProtocolsPassOffTheWebsPorts) {
  ExpectPasses("SSH-2.0-OpenSSH_9.2\r\n\1\2\3");
  for (const std::string& bytes :
       {std::string("ping"), std::string("*1\r\n$4\r\nPING\r\n"), std::string("EHLO a\r\n"),
        std::string("\0\0\0\x08 HTTP/1.1", 13), std::string("0020git-upload-pack /http/a"),
        std::string("\x16\1\0\1\x85\xa6", 6)}) {
    ExpectPasses(bytes, {7000});
    Conversation talk{443};
    EXPECT_FALSE(talk.Say(bytes.substr(0, 6) + "\n"));
  }
  Conversation talk{7000};
  EXPECT_TRUE(talk.Say(std::string(100000, 'x'), 999));
  EXPECT_EQ(talk.out.size(), 100000);
}

TEST(InspectorTest, DamagedInputIsNeverAddedToOrReordered) {
  std::mt19937 random(1);
  for (int i = 0; i < 20000; ++i) {
    std::string bytes =
        i % 2 == 0 ? Hello("good.test") : Cat(kChunked, "1\r\na\r\n0\r\n\r\n", kGet);
    for (int j = 0; j < 2; ++j) bytes[random() % bytes.size()] = static_cast<char>(random());
    Conversation talk{7000};
    talk.Say(bytes, 1 + random() % 40);
    ASSERT_TRUE(bytes.starts_with(talk.out)) << testing::PrintToString(bytes);
  }
}

IpAddress Ip(std::string_view text) { return IpAddress::Parse(text).value_or(IpAddress()); }

IpAddress StandIn(const std::string& bytes) {
  return IpAddress::FromBytes(bytes).value_or(IpAddress());
}

Router MakeRouter(const std::vector<std::string>& allowed, const wire::GateSpec& spec = {}) {
  wire::NetworkPolicy rules;
  for (const std::string& target : allowed) rules.add_allow()->set_target(target);
  return {policy::NetworkPolicy::Create(rules).value(), Proxies::Create(spec).value()};
}

constexpr std::string_view kPublic = "1.2.3.4";

TEST(RouterTest, ANameMayResolveOnlyToPublicSpace) {
  Router router = MakeRouter({"*.test"});
  EXPECT_EQ(router.Admit({"a.test", {Ip(kPublic)}}).reply.outcome(), Resolved::FOUND);
  for (const char* address : {"127.0.0.1", "0.0.0.0", "10.0.0.1", "169.254.0.1", "::1", "fe80::1",
                              "::ffff:127.0.0.1", "64:ff9b::7f00:1", "198.18.0.1"}) {
    EXPECT_EQ(router.Admit({"b.test", {Ip(address)}}).reply.outcome(), Resolved::REFUSED)
        << address;
  }
  const Resolution mixed = router.Admit({"c.test", {Ip("10.0.0.1"), Ip(kPublic), Ip("::1")}});
  EXPECT_THAT(router.RouteTcp({StandIn(mixed.reply.ipv4()), 443}).addresses,
              testing::ElementsAre(Ip(kPublic)));
}

TEST(RouterTest, AStandInMeansItsNameAlone) {
  Router router = MakeRouter({"a.test:443", "b.test:22"});
  const Resolved a = router.Admit({"a.test", {Ip(kPublic)}}).reply;
  const Resolved b = router.Admit({"b.test", {Ip(kPublic)}}).reply;
  EXPECT_TRUE(router.RouteTcp({StandIn(a.ipv4()), 443}).decision.allowed);
  EXPECT_TRUE(router.RouteTcp({StandIn(b.ipv6()), 22}).decision.allowed);
  EXPECT_FALSE(router.RouteTcp({StandIn(a.ipv4()), 22}).decision.allowed);
  EXPECT_FALSE(router.RouteTcp({StandIn(a.ipv4()), 0}).decision.allowed);
  EXPECT_FALSE(router.RouteTcp({Ip(kPublic), 443}).decision.allowed);
  EXPECT_FALSE(router.RouteTcp({Ip("198.18.0.3"), 443}).decision.allowed);
  EXPECT_TRUE(router.RouteUdp({StandIn(b.ipv4()), 22}).decision.allowed);
  EXPECT_FALSE(router.RouteUdp({StandIn(a.ipv4()), 443}).decision.allowed);
}

TEST(RouterTest, TheNumberOfNamesIsLimited) {
  Router router = MakeRouter({"*.test"});
  const auto admit = [&](size_t i) { return router.Admit({Cat("n", i, ".test"), {Ip(kPublic)}}); };
  for (size_t i = 0; i < kMaxNames; ++i) ASSERT_EQ(admit(i).reply.outcome(), Resolved::FOUND);
  EXPECT_THAT(admit(kMaxNames).error, HasSubstr("limit"));
  EXPECT_EQ(StandIn(admit(0).reply.ipv4()), Ip("198.18.0.1"));
}

TEST(RouterTest, AFailedLookupIsTriedAgainUnlessEveryPortHasAProxy) {
  wire::GateSpec spec;
  const auto tries_again_with = [&spec](wire::GateSpec::Proxy& proxy) {
    proxy.set_host("proxy.test");
    proxy.set_port(3128);
    Router router = MakeRouter({"a.test"}, spec);
    router.Admit({.name = "a.test", .failed = true});
    return !router.ResolveLocally("a.test").has_value();
  };
  EXPECT_TRUE(tries_again_with(*spec.mutable_http_proxy()));
  EXPECT_FALSE(tries_again_with(*spec.mutable_https_proxy()));
}

TEST(RouterTest, NoProxyExemptsNamesBlocksAndPorts) {
  wire::GateSpec spec;
  spec.mutable_https_proxy()->set_host("proxy.test");
  spec.mutable_https_proxy()->set_port(3128);
  spec.set_no_proxy("a.test, .b.test,*.c.test,d.test:22,10.0.0.0/8,<local>");
  const Proxies proxies = Proxies::Create(spec).value();
  for (const char* name : {"a.test", "x.a.test", "x.b.test", "x.c.test", "localhost"}) {
    EXPECT_EQ(proxies.ForName(name, 443), nullptr) << name;
  }
  EXPECT_NE(proxies.ForName("xa.test", 443), nullptr);
  EXPECT_EQ(proxies.ForName("xa.test", 80), nullptr);
  EXPECT_NE(proxies.ForName("d.test", 443), nullptr);
  EXPECT_EQ(proxies.ForName("d.test", 22), nullptr);
  EXPECT_NE(proxies.ForAddress(Ip(kPublic), 443), nullptr);
  EXPECT_EQ(proxies.ForAddress(Ip("10.1.1.1"), 443), nullptr);

  Router router = MakeRouter({"*.test"}, spec);
  const Resolved mixed = router.Admit({"e.test", {Ip(kPublic), Ip("10.0.0.1")}}).reply;
  EXPECT_FALSE(router.RouteTcp({StandIn(mixed.ipv4()), 443}).decision.allowed);
  EXPECT_TRUE(router.RouteTcp({StandIn(mixed.ipv4()), 80}).decision.allowed);
}

}  // namespace
}  // namespace picket::gate

// `picket run --uplink packet`, in a network namespace whose way out is a TAP device.

#include <gmock/gmock.h>
#include <unistd.h>

#include <optional>

#include "base/strings.h"
#include "tests/support/testbed.h"
#include "tests/support/traffic.h"

namespace picket::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

// Answers each request with its Authorization field, over TLS.
constexpr const char* kEchoServer = R"py(
import http.server, ssl
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        keys.append(self.headers["Authorization"])
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nfine")
keys, tls = [], ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("server.pem", "server.key")
web = http.server.HTTPServer(None, Handler, False)
web.socket = tls.wrap_socket(server(FAR, 443), server_side=True)
threading.Thread(target=web.serve_forever, daemon=True).start()
)py";

class PacketRunTest : public testing::Test {
 protected:
  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "the packet uplink needs root";
    if (access("/dev/net/tun", F_OK) != 0) GTEST_SKIP() << "this machine has no TAP devices";
    GiveTrafficTools(host_.emplace());
    GiveTrafficTools(far_.emplace());
    host().Do(Cat("join_by_tap(", far().pid(), "); sh('", RaiseInterface("tap0", 9, 1), "')"));
    far().Do(Cat("sh('", RaiseInterface("tap1", 9, 2), "')"));
  }

  Command OnPackets(const std::string& script, Words options) {
    options.insert(options.end(), {"--uplink", "packet", "--name", "box"});
    return host().Beside(bed().Sandboxed(Shell(script), options));
  }
  std::string Log() const { return Execute(bed().Picket({"log", "--json", "box"})).output; }

  const Testbed& bed() const { return bed_; }
  Puppet& host() { return *host_; }
  Puppet& far() { return *far_; }

 private:
  Testbed bed_{{.starter = Starter::kRoot}};
  std::optional<Puppet> host_;
  std::optional<Puppet> far_;
};

TEST_F(PacketRunTest, PolicyAndAuditAreAsOnSockets) {
  far().Do(Cat("start_servers('", bed().outside().path(), "'); other = server(FAR, 81)"));
  bed().workspace().Write("page", bed().outside().Read("page"));
  const std::string policy = bed().outside().Write("policy.yaml", R"(network:
    allow: ['four.test:80', 'six.test:80']
    hosts: {four.test: 10.9.0.2, six.test: 'fd00:9::2'})");
  EXPECT_THAT(Execute(OnPackets(R"(
      for name in four six; do curl -sS $name.test/page | cmp - page; done
      curl -s four.test:81 || echo refused
      curl -s -H 'Host: other.test' four.test || echo cut)",
                                {"--policy", policy})),
              Prints("refused\ncut\n"));
  EXPECT_EQ(far()("select.select([other], [], [], 0)[0]"), "[]");
  EXPECT_EQ(host()("kernel_traffic()"), "0");
  EXPECT_THAT(Log(),
              AllOf(HasSubstr(R"("uplink":"packet","interface":"tap0")"), HasSubstr("six.test:80"),
                    HasSubstr(R"("bytes_received":1048)"), HasSubstr(R"("verdict":"deny")")));
  const std::string shown = Execute(bed().Picket({"show", "--json", "box"})).output;
  EXPECT_EQ(JsonAt(shown, "/uplink"), "packet");
  EXPECT_EQ(JsonAt(shown, "/interface"), "tap0");
  EXPECT_EQ(host()("sh('tc filter show dev tap0 ingress')"), "");
}

TEST_F(PacketRunTest, ASecretIsInjected) {
  far().Do(Cat("os.chdir('", bed().outside().path(), "'); sh('openssl req -config /dev/null -x509 ",
               "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=api.test -addext ",
               "subjectAltName=DNS:api.test -keyout server.key -out server.pem 2>&1')"));
  far().Do(Cat("exec(open('", bed().outside().Write("server.py", kEchoServer), "').read())"));
  const std::string policy = bed().outside().Write("policy.yaml", R"(
network: {allow: [api.test], hosts: {api.test: 10.9.0.2}}
secrets: {inject: [{env: TOKEN, hosts: [api.test]}]})");
  Command command =
      OnPackets(R"(curl -sS -H "Authorization: $TOKEN" https://api.test; echo " $TOKEN")",
                {"--policy", policy});
  command.environment["TOKEN"] = "the-real-token-0123456789";
  command.environment["SSL_CERT_FILE"] = bed().outside().Path("server.pem");
  EXPECT_THAT(Execute(command), Prints(AllOf(HasSubstr("fine "), Not(HasSubstr("real-token")))));
  EXPECT_EQ(far()("keys"), "['the-real-token-0123456789']");
  EXPECT_EQ(host()("kernel_traffic()"), "0");
}

TEST_F(PacketRunTest, WhatWasWrittenBeforeTheEndArrives) {
  far().Do("lose_arriving(5); s = server(FAR, 9000); u = udp(FAR, 9000)");
  Process sender(OnPackets(R"(bash -c 'echo hello >/dev/udp/10.9.0.2/9000
                                 head -c 2000000 /dev/zero >/dev/tcp/10.9.0.2/9000')",
                           {"--allow-host", "10.9.0.2:9000"}));
  EXPECT_EQ(far()("u.recv(9), len(s.accept()[0].makefile('rb').read())"), "(b'hello\\n', 2000000)");
  EXPECT_THAT(sender.Finish(), Succeeds());
}

TEST_F(PacketRunTest, TheHostKeepsItsPorts) {
  // All that the stack would choose, but ten.
  host().Do("import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (4700, 4700))");
  host().Do("held = [server('', port) for port in range(61010, 65536)]");
  far().Do("s = server(FAR, 9000)");
  Process guest(
      OnPackets("bash -c 'exec 3>/dev/tcp/10.9.0.2/9000; cat'", {"--allow-host", "10.9.0.2"}));
  far().Do("a, (_, port) = s.accept()");
  EXPECT_EQ(far()("61000 <= port < 61010"), "True");
  EXPECT_EQ(host()(Cat("server('', ", far()("port"), ")")), "EADDRINUSE");
  EXPECT_THAT(guest.Finish(), Succeeds());
}

TEST_F(PacketRunTest, APeerThatHasAllAndHasGoneIsNoLoss) {
  far().Do("s = server(FAR, 9000)");
  Process guest(OnPackets("bash -c 'exec 3</dev/tcp/10.9.0.2/9000; head -c2 <&3; cat'",
                          {"--allow-host", "10.9.0.2"}));
  far().Do("a = s.accept()[0]; a.send(b'up')");
  ASSERT_TRUE(guest.Await("up"));
  far().Do("lose_arriving(100)");
  EXPECT_THAT(guest.Finish(), Succeeds());
  EXPECT_THAT(Log(), Not(HasSubstr("unsent")));
}

TEST_F(PacketRunTest, WhatStandsInTheWayIsNamed) {
  const Words open = {"--allow-host", "10.9.0.2"};
  const auto with = [&](const Testbed& user, const std::string& uplink) {
    return user.Sandboxed({"true"}, {open[0], open[1], "--uplink", uplink});
  };
  const auto outcome = [&](const std::string& uplink) {
    return Execute(host().Beside(with(bed(), uplink)));
  };
  EXPECT_THAT(outcome("raw"), FailsWith("expected socket, packet or packet:INTERFACE"));
  EXPECT_THAT(outcome("packet:lo"), FailsWith("no Ethernet interface named lo"));
  EXPECT_THAT(Execute(with(Testbed(), "packet:tap0")), FailsWith("--uplink packet: it needs root"));

  Process holder(OnPackets("echo up; cat", open));
  ASSERT_TRUE(holder.Await("up"));
  EXPECT_THAT(outcome("packet"), FailsWith("another sandbox has tap0"));
  EXPECT_THAT(outcome("socket"), Succeeds());
  EXPECT_THAT(holder.Finish(), Succeeds());

  Link(host(), far(), "eth1");
  host().Do(Cat("sh('", RaiseInterface("eth1", 8, 1), "')"));
  EXPECT_THAT(outcome("packet"), FailsWith("several Ethernet interfaces (eth1, tap0)"));
  EXPECT_THAT(outcome("packet:tap0"), Succeeds());
}

}  // namespace
}  // namespace picket::test

// Real clients and servers, from the scripts in network/. Each also runs natively, to show that
// what is expected of the sandbox is what Linux gives.

#include <netinet/in.h>
#include <sys/socket.h>

#include <filesystem>

#include "base/strings.h"
#include "tests/support/stage.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

using testing::HasSubstr;

constexpr const char* kName = "packages.example.com";

// Between them, the two halves have each platform by each starter.
const std::vector<Variant> kOneHalf = {{"notify", false, Starter::kUser},
                                       {"ptrace", false, Starter::kRoot}};
const std::vector<Variant> kOtherHalf = {{"notify", false, Starter::kRoot},
                                         {"ptrace", false, Starter::kUser}};
const std::vector<Variant> kOnce = {Variant{}};

// A port of the host's loopback. It stays bound, so that the kernel gives it to nobody else, in a
// way that lets a server bind it too.
class Port {
 public:
  Port() {
    const int yes = 1;
    socklen_t size = sizeof address_;
    EXPECT_EQ(setsockopt(holder_.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes), 0);
    EXPECT_EQ(bind(holder_.get(), Address(), size), 0);
    EXPECT_EQ(getsockname(holder_.get(), Address(), &size), 0);
  }

  std::string Text() const { return Cat(ntohs(address_.sin_port)); }
  bool Accepts() { return connect(NewSocket().get(), Address(), sizeof address_) == 0; }

 private:
  static OwnedFd NewSocket() { return OwnedFd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)); }
  sockaddr* Address() { return reinterpret_cast<sockaddr*>(&address_); }

  OwnedFd holder_ = NewSocket();
  sockaddr_in address_{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
};

class NetworkProgramTest : public VariantTest {
 protected:
  void SetUp() override {
    VariantTest::SetUp();
    if (IsSkipped()) return;
    for (const auto& entry : std::filesystem::directory_iterator(SourcePath("tests/e2e/network"))) {
      bed().workspace().Write(entry.path().filename().string(), ReadFile(entry.path()), 0755);
    }
  }

  Port& port() { return port_; }

 private:
  Port port_;
};

struct Server {
  std::string script;
  std::string answers;
  std::string nearby_answers;

  std::string Transcript() const { return answers + nearby_answers + "serving\nstopped\n"; }
};

const Server kNginx = {"./nginx.sh", "hello\nhello\n404\n", "127.0.0.1\nunix:\n"};
const Server kRedis = {"./redis.sh", "OK\n2000\nOK\n3000001\n", "queue\njob\nOK\n"};
const Server kPostgresql = {"./postgresql.sh", "500500\n", "127.0.0.1\nt\n"};

Words Serve(const Server& server, const std::string& port) {
  return {"env", "PORT=" + port, "./serve.sh", server.script};
}

class NativeServerTest : public NetworkProgramTest {
 protected:
  void Check(const Server& server) {
    EXPECT_THAT(Execute(bed().Native(Serve(server, port().Text()))), Prints(server.Transcript()));
  }
};
PICKET_INSTANTIATE(NativeServerTest, kOnce);
TEST_P(NativeServerTest, Nginx) { Check(kNginx); }
TEST_P(NativeServerTest, Redis) { Check(kRedis); }
TEST_P(NativeServerTest, Postgresql) { Check(kPostgresql); }

class PrivateServerTest : public NetworkProgramTest {
 protected:
  void Check(const Server& server) {
    Process sandbox(bed().Sandboxed(Serve(server, port().Text())));
    ASSERT_TRUE(sandbox.Await("serving\n")) << sandbox.so_far();
    EXPECT_FALSE(port().Accepts());
    EXPECT_THAT(sandbox.Finish(), Prints(server.Transcript()));
  }
};
PICKET_INSTANTIATE(PrivateServerTest, kOneHalf);
TEST_P(PrivateServerTest, Nginx) { Check(kNginx); }
TEST_P(PrivateServerTest, Redis) { Check(kRedis); }
TEST_P(PrivateServerTest, Postgresql) { Check(kPostgresql); }

class PublishedServerTest : public NetworkProgramTest {
 protected:
  void Check(const Server& server) {
    Process sandbox(bed().Sandboxed(Serve(server, "8080"), {"--publish", port().Text() + ":8080"}));
    ASSERT_TRUE(sandbox.Await("serving\n")) << sandbox.so_far();
    const std::string ask = Cat("PORT=", port().Text(), "; source ", server.script, "; ask");
    EXPECT_THAT(Execute(bed().Native({"bash", "-ec", ask})), Prints(server.answers));
    EXPECT_THAT(sandbox.Finish(), Prints(server.Transcript()));
    EXPECT_FALSE(port().Accepts());
  }
};
PICKET_INSTANTIATE(PublishedServerTest, kOtherHalf);
TEST_P(PublishedServerTest, Nginx) { Check(kNginx); }
TEST_P(PublishedServerTest, Redis) { Check(kRedis); }
TEST_P(PublishedServerTest, Postgresql) { Check(kPostgresql); }

struct Client {
  std::string name;
  std::string protocol;
  std::string output;
  std::string refusal = "Could not resolve host";
};

constexpr const char* kGitOutput = "100000\nrefs/heads/main\nrefs/heads/pushed\n";
const Client kCurl = {"curl", "http", "hello\n588895\n"};
const Client kGitHttp = {"git_http", "http", kGitOutput};
const Client kGitSsh = {"git_ssh", "ssh", kGitOutput};
const Client kPip = {"pip", "http", "hello from pip\n", "No matching distribution"};
const Client kNpm = {"npm", "http", "hello from npm\n", "ENOTFOUND"};

class OriginTest : public NetworkProgramTest {
 protected:
  // Starts the server that `client` needs. Returns the words that run the client.
  Words Prepare(const Client& client, const std::string& host) {
    const Words settings = {"env", "HOST=" + host, "PORT=" + port().Text()};
    Command origin = bed().Native(settings);
    origin.argv.insert(origin.argv.end(), {bed().workspace().Path("origin.sh"), client.protocol});
    origin.environment["CLIENT"] = bed().workspace().path();
    origin.directory = bed().outside().path();
    origin_.emplace(origin);
    EXPECT_TRUE(Eventually([this] { return port().Accepts(); }));
    Words words = settings;
    words.insert(words.end(), {"./clients.sh", client.name});
    return words;
  }

  // The policy says where the name leads, and allows nothing.
  Outcome Sandboxed(const Words& words, Words options) {
    const std::string policy = Cat("network:\n  hosts: {", kName, ": 127.0.0.1}\n");
    options.insert(options.end(), {"--policy", bed().home().Write("policy.yaml", policy)});
    return Execute(bed().Sandboxed(words, options));
  }

  std::string Authority() { return Cat(kName, ":", port().Text()); }

 private:
  std::optional<Process> origin_;
};

class NativeClientTest : public OriginTest {
 protected:
  void Check(const Client& client) {
    EXPECT_THAT(Execute(bed().Native(Prepare(client, "127.0.0.1"))), Prints(client.output));
  }
};
PICKET_INSTANTIATE(NativeClientTest, kOnce);
TEST_P(NativeClientTest, Curl) { Check(kCurl); }
TEST_P(NativeClientTest, GitOverHttp) { Check(kGitHttp); }
TEST_P(NativeClientTest, GitOverSsh) { Check(kGitSsh); }
TEST_P(NativeClientTest, Pip) { Check(kPip); }
TEST_P(NativeClientTest, Npm) { Check(kNpm); }

class AllowedClientTest : public OriginTest {
 protected:
  void Check(const Client& client) {
    const Words words = Prepare(client, kName);
    EXPECT_THAT(Sandboxed(words, {"--allow-host", "other.example.com"}), FailsWith(client.refusal));
    EXPECT_THAT(Sandboxed(words, {"--allow-host", Authority()}), Prints(client.output));
  }
};
PICKET_INSTANTIATE(AllowedClientTest, kOneHalf);
TEST_P(AllowedClientTest, Curl) { Check(kCurl); }
TEST_P(AllowedClientTest, GitOverHttp) { Check(kGitHttp); }
TEST_P(AllowedClientTest, GitOverSsh) { Check(kGitSsh); }
TEST_P(AllowedClientTest, Pip) { Check(kPip); }
TEST_P(AllowedClientTest, Npm) { Check(kNpm); }

using RegistryClientTest = OriginTest;
PICKET_INSTANTIATE(RegistryClientTest, kOtherHalf);

TEST_P(RegistryClientTest, Pip) {
  bed().home().Write(".config/pip/pip.conf",
                     Cat("[global]\nindex-url = http://", Authority(), "/simple\n"));
  EXPECT_THAT(Sandboxed(Prepare(kPip, kName), {"--allow-registry", "pip"}), Prints(kPip.output));
}

TEST_P(RegistryClientTest, Npm) {
  bed().home().Write(".npmrc", Cat("registry=http://", Authority(), "/npm/\n"));
  EXPECT_THAT(Sandboxed(Prepare(kNpm, kName), {"--allow-registry", "npm"}), Prints(kNpm.output));
}

class NetworkToolTest : public NetworkProgramTest {
 protected:
  // The sandbox must look like a network namespace that has only loopback.
  void ExpectAsOnLinux(const std::string& script) {
    const Outcome native = Execute(bed().Native(
        {"unshare", "--map-root-user", "--net", "sh", "-ec", "ip link set lo up; " + script}));
    ASSERT_THAT(native, Prints(HasSubstr("127.0.0.1")));
    EXPECT_THAT(Execute(bed().Sandboxed({script})), Prints(native.output));
  }
};
PICKET_INSTANTIATE(NetworkToolTest, kOneHalf);

TEST_P(NetworkToolTest, IpShowsLoopbackAlone) { ExpectAsOnLinux("./interfaces.sh"); }

TEST_P(NetworkToolTest, SsShowsTheGuestsSockets) { ExpectAsOnLinux("./sockets.sh"); }

TEST_P(NetworkToolTest, IpShowsAWayOutWhenThereIsOne) {
  EXPECT_THAT(Execute(bed().Sandboxed({"./interfaces.sh"}, {"--allow-host", kName})),
              Prints("lo UNKNOWN 127.0.0.1/8 ::1/128\n"
                     "eth0 UP 10.0.2.15/24 fd70:6963:6b65::15/64\n"
                     "default via 10.0.2.2 dev eth0 src 10.0.2.15\n"
                     "10.0.2.0/24 dev eth0 proto kernel scope link src 10.0.2.15\n"
                     "default via fd70:6963:6b65::2 dev eth0\n"
                     "127.0.0.1/8 ::1/128 10.0.2.15/24 fd70:6963:6b65::15/64\n"
                     "lo eth0\n"));
}

TEST_P(NetworkToolTest, IpChangesNothing) {
  EXPECT_THAT(Execute(bed().Sandboxed({"ip", "link", "show", "lo"})), Prints(HasSubstr("UP")));
  EXPECT_THAT(Execute(bed().Sandboxed({"ip", "link", "set", "lo", "down"})),
              FailsWith("Operation not permitted"));
}

}  // namespace
}  // namespace picket::test

// The network options of `picket run`, and `picket log`, against servers on loopback.

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <csignal>
#include <mutex>
#include <nlohmann/json.hpp>
#include <sstream>
#include <thread>

#include "base/strings.h"
#include "tests/support/must.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

template <typename Address>
OwnedFd Bound(int family, int type, const Address& address) {
  OwnedFd fd = Must(Own(socket(family, type | SOCK_CLOEXEC, 0)), "socket");
  Must(Succeeded(bind(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address)),
       "bind");
  if (type == SOCK_STREAM) Must(Succeeded(listen(fd.get(), SOMAXCONN)), "listen");
  return fd;
}

OwnedFd OnLoopback(int type) {
  return Bound(AF_INET, type, sockaddr_in{AF_INET, 0, {htonl(INADDR_LOOPBACK)}});
}

OwnedFd AtPath(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  OwnedFd fd = Bound(AF_UNIX, SOCK_STREAM, address);
  Must(Succeeded(chmod(path.c_str(), 0777)), "chmod");
  return fd;
}

std::string PortOf(const OwnedFd& fd) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  Must(Succeeded(getsockname(fd.get(), reinterpret_cast<sockaddr*>(&address), &size)),
       "getsockname");
  return Cat(ntohs(address.sin_port));
}

constexpr std::string_view kResponse = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello";

// Says "hello" to every request, as a web server or from the far side of a proxy's tunnel.
class WebServer {
 public:
  explicit WebServer(OwnedFd listener = OnLoopback(SOCK_STREAM)) : listener_(std::move(listener)) {}
  ~WebServer() { shutdown(listener_.get(), SHUT_RDWR); }

  std::string port() const { return PortOf(listener_); }
  std::string heard() {
    const std::lock_guard lock(mu_);
    return heard_;
  }

 private:
  std::string ReadHead(int peer) {
    std::string head;
    for (char byte = 0; !head.ends_with("\r\n\r\n") && read(peer, &byte, 1) == 1;) head += byte;
    const std::lock_guard lock(mu_);
    heard_ += head;
    return head;
  }

  void Serve() {
    while (true) {
      const OwnedFd peer(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
      if (!peer.valid()) return;
      const auto say = [&](std::string_view text) {
        send(peer.get(), text.data(), text.size(), MSG_NOSIGNAL);
      };
      while (ReadHead(peer.get()).starts_with("CONNECT")) say("HTTP/1.1 200 OK\r\n\r\n");
      say(kResponse);
    }
  }

  OwnedFd listener_;
  std::mutex mu_;
  std::string heard_;
  std::jthread thread_{[this] { Serve(); }};
};

// Gives every name under example.com the one address 127.0.0.1, and knows no other.
class NameServer {
 public:
  ~NameServer() { shutdown(socket_.get(), SHUT_RDWR); }
  std::string address() const { return "127.0.0.1:" + PortOf(socket_); }

 private:
  static std::string Answer(std::string message) {
    using namespace std::string_view_literals;
    constexpr size_t kHeader = 12;
    message.resize(message.find('\0', kHeader) + 5);  // The question ends with its type and class.
    const bool known = message.find("\7example\3com") != std::string::npos;
    const bool answered = known && message.ends_with("\0\1\0\1"sv);
    message.replace(2, kHeader - 2,
                    known ? "\x81\x80\0\1\0\0\0\0\0\0"sv : "\x81\x83\0\1\0\0\0\0\0\0"sv);
    message[7] = answered ? 1 : 0;
    if (answered) message += "\xc0\x0c\0\1\0\1\0\0\0\0\0\4\x7f\0\0\1"sv;
    return message;
  }

  void Serve() const {
    while (true) {
      std::array<char, 512> query{};
      sockaddr from{};
      socklen_t length = sizeof from;
      const ssize_t size = recvfrom(socket_.get(), query.data(), query.size(), 0, &from, &length);
      if (size <= 0) return;
      const std::string answer = Answer({query.data(), static_cast<size_t>(size)});
      sendto(socket_.get(), answer.data(), answer.size(), MSG_NOSIGNAL, &from, length);
    }
  }

  OwnedFd socket_ = OnLoopback(SOCK_DGRAM);
  std::jthread thread_{[this] { Serve(); }};
};

class NetworkOptionsTest : public VariantTest {
 protected:
  // Always with the test's own name server, so that no query leaves this machine.
  Command Sandboxed(const Words& argv, Words options) const {
    options.insert(options.end(), {"--name", "work", "--dns", names_.address()});
    return bed().Sandboxed(argv, options);
  }
  Command Fetch(const std::string& host, const Words& options) const {
    return Sandboxed({"curl", "-sS", Url(host)}, options);
  }
  std::string Url(const std::string& host) const {
    return Cat("http://", host, ":", web_.port(), "/");
  }
  Words Policy(const std::string& network) const {
    return {"--policy", bed().outside().Write("policy.yaml", Cat("network: {", network, "}"))};
  }

  std::vector<nlohmann::json> Events() const {
    const Outcome log = Execute(bed().Picket({"log", "work", "--json"}));
    EXPECT_THAT(log, Succeeds());
    std::vector<nlohmann::json> events;
    std::istringstream lines(log.output);
    for (std::string line; std::getline(lines, line);) {
      const nlohmann::json event = nlohmann::json::parse(line);
      // Those of the network.
      if (event.contains("destination") || !event.contains("reporter")) events.push_back(event);
    }
    return events;
  }
  static auto Has(const std::string& field, const nlohmann::json& value) {
    return testing::ResultOf(
        field,
        [field](const nlohmann::json& event) {
          return event.value(field, nlohmann::json()).dump();
        },
        value.dump());
  }

  NameServer names_;
  WebServer web_;
};
PICKET_INSTANTIATE(NetworkOptionsTest, EachStarter());

constexpr const char* kLog = "sandboxes/work/audit.jsonl";

TEST_P(NetworkOptionsTest, ARefusalNamesItsRemedyAndBothAreLogged) {
  EXPECT_THAT(Execute(Fetch("a.example.com", {})),
              FailsWith("`--allow-host a.example.com` would allow it"));
  EXPECT_THAT(Events(), ElementsAre(AllOf(Has("type", "dns"), Has("verdict", "deny"),
                                          Has("destination", "a.example.com"),
                                          Has("program", "/usr/bin/curl"))));

  Words options = Policy("hosts: {a.example.com: 127.0.0.1}");
  options.insert(options.end(), {"--allow-host", Url("A.example.com")});
  const Outcome allowed = Execute(Fetch("a.example.com", options));
  EXPECT_THAT(allowed, Prints("hello"));
  EXPECT_EQ(allowed.errors, "");
  const std::string destination = "a.example.com:" + web_.port();
  EXPECT_THAT(Events(), testing::Contains(AllOf(
                            Has("type", "connect"), Has("verdict", "allow"),
                            Has("rule", "allow " + destination), Has("destination", destination),
                            Has("program", "/usr/bin/curl"), Has("bytes_sent", web_.heard().size()),
                            Has("bytes_received", kResponse.size()))));
  EXPECT_THAT(Execute(bed().Picket({"log", "work"})),
              Prints(HasSubstr("connect  allow  " + destination)));
}

TEST_P(NetworkOptionsTest, AnOptionCannotLiftADenial) {
  Words options =
      Policy("deny: [b.example.com], hosts: {a.example.com: 127.0.0.1, b.example.com: 127.0.0.1}");
  options.insert(options.end(), {"--allow-host", "*.example.com"});
  EXPECT_THAT(Execute(Fetch("b.example.com", options)), FailsWith("policy.yaml:1"));
  EXPECT_EQ(web_.heard(), "");
  EXPECT_THAT(Execute(Fetch("a.example.com", options)), Prints("hello"));
}

TEST_P(NetworkOptionsTest, ANameOnLoopbackNeedsItsAddressToo) {
  EXPECT_THAT(Execute(Fetch("a.example.com", {"--allow-host", "a.example.com"})),
              FailsWith("`--allow-host 127.0.0.1"));
  EXPECT_THAT(Execute(Fetch("a.example.com",
                            {"--allow-host", "a.example.com", "--allow-host", "127.0.0.1"})),
              Prints("hello"));
}

TEST_P(NetworkOptionsTest, ReachesOnePortOfTheHost) {
  WebServer other;
  const std::string host = "host.picket.internal";
  Words options = Policy("default: allow");
  options.insert(options.end(), {"--allow-host", Url(host)});
  EXPECT_THAT(Execute(Fetch(host, options)), Prints("hello"));
  EXPECT_THAT(Execute(Sandboxed({"curl", "-sS", Cat(host, ":", other.port())}, options)),
              FailsWith("refused"));
  EXPECT_EQ(other.heard(), "");
  EXPECT_THAT(Execute(Fetch(host, {"--allow-host", host})), FailsWith("needs a :PORT"));
}

TEST_P(NetworkOptionsTest, ReachesTheUsersOwnMirrorWithoutCredentials) {
  for (const std::string host : {"localhost", "127.0.0.1", "mirror.example.com"}) {
    Command command =
        Sandboxed(Shell(R"(env; curl -sS "$PIP_INDEX_URL")"), {"--allow-registry", "pip"});
    command.environment["PIP_CONFIG_FILE"] = "/dev/null";
    command.environment["PIP_INDEX_URL"] = Url("me:canary@" + host);
    EXPECT_THAT(Execute(command),
                Prints(AllOf(testing::EndsWith("hello"), Not(HasSubstr("canary")))));
  }
  EXPECT_THAT(web_.heard(), Not(HasSubstr("Authorization")));
}

TEST_P(NetworkOptionsTest, OnlyTheGateKnowsOfTheProxy) {
  Command command = Sandboxed(Shell("env; curl -sS http://far.example.org/"),
                              {"--allow-host", "far.example.org"});
  command.environment["HTTP_PROXY"] = Url("me:canary@127.0.0.1");
  EXPECT_THAT(Execute(command),
              Prints(AllOf(testing::EndsWith("hello"), Not(HasSubstr("canary")))));
  EXPECT_THAT(web_.heard(),
              AllOf(HasSubstr("CONNECT far.example.org:80"), HasSubstr("bWU6Y2FuYXJ5")));
  EXPECT_THAT(bed().state().Read(kLog), Not(HasSubstr("canary")));
}

TEST_P(NetworkOptionsTest, ReachesOnlyTheListedUnixSocket) {
  const std::string listed = bed().outside().Path("listed");
  const std::string unlisted = bed().outside().Path("unlisted");
  const WebServer first(AtPath(listed));
  WebServer second(AtPath(unlisted));
  const auto fetch = [&](const std::string& path, const std::string& allowed) {
    return Execute(Sandboxed({"curl", "-sS", "--unix-socket", path, "http://localhost/"},
                             Policy(Cat("unix_sockets: ['", allowed, "']"))));
  };
  EXPECT_THAT(fetch(listed, listed), Prints("hello"));
  EXPECT_THAT(fetch(unlisted, listed), FailsWith("curl"));
  bed().workspace().Symlink("planted", unlisted);
  EXPECT_THAT(fetch("planted", "planted"), FailsWith("a guest could have made the symlink"));
  EXPECT_EQ(second.heard(), "");
}

TEST_P(NetworkOptionsTest, ABadPolicyOrAPortInUseStopsTheRunBeforeItStarts) {
  const std::map<std::string, Words> causes = {
      {"policy.yaml:1: network: unknown key 'alow'", Policy("alow: []")},
      {"cannot read the policy 'missing.yaml'", {"--policy", "missing.yaml"}},
      {"Address already in use", {"--publish", web_.port()}}};
  for (const auto& [cause, options] : causes) {
    const Outcome outcome = Execute(Sandboxed({"echo", "ran"}, options));
    EXPECT_THAT(outcome, FailsWith(cause));
    EXPECT_EQ(outcome.exit_code, 125);
    EXPECT_EQ(outcome.output, "");
  }
  EXPECT_FALSE(bed().state().Exists("sandboxes/work"));
}

TEST_P(NetworkOptionsTest, TheGateRunsOnlyIfNeededAndTakesTheGuestWithIt) {
  const auto gate_of = [](const Process& monitor) {
    return Execute({.argv = {"pgrep", "-P", Cat(monitor.pid()), "picket-gate"}}).output;
  };
  const Words guest = Shell("echo ready; exec sleep 1000");
  Process closed(bed().Sandboxed(guest, Policy("deny: [a.example.com]")));
  ASSERT_TRUE(closed.Await("ready"));
  EXPECT_EQ(gate_of(closed), "");

  Process open(Sandboxed(guest, {"--allow-host", "a.example.com"}));
  ASSERT_TRUE(open.Await("ready"));
  kill(std::stoi(gate_of(open)), SIGKILL);
  const Outcome outcome = open.Finish();
  EXPECT_THAT(outcome, FailsWith("the gate was killed by SIGKILL"));
  EXPECT_EQ(outcome.exit_code, 125);
}

TEST_P(NetworkOptionsTest, ALogThatCannotBeWrittenStopsTheSandbox) {
  ASSERT_THAT(Execute(Sandboxed({"true"}, {})), Succeeds());
  std::filesystem::remove(bed().state().Path(kLog));
  EXPECT_THAT(Execute(bed().Picket({"log", "work"})), Prints(""));
  bed().state().MakeDirectory(kLog);
  for (const Words& options : {Words(), Words{"--allow-host", "b.example.com"}}) {
    const Outcome outcome =
        Execute(Sandboxed(Shell("getent hosts a.example.com || sleep 1000"), options));
    EXPECT_THAT(outcome, FailsWith("audit.jsonl cannot be written"));
    EXPECT_EQ(outcome.exit_code, 125);
  }
}

TEST_P(NetworkOptionsTest, LogPassesOverDamageButNotANewerFormat) {
  EXPECT_THAT(Execute(bed().Picket({"log", "work"})), FailsWith("no sandbox named work"));
  ASSERT_THAT(Execute(Sandboxed({"true"}, {})), Succeeds());
  bed().state().Write(kLog, "{\"vers\n{\"version\":1,\"type\":\"later\",\"more\":[]}\n{\"unfini");
  EXPECT_THAT(Events(), ElementsAre(Has("type", "later")));
  EXPECT_THAT(Execute(bed().Picket({"log", "work"})).errors,
              HasSubstr("line 1 of the audit log is damaged"));
  bed().state().Write(kLog, "{\"version\":2}\n");
  EXPECT_THAT(Execute(bed().Picket({"log", "work"})), FailsWith("needs a newer Picket"));
}

}  // namespace
}  // namespace picket::test

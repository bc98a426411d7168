// Secrets and rules on requests, through the real `picket run`, with real clients and a server on
// the loopback interface.
#include <fcntl.h>
#include <unistd.h>

#include <sstream>

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "base/strings.h"
#include "tests/support/loopback.h"
#include "tests/support/must.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

const std::string kToken = "Zq8/real+token~4471-abcdefghijklmnopqrstuvwxyz";

// Speaks HTTP with and without TLS, also as a proxy to itself, and prints each request.
constexpr std::string_view kServer = R"py(
import base64, gzip, http.server, os, socket, socketserver, ssl, sys, threading, urllib.parse
TOKEN = os.environ["TOKEN"]
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("server.pem", "server.key")
go_on = threading.Event()

class Handler(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def log_message(self, *arguments): pass
    def note(self, *words): os.write(1, (" ".join(words) + "\n").encode())

    def setup(self):
        if self.request.recv(1, socket.MSG_PEEK) == b"C":
            self.note(self.request.recv(4096).decode().split(":")[0])
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        if self.request.recv(1, socket.MSG_PEEK) == b"\x16":
            self.request = tls.wrap_socket(self.request, server_side=True)
        super().setup()

    def reply(self, body, status=200, **fields):
        self.send_response(status)
        if body is not None: fields["Content-Length"] = len(body)
        for name, value in fields.items(): self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if body and self.command != "HEAD": self.wfile.write(body)

    def chunk(self, data): self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        parts = []
        while not parts or parts[-1]:
            parts.append(self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2])
        return b"".join(parts)

    def do_GET(self):
        key = self.headers.get("Authorization", "-")
        if key.startswith("Basic "): key = base64.b64decode(key[6:]).decode()
        self.note(self.command, self.headers["Host"].split(":")[0], self.path, key)
        said = key.encode()
        if self.path.startswith("/files/"):
            if TOKEN not in key: return self.reply(b"", 401, WWW_Authenticate='Basic realm="r"')
            return super().do_GET()
        if self.path == "/echo":
            forms = [said, base64.encodebytes(b"x" * 40 + said), urllib.parse.quote(key, "").encode()]
            return self.reply(b"\n".join(forms) + b"\n", X_Echo=key)
        if self.path == "/chunks":
            self.reply(None, Transfer_Encoding="chunked")
            for byte in said + b"\n": self.chunk(bytes([byte]))
            return self.wfile.write(b"0\r\nX-Echo: %s\r\n\r\n" % said)
        if self.path == "/unframed":
            self.reply(None, Connection="close")
            return self.wfile.write(said + b"\n")
        if self.path == "/events":
            self.reply(None, Transfer_Encoding="chunked")
            self.chunk(b"data: first\n\n")
            go_on.wait()
            self.chunk(b"data: second\n\n")
            return self.chunk(b"")
        if self.path == "/go-on": go_on.set()
        if self.path == "/gzip" or "gzip" in self.headers.get("Accept-Encoding", ""):
            return self.reply(gzip.compress(said), Content_Encoding="gzip")
        self.reply(self.command != "GET" and self.body() or b"fine\n")
    do_HEAD = do_POST = do_DELETE = do_GET

class Server(socketserver.ThreadingTCPServer):
    def handle_error(self, *arguments): pass

server = Server(None, Handler, False)
server.socket = socket.socket(fileno=3)
threading.Thread(target=server.serve_forever, daemon=True).start()
sys.stdin.read()
os._exit(0)
)py";

// An authority, and a certificate for some of the names.
constexpr const char* kMakeCertificates = R"sh(
new='openssl req -config /dev/null -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
$new -subj /CN=authority -keyout ca.key -out ca.pem -addext basicConstraints=critical,CA:TRUE
$new -subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
  -addext subjectAltName=DNS:api.test,DNS:other.test,DNS:far.test
)sh";

// For the guest's scripts.
constexpr std::string_view kPrelude = R"sh(
api=https://api.test:$PORT other=https://other.test:$PORT
ask() { curl -sS -H "Authorization: $TOKEN" "$@"; }
status() { ask -o /dev/null -w '%{http_code} ' --path-as-is "$@"; }
raw() {
  python3 -Ic 'import socket, sys
with socket.create_connection(("api.test", int(sys.argv[1]))) as s:
    s.sendall(sys.argv[2].replace("|", "\r\n").encode())
    s.shutdown(socket.SHUT_WR)
    print(*(line[9:12] for line in s.makefile() if line.startswith("HTTP/")))' "$PORT" "$1"
}
)sh";

constexpr std::string_view kInject = R"(
  allow: [api.test, other.test, wrong.test, far.test]
secrets:
  inject: [{env: TOKEN, hosts: [api.test, wrong.test, far.test]}]
)";

constexpr std::string_view kRules = R"(
  allow:
    - {host: api.test, methods: [GET, head], paths: ["/repos/acme/**"]}
    - {host: api.test, methods: POST, paths: ["/repos/*/issues"]}
  deny:
    - {host: api.test, paths: ["/repos/acme/keys/**"]}
)";

bool IsIn(const std::string& folder, const std::string& text) {
  return Execute({{"grep", "-rqF", "--", text, folder}}).exit_code == 0;
}

class SecretsTest : public testing::Test {
 protected:
  Command Guest(const Words& argv, std::string_view policy, Words options = {}) const {
    options.insert(options.end(),
                   {"--name", "box", "--policy", bed_.outside().Write("policy.yaml", policy)});
    Command command = bed_.Sandboxed(argv, options);
    command.environment["TOKEN"] = kToken;
    return command;
  }

  const Testbed& bed() const { return bed_; }

 private:
  Testbed bed_{{.trap_all = true}};  // So that a trace has the writes.
};

constexpr std::string_view kExpose = "secrets: {expose: [TOKEN]}";

TEST_F(SecretsTest, AVariableIsAbsentUnlessItIsPassedAndNotDenied) {
  const Words show = Shell("echo ${TOKEN-absent}");
  EXPECT_THAT(Execute(Guest(show, "{}")), Prints("absent\n"));
  EXPECT_THAT(Execute(Guest(show, "{}", {"--env", "TOKEN"})), Prints(kToken + "\n"));
  for (const char* policy : {"secrets: {deny: TOKEN}", "secrets: {expose: TOKEN, deny: ['TO*']}",
                             "secrets: {inject: {env: TOKEN, hosts: a.test}, deny: TOKEN}"}) {
    const Outcome outcome = Execute(Guest(show, policy, {"--env", "TOKEN"}));
    EXPECT_THAT(outcome, Prints("absent\n")) << policy;
    EXPECT_THAT(outcome.errors,
                ContainsRegex("does not get TOKEN: it is denied by .*policy.yaml:1"));
  }
}

TEST_F(SecretsTest, AMissingValueIsAWarningAndAnUnfitOneAnError) {
  Command command =
      Guest(Shell("echo ${TOKEN-absent}"), "secrets: {inject: {env: TOKEN, hosts: a.test}}");
  EXPECT_THAT(Execute(command).errors, HasSubstr("for a.test, which network.allow does not allow"));
  command.environment["TOKEN"] = "abc";
  EXPECT_THAT(Execute(command), FailsWith("TOKEN is too short to mask"));
  command.environment["TOKEN"] = "first\r\nX-Second: line";
  EXPECT_THAT(Execute(command), FailsWith("TOKEN cannot go into an HTTP header"));
  command.environment.erase("TOKEN");
  const Outcome outcome = Execute(command);
  EXPECT_THAT(outcome, Prints("absent\n"));
  EXPECT_THAT(outcome.errors, HasSubstr("TOKEN: it is not set"));
}

TEST_F(SecretsTest, AnExposedValueIsRealAndIsMaskedInAllThatIsWritten) {
  const std::string trace = bed().outside().Path("trace");
  const std::string bundle = bed().outside().Path("bundle");
  const Words argv = {"sh", "-ec",
                      R"(test "$TOKEN" = "$0"; echo "<$TOKEN>"; echo "$TOKEN" | tee copy >&2
printf %s "123456789012345678901234567890123456789$TOKEN" | base64)",
                      kToken};
  const Outcome outcome = Execute(Guest(argv, kExpose, {"--trace", trace, "--bundle", bundle}));
  EXPECT_THAT(outcome,
              Prints(ContainsRegex("^<\\[secret:TOKEN]>\nMTIz.*Nzg5\\[secret:TOKEN].==\n$")));
  EXPECT_THAT(outcome.errors, testing::StartsWith("[secret:TOKEN]\n"));
  EXPECT_THAT(ReadFile(trace), AllOf(HasSubstr("\"<[secret:TOKEN]\"..."), Not(HasSubstr("real"))));
  for (const Words& words : {Words{"ls", "--json"}, Words{"log", "box", "--json"}}) {
    EXPECT_THAT(Execute(bed().Picket(words)).output,
                AllOf(HasSubstr("[secret:TOKEN]"), Not(HasSubstr(kToken))));
  }
  EXPECT_TRUE(IsIn(bundle, "+[secret:TOKEN]"));
  EXPECT_FALSE(IsIn(bundle, kToken));
}

TEST_F(SecretsTest, NoPartOfAValueIsLeftByADenial) {
  Command command = Guest(Shell(
                              R"sh(! getent hosts "$TOKEN"
! /bin/echo "$(printf %0360d 0)" "$TOKEN" || true)sh"),
                          "secrets: {expose: TOKEN}\ncommands: {deny: [echo]}");
  command.environment["TOKEN"] = "canary-AbCdEfGhIjKlMnOpQrStUvWxYz0123456789";
  const Outcome outcome = Execute(command);
  EXPECT_THAT(outcome.errors, AllOf(HasSubstr("denied looking up [secret:TOKEN]"),
                                    HasSubstr("000 ..."), Not(HasSubstr("canary"))));
  EXPECT_FALSE(IsIn(bed().state().path(), "canary"));
}

TEST_F(SecretsTest, AValueIsMaskedAcrossWrites) {
  Process guest(
      Guest(Shell(R"(printf '<%.20s' "$TOKEN"; read -r _; echo "$TOKEN>" | cut -c 21-)"), kExpose));
  ASSERT_TRUE(guest.Await("<"));
  guest.Send("\n");
  EXPECT_THAT(guest.Finish(), Prints("<[secret:TOKEN]>\n"));
}

TEST_F(SecretsTest, ATerminalIsMaskedAndShowsAPromptThatBeginsLikeAValue) {
  Command command =
      Guest(Shell(R"(echo "<$TOKEN>"; printf '? %.8s' "$TOKEN"; read -r _)"), kExpose);
  command.terminal = WindowSize();
  Process guest(command);
  ASSERT_TRUE(guest.Await("<[secret:TOKEN]>\r\n? " + kToken.substr(0, 8)));
  guest.Send("\n");
  EXPECT_THAT(guest.Finish(), Succeeds());
}

class InterceptionTest : public SecretsTest {
 protected:
  void SetUp() override {
    Command command{.argv = Shell(kMakeCertificates), .directory = site_.path()};
    ASSERT_THAT(Execute(command), Succeeds());
    bed().workspace().Write("ca.pem", site_.Read("ca.pem"));
    command.argv = {"python3", "-Ic", std::string(kServer)};
    command.environment["TOKEN"] = kToken;
    command.descriptors[3] = listener_.socket.get();
    server_ = std::make_unique<Process>(command);
  }

  // `rest` goes on from the `network` section. No server knows far.test, so it takes a proxy.
  Command Client(const std::string& script, std::string_view rest, Words options = {}) const {
    options.insert(options.end(), {"--env", Cat("PORT=", port()), "--dns", dns_.Endpoint()});
    return Guest(Shell(Cat(kPrelude, script)),
                 Cat("network:\n  hosts: {api.test: 127.0.0.1, other.test: 127.0.0.1, wrong.test: "
                     "127.0.0.1}\n",
                     "  ca_files: [ca.pem]", rest),
                 options);
  }

  // Ends the server. "REAL" stands for the value.
  std::string Requests() {
    return absl::StrReplaceAll(server_->Finish().output, {{kToken, "REAL"}});
  }
  std::string Log() const { return Execute(bed().Picket({"log", "box", "--json"})).output; }
  const Scratch& site() const { return site_; }
  uint16_t port() const { return listener_.port; }

 private:
  Scratch site_;
  Bound listener_ = ListenTcp();
  NameServer dns_;
  std::unique_ptr<Process> server_;
};

TEST_F(InterceptionTest, OnlyTheNamedHostGetsTheValueAndOnlyItsTlsIsEnded) {
  const Outcome outcome = Execute(Client(R"(
ask -v "$api/a?$TOKEN" 2>&1 | grep -c 'issuer: CN=Picket'
ask -v $other/b 2>&1 | grep -c 'issuer: CN=authority'
curl -sS -u "me:$TOKEN" $api/basic
sed 1,/END/d /etc/picket/ca-extra.pem | openssl x509 -noout -text | grep -c DNS:api.test)",
                                         kInject));
  EXPECT_THAT(outcome, Prints("1\n1\nfine\n1\n"));
  EXPECT_THAT(Requests(), testing::MatchesRegex("GET api.test /a\\?picket_[0-9a-f]{32} REAL\n"
                                                "GET other.test /b picket_[0-9a-f]{32}\n"
                                                "GET api.test /basic me:REAL\n"));
  EXPECT_THAT(Log(), HasSubstr(R"("secrets":["TOKEN"])"));
  EXPECT_FALSE(IsIn(bed().state().path(), kToken));
}

TEST_F(InterceptionTest, GitPythonPipAndNodeTrustTheGateUnaided) {
  site().Write("files/simple/demo/index.html", "<a href='demo-1.5.tar.gz'>demo-1.5.tar.gz</a>");
  site().Write("files/word", "hello");
  ASSERT_THAT(
      Execute(
          {.argv = Shell("git init -q r; git -C r -c user.name=n -c user.email=e commit -qm first "
                         "--allow-empty; git clone -q --bare r files/r.git; "
                         "git -C files/r.git update-server-info"),
           .directory = site().path()}),
      Succeeds());
  EXPECT_THAT(Execute(Client(R"(
login=https://me:$TOKEN@api.test:$PORT/files
git clone -q $login/r.git /tmp/r
git -C /tmp/r log --format=%s
python3 -m pip index versions --no-cache-dir --disable-pip-version-check -i $login/simple demo | grep ^demo
python3 -c 'import os, ssl, sys, urllib.request as u
from pip._vendor import requests
key = {"Authorization": os.environ["TOKEN"]}
strict = ssl.create_default_context()
strict.verify_flags |= ssl.VERIFY_X509_STRICT
print(u.urlopen(u.Request(sys.argv[1], headers=key), context=strict).read().decode(),
      requests.get(sys.argv[1], headers=key).text)' $api/files/word
node -e 'fetch(process.argv[1], {headers: {Authorization: process.env.TOKEN}})
  .then(reply => reply.text()).then(console.log)' $api/files/word)",
                             kInject)),
              Prints("first\ndemo (1.5)\nhello hello\nhello\n"));
}

TEST_F(InterceptionTest, AnotherRootsOwnBundleIsAddedTo) {
  const Scratch root;
  root.Write("etc/ssl/certs/ca-certificates.crt", site().Read("server.pem"));
  for (const char* name : {"bin", "lib", "lib64"}) root.Symlink(name, Cat("usr/", name));
  EXPECT_THAT(Execute(Client(R"(grep -c BEGIN /etc/ssl/certs/ca-certificates.crt
env -i curl -sS $api/)",
                             kInject, {"--rootfs", root.path(), "--ro", "/usr"})),
              Prints("3\nfine\n"));
}

TEST_F(InterceptionTest, AServerThatIsNotVerifiedGetsNothing) {
  EXPECT_THAT(Execute(Client("ask https://wrong.test:$PORT/; status $api/", kInject)),
              Prints(AllOf(HasSubstr("not trusted: hostname mismatch"), HasSubstr("200"))));
  ASSERT_THAT(Execute(bed().Native(Shell(kMakeCertificates))), Succeeds());
  EXPECT_THAT(Execute(Client("status $api/other-authority", kInject)), Prints("502 "));
  EXPECT_EQ(Requests(), "GET api.test / REAL\n");
  EXPECT_THAT(Log(), HasSubstr("its certificate is not trusted"));
}

TEST_F(InterceptionTest, ThroughAProxyTheValueGoesOnlyInsideTlsUnlessThePolicySaysHttp) {
  const auto through_proxy = [&](const std::string& script, std::string_view policy) {
    Command command = Client(script, policy);
    command.environment["HTTP_PROXY"] = command.environment["HTTPS_PROXY"] =
        Cat("127.0.0.1:", port());
    return Execute(command);
  };
  EXPECT_THAT(through_proxy("ask https://far.test/a; ask http://far.test/b", kInject),
              Prints(AllOf(HasSubstr("fine\n"), HasSubstr("TOKEN is not sent without TLS"))));
  EXPECT_THAT(through_proxy(
                  "ask http://far.test/c",
                  "\n  allow: far.test\nsecrets: {inject: {env: TOKEN, hosts: 'http://far.test'}}"),
              Prints("fine\n"));
  EXPECT_THAT(Requests(), AllOf(HasSubstr("CONNECT far.test\nGET far.test /a REAL\n"),
                                Not(HasSubstr("/b")), HasSubstr("GET far.test /c REAL\n")));
}

TEST_F(InterceptionTest, TheGuestCannotBeTheServerThatGetsTheValue) {
  const std::string own = Cat(ListenTcp().port);
  EXPECT_THAT(Execute(Client(Cat("ask http://api.test:", own, "/; ask http://api.test:$PORT/"),
                             kInject, {"--publish", own + ":8080"})),
              Prints(AllOf(HasSubstr("port is published by this sandbox"), HasSubstr("fine\n"))));
}

// Goes on until each of the three names has been connected to, or refused, twenty times.
TEST_F(InterceptionTest, ASecondThreadGainsNoHostAndNoSecret) {
  EXPECT_THAT(Execute(Client(R"(python3 -Ic '
import collections, ctypes, os, socket, struct, sys, threading
libc, port = ctypes.CDLL(None), int(sys.argv[1])
names = {socket.gethostbyname(name): name for name in ("api.test", "other.test", "wrong.test")}
choices = [struct.pack("=H2s4s8x", socket.AF_INET, port.to_bytes(2, "big"), socket.inet_aton(a))
           for a in names]
address = ctypes.create_string_buffer(choices[0], 16)
def flip():
    while True:
        for choice in choices: ctypes.memmove(address, choice, 16)
threading.Thread(target=flip, daemon=True).start()
seen = collections.Counter()
while len(seen) < 3 or min(seen.values()) < 20:
    with socket.socket() as s:
        refused = libc.connect(s.fileno(), address, 16) != 0
        name = "" if refused else names[s.getpeername()[0]]
        seen[name] += 1
        if refused: continue
        s.sendall(f"GET / HTTP/1.0\r\nHost: {name}\r\nAuthorization: {sys.argv[2]}\r\n\r\n".encode())
        s.recv(1)
print(*sorted(seen))' $PORT $TOKEN)",
                             R"(
  allow: [api.test, other.test, "wrong.test:1"]
secrets: {inject: {env: TOKEN, hosts: api.test}})")),
              Prints(" api.test other.test\n"));
  EXPECT_THAT(Requests(), testing::MatchesRegex(
                              "(GET api.test / REAL\n|GET other.test / picket_[0-9a-f]{32}\n)+"));
}

TEST_F(InterceptionTest, ALongTargetIsLoggedWithoutHalfAValue) {
  EXPECT_THAT(
      Execute(Client("status $api/repos/acme/$(printf %02010d 0)$TOKEN", Cat(kRules, kExpose))),
      Prints("200 "));
  EXPECT_THAT(Log(), AllOf(HasSubstr("0[secret:TOKEN]...\""), Not(HasSubstr("Zq8/"))));
}

TEST_F(InterceptionTest, TheValueIsMaskedInRepliesBeforeTheGuestHasThem) {
  const std::string stars(kToken.size(), '*');
  // In hexadecimal, which the monitor would not mask.
  const Outcome outcome = Execute(Client(R"({
ask -i $api/echo $api/chunks $api/unframed
ask --compressed $api/small $api/gzip
} | od -An -v -tx1 | tr -d ' \n')",
                                         kInject));
  ASSERT_THAT(outcome, Succeeds());
  const std::string seen = absl::HexStringToBytes(outcome.output);
  EXPECT_THAT(seen, AllOf(Not(HasSubstr("Zq8")), Not(HasSubstr("abcdef")),
                          HasSubstr(Cat("X-Echo: ", stars, "\r\n")),
                          ContainsRegex("\neHh4[eHh4]*.\\*+\n\\*+.?=*\n\n\\*+\n"),
                          HasSubstr(Cat("chunked\r\n\r\n", stars, "\nX-Echo: ", stars)),
                          HasSubstr(Cat("close\r\n\r\n", stars, "\nfine\n")),
                          HasSubstr("is compressed, so a secret in it could not be masked")));
}

TEST_F(InterceptionTest, EventsFlowAndLargeBodiesArriveWhole) {
  EXPECT_THAT(Execute(Client(R"(
ask -N $api/events | { read -r line; echo "$line"; ask $api/go-on; cat; }
head -c 8000000 /dev/urandom > /tmp/large
ask --data-binary @/tmp/large $api/back | cmp - /tmp/large
ask -X POST -T - $api/back < /tmp/large | cmp - /tmp/large)",
                             kInject)),
              Prints("data: first\nfine\n\ndata: second\n\n"));
}

// All the readable memory of `pid`.
std::string Contents(pid_t pid) {
  const OwnedFd memory = Must(OpenAt(AT_FDCWD, Cat("/proc/", pid, "/mem"), O_RDONLY), "open mem");
  std::istringstream maps(ReadFile(Cat("/proc/", pid, "/maps")));
  std::string all;
  for (std::string line; std::getline(maps, line);) {
    if (line.find(" r") != line.find(' ')) continue;
    const uint64_t start = std::stoull(line, nullptr, 16);
    std::string bytes(std::stoull(line.substr(line.find('-') + 1), nullptr, 16) - start, '\0');
    if (pread(memory.get(), bytes.data(), bytes.size(), static_cast<off_t>(start)) > 0)
      all += bytes;
  }
  return all;
}

// By name, for all beneath `parent`.
void Collect(pid_t parent, std::map<std::string, std::string>& contents) {
  for (const auto& task : std::filesystem::directory_iterator(Cat("/proc/", parent, "/task"))) {
    std::istringstream children(ReadFile(task.path() / "children"));
    for (pid_t child = 0; children >> child;) {
      contents[ReadFile(Cat("/proc/", child, "/comm"))] += Contents(child);
      Collect(child, contents);
    }
  }
}

TEST_F(InterceptionTest, OnlyTheGatesMemoryHasTheValue) {
  if (geteuid() != 0) GTEST_SKIP() << "Only root can read the memory of the gate and the sentry.";
  Process guest(
      Client(Cat("ask $api/echo; echo '", kToken, "' | cut -c 1-7; echo waiting; read -r _"),
             kInject, {"--env", "TOKEN", "--env", "COPY=Bearer " + kToken}));
  ASSERT_TRUE(guest.Await("picket_\nwaiting\n"));
  std::map<std::string, std::string> contents;
  Collect(guest.pid(), contents);
  ASSERT_TRUE(contents.contains("picket-gate\n") && contents.contains("sh\n"));
  // The sentry keeps its Spec, so that is searched too.
  EXPECT_NE(contents.at("picket-sentry\n").find("COPY=Bearer picket_"), std::string::npos);
  for (const auto& [name, bytes] : contents) {
    EXPECT_EQ(bytes.find(kToken) != bytes.npos, name == "picket-gate\n") << name;
  }
  guest.Send("\n");
  EXPECT_THAT(guest.Finish(), Succeeds());
}

TEST_F(InterceptionTest, ARefusalSaysWhatIsAllowedAndEachRequestIsLogged) {
  EXPECT_THAT(Execute(Client(R"(TOKEN=canary
ask $api/repos/acme/a; ask -d sent $api/repos/b/issues; ask -X DELETE $api/repos/acme/a)",
                             kRules)),
              Prints(AllOf(HasSubstr("fine\nsentPicket refused"),
                           HasSubstr("Rule: allow api.test GET,HEAD /repos/acme/**\n"),
                           HasSubstr("policy.yaml:5"), HasSubstr("; POST /repos/*/issues\n"))));
  EXPECT_EQ(Requests(),
            "GET api.test /repos/acme/a canary\nPOST api.test /repos/b/issues canary\n");
  const std::string log = Log();
  EXPECT_THAT(log, AllOf(HasSubstr(R"("type":"http")"), HasSubstr("/repos/b/issues"),
                         HasSubstr(R"("method":"DELETE")")));
}

TEST_F(InterceptionTest, NoSpellingOrHeaderDodgesARule) {
  EXPECT_THAT(Execute(Client(R"(TOKEN=-
for path in ../b %2e%2E/b ..%2fb '..;/b' /keys/a ./%6beys KEYS/ keys%2Fa a/..//b?/../..; do
  status "$api/repos/acme/$path"
done
status -H 'X-HTTP-Method-Override: DELETE' $api/repos/acme/a
status -H 'Upgrade: websocket' $api/repos/acme/a
status -H 'Host: other.test' $api/repos/acme/a
status -I --http2 http://api.test:$PORT/repos/acme/c)",
                             kRules)),
              Prints("403 403 403 403 403 403 403 403 200 403 403 403 200 "));
  EXPECT_EQ(Requests(), "GET api.test /repos/acme/b?/../.. -\nHEAD api.test /repos/acme/c -\n");
}

TEST_F(InterceptionTest, EachRequestOfAConnectionIsJudgedAndNothingElsePasses) {
  EXPECT_THAT(Execute(Client(R"(
to=' HTTP/1.1|Host: api.test|'
raw "GET /repos/acme/1$to|POST /no${to}Content-Length: 3||abcGET http://api.test/repos/acme/2$to|DELETE /no$to|"
raw "GET /repos/acme/3${to}Content-Length: 39||DELETE /no$to|"
raw 'CONNECT other.test:443 HTTP/1.1||'
raw 'PRI * HTTP/2.0||SM||'
raw 'SSH-2.0-client|')",
                             kRules)),
              Prints("200 403 200 403\n200\n403\n403\n403\n"));
  EXPECT_EQ(
      Requests(),
      "GET api.test /repos/acme/1 -\nGET api.test /repos/acme/2 -\nGET api.test /repos/acme/3 -\n");
}

TEST_F(InterceptionTest, TheCeilingsRulesHold) {
  if (geteuid() != 0) GTEST_SKIP() << "Only root can be the administrator.";
  const Scratch etc;
  etc.Write("picket/policy.yaml", R"(
secrets: {deny: TOKEN}
network: {allow: [{host: api.test, methods: GET}, 127.0.0.1], hosts: {api.test: 127.0.0.1}})");
  Command command = Client("TOKEN=${TOKEN-absent}; status $api/; status -X DELETE $api/", kInject,
                           {"--env", "TOKEN"});
  command.user.reset();
  const Scratch state;
  command.environment["PICKET_STATE_DIR"] = state.path();
  command.argv.insert(
      command.argv.begin(),
      {"unshare", "--mount", "sh", "-ec",
       R"(mount -t overlay -o "lowerdir=$0:/etc" none /etc; exec "$@")", etc.path()});
  EXPECT_THAT(Execute(command), Prints("200 403 "));
  EXPECT_EQ(Requests(), "GET api.test / absent\n");
}

TEST_F(InterceptionTest, NoDatagramReachesAHostWithRules) {
  const Bound server = BindUdp();
  EXPECT_THAT(Execute(Client(Cat(R"(python3 -Ic 'import socket, sys
for name in "api.test", "other.test":
    try: socket.socket(type=socket.SOCK_DGRAM).sendto(name.encode(), (name, int(sys.argv[1])))
    except PermissionError: pass' )",
                                 server.port),
                             kRules, {"--allow-host", "other.test"})),
              Succeeds());
  EXPECT_EQ(EchoDatagram(server.socket.get()), "other.test");
  EXPECT_THAT(Log(), HasSubstr("only HTTP over TCP may go to this host"));
}

}  // namespace
}  // namespace picket::test

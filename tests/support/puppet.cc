#include "tests/support/puppet.h"

#include <filesystem>

#include "base/strings.h"

namespace picket::test {
namespace {

// Runs each line of its input, and prints its value or the name of its errno.
constexpr const char* kInterpreter = R"(
import errno, os, select, struct, subprocess, sys, threading
from socket import *
setdefaulttimeout(30)
POD, FAR, POD6, FAR6, LO = "10.9.0.1", "10.9.0.2", "fd00:9::1", "fd00:9::2", "127.0.0.1"
def make(host, kind): return socket(AF_INET6 if ":" in host else AF_INET, kind)
def bound(host, port, kind, share=False):
    made = make(host, kind)
    made.setsockopt(SOL_SOCKET, SO_REUSEPORT, share)
    made.bind((host, port))
    return made
def server(host, port, share=False):
    made = bound(host, port, SOCK_STREAM, share)
    made.listen()
    return made
def udp(host, port): return bound(host, port, SOCK_DGRAM)
def dial(host, port, kind=SOCK_STREAM):
    made = make(host, kind)
    made.connect((host, port))
    return made
def unix(path, serve=False):
    made = socket(AF_UNIX)
    (made.bind if serve else made.connect)(path)
    if serve: os.chmod(path, 0o777), made.listen()
    return made
def sh(script): return " ".join(subprocess.check_output(script, shell=True, text=True).split())
def serve_names(sock, names, asked):
    while True:
        query, client = sock.recvfrom(512)
        end = query.index(0, 12)
        name = "".join("." if byte < 32 else chr(byte) for byte in query[13:end])
        asked.add(name)
        found = name in names and query[end + 2] == 1
        head = query[:2] + struct.pack("!5H", 0x8180 if name in names else 0x8183, 1, found, 0, 0)
        record = struct.pack("!3HIH", 0xc00c, 1, 1, 60, 4) + inet_aton(names[name]) if found else b""
        sock.sendto(head + query[12:end + 5] + record, client)
def name_server(host, names):
    sock, asked = udp(host, 53), set()
    sock.settimeout(None)
    threading.Thread(target=serve_names, args=(sock, names, asked), daemon=True).start()
    return asked
for line in sys.stdin:
    try:
        try: code = compile(line, "", "eval")
        except SyntaxError: code = compile(line, "", "exec")
        value = eval(code)
    except gaierror: value = "unknown"
    except OSError as error: value = errno.errorcode.get(error.errno, error)
    print("ok" if value is None else value, end="\0", flush=True)
)";

Command PuppetInContainer(TestBundle& bundle) {
  for (const char* folder : {"/usr", "/lib", "/lib64"}) {
    if (std::filesystem::exists(folder)) Bind(bundle, folder, folder);
  }
  bundle.folder().Write("rootfs/puppet.py", kInterpreter);
  return bundle.Run("exec /usr/bin/python3 -BS /puppet.py");
}

Command PuppetUnder(Words launcher) {
  launcher.insert(launcher.end(), {"/usr/bin/python3", "-BSc", kInterpreter});
  return {std::move(launcher)};
}

Command Patient(Command command) {
  command.deadline = std::chrono::minutes(8);
  return command;
}

}  // namespace

// The PID namespace takes the servers that it has started with it.
Puppet::Puppet()
    : process_(Patient(PuppetUnder({"unshare", "--net", "--pid", "--fork", "--kill-child"}))) {
  Do("sh('ip link set lo up')");
}

Puppet::Puppet(pid_t neighbour)
    : process_(Patient(PuppetUnder({"nsenter", "--net", Cat("--target=", neighbour)}))) {}

Puppet::Puppet(TestBundle& bundle) : process_(Patient(PuppetInContainer(bundle))) {}

std::string Puppet::operator()(const std::string& line) {
  const size_t start = process_.so_far().output.size();
  process_.Send(line + "\n");
  if (!process_.Await({"\0", 1}))
    throw std::runtime_error(Cat(line.substr(0, 200), "\n", process_.so_far().errors));
  const std::string& output = process_.so_far().output;
  return output.substr(start, output.size() - start - 1);
}

void Puppet::Do(const std::string& line) {
  const std::string value = (*this)(line + "; pass");
  if (value != "ok") throw std::runtime_error(Cat(line, ": ", value));
}

Command Puppet::Beside(Command command) const {
  command.argv.insert(command.argv.begin(), {"nsenter", "--net", Cat("--target=", pid())});
  return command;
}

void Link(const Puppet& one, const Puppet& other, const std::string& device) {
  const Outcome made = Execute(one.Beside(
      {{"ip", "link", "add", device, "type", "veth", "peer", device, "netns", Cat(other.pid())}}));
  if (made.exit_code != 0) throw std::runtime_error(made.errors);
}

// IPv6 would otherwise need a second to check its addresses.
std::string RaiseInterface(const std::string& device, int network, int number, int mtu) {
  return Cat("echo 0 >/proc/sys/net/ipv6/conf/", device, "/accept_dad && ip addr add 10.", network,
             ".0.", number, "/24 dev ", device, " && ip addr add fd00:", network, "::", number,
             "/64 dev ", device, " nodad && ip link set ", device, " mtu ", mtu, " up");
}

void Bind(const TestBundle& bundle, const std::string& source, const std::string& destination) {
  bundle.Append("/mounts", Cat(R"({"type": "bind", "options": ["rbind"], "source": ")", source,
                               R"(", "destination": ")", destination, "\"}"));
}

}  // namespace picket::test

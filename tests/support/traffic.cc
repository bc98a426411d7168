#include "tests/support/traffic.h"

#include "absl/strings/escaping.h"
#include "base/strings.h"

namespace picket::test {
namespace {

// Each client returns True, or else what it printed.
constexpr const char* kTrafficTools = R"py(
import fcntl, json, random, re, time

PAGE = random.Random(0).randbytes(1 << 20)

def start_servers(folder):
    open(folder + "/page", "wb").write(PAGE)
    open(folder + "/small", "w").write("small")
    places = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    open(folder + "/nginx.conf", "w").write(
        "user root; daemon off; pid nginx.pid; events {} http { access_log off; sendfile on;"
        + "".join(place + "_temp_path temp;" for place in places)
        + "server { listen 80; listen [::]:80; root .; } }")
    quiet = dict(stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    subprocess.Popen(["nginx", "-p", folder, "-e", "log", "-c", "nginx.conf"], **quiet)
    iperf = subprocess.Popen(["iperf3", "-s", "--forceflush"], **quiet | dict(stdout=subprocess.PIPE))
    while b"listening" not in iperf.stdout.readline(): assert iperf.poll() is None
    threading.Thread(target=iperf.stdout.read, daemon=True).start()
    for _ in range(3000):
        if os.path.exists(folder + "/nginx.pid"): return
        time.sleep(0.01)
    raise RuntimeError(open(folder + "/log").read())

def run(*words): return subprocess.run(words, capture_output=True, timeout=120)
def url(host, name): return "http://%s:80/%s" % ("[%s]" % host if ":" in host else host, name)

def curl(host):
    done = run("curl", "-sS", url(host, "page"))
    return done.stdout == PAGE or done.stderr

def iperf3(host):
    for way in ([], ["--reverse"]):
        for _ in range(100):  # The server is away for a moment after each test.
            report = json.loads(run("iperf3", "-c", host, "-n", "32M", "--json", *way).stdout)
            if not re.search("busy|refused|reset", report.get("error", "")): break
            time.sleep(0.05)
        if "error" in report or report["end"]["sum_received"]["bytes"] < 16 << 20: return report
    return True

def wrk(host):
    for extra in ([], ["-H", "Connection: close"]):
        said = run("wrk", "-t1", "-c16", "-d1", "--timeout=20", *extra, url(host, "small")).stdout
        if re.search(rb"errors|Non-2xx", said) or not re.search(rb" [1-9]\d* requests", said):
            return said
    return True

def ping(host):
    for size in ("56", "4000"):
        done = run("/usr/bin/ping", "-n", "-c2", "-i0.01", "-w30", "-s", size, host)
        if done.returncode != 0 or b"wrong" in done.stdout: return done
    return True

def kernel_traffic():
    lines = [line.split() for line in open("/proc/net/snmp")]
    counts = {names[0] + name: value for names, values in zip(lines[::2], lines[1::2])
              for name, value in zip(names, values)}
    counts.update(line.split() for line in open("/proc/net/snmp6"))
    return sum(int(counts[name]) for name in (
        "Tcp:InSegs", "Tcp:OutSegs", "Udp:InDatagrams", "Udp:NoPorts", "Udp:OutDatagrams",
        "Udp6InDatagrams", "Udp6NoPorts", "Udp6OutDatagrams", "Icmp:InEchos", "Icmp:OutEchos",
        "Icmp6InEchos", "Icmp6OutEchos"))

def mac_of(device): return json.loads(sh("ip -j link show " + device))[0]["address"]
def no_offload(device): sh("ethtool -K %s tx off tso off gso off" % device)

def lose(hook, percent):
    sh("nft 'add table inet t; add chain inet t c { type filter hook %s priority 0; };"
       "add rule inet t c meta l4proto tcp numgen random mod 100 <= %d counter drop'" % (hook, percent - 1))
def lose_arriving(percent): lose("input", percent)
def lose_forwarded(percent): lose("forward", percent)
def lost(): return int(re.search(r"packets (\d+)", sh("nft list ruleset"))[1])

class Capture:
    def __init__(self, path):
        self.path = path
        self.process = subprocess.Popen(["dumpcap", "-q", "-B64", "-i", "eth0", "-w", path],
                                        stdin=subprocess.DEVNULL, stderr=subprocess.PIPE)
        while b"File:" not in self.process.stderr.readline(): assert self.process.poll() is None
    def stop(self, sender):
        self.sender = sender
        # What is still in its buffer would be lost.
        while b"the last frame" not in open(self.path, "rb").read():
            make(POD, SOCK_DGRAM).sendto(b"the last frame", (POD, 9))
            time.sleep(0.1)
        self.process.terminate()
        self.process.wait()
    def tshark(self, *words):
        checks = ["-o%s.check_checksum:TRUE" % name for name in ("ip", "tcp", "udp")]
        return subprocess.check_output(["tshark", "-nr", self.path, *checks, *words], text=True,
                                       stderr=subprocess.DEVNULL)
    def lacks(self, *kinds):
        tests = ",".join("eth.src == %s && %s" % (self.sender, kind) for kind in kinds)
        totals = re.search(r"<>.*", self.tshark("-qz", "io,stat,0," + tests))[0].split("|")[1::2]
        return [kind for kind, frames in zip(kinds, totals) if int(frames) == 0]
    # Bytes that come again once it has the whole HTTP reply are an error to it, from Linux too.
    def faults(self):
        again = "_ws.malformed.reassembly && (tcp.analysis.retransmission || tcp.analysis.out_of_order)"
        return self.tshark("-Y", 'eth.src == %s && (_ws.expert.group == "Checksum"'
                           " || ((_ws.malformed || _ws.expert.severity == error) && !(%s)))"
                           % (self.sender, again))

# Sends one seed's stream while it receives another's. The pattern's length is prime, so bytes that
# are out of place do not match.
class Exchange:
    LENGTH = 1000003
    def __init__(self, sock, seed, size):
        self.sock = sock
        sock.settimeout(120)
        self.count, self.first = 0, bytearray()
        self.threads = [threading.Thread(target=self.send, args=(seed, size)),
                        threading.Thread(target=self.receive)]
        for thread in self.threads: thread.start()
    def send(self, seed, size):
        pattern = random.Random(seed).randbytes(self.LENGTH)
        for sent in range(0, size, self.LENGTH): self.sock.sendall(pattern[:size - sent])
        self.sock.shutdown(SHUT_WR)
    def receive(self):
        stream = self.sock.makefile("rb")
        self.first = piece = stream.read(self.LENGTH)
        while piece and self.first.startswith(piece):
            self.count += len(piece)
            piece = stream.read(self.LENGTH)
    def received(self, seed):
        for thread in self.threads: thread.join()
        return self.first == random.Random(seed).randbytes(self.LENGTH) and self.count

def checksum(data):
    total = sum(struct.unpack("!%dH" % (len(data) // 2), data)) % 0xffff
    return struct.pack("!H", 0xffff - total)

# SYNs to POD's port 80, and first fragments, from addresses that nobody has.
def flood(mac, count):
    link = socket(AF_PACKET, SOCK_RAW)
    link.bind(("eth0", 0))
    def send(source, protocol, place, payload):
        head = struct.pack("!HHHHBB", 0x4500, 20 + len(payload), 1, place, 64, protocol)
        ends = source + inet_aton(POD)
        link.send(bytes.fromhex(mac.replace(":", "")) + b"\2\0\0\0\0\1\x08\0"
                  + head + checksum(head + ends) + ends + payload)
    for number in range(count):
        source = struct.pack("!I", 0x0a640000 + number)
        syn = struct.pack("!HHIIHH", 1000, 80, number, 0, 0x5002, 1000)
        syn += checksum(source + inet_aton(POD) + b"\0\6\0\x14" + syn) + bytes(2)
        send(source, 6, 0, syn)
        send(source, 6, 0x2000, syn + bytes(1004))

def gate_memory(monitor):
    for child in open("/proc/%d/task/%d/children" % (monitor, monitor)).read().split():
        status = open("/proc/%s/status" % child).read()
        if "picket-gate" in status: return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) << 10

# Makes a TAP device here and one in another process's namespace, and passes frames between them.
def join_by_tap(pid):
    taps = [os.open("/dev/net/tun", os.O_RDWR) for _ in range(2)]
    for tap, name in zip(taps, (b"tap0", b"tap1")):
        fcntl.ioctl(tap, 0x400454ca, struct.pack("16sH22x", name, 0x1002))  # TUNSETIFF, TAP alone.
    def carry(source, target):
        while True:
            try: os.write(target, os.read(source, 65536))
            except OSError: time.sleep(0.01)  # One end is not up yet.
    for ends in (taps, taps[::-1]): threading.Thread(target=carry, args=ends, daemon=True).start()
    sh("ip link set tap1 netns /proc/%d/ns/net" % pid)
)py";

}  // namespace

void GiveTrafficTools(Puppet& puppet) {
  puppet.Do(Cat("exec(bytes.fromhex('", absl::BytesToHexString(kTrafficTools), "'))"));
}

}  // namespace picket::test

// What the probes cannot compare with Linux: sockets at scale, and the ways out of the sandbox.

#include <fcntl.h>

#include <sstream>

#include "base/strings.h"
#include "tests/support/family.h"
#include "tests/support/testbed.h"

namespace picket::test {
namespace {

using testing::HasSubstr;

Words WithSockets(const std::string& script, const std::string& argument = "") {
  constexpr std::string_view kPreamble = R"(
import errno, os, resource, select, struct, sys
from socket import *
def outcome(call, *arguments):
    try:
        return call(*arguments)
    except gaierror:
        return "unknown"
    except OSError as error:
        return errno.errorcode[error.errno]
)";
  Words words = Python(Cat(kPreamble, script));
  words.push_back(argument);
  return words;
}

using SocketsTest = VariantTest;
PICKET_INSTANTIATE(SocketsTest, EachStarter());

TEST_P(SocketsTest, HoldsFiveThousandConnectionsAtOnce) {
  // Each process holds 500 ends, to stay within any limit on open files.
  const Words guest = WithSockets(R"(
(all_open, announce), (go, start) = os.pipe(), os.pipe()
for _ in range(20):
    if os.fork() == 0:
        server = create_server(("127.0.0.1", 0), backlog=250)
        clients = [create_connection(server.getsockname()) for _ in range(250)]
        served = [server.accept()[0] for _ in clients]
        os.write(announce, b".")
        os.read(go, 1)
        for each in clients: each.send(b"%d" % each.getsockname()[1])
        for each in served:
            assert int(each.recv(9)) == each.getpeername()[1]
            each.send(b"!")
        assert all(each.recv(1) == b"!" for each in clients)
        os._exit(0)
for _ in range(20): os.read(all_open, 1)
print(sum(line.split()[3] == "01" for line in open("/proc/net/tcp")))
os.write(start, b"." * 20)
print(sum(os.wait()[1] for _ in range(20))))");
  EXPECT_THAT(Execute(bed().Sandboxed(guest)), Prints("10000\n0\n"));
}

TEST(Sockets, AHundredThousandConnectionsLeaveNothingBehind) {
  const Testbed bed;
  Process run(bed.Sandboxed(WithSockets(R"(
from _socket import socket
server = create_server(("127.0.0.1", 0))
address = server.getsockname()
for count in 5000, 100000:
    for round in range(count):
        client = socket()
        client.connect(address)
        os.close(server._accept()[0])
        if round % 50 == 0:
            socket(AF_INET, SOCK_DGRAM).connect(address)
            socket(AF_NETLINK, SOCK_RAW)
            socket(AF_UNIX).bind(b"\0name")
    print("done")
    input())")));
  ASSERT_TRUE(run.Await("done")) << run.so_far();
  const Footprint before = FootprintOf(SentryOf(run.pid()));
  run.Send("\n");
  ASSERT_TRUE(run.Await("done")) << run.so_far();
  const Footprint after = FootprintOf(SentryOf(run.pid()));
  EXPECT_LE(after.descriptors, before.descriptors + 8);  // Those since the last sweep.
  EXPECT_LE(after.kibibytes, before.kibibytes + 512);    // Five bytes a connection.
  run.Send("\n");
  EXPECT_THAT(run.Finish(), Succeeds());
}

TEST_P(SocketsTest, APeerThatNeverReadsStallsOnlyItsOwnConnection) {
  const Words guest = WithSockets(R"(
import threading
server = create_server(("127.0.0.1", 0))
stuck, deaf = create_connection(server.getsockname()), server.accept()
while outcome(stuck.send, bytes(65536), MSG_DONTWAIT) != "EAGAIN": pass
writer = threading.Thread(target=stuck.sendmsg, args=[[bytes(1 << 20)]], daemon=True)
writer.start()
client = create_connection(server.getsockname())
client.send(b"through")
print(server.accept()[0].recv(9), writer.is_alive()))");
  EXPECT_THAT(Execute(bed().Sandboxed(guest)), Prints("b'through' True\n"));
}

TEST_P(SocketsTest, TheGuestsAbstractNamesAreNotTheStandIns) {
  const Words guest = WithSockets(R"(
server = create_server(("127.0.0.1", 0))
name = b"\0" + struct.pack("I", os.fstat(server.fileno()).st_ino)
own = socket(AF_UNIX)
print(outcome(socket(AF_UNIX).connect, name), outcome(own.bind, name), outcome(own.listen))
print(outcome(socket(AF_UNIX).connect, name), outcome(socket().connect, server.getsockname())))");
  EXPECT_THAT(Execute(bed().Sandboxed(guest)), Prints("ECONNREFUSED None None\nNone None\n"));
}

// Echoes on one port of the host's loopback, over TCP and UDP, and holds another that refuses.
class EchoServer {
 public:
  explicit EchoServer(const Testbed& bed)
      : process_(bed.Native(WithSockets(R"(
import threading
while True:
    tcp, udp = create_server(("127.0.0.1", 0)), socket(AF_INET, SOCK_DGRAM)
    if outcome(udp.bind, tcp.getsockname()) is None: break
closed = socket()
closed.bind(("127.0.0.1", 0))
def echo(peer):
    while data := peer.recv(65536): peer.sendall(data)
    peer.close()
def datagrams():
    while True: udp.sendto(*udp.recvfrom(65536))
threading.Thread(target=datagrams).start()
print(tcp.getsockname()[1], closed.getsockname()[1], "ready")
while True: threading.Thread(target=echo, args=[tcp.accept()[0]]).start())"))) {
    EXPECT_TRUE(process_.Await("ready"));
    std::istringstream(process_.so_far().output) >> port >> closed_port;
  }

  std::string port;
  std::string closed_port;

 private:
  Process process_;
};

constexpr const char* kBothProtocols = R"(
to = ("host.picket.internal", int(sys.argv[1]))
def tcp():
    client = create_connection(to)
    client.send(b"tcp")
    return client.recv(9)
def udp():
    client = socket(AF_INET, SOCK_DGRAM)
    client.sendto(b"udp", to)
    data, sender = client.recvfrom(9)
    assert sender == (gethostbyname(to[0]), to[1])
    client.connect(to)
    client.send(b" twice")
    return data + client.recv(9)
print(outcome(tcp), outcome(udp))
)";

TEST_P(SocketsTest, WithoutAGateAllIsRefusedAndLogged) {
  const EchoServer server(bed());
  EXPECT_THAT(Execute(bed().Sandboxed(WithSockets(kBothProtocols, server.port),
                                      {"--allow-host", "host.picket.internal:" + server.port})),
              Prints("b'tcp' b'udp twice'\n"));
  // The sandbox's own loopback is another, and the stand-in address leads nowhere without a gate.
  const Words guest = WithSockets(Cat(kBothProtocols, R"(
print(outcome(socket().connect, ("127.0.0.1", to[1])))
print(outcome(socket().connect, ("198.18.0.1", 7)))
print(outcome(socket(AF_INET, SOCK_DGRAM).sendto, b"x", ("198.18.0.1", 9))))"),
                                  server.port);
  EXPECT_THAT(Execute(bed().Sandboxed(guest, {"--name", "work"})),
              Prints("unknown unknown\nECONNREFUSED\nENETUNREACH\nENETUNREACH\n"));
  EXPECT_THAT(Execute(bed().Picket({"log", "work"})),
              Prints(testing::AllOf(HasSubstr("host.picket.internal"), HasSubstr("198.18.0.1:7"),
                                    HasSubstr("198.18.0.1:9"), HasSubstr("python3"))));
}

TEST_P(SocketsTest, ANonBlockingConnectThroughTheGateTellsItsResult) {
  const EchoServer server(bed());
  const Words guest = WithSockets(R"(
port, closed = map(int, sys.argv[1].split())
def start(client, port):
    client.setblocking(False)
    started = outcome(client.connect, ("host.picket.internal", port))
    select.select([], [client], [])
    print(started, errno.errorcode.get(client.getsockopt(SOL_SOCKET, SO_ERROR)))
    client.setblocking(True)
    return client
start(socket(), closed)
start(socket(), 1)
client = socket()
print(outcome(client.connect, ("host.picket.internal", 1)))
start(client, port).send(b"half")
client.shutdown(SHUT_WR)
print(client.recv(9, MSG_WAITALL), client.getsockname()[0]))",
                                  Cat(server.port, " ", server.closed_port));
  EXPECT_THAT(Execute(bed().Sandboxed(
                  guest, {"--allow-host", "host.picket.internal:" + server.port, "--allow-host",
                          "host.picket.internal:" + server.closed_port})),
              Prints("EINPROGRESS ECONNREFUSED\nEINPROGRESS EACCES\nEACCES\nEINPROGRESS None\n"
                     "b'half' 10.0.2.15\n"));
}

TEST_P(SocketsTest, TheResolverAnswersOverTcpAndSurvivesNonsense) {
  const Words guest = WithSockets(R"(
query = b"\0\7\1\0\0\1\0\0\0\0\0\0\11localhost\0\0\1\0\1"
socket(AF_INET, SOCK_DGRAM).sendto(b"\xff" * 5, ("127.0.0.53", 53))
rude = create_connection(("127.0.0.53", 53))
rude.send(b"\xff\xff")
print(rude.recv(1))
client = create_connection(("127.0.0.53", 53))
for byte in struct.pack("!H", len(query)) + query: client.send(bytes([byte]))
print(inet_ntoa(client.recv(999)[-4:])))");
  EXPECT_THAT(Execute(bed().Sandboxed(guest)), Prints("b''\n127.0.0.1\n"));
}

}  // namespace
}  // namespace picket::test

// Unix sockets with names.

#include <sys/inotify.h>

#include "tests/probes/harness/identity.h"
#include "tests/probes/harness/sockets.h"
#include "tests/probes/harness/tasks.h"

namespace picket::probes {
namespace {

int Make(int type = SOCK_STREAM) { return MUST(socket(AF_UNIX, type, 0)); }

ucred PeerCredentials(int fd) {
  ucred peer{};
  socklen_t size = sizeof peer;
  MUST(getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size));
  return peer;
}

// Natively it shares the host's names, so it is this process's own.
std::string AbstractName(const std::string& suffix) {
  const std::string unique = std::to_string(1'000'000'000 + getpid());
  Mask(unique, "PID");
  return std::string(1, '\0') + "picket-probe-" + unique + suffix;
}

PROBE(socket_unix_paths) {
  const int server = Server(SOCK_STREAM, Unix("seed/dir/ipc"));
  SHOW(Describe("seed/dir/ipc"));
  SHOW(NameOf(server).Text());
  SHOW(Bind(Make(), Unix("seed/dir/ipc")));
  SHOW(Bind(Make(), Unix("seed/file")));
  SHOW(Bind(Make(), Unix("missing/ipc")));
  SHOW(Bind(server, Unix("second")));
  SHOW(Describe("second"));
  SHOW(Bind(Make(), Ip("127.0.0.1")));
  SHOW(Connect(Make(), Unix("seed/file")));
  SHOW(Connect(Make(), Unix("missing")));
  SHOW(Connect(Make(SOCK_SEQPACKET), Unix("seed/dir/ipc")));
  SHOW(listen(Make(), 1));
  SHOW(listen(MUST(inotify_init()), 1));

  MUST(rename("seed/dir/ipc", "moved"));
  MUST(chmod("moved", 0700));
  MUST(link("moved", "hard"));
  MUST(symlink("moved", "soft"));
  for (const char* path : {"moved", "hard", "soft"}) {
    const int client = Make();
    SHOW(Bind(client, Unix(std::string(path) + ".client")));
    SHOW(Connect(client, Unix(path)));
    SHOW(Connect(client, Unix(path)));
    const int accepted = MUST(accept(server, nullptr, nullptr));
    SHOW(Join({PeerOf(client), NameOf(accepted).Text(), PeerOf(accepted)}));
    SHOW(Put(client, "up") + Put(accepted, "down"));
    SHOW(Join({ReceiveFrom(accepted), ReceiveFrom(client)}));
  }
  close(server);
  SHOW(Connect(Make(), Unix("moved")));
  SHOW(Bind(Make(), Unix("moved")));
  MUST(unlink("moved"));
  SHOW(Bind(Make(), Unix("moved")));
  SHOW(Connect(Make(), Unix("moved")));
  SHOW(NameOf(Server(SOCK_STREAM, Unix(std::string(107, 'n')))).size);
}

PROBE(socket_unix_abstract_names) {
  const Address name = Unix(AbstractName(std::string("\0tail", 5)));
  const int server = Server(SOCK_SEQPACKET, name);
  SHOW(NameOf(server).Text());
  SHOW(Bind(Make(SOCK_SEQPACKET), name));
  SHOW(Bind(Make(SOCK_DGRAM), name));
  SHOW(Connect(Make(SOCK_SEQPACKET), Unix(AbstractName(""))));
  const int client = Client(server);
  SHOW(Join({NameOf(client).Text(), PeerOf(client)}));
  SHOW(Put(client, "one") + Put(client, "two"));
  close(client);
  const int accepted = MUST(accept(server, nullptr, nullptr));
  SHOW(PeerOf(accepted));
  SHOW(ReceiveFrom(accepted));
  close(server);
  SHOW(Connect(Make(SOCK_SEQPACKET), name));
  SHOW(Bind(Make(SOCK_SEQPACKET), name));

  const int automatic = Server(SOCK_STREAM, Unix(""));
  SHOW(NameOf(automatic).size);
  SHOW(Opened(Client(automatic)));
}

PROBE(socket_unix_backlog) {
  const int server = Server(SOCK_STREAM, Unix("ipc"));
  MUST(listen(server, 1));
  for (int round = 0; round < 3; ++round)
    SHOW(Connect(Make(SOCK_STREAM | SOCK_NONBLOCK), Unix("ipc")));
  const int hasty = Make();
  const timeval limit{0, 30'000};
  MUST(setsockopt(hasty, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit));
  SHOW(Connect(hasty, Unix("ipc")));
  const Event connected;
  const pid_t patient = Fork([&] {
    Client(server);
    connected.Post();
  });
  SHOW(connected.PostedSoon());
  SHOW(Opened(accept(server, nullptr, nullptr)));
  SHOW(Wait(patient));
}

PROBE(socket_unix_listener_shut_down) {
  const int server = Server(SOCK_STREAM, Unix("ipc"));
  SHOW(Put(Client(server), "queued"));
  SHOW(shutdown(server, SHUT_RD));
  SHOW(Connect(Make(), Unix("ipc")));
  SHOW(Get(MUST(accept(server, nullptr, nullptr))));
  SHOW(accept(server, nullptr, nullptr));
}

PROBE(socket_unix_datagrams) {
  const int server = Server(SOCK_DGRAM, Unix("log"));
  const int named = Server(SOCK_DGRAM, Unix("named"));
  SHOW(SendTo(Make(SOCK_DGRAM), "nameless", Unix("log")));
  SHOW(SendTo(named, "named", Unix("log")));
  SHOW(Put(Client(server), "connected"));
  SHOW(SendTo(named, "x", Unix("missing")));
  close(named);
  // Enough sockets come and go for the sandbox to sweep its tables.
  for (int round = 0; round < 300; ++round) close(MUST(socket(AF_INET, SOCK_STREAM, 0)));
  for (int round = 0; round < 3; ++round) SHOW(ReceiveFrom(server));
  SHOW(SendTo(server, "x", Unix("named")));

  Address to = Unix("log");
  char byte = 'f';
  iovec data{&byte, 1};
  struct {
    size_t length;
    int level;
    int type;
    int fd;
  } control = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS, MUST(open("seed/file", O_RDONLY))};
  msghdr message{to.get(), to.size, &data, 1, &control, sizeof control};
  SHOW(sendmsg(Make(SOCK_DGRAM), &message, 0));
  close(control.fd);
  SHOW(recvmsg(server, &message, 0));
  SHOW(Rest(control.fd));
  SHOW(message.msg_namelen);
}

PROBE(socket_unix_peer_credentials) {
  const int server = Server(SOCK_STREAM, Unix("ipc"));
  const pid_t parent = getpid();
  const pid_t child =
      Fork([&] { InThread([&] { SHOW(PeerCredentials(Client(server)).pid == parent); }); });
  SHOW(Wait(child));
  const ucred peer = PeerCredentials(MUST(accept(server, nullptr, nullptr)));
  SHOW(peer.pid == child);
  SHOW(peer.uid == geteuid() && peer.gid == getegid());
  SHOW(PeerCredentials(Make()).pid);
}

PROBE(root_socket_unix_users) {
  MakeDirectory("run", 0755);
  MUST(chdir("run"));
  const int server = Server(SOCK_STREAM, Unix("ipc"));
  const auto visit = [] {
    Become(kAlice, kStaff);
    SHOW(Connect(Make(), Unix("ipc")));
    SHOW(Bind(Make(), Unix("mine")));
  };
  InChild(visit);
  MUST(chmod("ipc", 0777));
  InChild(visit);
  const ucred peer = PeerCredentials(MUST(accept(server, nullptr, nullptr)));
  SHOW(Join({Outcome(peer.uid), Outcome(peer.gid)}));
}

}  // namespace
}  // namespace picket::probes

// The guest of strict_test.cc. `python3 calls.py TOPIC` prints what becomes of that topic's calls.
#pragma once

namespace picket::test {

inline constexpr const char* kStrictCalls = R"py(
import array, ctypes, errno, fcntl, os, select, signal, socket, struct, sys, threading, time

libc = ctypes.CDLL(None, use_errno=True)
SPLICE, TEE, VMSPLICE, FUTEX, PIDFD_GETFD = 275, 276, 278, 202, 438
TIMER_CREATE, CLOCK_NANOSLEEP, EPOLL_CTL, SENDMSG, SENDMMSG, RECVMMSG = 222, 230, 233, 46, 307, 299


def call(*words):
    if libc.syscall(*(ctypes.c_long(w) if isinstance(w, int) else w for w in words)) < 0:
        raise OSError(ctypes.get_errno(), "")


def outcome(action, *arguments):
    try:
        action(*arguments)
        return "ok"
    except OSError as error:
        return errno.errorcode[error.errno].replace("ENOTSUP", "EOPNOTSUPP")


def show(name, action, *arguments):
    print(f"{name}: {outcome(action, *arguments)}")


def memory(layout, *values):
    return ctypes.create_string_buffer(struct.pack(layout, *values))


class Message:
    """An mmsghdr, which starts with a msghdr, of one byte and perhaps a descriptor."""

    def __init__(self, fd=None):
        self.byte = memory("c", b"x")
        self.piece = memory("PN", ctypes.addressof(self.byte), 1)
        self.control = memory("Niiii", 20, socket.SOL_SOCKET, socket.SCM_RIGHTS, fd or 0, 0)
        self.header = memory("PIPNPNi12x", 0, 0, ctypes.addressof(self.piece), 1,
                             ctypes.addressof(self.control), 0 if fd is None else 24, 0)


def rights(*fds):
    return [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", fds))]


def tcp_pair():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return socket.create_connection(server.getsockname()), server.accept()[0]


def in_background(action):
    threading.Thread(target=action, daemon=True).start()


def passing():
    pipe, unix, epoll, (near, far) = os.pipe(), socket.socket(socket.AF_UNIX), select.epoll(), tcp_pair()
    one, other = socket.socketpair()
    show("pipe", one.sendmsg, [b"x"], rights(pipe[1]))
    os.write(socket.recv_fds(other, 1, 1)[1][0], b"piped")
    show("TCP socket", one.sendmsg, [b"x"], rights(near.fileno()))
    os.write(socket.recv_fds(other, 1, 1)[1][0], b"wired")
    print(os.read(pipe[0], 5), far.recv(5))
    show("Unix socket", one.sendmsg, [b"x"], rights(unix.fileno()))
    show("end of a pair", one.sendmsg, [b"x"], rights(other.fileno()))
    show("second in a list", one.sendmsg, [b"x"], rights(pipe[0]) + rights(pipe[0], unix.fileno()))
    show("epoll", one.sendmsg, [b"x"], rights(epoll.fileno()))
    for name, fd in ("pipe", pipe[0]), ("Unix socket", unix.fileno()):
        message = Message(fd)
        show(f"{name} in a batch", call, SENDMMSG, one.fileno(), message.header, 1, 0)
    one, other = socket.socketpair(type=socket.SOCK_DGRAM)
    show("pipe in a datagram", one.sendmsg, [b"x"], rights(pipe[0]))
    show("TCP socket in a datagram", one.sendmsg, [b"x"], rights(near.fileno()))
    show("pidfd_getfd", call, PIDFD_GETFD, os.pidfd_open(os.getpid()), unix.fileno(), 0)


def sending():
    pieces, pipe = [os.urandom(size) for size in (300_000, 0, 1, 700_000)], os.pipe()
    for (one, other), control in (tcp_pair(), []), (socket.socketpair(), rights(pipe[0])):
        for given in pieces, [b"".join(pieces)]:
            sent = []
            sender = threading.Thread(target=lambda: sent.append(one.sendmsg(given, control)))
            sender.start()
            data, fds = b"", []
            while len(data) < 1_000_001:
                more, more_fds, _, _ = socket.recv_fds(other, 1 << 20, 9)
                data, fds = data + more, fds + more_fds
            sender.join()
            print(sent, data == b"".join(pieces), len(fds))
    one.setblocking(False)
    while (full := outcome(one.sendmsg, pieces)) == "ok":
        pass
    print("full:", full)
    other.close()
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
    for flags in socket.MSG_NOSIGNAL, 0:
        print(outcome(one.sendmsg, pieces, [], flags), signal.SIGPIPE in signal.sigpending())
    one, other = socket.socketpair(type=socket.SOCK_SEQPACKET)
    other.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
    one.sendmsg([b"who"])
    print("credentials:", struct.unpack("3i", other.recvmsg(9, 99)[1][0][2])[0] == os.getpid())


def urgent():
    for name, flags in ("plain", 0), ("urgent", socket.MSG_OOB):
        (one, other), message = tcp_pair(), Message()
        address = one.getpeername()
        for send, receive in (
                (lambda: one.send(b"x", flags), lambda: other.recv(1, flags)),
                (lambda: one.sendto(b"x", flags, address), lambda: other.recvfrom(1, flags)),
                (lambda: one.sendmsg([b"x"], [], flags), lambda: other.recvmsg(1, 0, flags)),
                (lambda: call(SENDMMSG, one.fileno(), message.header, 1, flags),
                 lambda: call(RECVMMSG, other.fileno(), message.header, 1, flags, 0))):
            print(f"{name}:", outcome(send), outcome(receive))


def epoll():
    for name in "alone", "with a thread":
        outer, inner, pipe = select.epoll(), select.epoll(), os.pipe()
        copies = [libc.dup(pipe[1]), os.dup2(pipe[1], 50), os.dup2(pipe[1], 51, inheritable=False),
                  fcntl.fcntl(pipe[1], fcntl.F_DUPFD, 60), os.dup(pipe[1])]
        for fd in copies:
            outer.register(fd, select.EPOLLIN)
            outer.modify(fd, select.EPOLLOUT)
        outer.unregister(copies.pop())
        print(f"{name}:", sorted(fd for fd, _ in outer.poll(0)) == sorted(copies),
              *(outcome(outer.register, fd) for fd in (inner, outer, 99)))
        in_background(threading.Event().wait)


def futex():
    word = memory("i", 0)
    for name, operation in dict(WAKE=1, LOCK_PI=6, UNLOCK_PI=7, TRYLOCK_PI=8).items():
        show(name, call, FUTEX, word, operation | 128, 0, 0, 0, 0)
    show("LOCK_PI2", call, FUTEX, memory("i", 0), 13, 0, 0, 0, 0)


def timers():
    never_signals, long_ago = memory("Pii48x", 0, 0, 1), memory("qq", 0, 1)
    clocks = {"monotonic": 1, "process": 2, "process by pid": ~os.getpid() << 3 | 2,
              "process, with high bits": 1 << 32 | 2}
    for name, clock in clocks.items():
        print(f"{name}:", outcome(call, TIMER_CREATE, clock, never_signals, memory("i", 0)),
              outcome(call, CLOCK_NANOSLEEP, clock, 1, long_ago, 0))
    for clock in 3, ~threading.get_native_id() << 3 | 6:
        show("thread", call, TIMER_CREATE, clock, never_signals, memory("i", 0))
    for name in "REAL", "VIRTUAL", "PROF":
        show(name, signal.setitimer, getattr(signal, "ITIMER_" + name), 1000)
    show("reading the clock", time.clock_gettime, time.CLOCK_PROCESS_CPUTIME_ID)


def splicing():
    first, second, message = os.pipe(), os.pipe(), Message()
    show("write", os.write, first[1], b"x")
    show("vmsplice", call, VMSPLICE, first[1], message.piece, 1, 0)
    show("tee", call, TEE, first[0], second[1], 1, 0)
    show("splice", call, SPLICE, first[0], 0, second[1], 0, 1, 0)
    show("sendfile", os.sendfile, second[1], os.open(sys.executable, os.O_RDONLY), 0, 1)


def race(flip, attempt):
    """Makes attempts while another thread flips, until one wins or both sides have come up often."""
    def keep_flipping():
        while True:
            flip()
    in_background(keep_flipping)
    seen = {"ok": 0, "EPERM": 0}
    while min(seen.values()) < 100:
        result, won = attempt()
        if won:
            return print("got through")
        seen[result] += 1
    print("held")


def epoll_race():
    quiet, inner = os.pipe(), select.epoll()
    inner.register(quiet[1], select.EPOLLOUT)  # So that it is always ready.
    number = os.dup(quiet[0])

    def attempt():
        with select.epoll() as outer:
            return outcome(outer.register, number, select.EPOLLIN), outer.poll(0)
    race(lambda: [os.dup2(fd, number) for fd in (inner.fileno(), quiet[0])], attempt)


def race_to_send(flip, message):
    one, other = socket.socketpair()

    def attempt():
        result = outcome(call, SENDMSG, one.fileno(), message.header, 0)
        fds = socket.recv_fds(other, 1, 1)[1] if result == "ok" else []
        won = any(os.readlink(f"/proc/self/fd/{fd}").startswith("socket:") for fd in fds)
        for fd in fds:
            os.close(fd)
        return result, won
    race(flip, attempt)


def descriptor_race():
    pipe, unix = os.pipe(), socket.socket(socket.AF_UNIX)
    number = os.dup(pipe[0])
    race_to_send(lambda: [os.dup2(fd, number) for fd in (unix.fileno(), pipe[0])], Message(number))


def memory_race():
    unix = socket.socket(socket.AF_UNIX)
    message = Message(unix.fileno())
    control_size = ctypes.byref(message.header, 40)
    race_to_send(lambda: [libc.memset(control_size, size, 1) for size in (0, 24)], message)


globals()[sys.argv[1]]()
sys.stdout.flush()
os._exit(0)
)py";

}  // namespace picket::test

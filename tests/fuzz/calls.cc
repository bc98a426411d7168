// System calls with any arguments, through the table's own handlers and the trace.
//
// No thread really makes them, so nothing continues in the kernel, waits or is steered.

#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/openat2.h>
#include <linux/rtnetlink.h>
#include <mqueue.h>
#include <netinet/in.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/sem.h>
#include <sys/syscall.h>

#include <algorithm>

#include "base/strings.h"
#include "fs/host_tree.h"
#include "netstack/stack.h"
#include "sentry/evidence.h"
#include "sentry/kernel.h"
#include "sentry/proc/procfs.h"
#include "sentry/table/table.h"
#include "tests/fuzz/canary.h"
#include "tests/fuzz/idle_guest.h"
#include "tests/fuzz/layer_view.h"
#include "tests/fuzz/target.h"
#include "tests/support/must.h"
#include "wire/control.pb.h"

namespace picket::fuzz {
namespace {

using test::Must;

constexpr int kMostCalls = 32;
// They need a tracer, or would change the idle guest for good.
constexpr std::array kCallsLeftOut = {
    SYS_ptrace,         SYS_prlimit64,          SYS_setpriority,  SYS_sched_setaffinity,
    SYS_sched_setparam, SYS_sched_setscheduler, SYS_sched_setattr};

// How an input gives an argument. What it points to goes in the page of the same index.
enum class Form : uint8_t { kSmall, kWord, kPointer, kPointerAtEnd };

platform::Call TakeCall(Input& input) {
  platform::Call call{input.Take<uint16_t>()};
  const sentry::SyscallRow* row = sentry::FindRow(call.number);
  const std::string_view signature = row != nullptr ? row->handler.signature : "";
  for (size_t i = 0; i < call.args.size(); ++i) {
    const auto form = static_cast<Form>(input.Take<uint8_t>() % 4);
    uint64_t& argument = call.args[i];
    if (form == Form::kSmall) {
      argument = int64_t{input.Take<int8_t>()};
    } else if (form == Form::kWord) {
      argument = input.Take<uint64_t>();
    } else {
      argument = IdleGuest::Store(i, input.TakePiece(), form == Form::kPointerAtEnd);
    }
    if (i < signature.size() && signature[i] == 'f')
      argument = int64_t{static_cast<int8_t>(argument)};
  }
  return call;
}

// A sentry whose root is a layer, with /proc and a host folder that may be written at /rw.
class BareSentry {
 public:
  BareSentry(IdleGuest& guest, uid_t user) : guest_(guest) {
    lower_.Write("d/f", "text");
    lower_.Write("script", "#!/d/f argument\n", 0755);
    lower_.Symlink("l", "d/f");
    lower_.Symlink("out", "../canary");
    fs::View& view = shown_.view();
    const fs::HostFilePtr folder = Must(fs::HostFile::Adopt(view.host(), OpenScratch(writable_)));
    mounts_ = {sentry::MakeProcfs(kernel_, proc_), fs::WritableHostTree(view.host(), folder)};
    view.Attach(view.root(), "proc", mounts_[0], {"proc"});
    view.Attach(view.root(), "rw", mounts_[1], {"hostfs"});
    const sentry::Kernel::Lock lock(kernel_);
    kernel_.AddTask(guest.tid(), {user, user, {}}, {view.root()});
  }

  ~BareSentry() {
    guest_.CloseAll();
    kernel_.OnExit(guest_.tid(), 0);
    // A mount and its parent hold each other.
    const auto nowhere = std::make_shared<fs::SyntheticDirectory>(proc_);
    for (const fs::NodePtr& mount : mounts_) shown_.view().Moved(*mount, nowhere, mount->name());
    RequireNoSetId(writable_);
  }

  void Make(const platform::Call& call) {
    const platform::Outcome outcome = kernel_.OnCall(guest_.tid(), call);
    if (const auto* gift = std::get_if<platform::GiveFd>(&outcome)) {
      RequireNameless(gift->fd.get());
      guest_.Give(gift->fd.get());
    }
    const auto* done = std::get_if<platform::Return>(&outcome);
    kernel_.OnResult(guest_.tid(), done != nullptr ? done->value : 0);
    const sentry::Kernel::Lock lock(kernel_);
    network_->poller().Service();
    shown_.view().watches().Flush();
  }

 private:
  // The guest holds descriptors, never names.
  void RequireNameless(int fd) const {
    int family = AF_UNIX;
    socklen_t size = sizeof family;
    getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &size);
    Require(family == AF_UNIX, "the guest gets only Unix sockets");
    const std::string path = Must(ReadLinkAt(AT_FDCWD, fs::Host::PathOf(fd)));
    Require(!S_ISDIR(Must(fs::StatAt(fd)).stx_mode) || path.starts_with(stand_ins_.path() + "/"),
            "the guest gets no directory but a stand-in");
    Require(!path.starts_with(lower_.path()) || (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY,
            "the guest cannot write what lies under a layer");
  }

  IdleGuest& guest_;
  const test::Scratch lower_;
  const test::Scratch layer_;
  const test::Scratch writable_;
  const test::Scratch stand_ins_;
  LayerView shown_{lower_, layer_};
  const fs::SyntheticFs proc_{shown_.view().host(), 1};
  std::vector<fs::NodePtr> mounts_;
  const std::unique_ptr<EventLoop> loop_ = Must(EventLoop::Create());
  platform::Platform platform_{*loop_, {}};
  const std::unique_ptr<netstack::Stack> network_ =
      Must(netstack::Stack::Create({.max_channels = 8}));
  sentry::Evidence evidence_{{true, [](const std::string&) {}, [] {}}};
  sentry::Kernel kernel_{{.facts = sentry::HostFacts::Gather({}),
                          .guest_proc = Must(OpenAt(AT_FDCWD, ".", O_PATH)),
                          .stand_ins = OpenScratch(stand_ins_),
                          .observer = {Must(OpenAt(AT_FDCWD, "/dev/null", O_WRONLY)), true},
                          .network = *network_,
                          .evidence = evidence_},
                         shown_.view(),
                         platform_};
};

void MakeCalls(std::string_view bytes) {
  static IdleGuest guest;
  const Canary canary;
  Input input(bytes);
  BareSentry sentry(guest, input.Take<uint8_t>() % 2 * 1000);
  for (int i = 0; i < kMostCalls && !input.empty(); ++i) {
    const platform::Call call = TakeCall(input);
    if (std::ranges::count(kCallsLeftOut, call.number) == 0) sentry.Make(call);
  }
}

// An argument, as an input gives it.
struct Given {
  Given(int64_t value)
      : bytes(value == static_cast<int8_t>(value) ? Byte(0) + Byte(value)
                                                  : Byte(1) + Encode(value)) {}
  Given(const std::string& pointee) : bytes(Byte(2) + Piece(pointee)) {}
  template <size_t kSize>
  Given(const char (&text)[kSize]) : Given(std::string(text)) {}

  std::string bytes;
};

std::string CallOf(uint16_t number, std::vector<Given> arguments) {
  arguments.resize(IdleGuest::kPages, 0);
  std::string bytes = Encode(number);
  for (const Given& argument : arguments) bytes += argument.bytes;
  return bytes;
}

// Each handler once, with a plausible argument of each type, and with a file and a socket open.
Seeds SampleOfEachCall() {
  const std::string start =
      Byte(0) + CallOf(SYS_open, {"d/f", O_RDWR}) + CallOf(SYS_socket, {AF_INET, SOCK_DGRAM});
  Seeds seeds;
  for (const sentry::SyscallRow& row : sentry::SyscallTable()) {
    if (row.handler.invoke == nullptr) continue;
    std::vector<Given> arguments;
    for (const char type : row.handler.signature) {
      const bool points = std::string_view("spvb").find(type) != std::string_view::npos;
      arguments.push_back(points ? Given(std::string(type == 's' ? "/l" : "")) : Given(0));
    }
    seeds.push_back(start + CallOf(row.number, arguments));
  }
  return seeds;
}

Seeds SampleSocketCalls() {
  const auto page = [](size_t index) {
    return reinterpret_cast<char*>(IdleGuest::AddressOfPage(index));
  };
  // For sendmsg and recvmsg: the arguments that they lack fill the pages that this points into.
  const msghdr header{page(3), sizeof(sockaddr_in), reinterpret_cast<iovec*>(page(4)), 1, page(5),
                      32};
  const std::string piece = Encode(iovec{page(3), 8});
  const std::string control = Encode(cmsghdr{CMSG_LEN(sizeof(in_pktinfo)), SOL_IP, IP_PKTINFO});
  const std::string v4 = Encode(sockaddr_in{AF_INET, htons(5000), {htonl(INADDR_LOOPBACK)}});
  const std::string v6 = Encode(sockaddr_in6{AF_INET6, htons(5000), 0, in6addr_loopback});
  const std::string named = Encode(sa_family_t{AF_UNIX}) + "socket";
  Seeds seeds;
  for (const std::string& address : {v4, v6, named}) {
    for (const int type : {SOCK_STREAM, SOCK_DGRAM}) {
      const std::string make = CallOf(SYS_socket, {Decode<sa_family_t>(address), type});
      seeds.push_back(
          make + make + CallOf(SYS_setsockopt, {0, SOL_SOCKET, SO_REUSEADDR, Encode(1), 4}) +
          CallOf(SYS_bind, {0, address, std::ssize(address)}) + CallOf(SYS_listen, {0, 1}) +
          CallOf(SYS_connect, {1, address, std::ssize(address)}) +
          CallOf(SYS_accept4, {0, "", Encode(64)}) +
          CallOf(SYS_sendmsg, {1, Encode(header), 0, address, piece, control}) +
          CallOf(SYS_recvmsg, {0, Encode(header), 0, "", piece}) +
          CallOf(SYS_getsockopt, {1, SOL_SOCKET, SO_ERROR, "", Encode(4)}) +
          CallOf(SYS_open, {"/proc/net/tcp"}) + CallOf(SYS_shutdown, {1, SHUT_RDWR}));
    }
  }
  const std::string dump = Encode(nlmsghdr{32, RTM_GETLINK, NLM_F_REQUEST | NLM_F_DUMP});
  seeds.push_back(CallOf(SYS_socket, {AF_NETLINK, SOCK_RAW}) +
                  CallOf(SYS_sendto, {0, dump, 32, 0, Encode(sockaddr_nl{AF_NETLINK}), 12}) +
                  CallOf(SYS_recvfrom, {0, "", 100, 0, "", Encode(12)}) +
                  CallOf(SYS_ioctl, {0, SIOCGIFADDR, "lo"}));
  return seeds;
}

Seeds SampleCalls() {
  Seeds series = SampleSocketCalls();
  for (const char* folder : {"/d", "/rw"}) {
    series.push_back(
        CallOf(SYS_chdir, {std::string(folder)}) + CallOf(SYS_open, {".", O_DIRECTORY}) +
        CallOf(SYS_inotify_init, {}) + CallOf(SYS_inotify_add_watch, {1, ".", IN_ALL_EVENTS}) +
        CallOf(SYS_openat2, {0, "f", Encode(open_how{O_CREAT | O_RDWR, 04755}), 24}) +
        CallOf(SYS_setxattr, {"f", "user.a", "b", 1}) + CallOf(SYS_mkdir, {"e", 0755}) +
        CallOf(SYS_link, {"f", "e/g"}) + CallOf(SYS_renameat2, {0, "e", 0, "f", RENAME_EXCHANGE}) +
        CallOf(SYS_getdents64, {0, "", 100}) + CallOf(SYS_fcntl, {2, F_OFD_SETLK, ""}));
  }
  for (const char* name :
       {"self/status", "self/stat", "self/maps", "self/fd/0", "self/mountinfo", "meminfo"}) {
    series.push_back(CallOf(SYS_open, {"/l"}) + CallOf(SYS_open, {Cat("/proc/", name)}));
  }
  series.push_back(CallOf(SYS_execve, {"/script", ""}));
  series.push_back(
      CallOf(SYS_semget, {0, 2, 0600}) + CallOf(SYS_semctl, {0, 1, SETVAL, 5}) +
      CallOf(SYS_semtimedop, {0, Encode(sembuf{1, -1, SEM_UNDO}), 1, Encode(timespec{1})}));
  series.push_back(CallOf(SYS_msgget, {0, 0600}) + CallOf(SYS_msgsnd, {0, Encode(1L), 4}) +
                   CallOf(SYS_msgrcv, {0, "", 8, -2}) + CallOf(SYS_msgctl, {0, IPC_STAT, ""}));
  series.push_back(CallOf(SYS_mq_open, {"q", O_CREAT | O_RDWR, 0600, Encode(mq_attr{0, 2, 8})}) +
                   CallOf(SYS_mq_timedsend, {0, "a", 1}) + CallOf(SYS_mq_timedreceive, {0, "", 8}));
  Seeds seeds = SampleOfEachCall();
  for (const std::string& calls : series) seeds.push_back(Byte(0) + calls);
  return seeds;
}

const Target kCalls("calls", {{MakeCalls, SampleCalls}}, 500);

}  // namespace
}  // namespace picket::fuzz

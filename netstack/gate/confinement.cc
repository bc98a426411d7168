#include "netstack/gate/confinement.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/securebits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "base/status.h"
#include "netstack/gate/sockets.h"
#include "platform/confinement.h"
#include "platform/landlock.h"

namespace picket::gate {
namespace {

using platform::FilterAction;
using platform::IntIs;

// TCP and UDP only. A Unix socket made here would reach the host's abstract names.
void AllowSockets(platform::AllowList& allow) {
  constexpr uint64_t kTypeBits = 0xf;
  for (const uint64_t family : {AF_INET, AF_INET6}) {
    for (const uint64_t type : {SOCK_STREAM, SOCK_DGRAM}) {
      allow.filter.rules.push_back({SYS_socket,
                                    FilterAction::kAllow,
                                    {IntIs(0, family), {1, kTypeBits, type}, IntIs(2, 0)}});
    }
  }
  const auto allow_option = [&allow](uint64_t level, uint64_t option) {
    allow.filter.rules.push_back(
        {SYS_setsockopt, FilterAction::kAllow, {IntIs(1, level), IntIs(2, option)}});
  };
  allow_option(SOL_SOCKET, SO_LINGER);
  allow_option(SOL_SOCKET, SO_SNDBUF);
  allow_option(SOL_SOCKET, SO_KEEPALIVE);
  allow_option(IPPROTO_TCP, TCP_KEEPIDLE);
  allow_option(IPPROTO_TCP, TCP_NODELAY);
  allow.Any({SYS_connect, SYS_accept4, SYS_getpeername, SYS_getsockname, SYS_shutdown, SYS_sendto,
             SYS_recvfrom, SYS_sendmsg, SYS_recvmsg});
  allow.If(SYS_getsockopt, IntIs(1, SOL_SOCKET));
  allow.OneOf(SYS_ioctl, 1, {FIONREAD});
}

// ports.cc and datagram_port.cc.
void AllowPorts(platform::AllowList& allow) {
  allow.Any({SYS_bind, SYS_listen});
  // SendMessage asks this when it may not pass a socket. The gate's limit is at its most already.
  allow.filter.rules.push_back({SYS_prlimit64, FilterAction::kFail, {}, EPERM});
  for (const auto& [level, option] :
       std::initializer_list<std::pair<uint64_t, uint64_t>>{{SOL_SOCKET, SO_REUSEADDR},
                                                            {SOL_SOCKET, SO_REUSEPORT},
                                                            {SOL_IP, IP_FREEBIND},
                                                            {SOL_IP, IP_PKTINFO},
                                                            {SOL_IP, IP_RECVERR},
                                                            {SOL_IP, IP_RECVTTL},
                                                            {SOL_IPV6, IPV6_RECVHOPLIMIT},
                                                            {SOL_IPV6, IPV6_V6ONLY},
                                                            {SOL_IPV6, IPV6_RECVPKTINFO},
                                                            {SOL_IPV6, IPV6_RECVERR}}) {
    allow.filter.rules.push_back(
        {SYS_setsockopt, FilterAction::kAllow, {IntIs(1, level), IntIs(2, option)}});
  }
}

// For `ping`. These can send nothing but echo requests.
void AllowEchoes(platform::AllowList& allow) {
  for (const int family : {AF_INET, AF_INET6}) {
    allow.filter.rules.push_back(
        {SYS_socket,
         FilterAction::kAllow,
         {IntIs(0, family), IntIs(1, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC),
          IntIs(2, EchoProtocol(family))}});
  }
}

Result<> LeaveFiles(const wire::GateSpec& spec) {
  // The monitor opened these through the host's own mount.
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO}) TRY(Checked(dup2(STDERR_FILENO, fd)));
  if (spec.landlock()) {
    TRY(Succeeded(chdir("/")));
    return TRY(platform::Landlock::Create(platform::Landlock::Network::kHost)).Enter();
  }
  TRY(Succeeded(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr)));
  const OwnedFd root = TRY(platform::NewMount(
      "tmpfs", {{"mode", "0111"}}, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC));
  return platform::PivotInto(root.get());
}

Result<> LeavePowers(const wire::GateSpec& spec) {
  if (spec.uid() != 0) {
    TRY(Succeeded(setgroups(0, nullptr)));
    TRY(Succeeded(setresgid(spec.gid(), spec.gid(), spec.gid())));
    // Dropping the capabilities for good takes one of them, so they must outlast this.
    TRY(Succeeded(prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP)));
    TRY(Succeeded(setresuid(spec.uid(), spec.uid(), spec.uid())));
  }
  if (!spec.landlock()) TRY(platform::KeepOnlyCapabilities(0));
  // It holds secrets and the proxy's password: no core file, and no debugger of the same user.
  TRY(Succeeded(prctl(PR_SET_DUMPABLE, 0)));
  // A change of user clears this. A monitor that died meanwhile is noticed by its socket.
  return Succeeded(prctl(PR_SET_PDEATHSIG, SIGKILL));
}

}  // namespace

platform::Filter GateFilter(const wire::GateSpec& spec) {
  platform::AllowList allow;
  if (spec.container()) AllowPorts(allow);
  if (spec.open()) AllowEchoes(allow);
  // packet_socket.cc and packet_uplink.cc.
  if (spec.may_get_interface()) allow.Any({SYS_sendmmsg, SYS_recvmmsg, SYS_bind});
  platform::AllowRuntime(allow);
  AllowSockets(allow);
  allow.Any({SYS_epoll_ctl, SYS_epoll_wait, SYS_poll, SYS_close, SYS_write});
  // c-ares.
  allow.Any({SYS_writev});
  allow.OneOf(SYS_fcntl, 1, {F_GETFL, F_SETFL, F_SETFD});
  // OpenSSL: libc's qsort asks how much memory there is.
  allow.Any({SYS_sysinfo, SYS_time});
  // libc looks for a few optional files when it first needs them.
  allow.filter.rules.push_back({SYS_openat, FilterAction::kFail, {}, ENOENT});
  return allow.filter;
}

absl::Status ConfineGate(const wire::GateSpec& spec) {
  const platform::FilterProgram filter = TRY_STATUS(platform::CompileFilter(GateFilter(spec)));
  TRY_STATUS(Explain(LeaveFiles(spec), "the gate cannot leave the host's file system"));
  TRY_STATUS(Explain(LeavePowers(spec), "the gate cannot give up its powers"));
  return Explain(platform::InstallFilter(filter, false), "cannot install the gate's filter")
      .status();
}

}  // namespace picket::gate

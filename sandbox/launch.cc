#include "sandbox/launch.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>

#include "base/message.h"
#include "base/status.h"
#include "base/strings.h"
#include "sandbox/own_programs.h"
#include "sandbox/pipe.h"
#include "wire/containment.h"
#include "wire/gate_launch.h"
#include "wire/launch.h"

namespace picket::sandbox {
namespace {

constexpr const char* kSentryName = "picket-sentry";
constexpr const char* kGateName = "picket-gate";

struct Program {
  const std::string& path;
  const char* name;
  Child::Network network;
  bool landlock;  // It stays in our namespaces, and is told so by an argument.
};

// For each of the child's numbers, our descriptor that goes there, or -1.
using DescriptorTable = std::vector<int>;

// From here to Exec runs in the child, and may not allocate.

Result<> InstallDescriptors(DescriptorTable& table) {
  const int count = static_cast<int>(table.size());
  // Out of the way first: one of ours may have a number that another is to get.
  for (int& fd : table) {
    if (fd >= 0) fd = TRY(Checked(fcntl(fd, F_DUPFD_CLOEXEC, count)));
  }
  TRY(Succeeded(close_range(0, ~0U, CLOSE_RANGE_CLOEXEC)));
  for (int number = 0; number < count; ++number) {
    if (table[number] >= 0) TRY(Checked(dup2(table[number], number)));
  }
  return Ok{};
}

// exec resets handlers, but keeps the mask and what is ignored.
Result<> ResetSignals() {
  // libc will not touch the two signals that it reserves. All zero means SIG_DFL to the kernel.
  constexpr std::array<uint64_t, 4> kDefaultAction{};
  for (int number = 1; number < NSIG; ++number) {
    if (number == SIGKILL || number == SIGSTOP) continue;
    if (number == SIGHUP || number == SIGINT || number == SIGQUIT) continue;
    TRY(Succeeded(syscall(SYS_rt_sigaction, number, &kDefaultAction, nullptr, sizeof(uint64_t))));
  }
  sigset_t none;
  sigemptyset(&none);
  return Succeeded(sigprocmask(SIG_SETMASK, &none, nullptr));
}

// Returns only if it fails.
Result<> Exec(const Program& program, DescriptorTable& table) {
  TRY(Succeeded(setsid()));
  TRY(InstallDescriptors(table));
  TRY(ResetSignals());
  const std::array<char*, 3> arguments = {
      const_cast<char*>(program.name),
      program.landlock ? const_cast<char*>(wire::kLandlockArgument) : nullptr};
  const std::array<char*, 1> environment = {nullptr};
  return Succeeded(execve(program.path.c_str(), arguments.data(), environment.data()));
}

// Returns once the child has become `program`, or has said why it could not.
absl::StatusOr<Child> Start(const Program& program, const IdMaps& maps, DescriptorTable& table) {
  const std::string what = "cannot start " + program.path;
  Pipe failure = TRY_STATUS(Explain(MakePipe(), what));
  failure.writer =
      TRY_STATUS(Explain(Own(fcntl(failure.writer.get(), F_DUPFD_CLOEXEC, table.size())), what));
  const auto body = [&] {
    const auto error = static_cast<char>(Exec(program, table).error());
    WriteAll(failure.writer.get(), {&error, 1}).IgnoreError();
    return 1;
  };
  const auto start_beside = program.name == kSentryName ? Child::StartKeeper : Child::Start;
  Child child =
      TRY_STATUS(program.landlock ? start_beside(body)
                                  : Child::StartInNamespaces(maps, body, program.network));
  failure.writer = OwnedFd();
  const std::string error = TRY_STATUS(Explain(ReadAll(failure.reader.get(), 1), what));
  if (error.empty()) return child;
  return ErrnoStatus(Errno{static_cast<unsigned char>(error[0])}, what);
}

// Fills in the descriptors that the sentry and the gate have in common.
absl::StatusOr<Launched> StartWithSpec(const Program& program, const IdMaps& maps,
                                       const std::string& spec, DescriptorTable table) {
  static_assert(wire::kControlFd == wire::kGateControlFd && wire::kSpecFd == wire::kGateSpecFd);
  constexpr std::string_view kWhat = "cannot prepare the sandbox";
  const OwnedFd null = TRY_STATUS(Explain(OpenAt(AT_FDCWD, "/dev/null", O_RDWR), "/dev/null"));
  const OwnedFd spec_file = TRY_STATUS(Explain(MemoryFile(spec), kWhat));
  SocketPair control = TRY_STATUS(Explain(MakeMessagePair(), kWhat));
  table[STDIN_FILENO] = table[STDOUT_FILENO] = null.get();
  table[wire::kControlFd] = control.theirs.get();
  table[wire::kSpecFd] = spec_file.get();
  Child process = TRY_STATUS(Start(program, maps, table));
  return Launched{std::move(process), std::move(control.ours)};
}

}  // namespace

absl::StatusOr<std::string> FindSentry() { return FindBesideSelf(kSentryName); }

absl::StatusOr<std::string> FindGate() { return FindBesideSelf(kGateName); }

absl::StatusOr<Launched> Launch(const std::string& program, wire::Spec spec, SentryPipes pipes) {
  const bool landlock = wire::UnderLandlock(spec);
  const IdMaps maps =
      landlock ? IdMaps{} : TRY_STATUS(CurrentIdMaps(spec.host_identity().guest_uid()));
  wire::HostIdentity& identity = *spec.mutable_host_identity();
  identity.set_privileged(maps.privileged);
  identity.set_guest_uid(maps.guest.uid);
  identity.set_guest_gid(maps.guest.gid);

  DescriptorTable table(wire::kGateFd + 1, -1);
  table[STDERR_FILENO] = pipes.diagnostics.get();
  table[wire::kTraceFd] = pipes.trace.get();
  for (size_t i = 0; i < pipes.streams.size(); ++i) {
    table[wire::kFirstStreamFd + i] = pipes.streams[i].get();
  }
  table[wire::kGateFd] = pipes.gate.get();
  return StartWithSpec({program, kSentryName, Child::Network::kOwn, landlock}, maps,
                       spec.SerializeAsString(), std::move(table));
}

absl::StatusOr<Launched> LaunchGate(const std::string& program, wire::GateSpec spec,
                                    GatePipes pipes) {
  const IdMaps maps = spec.landlock() ? IdMaps{} : TRY_STATUS(CurrentIdMaps(spec.uid()));
  spec.set_uid(maps.guest.uid);
  spec.set_gid(maps.guest.gid);

  DescriptorTable table(wire::kGateFirstListenerFd, -1);
  table[STDERR_FILENO] = pipes.diagnostics.get();
  table[wire::kGateSentryFd] = pipes.sentry.get();
  for (const OwnedFd& listener : pipes.listeners) table.push_back(listener.get());
  return StartWithSpec({program, kGateName, Child::Network::kHost, spec.landlock()}, maps,
                       spec.SerializeAsString(), std::move(table));
}

}  // namespace picket::sandbox

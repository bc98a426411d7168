#include "sandbox/launch.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>

#include "base/message.h"
#include "base/status.h"
#include "base/strings.h"
#include "sandbox/paths.h"
#include "sandbox/pipe.h"
#include "wire/launch.h"

namespace picket::sandbox {
namespace {

constexpr const char* kSentryName = "picket-sentry";
constexpr int kDescriptorCount = wire::kFirstStreamFd + 3;

// For each of the sentry's numbers, our descriptor that goes there, or -1.
using DescriptorTable = std::array<int, kDescriptorCount>;

// From here to ExecSentry runs in the child, and may not allocate.

Result<> InstallDescriptors(DescriptorTable table) {
  // Out of the way first: one of ours may have a number that another is to get.
  for (int& fd : table) {
    if (fd >= 0) fd = TRY(Checked(fcntl(fd, F_DUPFD_CLOEXEC, kDescriptorCount)));
  }
  TRY(Succeeded(close_range(0, ~0U, CLOSE_RANGE_CLOEXEC)));
  for (int number = 0; number < kDescriptorCount; ++number) {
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
Result<> ExecSentry(const char* program, const DescriptorTable& table) {
  TRY(Succeeded(setsid()));
  TRY(InstallDescriptors(table));
  TRY(ResetSignals());
  const std::array<char*, 2> arguments = {const_cast<char*>(kSentryName), nullptr};
  const std::array<char*, 1> environment = {nullptr};
  return Succeeded(execve(program, arguments.data(), environment.data()));
}

// Returns once the child has become `program`, or has said why it could not.
absl::StatusOr<Child> Start(const std::string& program, const IdMaps& maps,
                            const DescriptorTable& table) {
  const std::string what = "cannot start " + program;
  Pipe failure = TRY_STATUS(Explain(MakePipe(), what));
  failure.writer = TRY_STATUS(
      Explain(Own(fcntl(failure.writer.get(), F_DUPFD_CLOEXEC, kDescriptorCount)), what));
  Child child = TRY_STATUS(Child::StartInNamespaces(maps, [&] {
    const auto error = static_cast<char>(ExecSentry(program.c_str(), table).error());
    WriteAll(failure.writer.get(), {&error, 1}).IgnoreError();
    return 1;
  }));
  failure.writer = OwnedFd();
  const std::string error = TRY_STATUS(Explain(ReadAll(failure.reader.get(), 1), what));
  if (error.empty()) return child;
  return ErrnoStatus(Errno{static_cast<unsigned char>(error[0])}, what);
}

}  // namespace

absl::StatusOr<std::string> FindSentry() {
  const std::string self = TRY_STATUS(Explain(ReadLinkAt(AT_FDCWD, "/proc/self/exe"),
                                              "Picket needs /proc mounted: /proc/self/exe"));
  std::string path = Join(Parent(self), kSentryName);
  TRY_STATUS(Explain(Succeeded(access(path.c_str(), X_OK)),
                     Cat(kSentryName, " must be installed beside ", self)));
  return path;
}

absl::StatusOr<Sentry> Launch(const std::string& program, wire::Spec spec, SentryPipes pipes) {
  const IdMaps maps = TRY_STATUS(CurrentIdMaps());
  wire::HostIdentity& identity = *spec.mutable_host_identity();
  identity.set_privileged(maps.privileged);
  identity.set_guest_uid(maps.guest.uid);
  identity.set_guest_gid(maps.guest.gid);

  constexpr std::string_view kWhat = "cannot prepare the sandbox";
  const OwnedFd null = TRY_STATUS(Explain(OpenAt(AT_FDCWD, "/dev/null", O_RDWR), "/dev/null"));
  const OwnedFd spec_file = TRY_STATUS(Explain(MemoryFile(spec.SerializeAsString()), kWhat));
  SocketPair control = TRY_STATUS(Explain(MakeMessagePair(), kWhat));

  DescriptorTable table = {null.get(), null.get(), pipes.diagnostics.get()};
  table[wire::kControlFd] = control.theirs.get();
  table[wire::kSpecFd] = spec_file.get();
  table[wire::kTraceFd] = pipes.trace.get();
  for (size_t i = 0; i < pipes.streams.size(); ++i) {
    table[wire::kFirstStreamFd + i] = pipes.streams[i].get();
  }
  Child process = TRY_STATUS(Start(program, maps, table));
  return Sentry{std::move(process), std::move(control.ours)};
}

}  // namespace picket::sandbox

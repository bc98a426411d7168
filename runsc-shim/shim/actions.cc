#include "runsc-shim/shim/actions.h"

#include <fcntl.h>
#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/time/clock.h"
#include "base/host_files.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "runsc-shim/shim/documents.h"
#include "runsc-shim/shim/host.h"
#include "runsc-shim/shim/rootfs.h"
#include "runsc-shim/shim/service.h"

namespace picket::shim {
namespace {

constexpr std::string_view kScheme = "unix://";
constexpr const char* kSocketFolder = "/run/containerd/s";  // Where containerd's own shims listen.
constexpr const char* kAddressFile = "/address";            // containerd reads it after a restart.
constexpr absl::Duration kPatienceForLastEvents = absl::Seconds(30);

std::string SocketPrefix() { return Cat(kSocketFolder, "/picket-"); }

// Empty unless the bundle's container was given to a shim of ours.
std::string SocketOf(const std::string& bundle) {
  const Result<std::string> address = ReadFile(bundle + kAddressFile);
  if (!address.ok() || !address->starts_with(Cat(kScheme, SocketPrefix()))) return "";
  return address->substr(kScheme.size());
}

// A shim that is dying still takes connections for a moment, so this waits for its answer or its
// end.
bool IsListening(const std::string& socket) {
  constexpr absl::Duration kPatience = absl::Seconds(2);
  if (const Result<OwnedFd> peer = Dial(socket, kPatience); peer.ok()) {
    CallPeer(peer->get(), 1, {"containerd.task.v2.Task", "Connect"}).IgnoreError();
  }
  const Result<OwnedFd> again = Dial(socket, kPatience);
  return !again.Is(ECONNREFUSED) && !again.Is(ENOENT);
}

// Empty unless the container belongs to a pod whose shim is running. Bundles lie side by side.
std::string SocketOfPod(const std::string& bundle, const std::string& sandbox_id) {
  if (sandbox_id.empty() || sandbox_id.find('/') != std::string::npos) return "";
  const std::string path = SocketOf(Cat(bundle, "/../", sandbox_id));
  return IsListening(path) ? path : "";
}

absl::StatusOr<std::string> NewSocketPath() {
  TRY_STATUS(Explain(MakeDirectories(kSocketFolder, 0711), Cat("cannot make ", kSocketFolder)));
  std::array<char, 16> noise{};
  TRY_STATUS(Explain(Checked(getrandom(noise.data(), noise.size(), 0)), "cannot name a socket"));
  return SocketPrefix() + absl::BytesToHexString({noise.data(), noise.size()});
}

absl::StatusOr<std::string> RecordAddress(const std::string& bundle, const std::string& socket) {
  std::string address = Cat(kScheme, socket);
  TRY_STATUS(
      Explain(WriteFile(bundle + kAddressFile, address), "cannot record the shim's address"));
  return address;
}

// When memory runs out, the kernel should take a shim before containerd.
void RaiseOomScore() {
  constexpr const char* kPath = "/proc/self/oom_score_adj";
  const Result<std::string> text = ReadFile(kPath);
  int score = 0;
  if (!text.ok() || !absl::SimpleAtoi(*text, &score)) return;
  WriteFile(kPath, Cat(std::min(score + 1, 1000))).IgnoreError();
}

// containerd waits for the end of our streams, and copies the bundle's FIFO "log" into its own log.
// That FIFO stays open and never blocks, so the shim does not notice when containerd goes.
Result<> LeaveCaller(const std::string& bundle) {
  const OwnedFd null = TRY(OpenAt(AT_FDCWD, "/dev/null", O_RDWR));
  const Result<OwnedFd> log = OpenAt(AT_FDCWD, bundle + "/log", O_RDWR | O_NONBLOCK | O_APPEND);
  TRY(Succeeded(setsid()));
  TRY(Succeeded(chdir("/")));
  TRY(Succeeded(dup2(null.get(), STDIN_FILENO)));
  TRY(Succeeded(dup2(null.get(), STDOUT_FILENO)));
  return Succeeded(dup2(log.ok() ? log->get() : null.get(), STDERR_FILENO));
}

// The threads that it starts use its variables, so it ends the process while they are in scope.
absl::Status RunShim(const Invocation& invocation, int listener, const std::string& socket) {
  TRY_STATUS(Explain(LeaveCaller(invocation.bundle), "cannot leave containerd's session"));
  signal(SIGPIPE, SIG_IGN);
  RaiseOomScore();
  Reaper* reaper = TRY_STATUS(Reaper::Start());
  const std::unique_ptr<Publisher> publisher =
      TRY_STATUS(Publisher::Start(invocation.events_socket, invocation.name_space));
  Service service({*reaper, *publisher, invocation.name_space});
  const Handler handler = [&](const Call& call, const Reply& reply) {
    service.Handle(call, reply);
  };
  TRY_STATUS(Explain(Detach([&] { Serve(listener, handler); }), "cannot start a thread"));

  service.AwaitShutdown();
  unlink(socket.c_str());
  if (!publisher->Flush(kPatienceForLastEvents)) LogWarning("the last events were not delivered");
  _exit(0);
}

}  // namespace

absl::StatusOr<std::string> StartShim(const Invocation& invocation) {
  if (invocation.events_socket.empty())
    return absl::InvalidArgumentError("TTRPC_ADDRESS is not set");
  const BundleFacts facts = TRY_STATUS(ReadBundleFacts(invocation.bundle));
  std::string socket = SocketOfPod(invocation.bundle, facts.sandbox_id);
  if (!socket.empty()) return RecordAddress(invocation.bundle, socket);

  socket = TRY_STATUS(NewSocketPath());
  // First, so that CleanUp finds the socket whatever happens next.
  std::string address = TRY_STATUS(RecordAddress(invocation.bundle, socket));
  const OwnedFd listener = TRY_STATUS(Explain(Listen(socket), "cannot listen on " + socket));
  const Result<pid_t> shim = Checked(fork());
  if (shim.ok() && *shim > 0) return address;
  absl::Status failure = shim.ok() ? RunShim(invocation, listener.get(), socket)
                                   : ErrnoStatus(shim.error(), "cannot fork");
  unlink(socket.c_str());
  return failure;
}

absl::StatusOr<std::string> CleanUp(const Invocation& invocation) {
  const std::string& bundle = invocation.bundle;
  // The shim lives on if its pod has other containers.
  const std::string socket = SocketOf(bundle);
  if (!IsListening(socket)) unlink(socket.c_str());

  Reaper* reaper = TRY_STATUS(Reaper::Start());
  const absl::StatusOr<Options> options = LoadOptions(bundle);
  WarnIfFailed(options.status());
  Runtime runtime(*reaper, invocation.name_space, invocation.id, bundle,
                  options.value_or(Options()));
  // containerd removes the bundle next, which it must not do through a mount.
  WarnIfFailed(runtime.Delete());
  TRY_STATUS(UnmountRoot(bundle));

  api::DeleteResponse response;
  response.set_pid(runtime.FirstPid().value_or(0));
  response.set_exit_status(128 + SIGKILL);
  *response.mutable_exited_at() = ToMessage(absl::Now());
  return response.SerializeAsString();
}

absl::StatusOr<std::string> RuntimeInfo() {
  api::RuntimeInfo info;
  info.set_name("io.containerd.picket.v1");
  info.mutable_version()->set_version(PICKET_VERSION);
  api::Any& features = *info.mutable_features();
  features.set_type("types.containerd.io/opencontainers/runtime-spec/1/features/Features");
  features.set_value(TRY_STATUS(RuntimeFeatures(*TRY_STATUS(Reaper::Start()))));
  return info.SerializeAsString();
}

std::string VersionText() { return "containerd-shim-picket-v1 " PICKET_VERSION "\n"; }

}  // namespace picket::shim

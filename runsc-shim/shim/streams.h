// The standard streams of one process. It gets pipes or a terminal, never containerd's own files,
// and the shim copies between the two.
#pragma once

#include <sys/ioctl.h>
#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "base/fd.h"
#include "runsc-shim/shim/pump.h"
#include "runsc-shim/shim/reaper.h"
#include "runsc-shim/shim/sinks.h"

namespace picket::shim {

// As containerd gives them. An empty name means /dev/null.
struct StreamNames {
  std::string input;
  std::string output;
  std::string errors;
  bool terminal = false;
};

// What the runtime is given.
struct ProcessEnds {
  OwnedFd input;
  OwnedFd output;
  OwnedFd errors;
  std::string console_socket;  // Relative to the bundle, whose own path may be too long for one.
};

// Whose streams they are.
struct StreamOwner {
  std::string name_space;
  std::string id;
  std::string bundle;
  uid_t uid = 0;  // Of the pipes.
  gid_t gid = 0;
};

// Thread-safe, but Launch must have returned before StartInput, Drain or Close is called.
class Streams {
 public:
  Streams(Reaper& reaper, StreamOwner owner, StreamNames names)
      : reaper_(reaper), owner_(std::move(owner)), names_(std::move(names)) {}

  const StreamNames& names() const { return names_; }

  // Has `launch` make the process, and starts copying its output. A failure leaves no process.
  using Launcher = absl::FunctionRef<absl::StatusOr<std::shared_ptr<Child>>(const ProcessEnds&)>;
  absl::StatusOr<std::shared_ptr<Child>> Launch(Launcher launch);

  absl::Status StartInput();
  // The input ends once this has been called and the client has closed its end too.
  void CloseInput();
  // Before there is a terminal, this sets its first size.
  absl::Status Resize(winsize size);

  // After the exit: delivers what the process wrote, unless nobody is reading. Its own children may
  // go on writing to pipes, but not to a terminal.
  void Drain();
  void Close();

 private:
  // Our ends of what the process gets.
  struct OurEnds {
    OwnedFd input;
    OwnedFd output;
    OwnedFd errors;
    OwnedFd console_listener;
  };

  absl::StatusOr<std::shared_ptr<Child>> TryLaunch(Launcher launch);
  Result<> MakeEnds(const Sinks& sinks, OurEnds& ours, ProcessEnds& theirs) const;
  Result<> TakeTerminal(OurEnds& ours);
  Result<> StartOutput(OurEnds ours, Sinks& sinks);
  void CatchUp(absl::Duration patience, Pump::Then then);

  Reaper& reaper_;
  const StreamOwner owner_;
  const StreamNames names_;

  absl::Mutex mu_;
  OwnedFd terminal_ ABSL_GUARDED_BY(mu_);
  // Keeps the terminal from reading as ended while the process has it closed.
  OwnedFd terminal_peer_ ABSL_GUARDED_BY(mu_);
  std::optional<winsize> size_ ABSL_GUARDED_BY(mu_);
  OwnedFd input_sink_ ABSL_GUARDED_BY(mu_);
  // Our own writer of the input FIFO, so that clients can come and go.
  OwnedFd input_keeper_ ABSL_GUARDED_BY(mu_);
  bool input_closed_ ABSL_GUARDED_BY(mu_) = false;
  std::unique_ptr<Pump> input_ ABSL_GUARDED_BY(mu_);
  std::vector<std::shared_ptr<Pump>> outputs_ ABSL_GUARDED_BY(mu_);
  std::vector<OwnedFd> output_keepers_ ABSL_GUARDED_BY(mu_);
  std::shared_ptr<Child> logger_ ABSL_GUARDED_BY(mu_);
};

}  // namespace picket::shim

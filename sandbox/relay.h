// Carries bytes between the caller's descriptors and the sandbox, which never holds them: a
// descriptor can carry more than bytes (a directory, a socket's namespace, a terminal's input).
#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "sandbox/launch.h"
#include "sandbox/pump.h"
#include "sandbox/terminal.h"

namespace picket::sandbox {

class OutputCapture;
class Quotas;

class Relay {
 public:
  // `trace` is where the lines of the trace go, if there is one. All descriptors are borrowed.
  Relay(const StandardStreams& streams, std::optional<int> trace);

  // Before Connect. `masker` must outlive the relay.
  void MaskWith(const policy::Masker& masker);
  // Makes the pipes, and tells the Spec of them. No thread runs yet, and nothing is read.
  Result<SentryPipes> Connect(wire::Spec& spec);
  // After Connect. `capture` must outlive the relay.
  void CaptureWith(OutputCapture& capture);
  void LimitWith(Quotas& quotas);  // The same.
  // Starts copying what the sandbox writes to its pipes.
  Result<> StartOutput();
  // Starts the rest, for a guest about to run. `master` is what came with the sentry's `ready`.
  absl::Status StartInput(OwnedFd master);
  // Once the sandbox is gone. If the input is seekable, gives back what the guest did not read.
  void StopInput();

  // Holds back the keys, and all output that could reach a terminal, or lets them go on.
  void Hold(bool held);

  // Null if the guest has none.
  Terminal* terminal() const { return terminal_.get(); }

  // A descriptor to wait on, for each output that has not ended. They all do, once the sandbox is
  // gone and their readers have taken what is left.
  std::vector<int> PendingOutputs() const;
  // Stops everything. Reports a stream that lost bytes, for a reason other than its reader leaving.
  absl::Status Finish();

 private:
  struct Output {
    std::string_view name;
    Pump::Options options;  // Until it is started.
    std::unique_ptr<Pump> pump;
    bool to_file = false;
  };

  bool OnTerminal(int stream) const { return terminal_ != nullptr && terminal_->Carries(stream); }
  // Returns the sandbox's end.
  Result<OwnedFd> AddOutput(std::string_view name, int destination);
  Result<> ConnectStreams(SentryPipes& pipes);
  std::string NewlineFor(int destination) const;

  StandardStreams streams_;
  std::optional<int> trace_;
  const policy::Masker* masker_ = nullptr;
  std::unique_ptr<Terminal> terminal_;
  std::vector<Output> outputs_;
  std::vector<std::string_view> guest_streams_;  // The log's names for the first outputs.

  OwnedFd input_writer_;  // Until the pump has it.
  OwnedFd input_reader_;  // The guest's end, kept to see how much is left in the pipe.
  std::unique_ptr<Pump> input_;
  absl::Status input_status_;
};

}  // namespace picket::sandbox

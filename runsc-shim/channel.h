// How `picket-oci`'s processes reach each other, and the engine's console socket.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "base/message.h"
#include "runsc-shim/bundle/bundle.h"
#include "runsc-shim/state.h"
#include "wire/control.pb.h"

namespace picket::oci {

// Between a command and a process that it has forked: one step's outcome, and what it yielded.
void SendOutcome(int socket, const absl::Status& status, std::string_view text = {}, int fd = -1);
// `who` is for the error if the other has gone.
absl::StatusOr<Message> AwaitOutcome(int socket, std::string_view who);

// The monitor's end of a container's control socket. Does not block.
absl::StatusOr<OwnedFd> ListenForClients(const Container& container);

// A connection to a container's monitor. If it is closed, the process that it spawned is killed.
class Client {
 public:
  static absl::StatusOr<Client> Connect(const Container& container);

  absl::Status Start();
  // Returns the master of its terminal, if it has one.
  absl::StatusOr<OwnedFd> Spawn(const wire::Process& process, std::vector<OwnedFd> descriptors);
  // To the process that was spawned, or else to the first. Does not wait for the monitor.
  absl::Status Signal(int number, bool everyone = false);

  // Readable once the spawned process has ended.
  int fd() const { return socket_.get(); }
  // As from waitpid. One that went with the container was killed.
  int AwaitEnd();

 private:
  explicit Client(OwnedFd socket) : socket_(std::move(socket)) {}
  absl::Status Send(const wire::Command& command, int fd = -1);
  absl::StatusOr<OwnedFd> AwaitAnswer();

  OwnedFd socket_;
};

// Checks that `master`, which is from the sentry, is one, and gives it the configured size.
absl::Status PrepareTerminal(const OwnedFd& master, const ProcessConfig& config);
absl::Status SendToConsoleSocket(const std::string& path, const OwnedFd& master);

// As a shell reports it.
int ExitStatus(int wait_status);

}  // namespace picket::oci

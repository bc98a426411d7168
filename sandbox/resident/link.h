// A connection to the monitor of a sandbox that stays up. See wire/session.proto.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/message.h"
#include "wire/session.pb.h"

namespace picket::sandbox {

inline constexpr const char* kControlSocket = "control";

struct Address {
  std::string state;  // The store's path.
  std::string name;
};

// For both ends. Neither waits. What is too long for a datagram goes in a file, without `fd`.
Result<> SendPacket(int socket, const std::string& bytes, int fd = -1);
Result<Message> ReceivePacket(int socket);
// Best effort: a caller that does not read loses it.
void SendReply(int socket, const wire::Reply& reply, int fd = -1);
wire::Reply ReplyOf(const absl::Status& status);

// The caller's end. A sandbox that is not up, or goes down meanwhile, is kUnavailable.
class Link {
 public:
  using Patience = std::optional<std::chrono::milliseconds>;  // Nothing: for ever.
  static constexpr std::chrono::seconds kUsualPatience{60};

  // Makes the call, and waits for its first reply. An error in that is returned.
  static absl::StatusOr<Link> Open(const Address& address, const wire::Call& call,
                                   Patience patience = kUsualPatience);

  const wire::Reply& reply() const { return reply_; }
  OwnedFd TakeDescriptor() { return std::move(descriptor_); }

  // Readable when Advance need not wait.
  int fd() const { return socket_.get(); }
  // To the next reply.
  absl::Status Advance(Patience patience);
  void Cancel(int signal) const;

 private:
  Link(std::string name, OwnedFd socket) : name_(std::move(name)), socket_(std::move(socket)) {}

  std::string name_;
  OwnedFd socket_;
  wire::Reply reply_;
  OwnedFd descriptor_;
};

// For the calls that are only a flag, as in Ask(address, &wire::Call::set_pause).
absl::StatusOr<Link> Ask(const Address& address, void (wire::Call::*what)(bool),
                         Link::Patience patience = Link::kUsualPatience);

// For one that does not answer. The sandbox ends with it.
Result<> KillMonitor(const Address& address);

// Writes to a command's input, which may be shared and need not block.
absl::Status WriteInput(int input, std::string_view bytes, std::chrono::milliseconds patience);

}  // namespace picket::sandbox

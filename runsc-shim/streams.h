// Makes the caller's descriptors fit for a container's process.
//
// An anonymous pipe carries nothing but bytes, so it is handed over as it is, and /dev/null becomes
// the container's own. Anything else could carry a name or a descriptor, and is relayed.
#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "sandbox/pump.h"
#include "wire/process.pb.h"

namespace picket::oci {

class Streams {
 public:
  // What Command.next_descriptor is to carry, for the standard streams (unless the process has a
  // terminal) and `preserved` descriptors more. Those others are closed. Starts threads.
  absl::StatusOr<std::vector<OwnedFd>> Offer(const wire::Process& process, int preserved);

  // Waits until what has been written so far is passed on.
  void Drain();

 private:
  absl::StatusOr<OwnedFd> OfferOne(int number);
  Result<OwnedFd> Relay(int fd, bool inward);

  std::vector<std::unique_ptr<sandbox::Pump>> inputs_;
  std::vector<std::unique_ptr<sandbox::Pump>> outputs_;
};

// Puts /dev/null in place of our own standard streams, so that their other ends see only the
// container's use of them. Without a terminal, standard error is kept for our last words.
absl::Status ReleaseStandardStreams(const wire::Process& process);

}  // namespace picket::oci

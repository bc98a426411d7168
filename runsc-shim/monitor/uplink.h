// Which uplink a container gets. Unless `--uplink` says, it is `packet` where the network namespace
// was made for this container and has one Ethernet interface, which we can take.
#pragma once

#include <optional>

#include "runsc-shim/bundle/bundle.h"
#include "runsc-shim/log.h"
#include "sandbox/gate.h"

namespace picket::oci {

class UplinkPlan {
 public:
  UplinkPlan(const Bundle& bundle, std::optional<sandbox::UplinkChoice> asked,
             const EngineLog& log);

  bool may_be_packet() const { return asked_ ? asked_->packet : alone_; }
  // Logs the choice, and returns it. It fails only if `packet` was asked for.
  absl::StatusOr<sandbox::UplinkChoice> CarryOut(sandbox::Gate& gate) const;

 private:
  absl::StatusOr<sandbox::UplinkChoice> TryPacket(sandbox::Gate& gate) const;

  std::optional<sandbox::UplinkChoice> asked_;
  bool alone_;
  const EngineLog& log_;
};

}  // namespace picket::oci

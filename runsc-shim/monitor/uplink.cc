#include "runsc-shim/monitor/uplink.h"

#include <algorithm>

#include "base/status.h"
#include "base/strings.h"

namespace picket::oci {
namespace {

bool IsInPod(const Bundle& bundle) {
  return std::ranges::any_of(bundle.annotations, [](const auto& annotation) {
    const std::string& name = annotation.first;
    return name == "io.kubernetes.cri.sandbox-id" || name == "io.kubernetes.cri-o.SandboxID";
  });
}

// Podman makes the namespace itself, and names it so.
bool IsPodmansOwn(const Bundle& bundle) {
  const auto manager = bundle.annotations.find("io.container.manager");
  const std::string name = bundle.network.path.substr(bundle.network.path.rfind('/') + 1);
  return manager != bundle.annotations.end() && manager->second == "libpod" &&
         (name.starts_with("netns-") || name.starts_with("cni-"));
}

}  // namespace

UplinkPlan::UplinkPlan(const Bundle& bundle, std::optional<sandbox::UplinkChoice> asked,
                       const EngineLog& log)
    : asked_(std::move(asked)),
      alone_(!IsInPod(bundle) &&
             (bundle.network.kind == Namespace::Kind::kNew || IsPodmansOwn(bundle))),
      log_(log) {}

absl::StatusOr<sandbox::UplinkChoice> UplinkPlan::CarryOut(sandbox::Gate& gate) const {
  absl::StatusOr<sandbox::UplinkChoice> packet = TryPacket(gate);
  if (packet.ok()) {
    log_.Info(Cat("uplink: packet, on ", packet->interface));
    return packet;
  }
  if (asked_ && asked_->packet) return sandbox::UplinkError(packet.status());
  log_.Info(Cat("uplink: socket, since ", packet.status().message()));
  return sandbox::UplinkChoice();
}

absl::StatusOr<sandbox::UplinkChoice> UplinkPlan::TryPacket(sandbox::Gate& gate) const {
  if (!may_be_packet()) {
    return absl::FailedPreconditionError(asked_ ? "--uplink says so"
                                                : "the network namespace is shared");
  }
  const sandbox::EthernetInterface interface =
      TRY_STATUS(sandbox::EthernetInterface::Find(asked_ ? asked_->interface : ""));
  TRY_STATUS(gate.TakeInterface(interface, alone_));
  return sandbox::UplinkChoice{true, interface.name};
}

}  // namespace picket::oci

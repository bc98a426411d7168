// picket-gate. The monitor starts it as wire/gate_launch.h says.

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/status.h"
#include "netstack/gate/confinement.h"
#include "netstack/gate/gate.h"
#include "netstack/gate/interceptor.h"
#include "wire/containment.h"
#include "wire/gate_launch.h"
#include "wire/policy.pb.h"

namespace picket::gate {
namespace {

constexpr std::string_view kCannotStart = "cannot set up the gate";
constexpr size_t kMaxSpec = size_t{64} << 20;
constexpr size_t kMaxConnections = 16384;
constexpr size_t kMaxPorts = 4096;
// For the gate's own sockets, the resolver's, and those on their way from the sentry and the
// monitor.
constexpr size_t kSpareDescriptors = 64;

absl::StatusOr<wire::GateSpec> ReadSpec() {
  const OwnedFd file(wire::kGateSpecFd);
  wire::GateSpec spec;
  if (!spec.ParseFromString(TRY_STATUS(Explain(ReadAll(file.get(), kMaxSpec), "no gate spec")))) {
    return absl::InvalidArgumentError("malformed gate spec");
  }
  return spec;
}

absl::StatusOr<Router> MakeRouter(const wire::GateSpec& spec) {
  wire::NetworkPolicy rules;
  if (!rules.ParseFromString(spec.policy())) return absl::InvalidArgumentError("malformed policy");
  policy::NetworkPolicy policy = TRY_STATUS(policy::NetworkPolicy::Create(rules));
  return Router(std::move(policy), TRY_STATUS(Proxies::Create(spec)), spec.open());
}

// Returns how many connections and ports there are descriptors for.
Result<size_t> PrepareDescriptors(int listeners) {
  for (int i = 0; i < listeners; ++i) {
    TRY(Succeeded(fcntl(wire::kGateFirstListenerFd + i, F_SETFL, O_NONBLOCK)));
  }
  TRY(Succeeded(fcntl(wire::kGateControlFd, F_SETFL, 0)));
  rlimit files{};
  TRY(Succeeded(getrlimit(RLIMIT_NOFILE, &files)));
  files.rlim_cur = files.rlim_max;
  TRY(Succeeded(setrlimit(RLIMIT_NOFILE, &files)));
  const size_t reserved = kSpareDescriptors + listeners;
  if (files.rlim_cur <= reserved) return Errno{EMFILE};
  return size_t{(files.rlim_cur - reserved) / 2};
}

absl::Status Run() {
  signal(SIGPIPE, SIG_IGN);
  const wire::GateSpec spec = TRY_STATUS(ReadSpec());
  if (spec.open()) StopAuditing();
  if (spec.tell_refusals()) TellRefusals();
  const size_t room =
      TRY_STATUS(Explain(PrepareDescriptors(spec.published_ports_size()), kCannotStart));
  const size_t max_ports = spec.container() ? std::min(room / 4, kMaxPorts) : 0;
  const size_t for_uplink = spec.may_get_interface() ? room / 4 : 0;
  const size_t max_connections = std::min(room - max_ports - for_uplink, kMaxConnections);
  Poller poller(TRY_STATUS(Explain(Own(epoll_create1(EPOLL_CLOEXEC)), kCannotStart)));
  const std::unique_ptr<Resolver> resolver = TRY_STATUS(Resolver::Create(spec, poller));
  Router router = TRY_STATUS(MakeRouter(spec));
  std::unique_ptr<Interceptor> interceptor;
  Gate gate(poller, *resolver, std::move(router),
            {spec.published_ports().begin(), spec.published_ports().end()}, max_connections);
  if (spec.container()) {
    gate.ServePorts(TRY_STATUS(Explain(NamespaceView::Open(), kCannotStart)), max_ports);
  }
  if (spec.may_get_interface()) {
    gate.ExpectInterface(TRY_STATUS(Explain(NamespaceView::Open(), kCannotStart)),
                         {2 * for_uplink, spec.memory_limit()});
  }
  TRY_STATUS(ConfineGate(spec));

  wire::GateReport ready;
  ready.set_ready(true);
  // Only now, when no file can be read and no debugger can see its key.
  if (!spec.interception().empty()) {
    interceptor = TRY_STATUS(Interceptor::Create(spec));
    gate.InterceptWith(*interceptor);
    ready.set_authority(interceptor->certificate());
  }
  TellMonitor(ready);
  return Explain(gate.Run(), "the gate cannot go on").status();
}

}  // namespace
}  // namespace picket::gate

int main(int count, char** arguments) {
  if (getpid() != 1 && !picket::wire::StartedUnderLandlock(count, arguments))
    picket::gate::Die("picket-gate is started by picket, not by hand");
  const absl::Status status = picket::gate::Run();
  if (!status.ok()) picket::gate::Die(picket::Cat(status.message()));
}

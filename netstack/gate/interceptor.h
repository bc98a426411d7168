// Takes over the connections to hosts that have rules on requests or an injected secret. It ends
// the guest's TLS, makes its own to the server, and puts an HttpExchange between the two. The gate
// has one only if there is such a host.
#pragma once

#include <memory>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "netstack/gate/injector.h"
#include "netstack/gate/relay.h"
#include "netstack/gate/router.h"
#include "netstack/gate/tls.h"
#include "policy/requests.h"
#include "wire/audit.pb.h"

namespace picket::gate {

class Interceptor {
 public:
  static absl::StatusOr<std::unique_ptr<Interceptor>> Create(const wire::GateSpec& spec);

  // For the guest to trust, in DER.
  const std::string& certificate() const { return authority_->certificate(); }

  bool Takes(const Route& route) const;
  // Makes a refusal of `event`, if it is for a route that it takes but is not TCP.
  void RefuseDatagrams(const Route& route, wire::AuditEvent& event) const;
  // For a route that it takes. Null if there are too many. The relay must not outlive this or
  // `host`.
  std::unique_ptr<Relay> Intercept(std::unique_ptr<SocketStream> guest, Stream& host,
                                   const Route& route, const wire::AuditEvent& event);

 private:
  class HttpRelay;

  Interceptor(policy::RequestPolicy policy, Injector injector)
      : policy_(std::move(policy)), injector_(std::move(injector)) {}

  // Whether the guest would be the server, and so would read an injected value.
  bool LeadsSecretBack(const Route& route) const;

  policy::RequestPolicy policy_;
  Injector injector_;
  std::unique_ptr<TlsAuthority> authority_;
  std::set<uint16_t> published_;  // The host's ports.
  size_t relays_ = 0;
};

}  // namespace picket::gate

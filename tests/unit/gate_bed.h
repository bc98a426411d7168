// The real `picket-gate`, with the test in the places of the sentry and the monitor.
#pragma once

#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "sandbox/launch.h"
#include "wire/audit.pb.h"
#include "wire/gate.pb.h"
#include "wire/policy.pb.h"

namespace picket::test {

struct GateSetup {
  std::vector<std::string> allow;
  wire::NetworkPolicy policy;  // `allow` is added to it.
  wire::GateSpec spec;
  std::vector<OwnedFd> listeners;
};

// What the guest would hold after a connect.
struct GuestSocket {
  int error = 0;
  uint64_t connection = 0;
  OwnedFd fd;

  int get() const { return fd.get(); }
};

class GateBed {
 public:
  explicit GateBed(GateSetup setup);
  ~GateBed();

  void Send(wire::GateRequest request, int fd = -1);
  wire::GateReply NextReply();

  wire::GateReply::Resolved Resolve(const std::string& name);
  // `address` is 4 or 16 bytes.
  GuestSocket Connect(const std::string& address, uint16_t port);
  GuestSocket ConnectUdp(const std::string& address, uint16_t port);
  GuestSocket ConnectUnix(const std::string& path);
  GuestSocket Attach(uint64_t connection);

  int sentry_socket() const { return sentry_.get(); }
  void LoseMonitor();
  // The path of a file in the gate's /proc directory.
  std::string Proc(const std::string& name) const;

  // Goes away as the sentry, and returns the gate's wait status.
  int Finish();
  // After Finish. Each event is a line such as "closed allow a.test:80 3/4".
  const std::vector<std::string>& log() const { return log_; }
  const std::vector<wire::AuditEvent>& events() const { return events_; }
  std::string Diagnostics() const;

 private:
  GuestSocket Open(const wire::GateRequest& request, int type);
  void ServeAsMonitor();

  std::unique_ptr<sandbox::Launched> gate_;
  OwnedFd sentry_;
  OwnedFd diagnostics_;
  std::thread monitor_;
  std::vector<wire::AuditEvent> events_;
  std::vector<std::string> log_;
};

}  // namespace picket::test

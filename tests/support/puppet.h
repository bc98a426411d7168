// Pythons that do as they are told, in network namespaces of a test's own and in containers. Those
// outside a container take root.
#pragma once

#include <string>

#include "tests/support/bundle.h"

namespace picket::test {

class Puppet {
 public:
  // In a new network namespace, which has only its loopback.
  Puppet();
  // In that of this process.
  explicit Puppet(pid_t neighbour);
  // In a container, whose root gets the host's programs.
  explicit Puppet(TestBundle& bundle);

  pid_t pid() const { return process_.pid(); }
  Outcome Finish() { return process_.Finish(); }

  // Runs a line, and returns its value or the name of its errno. puppet.cc has what it can use.
  std::string operator()(const std::string& line);
  // For steps that only set a test up.
  void Do(const std::string& line);

  // The same command, started in this one's network namespace.
  Command Beside(Command command) const;

 private:
  Process process_;
};

// Makes a veth pair, of which each side gets one `device`.
void Link(const Puppet& one, const Puppet& other, const std::string& device);
// A script that brings `device` up as host `number` of 10.NETWORK.0.0/24 and fd00:NETWORK::/64.
std::string RaiseInterface(const std::string& device, int network, int number, int mtu = 1500);

// Adds a bind mount.
void Bind(const TestBundle& bundle, const std::string& source, const std::string& destination);

}  // namespace picket::test

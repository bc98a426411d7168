// A real `picket serve` on a testbed's state folder, with one tenant, and a plain client for it.
#pragma once

#include <optional>
#include <string>

#include "tests/support/testbed.h"

namespace picket::test {

struct Answer {
  int status = 0;  // 0 if none came.
  std::string body;
};

std::ostream& operator<<(std::ostream& stream, const Answer& answer);

struct Hosted {
  std::string id;
  std::string token;
};

// Its sandboxes are removed with it.
class TestServer {
 public:
  explicit TestServer(const Testbed& bed);
  TestServer(const TestServer&) = delete;
  TestServer& operator=(const TestServer&) = delete;
  ~TestServer();

  // Each time on a new port. Throws if it does not come up.
  void Start();
  void Kill() { process_.reset(); }
  pid_t pid() const { return process_->pid(); }
  uint16_t port() const { return std::stoi(url_.substr(url_.rfind(':') + 1)); }

  // With the tenant's key, and the token of `box` if there is one.
  Answer Ask(const std::string& method, const std::string& path, const std::string& body = "",
             const Hosted& box = {}, const std::string& type = "application/json") const;
  std::optional<Hosted> Create() const;
  // Whether `sh -ec SCRIPT` was seen to end with status 0.
  bool Runs(const Hosted& box, const std::string& script) const;

  // picket ARGUMENTS, on the tenant's state folder.
  Command Picket(const Words& arguments) const;
  // The folders there of this kind: "sandboxes" or "snapshots".
  Words Stored(const std::string& kind) const;

 private:
  Command Serving(const Words& arguments) const;

  const Testbed& bed_;
  std::string key_;
  std::string url_;
  std::optional<Process> process_;
};

}  // namespace picket::test

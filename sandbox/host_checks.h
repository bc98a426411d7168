// Finds out whether this host can run a sandbox, by trying each thing that one needs.
#pragma once

#include <string>
#include <vector>

namespace picket::sandbox {

struct HostCheck {
  enum class Status {
    kOk,
    kWarning,  // Sandboxes run, but less well.
    kFailed,
  };

  std::string name;  // Scripts rely on it.
  Status status = Status::kOk;
  std::string detail;
  std::string remedy;  // Empty if the status is kOk.
};

// What would change this process is tried in a child.
std::vector<HostCheck> CheckHost();

}  // namespace picket::sandbox

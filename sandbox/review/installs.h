// Works out the package installs of a run from its events and its changed files.
//
// This is inference, for the reviewer's convenience: a package manager is known by its name, and a
// package by where its files go. The events that it rests on are in the log too.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "sandbox/audit_log.h"
#include "sandbox/review/changed_files.h"

namespace picket::sandbox {

class Installs {
 public:
  // `event` is hostile. What is kept of the events is bounded.
  void See(const wire::AuditEvent& event);
  bool empty() const { return installs_.empty(); }

  // Writes the `package` events, once the run is over.
  absl::Status Record(const ChangedFiles& changed, AuditLog& audit);

 private:
  struct Script {
    uint64_t command = 0;
    std::string package;
    std::string stage;
    std::vector<std::string> arguments;
  };
  struct Install {
    std::string_view manager;
    bool incidental = false;  // As `cargo build`, which may or may not fetch.
    uint64_t command = 0;
    std::vector<std::string> arguments;
    std::set<std::string> registries;
    std::set<std::string> packages;
    std::vector<Script> scripts;
  };
  // Where a command stands beneath an install.
  struct Place {
    size_t install = 0;
    bool in_script = false;
  };

  void SeeExec(const wire::AuditEvent& event);
  void Add(std::set<std::string>& texts, std::string text);
  bool TakeRoom(size_t bytes);
  Install* LastOf(std::string_view manager);
  absl::Status RecordLockFile(const ChangedFile& file, AuditLog& audit);
  absl::Status RecordInstall(const Install& install, AuditLog& audit) const;

  std::vector<Install> installs_;
  absl::flat_hash_map<uint64_t, Place> by_command_;
  absl::flat_hash_map<uint32_t, Place> by_pid_;  // The gate knows no commands.
  size_t kept_bytes_ = 0;
  bool full_ = false;
  // Lock files are read outside the sandbox's limits, so only this many bytes of them.
  size_t lock_room_ = size_t{32} << 20;
};

}  // namespace picket::sandbox

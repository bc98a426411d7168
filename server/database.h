// What the server must remember, in SQLite. A change is committed before it is acknowledged.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

struct sqlite3;

namespace picket::server {

struct SandboxRecord {
  std::string id;
  std::string tenant;
  std::string template_id;
  std::string from;      // The snapshot's folder, if there is one.
  std::string metadata;  // This and the next are JSON objects of strings.
  std::string environment;
  std::string denied_hosts;  // A JSON array.
  int64_t serial = 0;        // Never given twice.
  int64_t started = 0;       // Milliseconds since the Unix epoch, as are the next two.
  int64_t ends = 0;
  int64_t ends_at_latest = 0;
  bool paused = false;
  bool pauses_at_end = false;
  bool has_network = true;
  bool has_public_ports = true;
};

// Thread-safe.
class Database {
 public:
  // Makes it if need be.
  absl::Status Open(const std::string& path);

  // Random, and the same for as long as the database is.
  const std::string& secret() const { return secret_; }

  // Returns the key, of which only a hash is kept.
  absl::StatusOr<std::string> AddKey(const std::string& tenant);
  absl::Status DropKeys(const std::string& tenant);
  absl::StatusOr<bool> HasKeys(const std::string& tenant);
  absl::StatusOr<std::string> TenantOfKey(const std::string& key);  // Empty if it is nobody's.

  absl::StatusOr<int64_t> NextSerial();
  absl::StatusOr<std::vector<SandboxRecord>> Sandboxes();
  absl::Status Put(const SandboxRecord& record);
  absl::Status Erase(const std::string& id);

 private:
  using Row = std::vector<std::string>;
  absl::StatusOr<std::vector<Row>> Run(const char* statement, const Row& values = {});

  std::mutex mu_;
  std::shared_ptr<sqlite3> db_;
  std::string path_;
  std::string secret_;
};

}  // namespace picket::server

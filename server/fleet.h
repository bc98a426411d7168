// All tenants' sandboxes. Each has a monitor of its own, started by `picket start`, which outlives
// the server. The database says which should exist, and Sweep removes any other.
//
// Thread-safe. Lock order: Entry::changing, then mu_.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "sandbox/resident/link.h"
#include "sandbox/snapshots.h"
#include "server/database.h"
#include "server/tenant.h"

namespace picket::server {

inline constexpr const char* kBaseTemplate = "base";
inline constexpr size_t kSandboxIdLength = 20;

int64_t NowInMilliseconds();

class Fleet {
 public:
  Fleet(const Settings& settings, Database& database, bool privileged)
      : settings_(settings), database_(database), privileged_(privileged) {}

  // `folder` is the server's. The templates are snapshots of `operators`.
  absl::Status Open(const std::string& folder, const sandbox::Store& operators);

  Tenant* FindTenant(const std::string& name);  // Null if there is none.
  std::optional<SandboxRecord> Find(const std::string& id);
  // The oldest first. With no tenant, everyone's.
  std::vector<SandboxRecord> List(const Tenant* tenant);
  // Each id, and whether it is paused.
  std::vector<std::pair<std::string, bool>> States();
  uint64_t LargestTemplate() const;
  bool IsTemplate(const std::string& name) const {
    return name == kBaseTemplate || templates_.contains(name);
  }

  // `wanted` has what a request can choose. A timeout is in milliseconds.
  absl::StatusOr<SandboxRecord> Create(Tenant& tenant, SandboxRecord wanted, int64_t timeout);
  absl::Status Kill(const std::string& id);
  absl::Status SetTimeout(const std::string& id, int64_t timeout);
  // Without `keep_processes`, only its files are kept.
  absl::Status Pause(const std::string& id, bool keep_processes);
  // Never shortens the life of one that is running.
  absl::StatusOr<SandboxRecord> Resume(const std::string& id, int64_t timeout, bool keep_processes);
  // Runs `work` on one that has its processes, while no other change can be made.
  absl::Status Hold(const std::string& id, const std::function<absl::Status()>& work);

  // Ends what has expired, and removes what a killed server or snapshot left behind.
  // It may wait for a slow sandbox, so each tenant is swept by a thread of its own.
  void Sweep(const Tenant& owner);

 private:
  struct Entry {
    std::mutex changing;
    std::string tenant;
    std::optional<SandboxRecord> record;  // Under mu_. Nothing while it is being made or removed.
  };
  using Change = std::function<absl::Status(Tenant&, SandboxRecord&)>;

  // Stores the record as `change` leaves it. Without `wait`, fails if another change is under way.
  absl::StatusOr<SandboxRecord> Update(const std::string& id, const Change& change,
                                       bool wait = true);
  absl::Status Start(const Tenant& tenant, const SandboxRecord& record);
  absl::Status Remove(const std::string& id, bool only_if_due);
  void SweepStore(const Tenant& tenant);
  void WarnOnce(const std::string& text);

  const Settings& settings_;
  Database& database_;
  const bool privileged_;
  std::map<std::string, Tenant> tenants_;  // These two are fixed once it is open.
  std::map<std::string, sandbox::Snapshot> templates_;

  std::mutex mu_;
  std::map<std::string, std::shared_ptr<Entry>> entries_;
  std::set<std::string> warnings_;
};

absl::Status NoSuchSandbox(const std::string& id);

}  // namespace picket::server

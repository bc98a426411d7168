#include "server/fleet.h"

#include <sys/stat.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "sandbox/paths.h"
#include "server/tokens.h"

namespace picket::server {
namespace {

// Ids come round again only after this many sandboxes, and stay below 2^31.
constexpr int64_t kHostIds = 100'000'000;
constexpr std::chrono::minutes kStartPatience(10);
constexpr std::chrono::seconds kDiscardPatience(10);
constexpr size_t kMaxWarnings = 100;
// A monitor that outlives the server ends by itself this much later than we would end it.
constexpr int64_t kMonitorSlack = 5000;

absl::Status MakePrivateFolder(const std::string& path) {
  const Result<> made = Succeeded(mkdir(path.c_str(), S_IRWXU));
  return made.Is(EEXIST) ? absl::OkStatus() : Explain(made, "cannot make " + path).status();
}

int64_t LifeOf(const Tenant& tenant) {
  return std::chrono::duration_cast<std::chrono::milliseconds>(*tenant.settings.limits.timeout)
      .count();
}

absl::Status SetEnd(const Tenant& tenant, int64_t timeout, SandboxRecord& record) {
  if (timeout > LifeOf(tenant)) {
    return absl::InvalidArgumentError(
        Cat("the timeout is longer than the tenant's quota of ",
            absl::FormatDuration(absl::Milliseconds(LifeOf(tenant)))));
  }
  record.ends = std::min(NowInMilliseconds() + timeout, record.ends_at_latest);
  return absl::OkStatus();
}

absl::Status Tell(const Tenant& tenant, const std::string& id, void (wire::Call::*what)(bool)) {
  return sandbox::Ask({tenant.store.path(), id}, what, kStartPatience).status();
}

absl::Status Discard(const Tenant& tenant, const std::string& id) {
  const sandbox::Address address{tenant.store.path(), id};
  const auto asked = sandbox::Ask(address, &wire::Call::set_discard, kDiscardPatience);
  if (absl::IsDeadlineExceeded(asked.status())) sandbox::KillMonitor(address).IgnoreError();
  const absl::Status removed = tenant.store.Remove(id);
  return absl::IsNotFound(removed) ? absl::OkStatus() : removed;
}

absl::Status PauseOrStop(const Tenant& tenant, SandboxRecord& record, bool keep_processes) {
  const absl::Status told =
      Tell(tenant, record.id, keep_processes ? &wire::Call::set_pause : &wire::Call::set_stop);
  if (!absl::IsUnavailable(told)) TRY_STATUS(told);
  record.paused = true;
  record.ends = record.ends_at_latest;
  return absl::OkStatus();
}

}  // namespace

int64_t NowInMilliseconds() { return absl::ToUnixMillis(absl::Now()); }

absl::Status NoSuchSandbox(const std::string& id) {
  return absl::NotFoundError(Cat("there is no sandbox ", id));
}

absl::Status Fleet::Open(const std::string& folder, const sandbox::Store& operators) {
  TRY_STATUS(MakePrivateFolder(folder + "/tenants"));
  for (const auto& [name, settings] : settings_.tenants) {
    const std::string path = Cat(folder, "/tenants/", name);
    TRY_STATUS(MakePrivateFolder(path));
    tenants_.try_emplace(name, name, settings, TRY_STATUS(sandbox::Store::Open(path)));
  }
  for (const std::string& name : settings_.templates) {
    templates_[name] = TRY_STATUS(sandbox::Snapshots(operators.path()).Open(name));
  }
  for (SandboxRecord& record : TRY_STATUS(database_.Sandboxes())) {
    if (!tenants_.contains(record.tenant)) {
      WarnOnce(Cat("the tenant ", record.tenant, " is no longer listed; its sandboxes stay in ",
                   folder, "/tenants"));
      continue;
    }
    Entry& entry = *(entries_[record.id] = std::make_shared<Entry>());
    entry.tenant = record.tenant;
    entry.record = std::move(record);
  }
  return absl::OkStatus();
}

Tenant* Fleet::FindTenant(const std::string& name) {
  const auto found = tenants_.find(name);
  return found == tenants_.end() ? nullptr : &found->second;
}

std::optional<SandboxRecord> Fleet::Find(const std::string& id) {
  const std::lock_guard lock(mu_);
  const auto found = entries_.find(id);
  return found == entries_.end() ? std::nullopt : found->second->record;
}

std::vector<SandboxRecord> Fleet::List(const Tenant* tenant) {
  std::vector<SandboxRecord> records;
  const std::lock_guard lock(mu_);
  for (const auto& [id, entry] : entries_) {
    if (entry->record && (tenant == nullptr || entry->tenant == tenant->name))
      records.push_back(*entry->record);
  }
  std::ranges::sort(records, {},
                    [](const SandboxRecord& one) { return std::tie(one.started, one.id); });
  return records;
}

std::vector<std::pair<std::string, bool>> Fleet::States() {
  std::vector<std::pair<std::string, bool>> states;
  const std::lock_guard lock(mu_);
  for (const auto& [id, entry] : entries_) {
    if (entry->record) states.emplace_back(id, entry->record->paused);
  }
  return states;
}

uint64_t Fleet::LargestTemplate() const {
  uint64_t bytes = 0;
  for (const auto& [name, snapshot] : templates_) bytes = std::max(bytes, snapshot.info.bytes);
  return bytes;
}

void Fleet::WarnOnce(const std::string& text) {
  const std::lock_guard lock(mu_);
  if (warnings_.size() < kMaxWarnings && warnings_.insert(text).second) LogWarning(text);
}

absl::Status Fleet::Start(const Tenant& tenant, const SandboxRecord& record) {
  const policy::Limits& limits = tenant.settings.limits;
  std::vector<std::string> words = {
      "start", "--anonymous", "--name=" + record.id,
      Cat("--timeout=", record.ends_at_latest - NowInMilliseconds() + kMonitorSlack, "ms")};
  if (privileged_)
    words.push_back(Cat("--host-id=", settings_.first_host_id + record.serial % kHostIds));
  if (!tenant.store.ReadMetadata(record.id).ok()) {  // One that starts again keeps its own.
    words.push_back(Cat("--profile=", NameOf(tenant.settings.profile.value_or(settings_.profile))));
  }
  if (!record.from.empty()) words.push_back("--from=" + record.from);
  if (!tenant.settings.policy_file.empty())
    words.push_back("--policy=" + tenant.settings.policy_file);
  if (!record.has_network) words.emplace_back("--no-network");
  for (const std::string host : nlohmann::json::parse(record.denied_hosts))
    words.push_back("--deny-host=" + host);
  if (limits.memory) words.push_back(Cat("--memory=", *limits.memory));
  if (limits.cpus) words.push_back(absl::StrFormat("--cpus=%f", *limits.cpus));
  if (limits.pids) words.push_back(Cat("--pids=", *limits.pids));
  if (limits.disk) words.push_back(Cat("--disk=", *limits.disk));
  if (privileged_ && settings_.reserve_disk) words.emplace_back("--reserve-disk");
  if (limits.max_output) words.push_back(Cat("--max-output=", *limits.max_output));
  const std::string said =
      TRY_STATUS(tenant.Picket({.arguments = words, .timeout = kStartPatience}));
  if (!said.empty()) WarnOnce(Cat(tenant.name, ": ", said));
  return absl::OkStatus();
}

absl::StatusOr<SandboxRecord> Fleet::Create(Tenant& tenant, SandboxRecord wanted, int64_t timeout) {
  if (const auto offered = templates_.find(wanted.template_id); offered != templates_.end()) {
    wanted.from = offered->second.path;
  } else if (wanted.template_id != kBaseTemplate) {
    const sandbox::Snapshots own(tenant.store.path());
    if (std::ranges::count(own.Names(), wanted.template_id) == 0) {
      return absl::NotFoundError(
          Cat("there is no template or snapshot named ", wanted.template_id));
    }
    wanted.from = sandbox::Join(own.path(), wanted.template_id);
  }
  wanted.id = RandomWord(kSandboxIdLength);
  wanted.tenant = tenant.name;
  wanted.started = NowInMilliseconds();
  wanted.ends_at_latest = wanted.started + LifeOf(tenant);
  TRY_STATUS(SetEnd(tenant, timeout, wanted));

  const auto entry = std::make_shared<Entry>();
  entry->tenant = tenant.name;
  {
    const std::lock_guard lock(mu_);
    if (std::ranges::count_if(entries_, [&](const auto& one) {
          return one.second->tenant == tenant.name;
        }) >= tenant.settings.sandboxes) {
      return absl::ResourceExhaustedError(
          Cat("the tenant's quota is ", tenant.settings.sandboxes, " sandboxes"));
    }
    entries_[wanted.id] = entry;
  }
  const absl::StatusOr<int64_t> serial = database_.NextSerial();
  wanted.serial = serial.value_or(0);
  absl::Status made = serial.ok() ? Start(tenant, wanted) : serial.status();
  if (made.ok()) made = database_.Put(wanted);
  if (!made.ok()) Discard(tenant, wanted.id).IgnoreError();  // Sweep tries again.
  const std::lock_guard lock(mu_);
  if (made.ok()) return *(entry->record = wanted);
  entries_.erase(wanted.id);
  return made;
}

absl::StatusOr<SandboxRecord> Fleet::Update(const std::string& id, const Change& change,
                                            bool wait) {
  std::unique_lock lock(mu_);
  const auto found = entries_.find(id);
  if (found == entries_.end()) return NoSuchSandbox(id);
  const std::shared_ptr<Entry> entry = found->second;
  lock.unlock();
  std::unique_lock changing(entry->changing, std::defer_lock);
  if (wait) changing.lock();
  if (!wait && !changing.try_lock()) return absl::AbortedError("the sandbox is busy");
  std::optional<SandboxRecord> record = Find(id);
  if (!record) return NoSuchSandbox(id);
  const std::pair before(record->ends, record->paused);
  TRY_STATUS(change(tenants_.at(record->tenant), *record));
  if (before == std::pair(record->ends, record->paused)) return *record;
  TRY_STATUS(database_.Put(*record));
  lock.lock();
  return *(entry->record = record);
}

absl::Status Fleet::Hold(const std::string& id, const std::function<absl::Status()>& work) {
  return Update(id,
                [&](Tenant& tenant, SandboxRecord&) {
                  return tenant.store.IsBusy(id)
                             ? work()
                             : absl::FailedPreconditionError(
                                   "the sandbox has only its files; connect to it first");
                })
      .status();
}

absl::Status Fleet::Remove(const std::string& id, bool only_if_due) {
  const auto remove = [&](Tenant& tenant, SandboxRecord& record) -> absl::Status {
    if (only_if_due && NowInMilliseconds() < record.ends) return absl::OkStatus();
    if (only_if_due && record.pauses_at_end && record.ends < record.ends_at_latest) {
      return PauseOrStop(tenant, record, /*keep_processes=*/true);
    }
    // On a full disk, the files must go before the database can be written.
    const bool erased = database_.Erase(id).ok();
    std::unique_lock lock(mu_);
    entries_.at(id)->record.reset();
    lock.unlock();
    const absl::Status discarded = Discard(tenant, id);
    if (!discarded.ok()) WarnOnce(Cat(discarded.message()));  // Sweep tries again.
    lock.lock();
    entries_.erase(id);
    return erased ? absl::OkStatus() : database_.Erase(id);
  };
  return Update(id, remove, /*wait=*/!only_if_due).status();
}

absl::Status Fleet::Kill(const std::string& id) { return Remove(id, /*only_if_due=*/false); }

absl::Status Fleet::SetTimeout(const std::string& id, int64_t timeout) {
  return Update(id,
                [&](Tenant& tenant, SandboxRecord& record) {
                  return record.paused ? absl::FailedPreconditionError("the sandbox is paused")
                                       : SetEnd(tenant, timeout, record);
                })
      .status();
}

absl::Status Fleet::Pause(const std::string& id, bool keep_processes) {
  return Update(id,
                [&](Tenant& tenant, SandboxRecord& record) {
                  return record.paused
                             ? absl::FailedPreconditionError("the sandbox is already paused")
                             : PauseOrStop(tenant, record, keep_processes);
                })
      .status();
}

absl::StatusOr<SandboxRecord> Fleet::Resume(const std::string& id, int64_t timeout,
                                            bool keep_processes) {
  return Update(id, [&](Tenant& tenant, SandboxRecord& record) -> absl::Status {
    const int64_t at_least = record.paused ? 0 : record.ends;
    TRY_STATUS(SetEnd(tenant, timeout, record));
    record.ends = std::max(record.ends, at_least);
    if (record.paused && !keep_processes) Tell(tenant, id, &wire::Call::set_stop).IgnoreError();
    record.paused = false;
    absl::Status told = Tell(tenant, id, &wire::Call::set_resume);
    if (!absl::IsUnavailable(told)) return told;
    // One that has just stopped is still putting its files away.
    const absl::Time deadline = absl::Now() + absl::FromChrono(kDiscardPatience);
    while (tenant.store.IsBusy(id) && absl::Now() < deadline)
      absl::SleepFor(absl::Milliseconds(10));
    return Start(tenant, record);
  });
}

void Fleet::SweepStore(const Tenant& tenant) {
  for (const std::string& name : tenant.store.Names().value_or(std::vector<std::string>())) {
    std::unique_lock lock(mu_);
    if (entries_.contains(name)) continue;
    lock.unlock();
    Discard(tenant, name).IgnoreError();  // It may still be starting.
  }
  sandbox::Snapshots(tenant.store.path()).RemoveUnfinished();
}

void Fleet::Sweep(const Tenant& owner) {
  for (const SandboxRecord& record : List(&owner)) {
    if (NowInMilliseconds() >= record.ends) Remove(record.id, /*only_if_due=*/true).IgnoreError();
    if (record.paused || owner.store.IsBusy(record.id)) continue;
    // Its monitor has gone, as with the host's restart. Its files wait for the next `connect`.
    const auto note = [](Tenant& tenant, SandboxRecord& now) {
      if (tenant.store.IsBusy(now.id)) return absl::OkStatus();
      now.paused = true;
      now.ends = now.ends_at_latest;
      return absl::OkStatus();
    };
    Update(record.id, note, /*wait=*/false).IgnoreError();
  }
  SweepStore(owner);
}

}  // namespace picket::server

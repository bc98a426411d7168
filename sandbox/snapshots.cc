#include "sandbox/snapshots.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "absl/time/clock.h"
#include "base/status.h"
#include "base/strings.h"
#include "sandbox/paths.h"
#include "sandbox/remove_tree.h"
#include "sandbox/store.h"

namespace picket::sandbox {
namespace {

constexpr int kSnapshotVersion = 1;
constexpr const char* kSnapshotInfo = "snapshot.json";
constexpr size_t kMaxSnapshotInfo = size_t{1} << 20;
constexpr int kSnapshotFolder = O_RDONLY | O_DIRECTORY | O_NOFOLLOW;
constexpr const char* kSnapshotTime = "%Y-%m-%dT%H:%M:%SZ";

absl::Status NoSuchSnapshot(std::string_view name) {
  return absl::NotFoundError(
      Cat("there is no snapshot named ", name, "; `picket snapshots` lists them"));
}

absl::Status NameIsTaken(std::string_view name) {
  return absl::AlreadyExistsError(Cat("there is already a snapshot named ", name,
                                      ", and snapshots never change; choose another name"));
}

std::string UnfinishedName() { return Cat(".", getpid(), "-", absl::GetCurrentTimeNanos()); }

std::vector<DirectoryEntry> SnapshotEntries(const std::string& path) {
  const Result<OwnedFd> folder = OpenAt(AT_FDCWD, path, kSnapshotFolder);
  Result<std::vector<DirectoryEntry>> entries =
      folder.ok() ? ListDirectory(folder->get()) : folder.error();
  return entries.ok() ? std::move(entries).value() : std::vector<DirectoryEntry>();
}

}  // namespace

std::string SnapshotInfo::ToJson() const {
  const nlohmann::json object = {
      {"version", kSnapshotVersion},
      {"created",
       absl::FormatTime(kSnapshotTime, absl::FromUnixSeconds(created), absl::UTCTimeZone())},
      {"sandbox", sandbox},
      {"parent", parent},
      {"folder", folder},
      {"image", image},
      {"secrets", secrets},
      {"host_programs", host_programs},
      {"workspace", workspace},
      {"environment", environment},
      {"bytes", bytes}};
  return object.dump(2, ' ', true, nlohmann::json::error_handler_t::replace) + '\n';
}

absl::StatusOr<SnapshotInfo> SnapshotInfo::FromJson(std::string_view text, std::string_view name) {
  try {
    const nlohmann::json object = nlohmann::json::parse(text);
    if (const int version = object.at("version"); version > kSnapshotVersion) {
      return absl::FailedPreconditionError(
          Cat("snapshot ", name, " is in format ", version, ", which needs a newer Picket"));
    }
    absl::Time created;
    absl::ParseTime(kSnapshotTime, object.at("created").get<std::string>(), &created, nullptr);
    return SnapshotInfo{absl::ToUnixSeconds(created), object.at("sandbox"),
                        object.at("parent"),          object.at("folder"),
                        object.at("image"),           object.at("secrets"),
                        object.at("host_programs"),   object.at("workspace"),
                        object.at("environment"),     object.at("bytes")};
  } catch (const nlohmann::json::exception&) {
    return absl::DataLossError(Cat("snapshot ", name, " is damaged: its record is unreadable"));
  }
}

SnapshotDraft::~SnapshotDraft() {
  if (parent_.valid()) RemoveTree(parent_.get(), draft_name_).IgnoreError();
}

absl::StatusOr<OwnedFd> SnapshotDraft::AddTree(const std::string& name) const {
  const std::string what = "cannot write snapshot " + name_;
  TRY_STATUS(Explain(Succeeded(mkdirat(folder(), name.c_str(), S_IRWXU)), what));
  OwnedFd tree = TRY_STATUS(Explain(OpenAt(folder(), name, kSnapshotFolder), what));
  TRY_STATUS(Explain(Succeeded(fchmod(tree.get(), 0755)), what));
  return tree;
}

absl::Status SnapshotDraft::Commit(const SnapshotInfo& info) {
  const std::string what = "cannot write snapshot " + name_;
  const OwnedFd file =
      TRY_STATUS(Explain(OpenAt(folder(), kSnapshotInfo, O_WRONLY | O_CREAT | O_EXCL, 0400), what));
  TRY_STATUS(Explain(WriteAll(file.get(), info.ToJson()), what));
  TRY_STATUS(Explain(Succeeded(syncfs(folder())), what));
  const Result<> named = Succeeded(renameat2(parent_.get(), draft_name_.c_str(), parent_.get(),
                                             name_.c_str(), RENAME_NOREPLACE));
  if (named.Is(EEXIST)) return NameIsTaken(name_);
  TRY_STATUS(Explain(named, what));
  return Explain(Succeeded(fsync(parent_.get())), what).status();
}

Snapshots::Snapshots(std::string_view state_directory)
    : path_(Join(state_directory, "snapshots")) {}

std::vector<std::string> Snapshots::Names() const {
  std::vector<std::string> names;
  for (DirectoryEntry& entry : SnapshotEntries(path_)) {
    if (ValidateName(entry.name).ok()) names.push_back(std::move(entry.name));
  }
  std::ranges::sort(names);
  return names;
}

absl::StatusOr<Snapshot> Snapshots::Open(const std::string& name) const {
  const bool is_path = name.find('/') != std::string::npos;
  if (!is_path) TRY_STATUS(ValidateName(name, "snapshot"));
  const std::string what = "cannot open snapshot " + name;
  const Result<std::string> path = RealPath(is_path ? name : Join(path_, name));
  if (path.Is(ENOENT)) return NoSuchSnapshot(name);
  Snapshot snapshot{.path = TRY_STATUS(Explain(path, what))};
  snapshot.name = snapshot.path.substr(snapshot.path.rfind('/') + 1);
  snapshot.lock = TRY_STATUS(Explain(OpenAt(AT_FDCWD, snapshot.path, kSnapshotFolder), what));
  TRY_STATUS(Explain(Succeeded(flock(snapshot.lock.get(), LOCK_SH)), what));
  // By path, in case it was removed while we waited.
  const std::string text = TRY_STATUS(
      Explain(ReadFileAt(AT_FDCWD, Join(snapshot.path, kSnapshotInfo), kMaxSnapshotInfo), what));
  snapshot.info = TRY_STATUS(SnapshotInfo::FromJson(text, name));
  return snapshot;
}

absl::StatusOr<SnapshotDraft> Snapshots::Begin(const std::string& name) const {
  TRY_STATUS(ValidateName(name, "snapshot"));
  if (access(Join(path_, name).c_str(), F_OK) == 0) return NameIsTaken(name);
  const std::string what = "cannot write to " + path_;
  RemoveUnfinished();
  if (mkdir(path_.c_str(), S_IRWXU) != 0 && errno != EEXIST) return ErrnoStatus(LastErrno(), what);
  SnapshotDraft draft;
  draft.name_ = name;
  draft.draft_name_ = UnfinishedName();
  draft.parent_ = TRY_STATUS(Explain(OpenAt(AT_FDCWD, path_, kSnapshotFolder), what));
  // So that RemoveUnfinished cannot come between the making and the locking.
  const int parent = draft.parent_.get();
  TRY_STATUS(Explain(Succeeded(flock(parent, LOCK_SH)), what));
  TRY_STATUS(Explain(Succeeded(mkdirat(parent, draft.draft_name_.c_str(), S_IRWXU)), what));
  draft.folder_ = TRY_STATUS(Explain(OpenAt(parent, draft.draft_name_, kSnapshotFolder), what));
  TRY_STATUS(Explain(Succeeded(flock(draft.folder(), LOCK_SH)), what));
  flock(parent, LOCK_UN);
  return draft;
}

absl::Status Snapshots::Remove(const std::string& name, const Store& store) const {
  TRY_STATUS(ValidateName(name, "snapshot"));
  const std::string what = "cannot remove snapshot " + name;
  const std::string path = Join(path_, name);
  Result<OwnedFd> opened = OpenAt(AT_FDCWD, path, kSnapshotFolder);
  if (opened.Is(ENOENT)) return NoSuchSnapshot(name);
  const OwnedFd folder = TRY_STATUS(Explain(std::move(opened), what));
  const bool locked = flock(folder.get(), LOCK_EX | LOCK_NB) == 0;
  const auto check_unused = [&](const Store& in) -> absl::Status {
    for (const std::string& sandbox : TRY_STATUS(in.Names())) {
      if (in.ReadMetadata(sandbox).value_or(Metadata()).snapshot != path) continue;
      return absl::FailedPreconditionError(
          Cat(what, ": sandbox ", sandbox, " was started from it, and must be removed first"));
    }
    return absl::OkStatus();
  };
  TRY_STATUS(check_unused(store));
  // It may be a template of `picket serve`, whose tenants have stores of their own.
  const std::string tenants = Join(store.path(), "server/tenants");
  for (const DirectoryEntry& tenant : SnapshotEntries(tenants)) {
    TRY_STATUS(check_unused(TRY_STATUS(Store::Open(Join(tenants, tenant.name)))));
  }
  if (!locked) return absl::FailedPreconditionError(what + ": it is in use");
  const OwnedFd parent = TRY_STATUS(Explain(OpenAt(AT_FDCWD, path_, kSnapshotFolder), what));
  const std::string doomed = UnfinishedName();
  TRY_STATUS(
      Explain(Succeeded(renameat(parent.get(), name.c_str(), parent.get(), doomed.c_str())), what));
  return Explain(RemoveTree(parent.get(), doomed), what).status();
}

size_t Snapshots::RemoveUnfinished() const {
  const Result<OwnedFd> parent = OpenAt(AT_FDCWD, path_, kSnapshotFolder);
  if (!parent.ok()) return 0;
  size_t removed = 0;
  for (const DirectoryEntry& entry : SnapshotEntries(path_)) {
    if (!entry.name.starts_with('.')) continue;
    flock(parent->get(), LOCK_EX);
    const Result<OwnedFd> folder = OpenAt(parent->get(), entry.name, kSnapshotFolder);
    const bool abandoned = folder.ok() && flock(folder->get(), LOCK_EX | LOCK_NB) == 0;
    flock(parent->get(), LOCK_UN);
    if (abandoned && RemoveTree(parent->get(), entry.name).ok()) ++removed;
  }
  return removed;
}

void UseSnapshot(const Snapshot& snapshot, bool workspace_is_chosen, Config& config) {
  config.snapshot = snapshot.path;
  if (snapshot.info.host_programs) {
    config.saved_root = Join(snapshot.path, "root");
  } else {
    config.rootfs = Join(snapshot.path, "root");
  }
  config.image_environment = snapshot.info.environment;
  if (workspace_is_chosen || snapshot.info.workspace.empty()) return;
  config.workspace = {Join(snapshot.path, "workspace"), snapshot.info.workspace};
}

}  // namespace picket::sandbox

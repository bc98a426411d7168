#include "runsc-shim/state.h"

#include <fcntl.h>
#include <poll.h>
#include <pwd.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/strings.h"
#include "sandbox/pump.h"

namespace picket::oci {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kRecordFile = "state.json";
constexpr const char* kInterfaceFile = "interface";
constexpr size_t kMaxRecord = size_t{64} << 20;
constexpr size_t kMaxId = 255;

absl::Status CheckId(const std::string& id) {
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("_+-.").find(c) != std::string_view::npos;
  };
  if (!id.empty() && id.size() <= kMaxId && id != "." && id != ".." &&
      std::ranges::all_of(id, allowed)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      Cat("invalid container id \"", id, "\": use up to 255 letters, digits and _+-."));
}

// In clock ticks since boot.
Result<uint64_t> StartTime(pid_t pid) {
  const std::string stat = TRY(ReadFileAt(AT_FDCWD, Cat("/proc/", pid, "/stat"), 4096));
  const std::vector<std::string> after_name = absl::StrSplit(stat.substr(stat.rfind(')')), ' ');
  uint64_t ticks = 0;
  if (after_name.size() <= 20 || !absl::SimpleAtoi(after_name[20], &ticks)) return Errno{EIO};
  return ticks;
}

const char* MarkName(Phase phase) { return phase == Phase::kCreated ? "created" : "started"; }

std::string Dump(const Json& value, int indent) {
  return value.dump(indent, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

Json ToJson(const std::optional<int>& number) { return number ? Json(*number) : Json(); }

std::optional<int> OptionalNumber(const Json& value) {
  return value.is_null() ? std::nullopt : std::optional(value.get<int>());
}

Json ToJson(const std::vector<Hook>& hooks) {
  Json list = Json::array();
  for (const Hook& hook : hooks) {
    list.push_back({{"path", hook.path},
                    {"args", hook.arguments},
                    {"env", hook.environment},
                    {"timeout", ToJson(hook.timeout_seconds)}});
  }
  return list;
}

std::vector<Hook> HooksOf(const Json& list) {
  std::vector<Hook> hooks;
  for (const Json& hook : list) {
    hooks.push_back(
        {hook.at("path"), hook.at("args"), hook.at("env"), OptionalNumber(hook.at("timeout"))});
  }
  return hooks;
}

Json ToJson(const Record& record) {
  return {{"version", kStateVersion},
          {"bundle", record.bundle},
          {"rootfs", record.rootfs},
          {"ociVersion", record.oci_version},
          {"created", record.created},
          {"annotations", record.annotations},
          {"startContainer", ToJson(record.start_container)},
          {"poststart", ToJson(record.poststart)},
          {"poststop", ToJson(record.poststop)},
          {"oomScoreAdj", ToJson(record.oom_score_adjustment)},
          {"cgroup", record.cgroup},
          {"auditLog", record.audit_log},
          {"pid", record.pid},
          {"startTime", record.start_time}};
}

// Throws if it is malformed.
Record RecordOf(const Json& stored) {
  return {.bundle = stored.at("bundle"),
          .rootfs = stored.at("rootfs"),
          .oci_version = stored.at("ociVersion"),
          .created = stored.at("created"),
          .annotations = stored.at("annotations"),
          .start_container = HooksOf(stored.at("startContainer")),
          .poststart = HooksOf(stored.at("poststart")),
          .poststop = HooksOf(stored.at("poststop")),
          .oom_score_adjustment = OptionalNumber(stored.at("oomScoreAdj")),
          .cgroup = stored.at("cgroup"),
          .audit_log = stored.at("auditLog"),
          .pid = stored.at("pid"),
          .start_time = stored.at("startTime")};
}

absl::Status NoSuchContainer(const std::string& id) {
  return absl::NotFoundError(Cat("container does not exist: ", id));
}

}  // namespace

std::string_view PhaseName(Phase phase) {
  constexpr std::array kNames = {"creating", "created", "running", "paused", "stopped"};
  return kNames.at(static_cast<size_t>(phase));
}

absl::StatusOr<Container> Container::Make(const std::string& root, const std::string& id) {
  TRY_STATUS(CheckId(id));
  std::error_code ignored;  // The mkdir below names the cause.
  std::filesystem::create_directories(root, ignored);
  Container container(Cat(root, "/", id), id);
  const Result<> made = Succeeded(mkdir(container.path_.c_str(), 0700));
  if (made.Is(EEXIST)) {
    return absl::AlreadyExistsError(Cat("container with id ", id, " already exists"));
  }
  TRY_STATUS(Explain(made, "cannot make " + container.path_));
  TRY_STATUS(container.OpenDirectory(/*lock=*/true));
  return container;
}

absl::StatusOr<Container> Container::Find(const std::string& root, const std::string& id,
                                          bool lock) {
  TRY_STATUS(CheckId(id));
  Container container(Cat(root, "/", id), id);
  TRY_STATUS(container.OpenDirectory(lock));
  TRY_STATUS(container.Load());
  return container;
}

absl::StatusOr<std::vector<std::string>> Container::Ids(const std::string& root) {
  std::vector<std::string> ids;
  const Result<OwnedFd> folder = OpenAt(AT_FDCWD, root, O_PATH | O_DIRECTORY);
  if (folder.Is(ENOENT)) return ids;
  if (!folder.ok()) return ErrnoStatus(folder.error(), root);
  for (DirectoryEntry& entry : TRY_STATUS(Explain(ListDirectory(folder->get()), root))) {
    // containerd keeps a folder for each of its namespaces in the root of the others.
    if (faccessat(folder->get(), Cat(entry.name, "/", kRecordFile).c_str(), F_OK, 0) == 0) {
      ids.push_back(std::move(entry.name));
    }
  }
  std::ranges::sort(ids);
  return ids;
}

absl::Status Container::OpenDirectory(bool lock) {
  Result<OwnedFd> directory = OpenAt(AT_FDCWD, path_, O_PATH | O_DIRECTORY | O_NOFOLLOW);
  if (directory.Is(ENOENT)) return NoSuchContainer(id_);
  directory_ = TRY_STATUS(Explain(std::move(directory), path_));
  if (!lock) return absl::OkStatus();
  lock_ = TRY_STATUS(Explain(OpenAt(directory_.get(), ".", O_RDONLY), path_));
  TRY_STATUS(Explain(Succeeded(TEMP_FAILURE_RETRY(flock(lock_.get(), LOCK_EX))), path_));
  struct stat info {};
  if (fstat(lock_.get(), &info) == 0 && info.st_nlink == 0) return NoSuchContainer(id_);
  return absl::OkStatus();
}

absl::Status Container::Load() {
  const std::string name = Cat(path_, "/", kRecordFile);
  Result<std::string> text = ReadFileAt(directory(), kRecordFile, kMaxRecord);
  if (text.Is(ENOENT)) return absl::OkStatus();  // Its `create` did not get that far.
  try {
    const Json stored = Json::parse(TRY_STATUS(Explain(std::move(text), name)));
    if (stored.at("version") > kStateVersion) {
      return absl::FailedPreconditionError(Cat(name, " was written by a later release of Picket"));
    }
    record_ = RecordOf(stored);
  } catch (const Json::exception& error) {
    return absl::DataLossError(Cat(name, " is damaged: ", error.what()));
  }
  return absl::OkStatus();
}

absl::Status Container::Save() const {
  return Explain(ReplaceFile(directory(), kRecordFile, Dump(ToJson(record_), -1)),
                 "cannot write to " + path_)
      .status();
}

absl::Status Container::SetMonitor(pid_t pid) {
  record_.start_time = TRY_STATUS(Explain(StartTime(pid), "cannot find the monitor in /proc"));
  record_.pid = pid;
  return Save();
}

Result<> Container::Mark(Phase phase) const {
  return Succeeded(mknodat(directory(), MarkName(phase), S_IFREG | 0600, 0));
}

Result<> Container::SetInterface(const std::string& name) const {
  return name.empty() ? Result<>(Ok{}) : ReplaceFile(directory(), kInterfaceFile, name);
}

absl::Status Container::Remove() {
  const std::string what = "cannot remove " + path_;
  for (const DirectoryEntry& entry : TRY_STATUS(Explain(ListDirectory(directory()), what))) {
    TRY_STATUS(Explain(Succeeded(unlinkat(directory(), entry.name.c_str(), 0)), what));
  }
  return Explain(Succeeded(rmdir(path_.c_str())), what).status();
}

OwnedFd Container::Monitor() const {
  if (record_.pid <= 0) return {};
  OwnedFd process(static_cast<int>(syscall(SYS_pidfd_open, record_.pid, 0)));
  const Result<uint64_t> started = StartTime(record_.pid);
  const bool same = process.valid() && started.ok() && *started == record_.start_time;
  return same && sandbox::PollOne(process.get(), POLLIN, 0) == 0 ? std::move(process) : OwnedFd();
}

Phase Container::phase() const {
  const auto reached = [this](Phase phase) {
    return faccessat(directory(), MarkName(phase), F_OK, 0) == 0;
  };
  if (!Monitor().valid()) return Phase::kStopped;
  if (!reached(Phase::kCreated)) return Phase::kCreating;
  if (const auto cgroup = Cgroup(); cgroup.ok() && (*cgroup)->IsFrozen()) return Phase::kPaused;
  return reached(Phase::kRunning) ? Phase::kRunning : Phase::kCreated;
}

absl::StatusOr<std::unique_ptr<sandbox::Cgroup>> Container::Cgroup() const {
  if (record_.cgroup.empty()) return absl::FailedPreconditionError("the container has no cgroup");
  return sandbox::Cgroup::Restore(record_.cgroup);
}

std::string Container::StateJson(Phase phase, int indent) const {
  Json state = {{"ociVersion", record_.oci_version},
                {"id", id_},
                {"pid", phase == Phase::kStopped ? 0 : record_.pid},
                {"status", PhaseName(phase)},
                {"bundle", record_.bundle},
                {"rootfs", record_.rootfs},
                {"created", record_.created}};
  if (!record_.annotations.empty()) state["annotations"] = record_.annotations;
  state["owner"] = Owner();
  if (!record_.audit_log.empty()) state["auditLog"] = record_.audit_log;
  if (phase == Phase::kRunning || phase == Phase::kPaused) {
    const Result<std::string> interface = ReadFileAt(directory(), kInterfaceFile, kMaxRecord);
    state["uplink"] = interface.ok() ? "packet" : "socket";
    if (interface.ok()) state["interface"] = *interface;
  }
  return Dump(state, indent);
}

std::string Container::Owner() const {
  struct stat info {};
  if (fstat(directory(), &info) < 0) return "";
  if (info.st_uid == 0) return "root";  // Spares every start the name service.
  const passwd* account = getpwuid(info.st_uid);
  return account != nullptr ? account->pw_name : Cat("#", info.st_uid);
}

Result<> ReplaceFile(int directory, const std::string& path, std::string_view content) {
  const size_t name = path.rfind('/') + 1;
  const std::string temporary = Cat(path.substr(0, name), ".", path.substr(name));
  const OwnedFd file =
      TRY(OpenAt(directory, temporary, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0644));
  Result<> done = WriteAll(file.get(), content);
  if (done.ok()) done = Succeeded(renameat(directory, temporary.c_str(), directory, path.c_str()));
  if (!done.ok()) unlinkat(directory, temporary.c_str(), 0);
  return done;
}

}  // namespace picket::oci

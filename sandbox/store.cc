#include "sandbox/store.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <thread>

#include "absl/strings/ascii.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "sandbox/kept_logs.h"
#include "sandbox/paths.h"
#include "sandbox/remove_tree.h"
#include "sandbox/state_directory.h"
#include "wire/sandbox.pb.h"

namespace picket::sandbox {
namespace {

constexpr uint32_t kVersion = 3;
constexpr size_t kMaxMetadata = size_t{16} << 20;  // More than any command line.
constexpr size_t kMaxName = 64;
constexpr int kAttempts = 100;
constexpr std::chrono::milliseconds kLockRetry(10);

constexpr const char* kSandboxes = "sandboxes";
constexpr const char* kMetadata = "metadata";
constexpr const char* kMetadataDraft = "metadata.new";
constexpr const char* kAuditLog = "audit.jsonl";
constexpr const char* kCheckout = "checkout";
constexpr const char* kLock = "lock";
constexpr const char* kProvisional = "provisional";
constexpr const char* kSpareLayer = "spare";
constexpr std::array kLayers = {LayerKind::kRoot, LayerKind::kWorkspace};

constexpr int kDirectoryFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW;
constexpr mode_t kFileMode = S_IRUSR | S_IWUSR;

const char* LayerName(LayerKind kind) { return kind == LayerKind::kRoot ? "root" : "workspace"; }

Volume::Layers LayerNames() { return {LayerName(kLayers[0]), LayerName(kLayers[1])}; }

absl::Status NoSuchSandbox(std::string_view name) {
  return absl::NotFoundError(Cat("there is no sandbox named ", name, "; `picket ls` lists them"));
}

absl::Status Damaged(std::string_view name, std::string_view how) {
  return absl::DataLossError(
      Cat("sandbox ", name, " is damaged: ", how, "; `picket rm ", name, "` removes it"));
}

// Three syllables, such as "bakoti": half a million names that can be said and typed.
Result<std::string> RandomName() {
  constexpr std::array<std::string_view, 2> kLetters = {"bdfghjklmnprstvz", "aeiou"};
  std::string name(6, '\0');
  TRY(Checked(getrandom(name.data(), name.size(), GRND_INSECURE)));
  for (size_t i = 0; i < name.size(); ++i) {
    const std::string_view letters = kLetters[i % 2];
    name[i] = letters[static_cast<unsigned char>(name[i]) % letters.size()];
  }
  return name;
}

Result<> Unlink(int directory, const char* name, int flags = 0) {
  if (unlinkat(directory, name, flags) != 0 && errno != ENOENT) return LastErrno();
  return Ok{};
}

bool IsLockedExclusively(int file) {
  struct flock lock {};
  lock.l_type = F_RDLCK;
  return fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

// EAGAIN if someone else holds the lock; ENOENT if the sandbox was removed under us.
Result<OwnedFd> TakeLock(int directory, Lock kind) {
  // A reader that made the file would keep alive a directory that is being removed.
  const int flags = kind == Lock::kShared ? O_RDONLY : O_RDWR | O_CREAT;
  OwnedFd file = TRY(OpenAt(directory, kLock, flags, kFileMode));
  struct flock lock {};
  lock.l_type = kind == Lock::kShared ? F_RDLCK : F_WRLCK;
  // A `picket ls` that happens to be counting changes should not make a run fail.
  for (int attempt = 1; fcntl(file.get(), F_OFD_SETLK, &lock) != 0; ++attempt) {
    if (errno != EAGAIN) return LastErrno();
    if (attempt == kAttempts || IsLockedExclusively(file.get())) return Errno{EAGAIN};
    std::this_thread::sleep_for(kLockRetry);
  }
  struct stat info {};
  TRY(Succeeded(fstat(file.get(), &info)));
  if (info.st_nlink == 0) return Errno{ENOENT};
  return file;
}

constexpr std::array kStoredModes = {Mode::kReadOnly, Mode::kEphemeral, Mode::kReview,
                                     Mode::kWorkspaceWrite};

wire::StoredMetadata::Setup Stored(const Setup& setup) {
  wire::StoredMetadata::Setup stored;
  stored.set_workspace(setup.workspace);
  stored.set_policy(setup.policy_file);
  stored.set_mode(std::ranges::find(kStoredModes, setup.mode) - kStoredModes.begin());
  if (setup.user) stored.set_uid(setup.user->uid);
  if (setup.user) stored.set_gid(setup.user->gid);
  stored.set_anonymous(setup.anonymous);
  stored.set_interface(setup.uplink.interface);
  stored.set_strict(setup.profile == Profile::kStrict);
  return stored;
}

Setup SetupOf(const wire::StoredMetadata::Setup& stored) {
  if (stored.workspace().empty() || stored.mode() >= kStoredModes.size()) return {};
  Setup setup{stored.workspace(), stored.policy(), kStoredModes[stored.mode()]};
  if (stored.has_uid()) setup.user = {stored.uid(), stored.gid()};
  setup.anonymous = stored.anonymous();
  setup.uplink = {!stored.interface().empty(), stored.interface()};
  if (stored.strict()) setup.profile = Profile::kStrict;
  return setup;
}

Result<> WriteMetadata(int directory, const Metadata& metadata) {
  wire::StoredMetadata stored;
  const bool plain =
      metadata.review_rules.empty() && metadata.repo_ref.empty() && !metadata.ephemeral;
  stored.set_version(!metadata.snapshot.empty() ? kVersion : plain ? 1 : 2);
  stored.set_workspace(metadata.workspace);
  stored.set_rootfs(metadata.rootfs);
  for (const std::string& argument : metadata.command) stored.add_command(argument);
  stored.set_created(metadata.created);
  for (const policy::ReviewRule& rule : metadata.review_rules) {
    wire::StoredMetadata::ReviewRule& added = *stored.add_review_rules();
    added.set_workspace(rule.workspace);
    added.set_pattern(rule.pattern);
    added.set_text(rule.text);
  }
  stored.set_repo_ref(metadata.repo_ref);
  stored.set_commit(metadata.commit);
  stored.set_ephemeral(metadata.ephemeral);
  stored.set_snapshot(metadata.snapshot);
  *stored.mutable_setup() = Stored(metadata.setup);
  for (const std::string& name : metadata.secrets) stored.add_secrets(name);
  const OwnedFd file =
      TRY(OpenAt(directory, kMetadataDraft, O_WRONLY | O_CREAT | O_TRUNC, kFileMode));
  TRY(WriteAll(file.get(), stored.SerializeAsString()));
  return Succeeded(renameat(directory, kMetadataDraft, directory, kMetadata));
}

absl::StatusOr<Metadata> LoadMetadata(int directory, const std::string& path,
                                      std::string_view name) {
  Result<std::string> read = ReadFileAt(directory, path, kMaxMetadata);
  if (read.Is(ENOENT)) return Damaged(name, "it has no metadata");
  const std::string bytes = TRY_STATUS(Explain(std::move(read), Cat("cannot read sandbox ", name)));
  wire::StoredMetadata stored;
  if (!stored.ParseFromString(bytes) || stored.version() == 0) {
    return Damaged(name, "its metadata is unreadable");
  }
  if (stored.version() > kVersion) {
    return absl::FailedPreconditionError(Cat("sandbox ", name, " is stored in format ",
                                             stored.version(), ", which needs a newer Picket"));
  }
  std::vector<policy::ReviewRule> review_rules;
  for (const auto& rule : stored.review_rules()) {
    review_rules.push_back({rule.workspace(), rule.pattern(), rule.text()});
  }
  return Metadata{.workspace = stored.workspace(),
                  .rootfs = stored.rootfs(),
                  .command = {stored.command().begin(), stored.command().end()},
                  .created = stored.created(),
                  .review_rules = std::move(review_rules),
                  .repo_ref = stored.repo_ref(),
                  .commit = stored.commit(),
                  .ephemeral = stored.ephemeral(),
                  .snapshot = stored.snapshot(),
                  .setup = SetupOf(stored.setup()),
                  .secrets = {stored.secrets().begin(), stored.secrets().end()}};
}

// The metadata goes first, so that what an interruption leaves cannot pass for a whole sandbox,
// and the lock goes last.
Result<> RemoveContent(int directory) {
  TRY(Unlink(directory, kMetadata));
  for (const DirectoryEntry& entry : TRY(ListDirectory(directory))) {
    if (entry.name != kLock && entry.name != kProvisional) TRY(RemoveTree(directory, entry.name));
  }
  TRY(Unlink(directory, kProvisional));
  return Unlink(directory, kLock);
}

}  // namespace

absl::Status ValidateName(std::string_view name, std::string_view of) {
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-';
  };
  if (!name.empty() && name.size() <= kMaxName && absl::ascii_isalnum(name[0]) &&
      std::ranges::all_of(name, allowed)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      Cat("'", name, "' is not a valid ", of, " name: use up to ", kMaxName,
          " letters, digits, '.', '_' or '-', starting with a letter or digit"));
}

std::string StoredSandbox::LayerPath(LayerKind kind) const {
  return Join(volume_ ? volume_->path() : path_, LayerName(kind));
}

absl::StatusOr<OwnedFd> StoredSandbox::OpenLayer(LayerKind kind) const {
  const std::string path = LayerPath(kind);
  // `directory_` is of the mount namespace from before the volume.
  return Explain(OpenAt(directory_.get(), volume_ ? path : LayerName(kind), kDirectoryFlags), path);
}

std::string StoredSandbox::LowerPath() const {
  return metadata_.repo_ref.empty() ? metadata_.workspace : Join(path_, kCheckout);
}

absl::Status StoredSandbox::Update(const Metadata& metadata) {
  TRY_STATUS(Explain(WriteMetadata(directory_.get(), metadata), "cannot write to " + path_));
  metadata_ = metadata;
  return absl::OkStatus();
}

void StoredSandbox::EndProvisional() { Unlink(directory_.get(), kProvisional).IgnoreError(); }

absl::Status StoredSandbox::Keep() {
  TRY_STATUS(Explain(Unlink(directory_.get(), kProvisional), "cannot keep sandbox " + name_));
  const std::unique_ptr<Volume> volume = std::move(volume_);
  return volume ? volume->Unpack(LayerNames()) : absl::OkStatus();
}

absl::Status StoredSandbox::LimitDisk(int64_t limit, bool reserve) {
  volume_ = TRY_STATUS(Volume::Pack(path_, LayerNames(), limit, reserve));
  return absl::OkStatus();
}

absl::Status StoredSandbox::EmptyLayer(LayerKind kind) {
  const std::string what = "cannot empty " + LayerPath(kind);
  const OwnedFd layer = TRY_STATUS(OpenLayer(kind));
  if (TRY_STATUS(Explain(ListDirectory(layer.get()), what)).empty()) return absl::OkStatus();
  // Swapped in one step, since half a layer would read as a damaged one.
  const OwnedFd parent = TRY_STATUS(Explain(OpenAt(layer.get(), "..", kDirectoryFlags), what));
  const int directory = parent.get();
  TRY_STATUS(Explain(RemoveTree(directory, kSpareLayer), what));
  TRY_STATUS(Explain(Succeeded(mkdirat(directory, kSpareLayer, S_IRWXU)), what));
  TRY_STATUS(Explain(
      Succeeded(renameat2(directory, kSpareLayer, directory, LayerName(kind), RENAME_EXCHANGE)),
      what));
  return Explain(RemoveTree(directory, kSpareLayer), what).status();
}

absl::Status StoredSandbox::Remove() && {
  const std::string what = "cannot remove " + path_;
  volume_.reset();
  // Removing must work on a full disk too, since that is how room is made.
  const Result<> kept = KeptLogs(Parent(Parent(path_))).Keep(Join(path_, kAuditLog), name_);
  if (!kept.ok()) {
    LogWarning(Cat(ErrnoStatus(kept.error(), "cannot keep the audit log of " + name_).message()));
  }
  TRY_STATUS(Explain(RemoveContent(directory_.get()), what));
  // If it has entries again, someone took the name as soon as the lock was gone.
  if (rmdir(path_.c_str()) == 0 || errno == ENOTEMPTY || errno == ENOENT) return absl::OkStatus();
  return ErrnoStatus(LastErrno(), what);
}

absl::Status StoredSandbox::Load() {
  metadata_ = TRY_STATUS(LoadMetadata(directory_.get(), kMetadata, name_));
  return Volume::Recover(path_, LayerNames());
}

absl::Status StoredSandbox::Initialize(const Metadata& metadata) {
  const std::string what = "cannot make " + path_;
  for (const LayerKind kind : kLayers) {
    if (mkdirat(directory_.get(), LayerName(kind), S_IRWXU) == 0) continue;
    if (errno != EEXIST) return ErrnoStatus(LastErrno(), what);
    const OwnedFd layer = TRY_STATUS(OpenLayer(kind));
    if (!TRY_STATUS(Explain(ListDirectory(layer.get()), what)).empty()) {
      return Damaged(name_, "it has files but no metadata");
    }
  }
  metadata_ = metadata;
  return Explain(WriteMetadata(directory_.get(), metadata), what).status();
}

std::string Store::SandboxesPath(std::string_view state_directory) {
  return Join(state_directory, kSandboxes);
}

std::string Store::AuditLogPath(std::string_view name) const {
  return Join(Join(SandboxesPath(path_), name), kAuditLog);
}

absl::StatusOr<Store> Store::Open() {
  return Open(TRY_STATUS(PrepareStateDirectory(CurrentEnvironment())));
}

absl::StatusOr<Store> Store::Open(const std::string& path) {
  const std::string sandboxes = SandboxesPath(path);
  if (mkdir(sandboxes.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
    const Errno error = LastErrno();
    return ErrnoStatus(error, "cannot make " + sandboxes);
  }
  TRY_STATUS(CheckPrivate(sandboxes));
  return Store(path, TRY_STATUS(Explain(OpenAt(AT_FDCWD, sandboxes, kDirectoryFlags), sandboxes)));
}

absl::StatusOr<StoredSandbox> Store::Acquire(std::string_view name, Lock lock) const {
  TRY_STATUS(ValidateName(name));
  StoredSandbox sandbox;
  sandbox.name_ = name;
  sandbox.path_ = Join(SandboxesPath(path_), name);

  Result<OwnedFd> directory = OpenAt(sandboxes_.get(), sandbox.name_, kDirectoryFlags);
  if (directory.Is(ENOENT)) return NoSuchSandbox(name);
  sandbox.directory_ = TRY_STATUS(Explain(std::move(directory), sandbox.path_));

  Result<OwnedFd> held = TakeLock(sandbox.directory_.get(), lock);
  if (held.Is(ENOENT)) return NoSuchSandbox(name);
  if (held.Is(EAGAIN)) {
    return absl::UnavailableError(Cat("sandbox ", name,
                                      " is running or in use; try again when it has finished",
                                      faccessat(sandbox.directory_.get(), "control", F_OK, 0) == 0
                                          ? Cat(", or after `picket stop ", name, "`")
                                          : ""));
  }
  sandbox.lock_ = TRY_STATUS(Explain(std::move(held), "cannot lock " + sandbox.path_));
  return sandbox;
}

absl::StatusOr<StoredSandbox> Store::Find(std::string_view name, Lock lock) const {
  StoredSandbox sandbox = TRY_STATUS(Acquire(name, lock));
  // We can get to a new directory's lock before its maker does.
  const auto has = [&](const char* entry) {
    return faccessat(sandbox.directory_.get(), entry, F_OK, 0) == 0;
  };
  if (!has(kMetadata) && std::ranges::none_of(kLayers, has, LayerName)) return NoSuchSandbox(name);
  TRY_STATUS(sandbox.Load());
  return sandbox;
}

absl::StatusOr<StoredSandbox> Store::FindOrCreate(std::string_view name,
                                                  const Metadata& metadata) const {
  TRY_STATUS(ValidateName(name));
  const Result<> made = Succeeded(mkdirat(sandboxes_.get(), Cat(name).c_str(), S_IRWXU));
  if (!made.Is(EEXIST)) TRY_STATUS(Explain(made, "cannot make a sandbox in " + path_));
  StoredSandbox sandbox = TRY_STATUS(Acquire(name, Lock::kExclusive));
  const bool exists = faccessat(sandbox.directory_.get(), kMetadata, F_OK, 0) == 0;
  TRY_STATUS(exists ? sandbox.Load() : sandbox.Initialize(metadata));
  TRY_STATUS(sandbox.Keep());
  return sandbox;
}

absl::StatusOr<StoredSandbox> Store::CreateUnnamed(const Metadata& metadata) const {
  const std::string what = "cannot make a sandbox in " + path_;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const std::string name = TRY_STATUS(Explain(RandomName(), what));
    const Result<> made = Succeeded(mkdirat(sandboxes_.get(), name.c_str(), S_IRWXU));
    if (made.Is(EEXIST)) continue;
    TRY_STATUS(Explain(made, what));
    StoredSandbox sandbox = TRY_STATUS(Acquire(name, Lock::kExclusive));
    // A second name for the lock is cheaper than a file of its own, where there are hard links.
    const int directory = sandbox.directory_.get();
    if (linkat(directory, kLock, directory, kProvisional, 0) != 0) {
      TRY_STATUS(Explain(OpenAt(directory, kProvisional, O_WRONLY | O_CREAT, kFileMode), what));
    }
    TRY_STATUS(sandbox.Initialize(metadata));
    return sandbox;
  }
  return absl::ResourceExhaustedError(what + ": no name is free; remove some with `picket rm`");
}

absl::Status Store::Remove(std::string_view name) const {
  return TRY_STATUS(Acquire(name, Lock::kExclusive)).Remove();
}

absl::Status Store::RemoveIfUnfinished(std::string_view name) const {
  StoredSandbox sandbox = TRY_STATUS(Acquire(name, Lock::kExclusive));
  if (!Succeeded(faccessat(sandbox.directory_.get(), kMetadata, F_OK, 0)).Is(ENOENT)) {
    return absl::OkStatus();
  }
  return std::move(sandbox).Remove();
}

absl::StatusOr<std::vector<std::string>> Store::Names() const {
  std::vector<std::string> names;
  for (DirectoryEntry& entry : TRY_STATUS(Explain(ListDirectory(sandboxes_.get()), path_))) {
    if (ValidateName(entry.name).ok()) names.push_back(std::move(entry.name));
  }
  std::ranges::sort(names);
  return names;
}

absl::StatusOr<Metadata> Store::ReadMetadata(std::string_view name) const {
  TRY_STATUS(ValidateName(name));
  if (faccessat(sandboxes_.get(), Cat(name).c_str(), F_OK, 0) != 0) return NoSuchSandbox(name);
  return LoadMetadata(sandboxes_.get(), Join(name, kMetadata), name);
}

absl::StatusOr<StoredSandbox> Store::Peek(std::string_view name) const {
  StoredSandbox sandbox;
  sandbox.metadata_ = TRY_STATUS(ReadMetadata(name));
  sandbox.name_ = name;
  sandbox.path_ = Join(SandboxesPath(path_), name);
  return sandbox;
}

bool Store::IsBusy(std::string_view name) const {
  const Result<OwnedFd> file = OpenAt(sandboxes_.get(), Join(name, kLock), O_RDONLY);
  return file.ok() && IsLockedExclusively(file->get());
}

bool Store::IsProvisional(std::string_view name) const {
  return faccessat(sandboxes_.get(), Join(name, kProvisional).c_str(), F_OK, 0) == 0;
}

}  // namespace picket::sandbox

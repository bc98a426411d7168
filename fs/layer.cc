#include "fs/layer.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "absl/strings/numbers.h"
#include "base/status.h"
#include "base/strings.h"
#include "fs/layer_codec.h"
#include "fs/layer_journal.h"
#include "fs/layer_tree.h"

namespace picket::fs {
namespace {

constexpr const char* kDataName = "data";

// How much a journal may hold beyond what its tree needs. Compacting costs an fsync, so a running
// guest is stopped for it less readily than one that is about to start.
constexpr uint64_t kSlackWhenOpening = uint64_t{1} << 20;
constexpr uint64_t kSlackWhenRunning = uint64_t{16} << 20;

}  // namespace

struct Layer::State {
  absl::Status Replay();
  absl::Status OpenDataDirectory();
  Result<> RemoveStrayData() const;
  void CompactIfWasteful(uint64_t slack);

  LayerTree tree;
  bool writable = false;
  OwnedFd directory;
  OwnedFd data;
  std::optional<Journal> journal;
  bool unsynced = false;
  uint64_t compact_from = 0;  // After a failure, the journal size at which to try again.
};

absl::Status Layer::State::Replay() {
  TRY_STATUS(journal->Replay(writable, [&](std::string_view record) {
    const std::optional<LayerEdit> edit = DecodeEdit(record);
    const Result<> checked = edit ? tree.CheckSteps(*edit) : Errno{EINVAL};
    if (checked.Is(ENOSPC)) return absl::ResourceExhaustedError("the layer exceeds its limits");
    if (!checked.ok()) {
      return absl::DataLossError(
          Cat("the layer's journal has an invalid record at byte ", journal->size()));
    }
    tree.Apply(*edit);
    return absl::OkStatus();
  }));
  if (!tree.IsTree()) return absl::DataLossError("the layer's directories do not form a tree");
  return absl::OkStatus();
}

absl::Status Layer::State::OpenDataDirectory() {
  const Result<> made =
      writable ? Succeeded(mkdirat(directory.get(), kDataName, 0700)) : Errno{EEXIST};
  if (!made.Is(EEXIST)) TRY_STATUS(Explain(made, "cannot make the layer's data directory"));
  Result<OwnedFd> opened = OpenAt(directory.get(), kDataName, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  if (opened.Is(ENOENT) && !writable) return absl::OkStatus();
  data = TRY_STATUS(Explain(std::move(opened), "cannot open the layer's data directory"));
  if (!writable || made.ok()) return absl::OkStatus();
  return Explain(RemoveStrayData(), "cannot clean the layer's data directory").status();
}

// A crash leaves files that were made before their Put, or dropped before their removal.
Result<> Layer::State::RemoveStrayData() const {
  const std::vector<DirectoryEntry> entries = TRY(ListDirectory(data.get()));
  for (const DirectoryEntry& entry : entries) {
    InodeId id = 0;
    const bool numbered = absl::SimpleAtoi(entry.name, &id) && entry.name == DataName(id);
    const std::shared_ptr<LayerInode> inode = numbered ? tree.Find(id) : nullptr;
    if (inode != nullptr && S_ISREG(inode->mode)) continue;
    TRY(Succeeded(unlinkat(data.get(), entry.name.c_str(), 0)));
  }
  return Ok{};
}

// A tree takes more room in memory than in a compact journal, so this cannot repeat at once.
void Layer::State::CompactIfWasteful(uint64_t slack) {
  if (journal->size() < std::max(2 * tree.memory() + slack, compact_from)) return;
  const Result<> compacted = journal->Rewrite([&](Journal& fresh) {
    return tree.Snapshot([&](const LayerEdit& edit) { return fresh.Append(EncodeEdit(edit)); });
  });
  compact_from = compacted.ok() ? 0 : journal->size() + journal->size() / 2;
  unsynced = true;
}

Layer::Layer(std::unique_ptr<State> state) : state_(std::move(state)) {}
Layer::~Layer() = default;

absl::StatusOr<std::unique_ptr<Layer>> Layer::Open(OwnedFd directory, Access access,
                                                   const LayerLimits& limits) {
  auto state = std::make_unique<State>(
      State{LayerTree(limits), access == Access::kWrite, std::move(directory)});
  state->journal.emplace(state->directory.get());
  TRY_STATUS(state->Replay());
  TRY_STATUS(state->OpenDataDirectory());
  if (state->writable) state->CompactIfWasteful(kSlackWhenOpening);
  return std::unique_ptr<Layer>(new Layer(std::move(state)));
}

std::unique_ptr<Layer> Layer::Transient(OwnedFd data_directory, const LayerLimits& limits) {
  auto state = std::make_unique<State>(State{LayerTree(limits), true});
  state->data = std::move(data_directory);
  return std::unique_ptr<Layer>(new Layer(std::move(state)));
}

std::shared_ptr<LayerInode> Layer::Find(InodeId id) const { return state_->tree.Find(id); }

const Stamp* Layer::FindBase(std::string_view path) const {
  const auto found = bases().find(Absl(path));
  return found == bases().end() ? nullptr : &found->second;
}

const JoinedFile* Layer::FindJoined(const FileId& id) const {
  const auto found = joined_files().find(id);
  return found == joined_files().end() ? nullptr : &found->second;
}

const absl::flat_hash_map<std::string, Stamp>& Layer::bases() const { return state_->tree.bases(); }

const absl::flat_hash_map<FileId, JoinedFile>& Layer::joined_files() const {
  return state_->tree.joins();
}

InodeId Layer::NewInodeId() { return state_->tree.NewId(); }
int Layer::data_directory() const { return state_->data.get(); }
std::string Layer::DataName(InodeId id) { return Cat(id); }

Result<OwnedFd> Layer::OpenData(InodeId id, int access) const {
  if (!state_->data.valid()) return Errno{ENOENT};
  return OpenRegularAt(data_directory(), DataName(id), access);
}

Result<> Layer::Commit(const LayerEdit& edit) {
  State& state = *state_;
  if (!state.writable) return Errno{EROFS};
  TRY(state.tree.CheckSteps(edit));
  TRY(state.tree.CheckMoves(edit));
  if (state.journal) {
    TRY(state.journal->Append(EncodeEdit(edit)));
    state.unsynced = true;
  }
  // A file that stays behind is removed at the next Open.
  for (const InodeId id : state.tree.Apply(edit)) {
    unlinkat(data_directory(), DataName(id).c_str(), 0);
  }
  if (state.journal) state.CompactIfWasteful(kSlackWhenRunning);
  return Ok{};
}

Result<std::vector<OwnedFd>> Layer::TakeUnsynced() {
  std::vector<OwnedFd> files;
  if (!state_->unsynced) return files;
  files.push_back(TRY(Duplicate(data_directory())));
  files.push_back(TRY(Duplicate(state_->journal->fd())));
  files.push_back(TRY(OpenAt(state_->directory.get(), ".", O_RDONLY | O_DIRECTORY)));
  state_->unsynced = false;
  return files;
}

}  // namespace picket::fs

#include "sandbox/resident/take_snapshot.h"

#include <ctime>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "sandbox/resident/helper_job.h"
#include "sandbox/snapshots.h"
#include "transfer/tree_writer.h"

namespace picket::sandbox {
namespace {

// Returns its size.
absl::StatusOr<uint64_t> SaveMount(const Address& address, const std::string& guest_path,
                                   const OwnedFd& tree, uint64_t max_bytes) {
  const std::unique_ptr<HelperJob> job =
      TRY_STATUS(HelperJob::Start(address, {{"pack-mount", guest_path}, UserIds{0, 0}}));
  transfer::EntryReader reader(job->Output());
  transfer::TreeWriter writer(tree.get(), {.as_root = true, .max_bytes = max_bytes});
  TRY_STATUS(writer.AddAll(reader));
  TRY_STATUS(job->Finish());
  for (const absl::string_view line : absl::StrSplit(job->warnings(), '\n', absl::SkipEmpty())) {
    // The others are the sentry's reasons, which are meant for an agent.
    if (absl::StartsWith(line, "cannot")) LogWarning(Cat("left out of the snapshot: ", line));
  }
  return writer.bytes();
}

}  // namespace

absl::Status TakeSnapshot(const Store& store, const std::string& sandbox, const std::string& name,
                          uint64_t max_bytes) {
  const Address address{store.path(), sandbox};
  const Metadata metadata = TRY_STATUS(store.ReadMetadata(sandbox));
  const Snapshots snapshots(store.path());
  SnapshotInfo info{.host_programs = metadata.rootfs.empty()};
  if (!metadata.snapshot.empty()) {
    const Snapshot parent = TRY_STATUS(snapshots.Open(metadata.snapshot));
    info = parent.info;
    info.parent = parent.name;
  }
  info.created = time(nullptr);
  info.sandbox = sandbox;
  if (!metadata.workspace.starts_with(store.path() + "/") && !metadata.setup.anonymous) {
    info.folder = metadata.workspace;
  }
  info.secrets.insert(metadata.secrets.begin(), metadata.secrets.end());
  info.workspace = metadata.setup.workspace;

  SnapshotDraft draft = TRY_STATUS(snapshots.Begin(name));
  {
    const Link frozen = TRY_STATUS(Ask(address, &wire::Call::set_freeze));
    info.bytes = TRY_STATUS(SaveMount(address, "/", TRY_STATUS(draft.AddTree("root")), max_bytes));
    info.bytes += TRY_STATUS(SaveMount(
        address, info.workspace, TRY_STATUS(draft.AddTree("workspace")), max_bytes - info.bytes));
  }
  wire::Call note;
  note.set_note_snapshot(name);
  TRY_STATUS(Link::Open(address, note));
  return draft.Commit(info);
}

}  // namespace picket::sandbox

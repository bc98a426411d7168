// picket-archive export|import FILE SNAPSHOT, or pack FOLDER NAME, which writes a tar file of the
// folder under that name to standard output. Picket's other programs start it.
//
// An exported snapshot is a tar file of kFirst (its snapshot.json), root/, workspace/ and kLast.

#include <fcntl.h>
#include <unistd.h>

#include <clocale>
#include <ctime>

#include "archive/image.h"
#include "archive/tar.h"
#include "base/exit_status.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "sandbox/remove_tree.h"
#include "sandbox/store.h"
#include "transfer/tree_reader.h"
#include "transfer/tree_writer.h"

namespace picket::archives {
namespace {

using sandbox::SnapshotDraft;
using sandbox::SnapshotInfo;
using transfer::TreeWriter;
using wire::FileEntry;

constexpr const char* kFirst = "picket-snapshot.json";
// A tar file that is cut between two entries would pass for a whole one.
constexpr const char* kLast = "picket-snapshot.end";
constexpr size_t kMaxRecord = size_t{1} << 20;

absl::Status AddTree(const std::string& folder, const std::string& name, TarWriter& tar) {
  return transfer::WalkTree(folder, {}, [&](FileEntry entry, const transfer::Source& content) {
    entry.set_path(Cat(name, "/", entry.path()));
    if (entry.has_same_as()) entry.set_same_as(Cat(name, "/", entry.same_as()));
    return tar.Add(entry, content);
  });
}

absl::Status WriteSnapshot(const sandbox::Snapshot& snapshot, int file, const std::string& name) {
  TarWriter tar = TRY_STATUS(TarWriter::Open(file, name));
  TRY_STATUS(tar.AddText(kFirst, snapshot.info.ToJson()));
  TRY_STATUS(AddTree(snapshot.path + "/root", "root", tar));
  if (!snapshot.info.workspace.empty())
    TRY_STATUS(AddTree(snapshot.path + "/workspace", "workspace", tar));
  TRY_STATUS(tar.AddText(kLast, ""));
  return tar.Finish();
}

absl::Status Export(const sandbox::Snapshots& snapshots, const std::string& file,
                    const std::string& name) {
  const sandbox::Snapshot snapshot = TRY_STATUS(snapshots.Open(name));
  if (file == "-" && isatty(STDOUT_FILENO) != 0) {
    return absl::InvalidArgumentError("standard output is a terminal; redirect it, or name a file");
  }
  if (file == "-") return WriteSnapshot(snapshot, STDOUT_FILENO, "standard output");
  const OwnedFd out = TRY_STATUS(
      Explain(OpenAt(AT_FDCWD, file, O_WRONLY | O_CREAT | O_EXCL, 0600), "cannot write " + file));
  absl::Status written = WriteSnapshot(snapshot, out.get(), file);
  if (!written.ok()) unlink(file.c_str());
  return written;
}

absl::Status Pack(const std::string& folder, const std::string& name) {
  TarWriter tar = TRY_STATUS(TarWriter::Open(STDOUT_FILENO, "standard output"));
  TRY_STATUS(AddTree(folder, name, tar));
  return tar.Finish();
}

// Makes `path` relative to `tree`, if it lies there.
bool Enter(std::string_view tree, std::string& path) {
  if (path != tree && !path.starts_with(Cat(tree, "/"))) return false;
  path.erase(0, tree.size() + 1);
  return true;
}

absl::StatusOr<SnapshotInfo> ReadSnapshot(TarReader& tar, const SnapshotDraft& draft,
                                          const std::string& file) {
  std::string record;
  TRY_STATUS(transfer::Copy(tar.Content(), [&](std::string_view piece) {
    record += piece.substr(0, kMaxRecord - record.size());
    return absl::OkStatus();
  }));
  SnapshotInfo info = TRY_STATUS(SnapshotInfo::FromJson(record, file));
  const OwnedFd root = TRY_STATUS(draft.AddTree("root"));
  const OwnedFd workspace = TRY_STATUS(draft.AddTree("workspace"));
  TreeWriter to_root(root.get(), {.as_root = true});
  TreeWriter to_workspace(workspace.get(), {.as_root = true});
  while (std::optional<FileEntry> entry = TRY_STATUS(tar.Next())) {
    if (entry->path() == kLast) {
      info.bytes = to_root.bytes() + to_workspace.bytes();
      TRY_STATUS(to_root.Finish());
      TRY_STATUS(to_workspace.Finish());
      return info;
    }
    const bool in_root = Enter("root", *entry->mutable_path());
    if ((!in_root && !Enter("workspace", *entry->mutable_path())) ||
        (entry->has_same_as() &&
         !Enter(in_root ? "root" : "workspace", *entry->mutable_same_as()))) {
      return absl::InvalidArgumentError(
          Cat(file, " has an entry outside its trees: ", entry->path()));
    }
    TRY_STATUS((in_root ? to_root : to_workspace).Add(*entry, tar.Content()));
  }
  return absl::DataLossError(file + " was cut short");
}

// Its parts may come in any order, so they are laid out first.
absl::StatusOr<SnapshotInfo> ReadImage(TarReader& tar, std::optional<FileEntry> entry,
                                       const SnapshotDraft& draft, const std::string& file) {
  const OwnedFd parts = TRY_STATUS(draft.AddTree("parts"));
  for (TreeWriter writer(parts.get(), {}); entry; entry = TRY_STATUS(tar.Next())) {
    if (S_ISREG(entry->mode())) entry->set_mode(S_IFREG | S_IRUSR);
    if (!S_ISDIR(entry->mode())) TRY_STATUS(writer.Add(*entry, tar.Content()));
  }
  SnapshotInfo info{.created = time(nullptr), .image = file.substr(file.rfind('/') + 1)};
  TRY_STATUS(UnpackImage(parts.get(), TRY_STATUS(draft.AddTree("root")).get(), info));
  TRY_STATUS(
      Explain(sandbox::RemoveTree(draft.folder(), "parts"), "cannot remove the image's parts"));
  return info;
}

absl::Status Import(const sandbox::Snapshots& snapshots, const std::string& file,
                    const std::string& name) {
  const OwnedFd in =
      TRY_STATUS(Explain(file == "-" ? Duplicate(STDIN_FILENO) : OpenAt(AT_FDCWD, file, O_RDONLY),
                         "cannot read " + file));
  TarReader tar = TRY_STATUS(TarReader::Open(in.get(), file));
  SnapshotDraft draft = TRY_STATUS(snapshots.Begin(name));
  const std::optional<FileEntry> first = TRY_STATUS(tar.Next());
  return draft.Commit(TRY_STATUS(first && first->path() == kFirst
                                     ? ReadSnapshot(tar, draft, file)
                                     : ReadImage(tar, first, draft, file)));
}

absl::Status Main(const std::vector<std::string>& words) {
  if (words.size() != 4)
    return absl::InvalidArgumentError("picket-archive is started by picket, not by hand");
  setlocale(LC_CTYPE, "C.UTF-8");  // That of names in a tar file.
  if (words[1] == "pack") return Pack(words[2], words[3]);
  const sandbox::Snapshots snapshots(TRY_STATUS(sandbox::Store::Open()).path());
  return (words[1] == "export" ? Export : Import)(snapshots, words[2], words[3]);
}

}  // namespace
}  // namespace picket::archives

int main(int argc, char** argv) {
  const absl::Status status = picket::archives::Main({argv, argv + argc});
  if (status.ok()) return 0;
  picket::LogError(picket::Cat(status.message()));
  return picket::kExitFailed;
}

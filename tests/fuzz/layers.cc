// Layers: as a guest's operations make them, and as a sentry that was taken over could store them.

#include <fcntl.h>

#include "base/strings.h"
#include "fs/changes/apply.h"
#include "fs/changes/patch.h"
#include "fs/layer_codec.h"
#include "fs/layer_journal.h"
#include "tests/fuzz/canary.h"
#include "tests/fuzz/layer_view.h"
#include "tests/fuzz/target.h"
#include "tests/fuzz/twin_trees.h"
#include "tests/support/must.h"

namespace picket::fuzz {
namespace {

namespace changes = fs::changes;
using test::Must;

constexpr size_t kMostFileSteps = 24;

void PlayOperations(std::string_view bytes) {
  PlayFileSteps(bytes.substr(0, kMostFileSteps * kFileStepSize));
}

Seeds SampleOperations() {
  Seeds seeds;
  for (size_t i = 0; i < 16; ++i) {
    seeds.push_back(Byte(i) + Byte(16 * i) + Byte(9 * i) + Byte(0) + Byte(7) + Byte(8) + Byte(3));
  }
  return seeds;
}

// Looks at all that a later run would be shown.
void Survey(fs::View& view, const fs::NodePtr& node, int depth) {
  node->Stat().IgnoreError();
  if (node->is_regular()) node->Open(O_RDONLY).IgnoreError();
  if (node->is_symlink()) node->ReadLink().IgnoreError();
  if (!node->is_directory() || depth == 0) return;
  const Result<std::vector<DirectoryEntry>> entries = fs::View::List(*node);
  if (!entries.ok()) return;
  for (const DirectoryEntry& entry : *entries) {
    if (const auto child = view.Child(node, entry.name); child.ok())
      Survey(view, *child, depth - 1);
  }
}

// Records, which get their checksums here, and then bytes for the journal's end.
void ForgeJournal(Input& input, const test::Scratch& layer) {
  const OwnedFd directory = OpenScratch(layer);
  fs::Journal journal(directory.get());
  for (std::string_view record; !(record = input.TakePiece()).empty();)
    Must(journal.Append(record));
  layer.Write("journal",
              Cat(layer.Exists("journal") ? layer.Read("journal") : "", input.TakeRest()));
}

void ReviewStoredLayer(std::string_view bytes) {
  const Canary canary;
  const test::Scratch host;
  const test::Scratch layer;
  for (const char* path : {"d/f", "g", ".git/config"}) host.Write(path, "lower\n");
  host.Symlink("out", Canary::Path());
  for (const char* path : {"data/2", "data/3"}) layer.Write(path, "upper\n");
  layer.Symlink("data/4", Canary::Path() + "/file");
  Input input(bytes);
  const bool force = input.Take<uint8_t>() % 2 == 1;
  ForgeJournal(input, layer);

  const auto open = [&] {
    return changes::Workspace::Open(OpenScratch(layer), fs::Layer::Access::kWrite, host.path());
  };
  if (!open().ok()) return;
  {
    LayerView shown(host, layer);
    Survey(shown.view(), shown.Call().root(), 8);
  }
  changes::Workspace workspace = open().value();
  const absl::StatusOr<changes::Comparison> comparison = changes::Compare(workspace);
  if (!comparison.ok()) return;
  for (const changes::Change& change : comparison->changes) {
    changes::WritePatch(workspace, change, [](auto) { return absl::OkStatus(); }).IgnoreError();
  }
  changes::Apply(workspace, {.force = force}).IgnoreError();
  RequireNoSetId(host);
  Require(host.Exists(".git/config") && host.Read(".git/config") == "lower\n",
          "a protected file is not applied unasked");
  workspace.layer.reset();
  Require(open().ok(), "a layer opens after an apply");
}

Seeds SampleJournals() {
  const auto record = [](const fs::LayerEdit& edit) { return Piece(fs::EncodeEdit(edit)); };
  const auto add = [&](fs::InodeId parent, const char* name, const fs::InodeRecord& inode) {
    return record({.puts = {{inode}}, .entries = {{parent, name, inode.id}}});
  };
  const auto folder = [](fs::InodeId id, const char* origin) {
    return fs::InodeRecord{.id = id, .mode = S_IFDIR | 0755, .origin = fs::Origin{origin}};
  };
  const std::string root = Byte(1) + record({.puts = {{folder(fs::kRootInode, "")}}});
  const fs::InodeRecord file{
      .id = 2, .mode = S_IFREG | 04755, .xattrs = {{"user.a", "b"}}, .written = true};
  return {root + add(1, "g", file) + add(1, "twin", file) +
              record({.entries = {{1, "d", fs::kWhiteout}}}),
          root + add(1, "e", folder(5, "d")) + record({.bases = {{"d", fs::Stamp{}}}}) +
              add(5, "l", {.id = 6, .mode = S_IFLNK | 0777, .target = "../../canary"}),
          root + add(1, "out", folder(5, "out")) + add(5, "file", file),
          root + add(1, ".git", folder(5, ".git")) + add(5, "config", file),
          root + add(1, "h", {.id = 4, .mode = S_IFREG | 0644}),
          root + add(1, "g", {.id = 3, .mode = S_IFREG | 0600, .origin = fs::Origin{"d/f"}}) +
              record({.joins = {{{1, 2}, {1, 3}}}}) + Piece("") + "torn"};
}

const Target kLayers("layers",
                     {{PlayOperations, SampleOperations}, {ReviewStoredLayer, SampleJournals}},
                     300);

}  // namespace
}  // namespace picket::fuzz

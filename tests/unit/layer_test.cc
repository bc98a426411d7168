#include "fs/layer.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <random>

#include "absl/strings/escaping.h"
#include "base/strings.h"
#include "fs/layer_codec.h"
#include "fs/layer_journal.h"
#include "tests/unit/layer_bed.h"

namespace picket::fs {
namespace {

using test::Must;
using testing::HasSubstr;
using Access = Layer::Access;

constexpr mode_t kDirectory = S_IFDIR | 0755;
constexpr mode_t kFile = S_IFREG | 0644;

LayerEdit Root() { return {.puts = {{{.id = kRootInode, .mode = kDirectory}}}}; }

LayerEdit Add(InodeId parent, const std::string& name, InodeId id, mode_t mode) {
  return {.puts = {{{.id = id, .mode = mode}}}, .entries = {{parent, name, id}}};
}

class LayerTest : public testing::Test {
 protected:
  absl::StatusOr<std::unique_ptr<Layer>> TryOpen(Access access, const LayerLimits& limits = {}) {
    return Layer::Open(test::OpenFolder(folder_.path()), access, limits);
  }
  std::unique_ptr<Layer> Open(Access access = Access::kWrite) { return Must(TryOpen(access)); }
  std::string OpenError() { return std::string(TryOpen(Access::kRead).status().message()); }

  std::unique_ptr<Layer> Build(const std::vector<LayerEdit>& edits) {
    std::unique_ptr<Layer> layer = Open();
    for (const LayerEdit& edit : edits) Must(layer->Commit(edit), "commit");
    return layer;
  }

  // Writes well-framed records that Commit would refuse.
  void Forge(const std::vector<std::string>& records) {
    std::filesystem::remove(folder_.Path("journal"));
    const OwnedFd directory = test::OpenFolder(folder_.path());
    Journal journal(directory.get());
    for (const std::string& record : records) Must(journal.Append(record), "append");
  }

  test::Scratch folder_;
};

TEST_F(LayerTest, MakesNothingBeforeItIsNeeded) {
  EXPECT_TRUE(Open(Access::kRead)->Commit(Root()).Is(EROFS));
  EXPECT_TRUE(test::ListTree(folder_.path()).empty());
  const std::unique_ptr<Layer> layer = Open();
  EXPECT_TRUE(folder_.Exists("data"));
  EXPECT_FALSE(folder_.Exists("journal"));
  EXPECT_TRUE(layer->TakeUnsynced()->empty());
  ASSERT_TRUE(layer->Commit(Root()).ok());
  EXPECT_TRUE(folder_.Exists("journal"));
  EXPECT_EQ(layer->TakeUnsynced()->size(), 3);
  EXPECT_TRUE(layer->TakeUnsynced()->empty());
}

TEST_F(LayerTest, TransientLayerWritesNoJournal) {
  const std::unique_ptr<Layer> layer = Layer::Transient(test::OpenFolder(folder_.path()));
  ASSERT_TRUE(layer->Commit(Root()).ok());
  EXPECT_NE(layer->Find(kRootInode), nullptr);
  EXPECT_TRUE(test::ListTree(folder_.path()).empty());
}

// Written by the first release, with every field in use. It must open for ever: never change it.
constexpr const char* kVersion1 =
    "5049434b45544c4a010000000b0100003e0919cfaf0ac1110a10080110ed83012a0032003a00420068010a5a0802"
    "10a4830218e80720e9072a04080210023204080610043a04080a10064204080e1008520b0a06757365722e611201"
    "625a250a03642f66121e0a0a080710081a040812100a10a48302180b22040818100d2a04081b100f60010a140803"
    "10ffc3022a0032003a0042004a042e2e2f7812080801120266ff1802121208011204676f6e65180020032a040828"
    "1015120a080112046c696e6b18031207080112017418031a250a03642f66121e0a0a080710081a040812100a10a4"
    "8302180b22040818100d2a04081b100f1a0d0a017412080a021a0022002a0022100a0a080710081a040812100a10"
    "041802220a0a06080110021a00100114000000a6781ec0e66214e0120508011201741a030a01742a06080110021a"
    "00";

TEST_F(LayerTest, OpensFormatVersion1) {
  folder_.Write("journal", absl::HexStringToBytes(kVersion1));
  const std::unique_ptr<Layer> layer = Open(Access::kRead);
  const Stamp stamp{{7, 8, {9, 10}}, kFile, 11, {12, 13}, {-14, 15}};

  const std::shared_ptr<LayerInode> root = layer->Find(kRootInode);
  EXPECT_EQ(root->entries, (decltype(root->entries){{"f\xff", 2}, {"gone", 0}, {"link", 3}}));
  EXPECT_EQ(root->subdirectories, -3);
  EXPECT_EQ(root->modified, (Time{20, 21}));
  const std::shared_ptr<LayerInode> file = layer->Find(2);
  EXPECT_EQ(std::tuple(file->mode, file->uid, file->gid), std::tuple(kFile, 1000U, 1001U));
  EXPECT_EQ(std::tuple(file->accessed, file->modified, file->changed, file->born),
            std::tuple(Time{1, 2}, Time{3, 4}, Time{5, 6}, Time{7, 8}));
  EXPECT_EQ(file->xattrs.at("user.a"), "b");
  EXPECT_EQ(file->origin->path, "d/f");
  EXPECT_EQ(file->origin->stamp, stamp);
  EXPECT_TRUE(file->written);
  EXPECT_EQ(layer->Find(3)->target, "../x");
  EXPECT_THAT(layer->bases(), testing::ElementsAre(testing::Pair("d/f", stamp)));
  ASSERT_EQ(layer->joined_files().size(), 1);
  EXPECT_EQ(layer->FindJoined(stamp.id)->lower_names, 4);
  EXPECT_EQ(layer->FindJoined(stamp.id)->inode, 2);
}

TEST_F(LayerTest, NamesAnUnknownVersionOrFormat) {
  Build({Root()});
  std::string journal = folder_.Read("journal");
  journal[8] = 2;
  folder_.Write("journal", journal);
  EXPECT_THAT(OpenError(), HasSubstr("format version 2"));
  EXPECT_FALSE(TryOpen(Access::kWrite).ok());
  EXPECT_EQ(folder_.Read("journal"), journal);
  folder_.Write("journal", "something else");
  EXPECT_THAT(OpenError(), HasSubstr("not a Picket journal"));
}

TEST_F(LayerTest, IgnoresATailTornAtAnyByte) {
  Build({Root()});
  const size_t first = folder_.Read("journal").size();
  Build({Add(kRootInode, "a", 2, kDirectory)});
  const std::string whole = folder_.Read("journal");
  for (size_t size = 0; size < whole.size(); ++size) {
    for (const size_t zeros : {0, 500}) {
      SCOPED_TRACE(Cat(size, "+", zeros));
      const std::string torn = whole.substr(0, size) + std::string(zeros, '\0');
      if (torn.starts_with(whole)) continue;
      folder_.Write("journal", torn);
      EXPECT_EQ(Open(Access::kRead)->Find(2), nullptr);
      EXPECT_EQ(Open(Access::kRead)->Find(kRootInode) != nullptr,
                torn.starts_with(whole.substr(0, first)));
      EXPECT_EQ(folder_.Read("journal"), torn);
      Build({Root(), Add(kRootInode, "b", 3, kDirectory)});
      EXPECT_NE(Open(Access::kRead)->Find(3), nullptr);
    }
  }
}

TEST_F(LayerTest, RefusesDamageToAnyByteBeforeTheLastRecord) {
  Build({Root(), Add(kRootInode, "a", 2, kDirectory)});
  const size_t before_last = folder_.Read("journal").size();
  Build({Add(kRootInode, "b", 3, kDirectory)});
  const std::string whole = folder_.Read("journal");
  for (size_t offset = 0; offset < before_last; ++offset) {
    std::string damaged = whole;
    damaged[offset] ^= 0x10;
    folder_.Write("journal", damaged);
    EXPECT_FALSE(TryOpen(Access::kWrite).ok()) << offset;
    EXPECT_EQ(folder_.Read("journal"), damaged);
  }
}

TEST_F(LayerTest, ShortWriteChangesNothingAndPoisonsNothing) {
  const std::unique_ptr<Layer> layer = Build({Root()});
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit tight{folder_.Read("journal").size() + 150, usual.rlim_max};
  const auto handler = signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &tight), 0);
  const Result<> result = layer->Commit(Add(kRootInode, std::string(255, 'x'), 2, kDirectory));
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &usual), 0);
  signal(SIGXFSZ, handler);

  EXPECT_TRUE(result.Is(EFBIG));
  EXPECT_EQ(layer->Find(2), nullptr);
  ASSERT_TRUE(layer->Commit(Add(kRootInode, "b", 3, kDirectory)).ok());
  EXPECT_THAT(Open(Access::kRead)->Find(kRootInode)->entries,
              testing::ElementsAre(testing::Key("b")));
}

TEST_F(LayerTest, RefusesEditsThatBreakAnInvariantFromCallerAndJournalAlike) {
  const std::vector<LayerEdit> start = {Root(), Add(kRootInode, "a", 2, kDirectory),
                                        Add(2, "b", 3, kDirectory), Add(2, "f", 4, kFile)};
  std::vector<LayerEdit> bad = {
      Add(4, "in a file", 9, kFile),
      Add(8, "in nothing", 9, kFile),
      Add(kRootInode, "device", 9, S_IFCHR | 0666),
      Add(kRootInode, "no target", 9, S_IFLNK | 0777),
      Add(kRootInode, "huge id", ~InodeId{0}, kFile),
      Add(9, "in itself", 9, kDirectory),
      {.puts = {{{.id = 4, .mode = kDirectory}}}},
      {.puts = {{{.id = 4, .mode = kFile, .origin = Origin{"a/../../x"}}}}},
      {.entries = {{kRootInode, "dangling", 9}}},
      {.entries = {{3, "root", kRootInode}}},
      {.entries = {{kRootInode, "second name", 3}}},
      {.entries = {{kRootInode, "a", std::nullopt}, {3, "cycle", 2}}},
      {.bases = {{"/etc/passwd", Stamp{}}}},
      {.joins = {{FileId{}, {1, 2}}}},
  };
  for (const std::string& name :
       std::vector<std::string>{"", ".", "..", "a/b", {"a\0b", 3}, std::string(256, 'x')}) {
    bad.push_back(Add(kRootInode, name, 9, kFile));
  }
  const std::unique_ptr<Layer> layer = Build(start);
  for (size_t i = 0; i < bad.size(); ++i) EXPECT_TRUE(layer->Commit(bad[i]).Is(EINVAL)) << i;

  std::vector<std::string> records;
  records.reserve(start.size() + 1);
  for (const LayerEdit& edit : start) records.push_back(EncodeEdit(edit));
  Forge(records);
  EXPECT_EQ(OpenError(), "");
  records.emplace_back();
  for (size_t i = 0; i < bad.size(); ++i) {
    records.back() = EncodeEdit(bad[i]);
    Forge(records);
    EXPECT_TRUE(absl::IsDataLoss(TryOpen(Access::kRead).status())) << i;
  }
}

TEST_F(LayerTest, SurvivesRandomEditsAndReplaysThoseThatItTook) {
  std::mt19937 random(1);
  const auto id = [&] { return InodeId{random() % 9}; };
  const std::unique_ptr<Layer> layer = Build({Root()});
  int taken = 0;
  for (int round = 0; round < 20000; ++round) {
    LayerEdit edit;
    for (size_t n = random() % 3; n > 0; --n) {
      const InodeId made = id();
      edit.puts.push_back({{.id = made, .mode = made < 6 ? kDirectory : kFile}});
    }
    for (size_t n = random() % 4; n > 0; --n)
      edit.entries.push_back({id(), Cat(random() % 3), id()});
    if (random() % 8 == 0) edit.joins.push_back({{0, random() % 2}, {random() % 2 == 0, id()}});
    taken += layer->Commit(edit).ok() ? 1 : 0;
    if (round % 1000 != 0) continue;
    const std::unique_ptr<Layer> replayed = Open(Access::kRead);
    for (InodeId each = 1; each < 9; ++each) {
      ASSERT_EQ(layer->Find(each) == nullptr, replayed->Find(each) == nullptr);
      if (layer->Find(each) == nullptr) continue;
      EXPECT_EQ(layer->Find(each)->entries, replayed->Find(each)->entries);
    }
  }
  EXPECT_GT(taken, 2000);
}

TEST_F(LayerTest, RefusesAJournalOrDataOfAnotherType) {
  const test::Scratch outside;
  Build({Root(), Add(kRootInode, "f", 2, kFile)});
  folder_.Write("data/2", "bytes");
  EXPECT_TRUE(Open()->OpenData(2, O_RDONLY).ok());

  std::filesystem::rename(folder_.Path("data"), outside.Path("data"));
  folder_.Symlink("data", outside.Path("data"));
  EXPECT_THAT(OpenError(), HasSubstr("data directory"));
  std::filesystem::remove(folder_.Path("data"));
  folder_.Symlink("data/2", outside.Path("data/2"));
  EXPECT_TRUE(Open()->OpenData(2, O_RDONLY).Is(EINVAL));
  ASSERT_EQ(mkfifo(folder_.Path("data/3").c_str(), 0600), 0);
  EXPECT_TRUE(Open(Access::kRead)->OpenData(3, O_RDONLY).Is(EINVAL));

  std::filesystem::rename(folder_.Path("journal"), outside.Path("journal"));
  folder_.Symlink("journal", outside.Path("journal"));
  EXPECT_THAT(OpenError(), HasSubstr("not a regular file"));
  std::filesystem::rename(folder_.Path("data/3"), folder_.Path("journal"));
  EXPECT_THAT(OpenError(), HasSubstr("not a regular file"));
  std::filesystem::rename(outside.Path("journal"), folder_.Path("journal"));
  std::filesystem::resize_file(folder_.Path("journal"), Journal::kMaxSize + 1);
  EXPECT_THAT(OpenError(), HasSubstr("too large"));
}

TEST_F(LayerTest, ExchangesDirectoriesInOneEdit) {
  Build({Root(),
         Add(kRootInode, "a", 2, kDirectory),
         Add(kRootInode, "b", 3, kDirectory),
         Add(2, "f", 4, kFile),
         {.entries = {{kRootInode, "a", 3}, {kRootInode, "b", 2}}}});
  const std::unique_ptr<Layer> layer = Open(Access::kRead);
  EXPECT_THAT(layer->Find(2)->names, testing::ElementsAre(testing::Pair(kRootInode, "b")));
  EXPECT_NE(layer->Find(4), nullptr);
}

TEST_F(LayerTest, DropsAFileWithItsLastNameAndRevivesTheSameObject) {
  const FileId lower{1, 2};
  const std::unique_ptr<Layer> layer = Build({Root(), Add(kRootInode, "f", 2, kFile)});
  folder_.Write("data/2", "bytes");
  const std::shared_ptr<LayerInode> held = layer->Find(2);
  ASSERT_TRUE(
      layer->Commit({.entries = {{kRootInode, "f", kWhiteout}}, .joins = {{lower, {1, 2}}}}).ok());
  EXPECT_TRUE(held->stored && folder_.Exists("data/2"));
  ASSERT_TRUE(layer->Commit({.joins = {{lower, {0, 2}}}}).ok());
  EXPECT_FALSE(held->stored || folder_.Exists("data/2"));
  EXPECT_EQ(layer->FindJoined(lower)->inode, kWhiteout);

  ASSERT_TRUE(layer->Commit({.puts = {{*held, held}}, .entries = {{kRootInode, "g", 2}}}).ok());
  EXPECT_EQ(layer->Find(2), held);
  EXPECT_TRUE(held->stored);
}

TEST_F(LayerTest, RemovesStrayDataOnlyWhenOpenedForWriting) {
  Build({Root(), Add(kRootInode, "f", 2, kFile)});
  for (const char* name : {"data/2", "data/02", "data/3", "journal.new"}) folder_.Write(name, "");
  Open(Access::kRead);
  EXPECT_TRUE(folder_.Exists("data/3"));
  EXPECT_EQ(Open()->NewInodeId(), 3);
  EXPECT_THAT(
      test::ListTree(folder_.path()),
      testing::ElementsAre(testing::Key("data"), testing::Key("data/2"), testing::Key("journal")));
}

TEST_F(LayerTest, EnforcesEachLimitButLetsAFullLayerShrink) {
  const LayerEdit grow{.puts = {{{.id = 3, .mode = kFile}}},
                       .entries = {{kRootInode, "g", 3}},
                       .bases = {{"g", Stamp{}}}};
  for (const LayerLimits& limits : {LayerLimits{.inodes = 2}, LayerLimits{.entries = 1},
                                    LayerLimits{.bases = 0}, LayerLimits{.memory = 1200}}) {
    std::filesystem::remove(folder_.Path("journal"));
    Build({Root(), Add(kRootInode, "f", 2, kFile)});
    const std::unique_ptr<Layer> layer = Must(TryOpen(Access::kWrite, limits));
    EXPECT_TRUE(layer->Commit(grow).Is(ENOSPC));
    EXPECT_TRUE(layer->Commit({.entries = {{kRootInode, "f", kWhiteout}}}).ok());
    Build({Add(kRootInode, "f", 2, kFile), grow});
    EXPECT_TRUE(absl::IsResourceExhausted(TryOpen(Access::kRead, limits).status()));
  }
}

TEST_F(LayerTest, CompactsAJournalOfMostlyDeadRecords) {
  const FileId lower{1, 2};
  LayerEdit nameless{
      .puts = {{{.id = 4, .mode = kFile}}}, .bases = {{"b", Stamp{}}}, .joins = {{lower, {1, 4}}}};
  const std::unique_ptr<Layer> layer =
      Build({Root(),
             Add(kRootInode, "d", 2, kDirectory),
             Add(2, "f", 3, kFile),
             nameless,
             {.entries = {{kRootInode, "link", 3}, {2, "gone", kWhiteout, -1}}}});
  for (InodeId id = 10; id < 3000; ++id)
    ASSERT_TRUE(layer->Commit(Add(2, Cat(id), id, kFile)).ok());
  InodeRecord record = *layer->Find(3);
  for (int round = 0; round < 400; ++round) {
    record.xattrs["user.big"] = Cat(round, std::string(60000, 'x'));
    ASSERT_TRUE(layer->Commit({.puts = {{record}}}).ok());
  }
  EXPECT_LT(std::filesystem::file_size(folder_.Path("journal")), 8 << 20);

  const std::unique_ptr<Layer> replayed = Open(Access::kRead);
  EXPECT_EQ(replayed->Find(2)->entries, layer->Find(2)->entries);
  EXPECT_EQ(replayed->Find(2)->subdirectories, -1);
  EXPECT_EQ(replayed->Find(3)->names.size(), 2);
  EXPECT_TRUE(replayed->Find(3)->xattrs == record.xattrs);
  EXPECT_NE(replayed->Find(replayed->FindJoined(lower)->inode), nullptr);
  EXPECT_NE(replayed->FindBase("b"), nullptr);
}

TEST_F(LayerTest, HandlesATreeDeeperThanTheStack) {
  constexpr InodeId kDeepest = 300'000;
  {
    const std::unique_ptr<Layer> layer = Build({Root()});
    for (InodeId id = 2; id <= kDeepest; ++id) {
      ASSERT_TRUE(layer->Commit(Add(id - 1, "d", id, kDirectory)).ok());
    }
  }
  const std::unique_ptr<Layer> layer = Open();
  EXPECT_NE(layer->Find(kDeepest), nullptr);
  const test::Scratch workspace;
  EXPECT_THAT(std::string(changes::CountChanges(test::OpenFolder(folder_.path()), workspace.path())
                              .status()
                              .message()),
              HasSubstr("longer than 4095 bytes"));
  ASSERT_TRUE(layer->Commit({.entries = {{kRootInode, "d", std::nullopt}}}).ok());
  EXPECT_EQ(layer->Find(kDeepest), nullptr);
}

}  // namespace
}  // namespace picket::fs

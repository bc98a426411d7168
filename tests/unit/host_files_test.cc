// What the trusted side does with files whose names or content a guest or a tenant chose.

#include "base/host_files.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "base/strings.h"
#include "sandbox/host_controls.h"
#include "sandbox/review/base_commit.h"
#include "sandbox/review/lock_files.h"
#include "tests/support/loopback.h"
#include "tests/support/must.h"
#include "tests/support/scratch.h"
#include "transfer/tree_writer.h"

namespace picket::test {
namespace {

TEST(HostFilesTest, ARepositoryCannotHaveAFifoOpened) {
  const Scratch folder;
  ASSERT_EQ(mkfifo(folder.Path("fifo").c_str(), 0600), 0);
  folder.Write("plain", "");
  const auto is_opened = [&](const std::string& name) {
    folder.Write(".git/config", Cat("[include]\npath = ", folder.Path(name), "\n"));
    const OwnedFd events = Must(Own(inotify_init1(IN_CLOEXEC)));
    Must(Succeeded(inotify_add_watch(events.get(), folder.Path(name).c_str(), IN_CLOSE)));
    sandbox::HostControls(folder.path(), {});
    return HasInput(events.get());
  };
  EXPECT_FALSE(is_opened("fifo"));
  EXPECT_TRUE(is_opened("plain"));
}

TEST(HostFilesTest, ABaseCommitIsNeverReadFromOutsideTheRepository) {
  const Scratch folder;
  const std::string digits(40, 'a');
  folder.Write("private/key", digits);
  folder.Symlink("work/.git/refs/out", folder.Path("private"));
  folder.Write("work/.git/refs/in/key", digits);
  folder.Write("work/.git/HEAD", "ref: refs/out/key");
  EXPECT_EQ(sandbox::BaseCommit(folder.Path("work")), "");
  folder.Write("work/.git/HEAD", "ref: refs/in/key");
  EXPECT_EQ(sandbox::BaseCommit(folder.Path("work")), digits);
}

TEST(HostFilesTest, FoldersThatAnEntryImpliesCountTowardsTheLimit) {
  const Scratch folder;
  const OwnedFd top = Must(OpenAt(AT_FDCWD, folder.path(), O_RDONLY | O_DIRECTORY));
  transfer::TreeWriter writer(top.get(), {.max_bytes = 65536});
  const auto add_at_depth = [&](int depth) {
    wire::FileEntry entry;
    entry.set_mode(S_IFDIR | 0755);
    for (int i = 0; i < depth; ++i) entry.mutable_path()->append("d/");
    return writer.Add(entry, nullptr).ok();
  };
  EXPECT_TRUE(add_at_depth(5));
  EXPECT_FALSE(add_at_depth(100));
}

TEST(HostFilesTest, ALockFileThatWouldCostFarMoreThanItsSizeIsNotParsed) {
  const auto parses = [](size_t depth) {
    return sandbox::LockFormatOf("package.json")
        .value()
        .parse(Cat(R"({"a":)", std::string(depth, '['), std::string(depth, ']'), "}"))
        .has_value();
  };
  EXPECT_TRUE(parses(100));
  EXPECT_FALSE(parses(1000));
}

}  // namespace
}  // namespace picket::test

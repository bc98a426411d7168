#include "tests/fuzz/twin_trees.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "base/strings.h"
#include "fs/changes/apply.h"
#include "fs/changes/patch.h"
#include "fs/open.h"
#include "fs/operations.h"
#include "tests/fuzz/canary.h"
#include "tests/fuzz/lane_witness.h"
#include "tests/fuzz/layer_view.h"
#include "tests/fuzz/target.h"
#include "tests/support/must.h"
#include "tests/support/tree.h"

namespace picket::fuzz {
namespace {

namespace changes = fs::changes;
using test::Must;

enum class FileStep {
  kWrite,
  kAppend,
  kTruncate,
  kMakeDirectory,
  kSymlink,
  kLink,
  kRename,
  kExchange,
  kUnlink,
  kRemoveDirectory,
  kChangeMode,
  kReopen,
  kApply,
};
// Those that build come more often than those that destroy, or the tree would soon be bare.
constexpr auto kFileSteps =
    std::to_array<std::pair<FileStep, const char*>>({{FileStep::kWrite, "write"},
                                                     {FileStep::kAppend, "append"},
                                                     {FileStep::kTruncate, "truncate"},
                                                     {FileStep::kMakeDirectory, "mkdir"},
                                                     {FileStep::kMakeDirectory, "mkdir"},
                                                     {FileStep::kSymlink, "symlink"},
                                                     {FileStep::kLink, "link"},
                                                     {FileStep::kRename, "rename"},
                                                     {FileStep::kRename, "rename"},
                                                     {FileStep::kRename, "rename"},
                                                     {FileStep::kExchange, "exchange"},
                                                     {FileStep::kUnlink, "unlink"},
                                                     {FileStep::kRemoveDirectory, "rmdir"},
                                                     {FileStep::kChangeMode, "chmod"},
                                                     {FileStep::kReopen, "reopen"},
                                                     {FileStep::kApply, "apply"}});

void FillTwin(const test::Scratch& folder) {
  for (const char* path : {"a/a/a", "a/a/b", "a/b", "b/a", "c"}) folder.Write(path, path);
  folder.MakeDirectory("b/b");
  folder.Symlink("a/c", "a");
  Must(Succeeded(link(folder.Path("a/b").c_str(), folder.Path("b/c").c_str())));
}

std::string NameOfOutcome(const Result<>& outcome) {
  return outcome.ok() ? "success" : strerrorname_np(static_cast<int>(outcome.error()));
}

class TwinTrees {
 public:
  TwinTrees() {
    FillTwin(host_);
    FillTwin(real_);
    Reopen();
  }

  void Play(Input& input) {
    const auto [step, name] = kFileSteps[input.Take<uint8_t>() % kFileSteps.size()];
    const std::string path = ChoosePath(input.Take<uint8_t>());
    const std::string other = ChoosePath(input.Take<uint8_t>());
    const auto number = input.Take<uint8_t>();
    history_ += Cat("\n  ", name, " ", path, " ", other, " ", number);
    if (step == FileStep::kReopen) return Reopen();
    if (step == FileStep::kApply) return DiffAndApply();
    const Result<> expected = OnLinux(step, path, other, number);
    ExpectSame("the outcome", NameOfOutcome(InView(step, path, other, number)),
               NameOfOutcome(expected));
    if (expected.ok()) ++played_.changes;
    for (const std::string& asked : {path, other, Cat("/", other, "/../", path)}) {
      ExpectSame("the fast lane's answer", lane_->Check(asked, played_.lane_answers), "");
    }
    // Not always: a look at everything would hide what goes wrong only without one.
    if (number % 4 == 0) CompareTrees();
  }

  void DiffAndApply() {
    CompareTrees();
    Close();
    auto workspace =
        changes::Workspace::Open(OpenScratch(layer_), fs::Layer::Access::kWrite, host_.path())
            .value();
    ExpectSame("the diff", Diff(workspace), DifferingPaths());
    const absl::StatusOr<changes::ApplyOutcome> outcome = changes::Apply(workspace, {});
    ExpectSame("the apply", outcome.status().ToString(), "OK");
    played_.applied += outcome->applied.size();
    ExpectSame("what differs after the apply", DifferingPaths(), "");
    ExpectSame("the diff after the apply", Diff(workspace), "");
    workspace.layer.reset();
    LinkAsOnHost();
    Reopen();
    CompareTrees();
  }

  const PlayedSteps& played() const { return played_; }

 private:
  // One that exists, or a name in one. None has "..", so no symlink to one leads out of its tree.
  std::string ChoosePath(uint8_t choice) const {
    std::vector<std::string> paths = {""};
    for (const auto& [path, description] : test::ReadTree(real_.path())) {
      if (choice % 2 == 0 || description.find(" file") == std::string::npos) paths.push_back(path);
    }
    const std::string& chosen = paths[choice / 8 % paths.size()];
    if (choice % 2 == 0 && !chosen.empty()) return chosen;
    return changes::JoinPath(chosen, std::string(1, static_cast<char>('a' + choice / 2 % 4)));
  }

  // An apply keeps files readable, and an ordinary user must be able to play too.
  static mode_t ModeOf(uint8_t number) { return S_IRWXU | (number & 077); }
  static int FlagsOf(FileStep step) {
    return O_WRONLY | O_CREAT | (step == FileStep::kAppend ? O_APPEND : O_TRUNC);
  }
  static unsigned RenameFlags(FileStep step, uint8_t number) {
    if (step == FileStep::kExchange) return RENAME_EXCHANGE;
    return number % 8 == 1 ? RENAME_NOREPLACE : 0;
  }

  Result<> OnLinux(FileStep step, const std::string& path, const std::string& other,
                   uint8_t number) const {
    const std::string one = real_.Path(path);
    const std::string two = real_.Path(other);
    switch (step) {
      case FileStep::kWrite:
      case FileStep::kAppend:
        return WriteAll(TRY(OpenAt(AT_FDCWD, one, FlagsOf(step), S_IRWXU)).get(), Cat(number % 4));
      case FileStep::kTruncate:
        return Succeeded(truncate(one.c_str(), number % 8));
      case FileStep::kMakeDirectory:
        return Succeeded(mkdir(one.c_str(), S_IRWXU));
      case FileStep::kSymlink:
        return Succeeded(symlink(other.c_str(), one.c_str()));
      case FileStep::kLink:
        return Succeeded(link(one.c_str(), two.c_str()));
      case FileStep::kUnlink:
        return Succeeded(unlink(one.c_str()));
      case FileStep::kRemoveDirectory:
        return Succeeded(rmdir(one.c_str()));
      case FileStep::kChangeMode:
        return Succeeded(chmod(one.c_str(), ModeOf(number)));
      default:
        return Succeeded(
            renameat2(AT_FDCWD, one.c_str(), AT_FDCWD, two.c_str(), RenameFlags(step, number)));
    }
  }

  Result<> InView(FileStep step, const std::string& path, const std::string& other,
                  uint8_t number) {
    const fs::Caller caller = shown_->Call();
    const fs::NodePtr& root = caller.root();
    const auto file = [&](bool follow) { return fs::Walk(caller).Resolve(root, path, follow); };
    const auto parent = [&](const std::string& of) {
      return fs::Walk(caller).ResolveParent(root, of);
    };
    switch (step) {
      case FileStep::kWrite:
      case FileStep::kAppend:
        return WriteAll(TRY(fs::Open(caller, root, path, FlagsOf(step), S_IRWXU)).fd.get(),
                        Cat(number % 4));
      case FileStep::kTruncate:
        return fs::Truncate(caller, TRY(file(true)), number % 8);
      case FileStep::kMakeDirectory:
        return fs::MakeFile(caller, TRY(parent(path)), {S_IFDIR | S_IRWXU});
      case FileStep::kSymlink:
        return fs::MakeFile(caller, TRY(parent(path)), {.mode = S_IFLNK | 0777, .target = other});
      case FileStep::kLink: {
        const fs::NodePtr from = TRY(file(false));
        return fs::Link(caller, *from, TRY(parent(other)));
      }
      case FileStep::kUnlink:
        return fs::Unlink(caller, TRY(parent(path)));
      case FileStep::kRemoveDirectory:
        return fs::RemoveDirectory(caller, TRY(parent(path)));
      case FileStep::kChangeMode:
        return fs::ChangeMode(caller, *TRY(file(true)), ModeOf(number));
      default: {
        const fs::Parent from = TRY(parent(path));
        return fs::Rename(caller, from, TRY(parent(other)), RenameFlags(step, number));
      }
    }
  }

  // Not all file systems count a directory's links.
  static std::string Describe(mode_t mode, uint64_t links, const std::string& content) {
    return Cat("mode ", absl::Hex(mode), ", ", S_ISDIR(mode) ? 0 : links, " links: ", content);
  }

  static std::string Names(const std::vector<DirectoryEntry>& entries) {
    std::set<std::string> names;
    for (const DirectoryEntry& entry : entries) names.insert(entry.name);
    return absl::StrJoin(names, " ");
  }

  std::string DescribeOnLinux(const std::string& name) const {
    const std::string path = real_.Path(name);
    struct stat info {};
    Must(Succeeded(lstat(path.c_str(), &info)));
    std::string content;
    if (S_ISREG(info.st_mode)) content = test::ReadFile(path);
    if (S_ISLNK(info.st_mode)) content = Must(ReadLinkAt(AT_FDCWD, path));
    if (S_ISDIR(info.st_mode))
      content = Names(Must(ListDirectory(Must(OpenAt(AT_FDCWD, path, O_PATH)).get())));
    return Describe(info.st_mode, info.st_nlink, content);
  }

  Result<std::string> DescribeInView(const std::string& path) {
    const fs::Caller caller = shown_->Call();
    const fs::NodePtr node = TRY(fs::Walk(caller).Resolve(caller.root(), path, false));
    const fs::Attributes file = TRY(node->Stat());
    std::string content;
    if (node->is_regular()) content = TRY(ReadAll(TRY(node->Open(O_RDONLY)).get(), file.size));
    if (node->is_symlink()) content = TRY(node->ReadLink());
    if (node->is_directory()) content = Names(TRY(fs::View::List(*node)));
    return Describe(file.mode, file.links, content);
  }

  void CompareTrees() {
    test::Tree tree = test::ReadTree(real_.path());
    tree.emplace(".", "");
    for (const auto& [path, description] : tree) {
      const Result<std::string> shown = DescribeInView(path);
      ExpectSame(path, shown.ok() ? *shown : NameOfOutcome(shown.error()), DescribeOnLinux(path));
    }
  }

  std::string DifferingPaths() const {
    test::Tree host = test::ReadTree(host_.path());
    std::set<std::string> paths;
    for (const auto& [path, description] : test::ReadTree(real_.path())) {
      const auto there = host.extract(path);
      if (!there || there.mapped() != description) paths.insert(path);
    }
    for (const auto& [path, description] : host) paths.insert(path);
    return absl::StrJoin(paths, " ");
  }

  static std::string Diff(const changes::Workspace& workspace) {
    std::set<std::string> paths;
    const changes::Comparison comparison = changes::Compare(workspace).value();
    for (const changes::Change& change : comparison.changes) {
      const bool patched =
          changes::WritePatch(workspace, change, [](auto) { return absl::OkStatus(); }).ok();
      paths.insert(Cat(change.path, change.conflict == changes::Conflict::kNone ? "" : "(conflict)",
                       patched ? "" : "(no patch)"));
    }
    return absl::StrJoin(paths, " ");
  }

  // An apply may part a file's hard links (docs/layers.md), so the next steps start from the
  // host's.
  void LinkAsOnHost() const {
    namespace files = std::filesystem;
    std::map<ino_t, std::string> first_names;
    for (const auto& [path, description] : test::ReadTree(host_.path())) {
      struct stat info {};
      Must(Succeeded(lstat(host_.Path(path).c_str(), &info)));
      if (S_ISDIR(info.st_mode)) continue;
      files::remove(real_.Path(path));
      if (const auto [first, is_new] = first_names.emplace(info.st_ino, path); is_new) {
        files::copy(host_.Path(path), real_.Path(path), files::copy_options::copy_symlinks);
      } else {
        files::create_hard_link(real_.Path(first->second), real_.Path(path));
      }
    }
  }

  void Close() {
    lane_.reset();
    shown_.reset();
  }

  void Reopen() {
    Close();
    lane_.emplace(shown_.emplace(host_, layer_));
  }

  void ExpectSame(std::string_view what, const std::string& found, const std::string& right) const {
    if (found == right) return;
    throw std::runtime_error(Cat(what, " is '", found, "', not '", right, "', after:", history_));
  }

  const test::Scratch host_;
  const test::Scratch layer_;
  const test::Scratch real_;
  std::optional<LayerView> shown_;
  std::optional<LaneWitness> lane_;
  std::string history_;
  PlayedSteps played_;
};

}  // namespace

PlayedSteps PlayFileSteps(std::string_view steps) {
  TwinTrees trees;
  for (Input input(steps); !input.empty();) trees.Play(input);
  trees.DiffAndApply();
  return trees.played();
}

}  // namespace picket::fuzz

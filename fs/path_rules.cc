#include "fs/path_rules.h"

#include <dirent.h>
#include <fcntl.h>

#include <climits>

#include "absl/container/flat_hash_set.h"
#include "base/strings.h"
#include "policy/paths.h"

namespace picket::fs {
namespace {

using policy::GitFile;
using policy::PathJudge;
using policy::Protection;
using Verdict = PathJudge::Verdict;

constexpr size_t kMaxOwnRepositories = 65536;
constexpr size_t kMaxGitConfig = size_t{64} << 10;
// A move is judged with the whole sandbox waiting.
constexpr size_t kMaxCarried = 200'000;

struct State {
  const PathJudge* judge = nullptr;
  FileWitness witness;
  // The `.git` directories that the guest has made in this run.
  absl::flat_hash_set<FileKey> own_repositories;
  // The .git/worktrees/NAME that it made last, until that has its `commondir`.
  std::string new_worktree;
};

// A file in no file system, so that its descriptor leads to nothing in the view.
class Scrap final : public Node {
 public:
  Scrap() : Node(S_IFREG) {}
  Result<Attributes> Stat() override { return Errno{ENOENT}; }
  Result<struct statfs> StatFs() override { return Errno{ENOENT}; }
};

State& TheState() {
  static auto* const kState = new State();
  return *kState;
}

std::string PathOf(const Node& node) { return node.PathFrom(nullptr); }
std::string PathOf(const Node& directory, const std::string& name) {
  return Cat(PathOf(directory), "/", name);
}

// Null also for a file in no file system, such as a pipe.
const PathJudge* JudgeOf(const Node& node) { return node.parent() ? TheState().judge : nullptr; }

Result<> Enforce(const Verdict& denial, const FileUse& use) {
  if (!denial) return Ok{};
  if (!use.operation.empty()) TheState().witness(use, &*denial);
  return Errno{EACCES};
}

bool IsOwnRepository(Node& git) {
  const Result<Attributes> attributes = git.StatRecent();
  return attributes.ok() && TheState().own_repositories.contains(attributes->key());
}

// `directory` holds the file.
bool IsInOwnRepository(GitFile file, Node& directory) {
  if (file == GitFile::kSample) return directory.parent() && IsOwnRepository(*directory.parent());
  return (file == GitFile::kConfig || file == GitFile::kHooks) && IsOwnRepository(directory);
}

// Whether it is a step of `git init`, `git clone`, `git worktree` or of removing what they made.
bool IsHarmlessGitStep(const std::string& name, Node& directory, EntryChange change, EntryAct act) {
  const GitFile file = policy::GitFileOf(name);
  const EntryChange usual =
      file == GitFile::kHooks ? EntryChange::kEmptyDirectory : EntryChange::kFile;
  if (file == GitFile::kOther || change != usual) return false;
  const bool own = IsInOwnRepository(file, directory);
  const bool nested = name != ".git" && !name.starts_with(".git/");
  const std::string& new_worktree = TheState().new_worktree;
  switch (act) {
    case EntryAct::kRemove:
      return own || nested || file == GitFile::kCommonDirectory;
    case EntryAct::kOpenNew:
      if (file == GitFile::kLink) return nested && !new_worktree.empty();
      return file == GitFile::kCommonDirectory ? PathOf(directory) == new_worktree : own;
    case EntryAct::kMake:
      return own && file == GitFile::kHooks;
    case EntryAct::kMoveGitConfig:
      return own && file == GitFile::kConfig;
    default:
      return false;
  }
}

// `git init` makes tXXXXXX to learn whether symlinks work.
bool IsSymlinkProbe(std::string_view path, Node& directory) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return name.size() == 7 && name[0] == 't' && IsOwnRepository(directory);
}

bool Forbids(Protection protection, EntryChange change) {
  return protection == Protection::kProtected ||
         (protection == Protection::kAncestor && change != EntryChange::kEmptyDirectory);
}

Verdict JudgeEntry(const PathJudge& judge, Node& directory, const std::string& path,
                   EntryChange change, EntryAct act) {
  if (Verdict denial = judge.Change(path, change == EntryChange::kEmptyDirectory)) return denial;
  if (change == EntryChange::kTree && (act == EntryAct::kMake || act == EntryAct::kLink)) {
    if (Verdict denial = judge.PutSymlink(path)) return denial;
  }
  const PathJudge::Standing standing = judge.StandingOf(path);
  // Git writes through symlinks there, so one could lead it to a hook.
  if (standing.in_git && change == EntryChange::kTree && act != EntryAct::kRemove &&
      !(act == EntryAct::kMake && IsSymlinkProbe(path, directory))) {
    return PathJudge::DenialOfProtected();
  }
  // A submodule's git directory is known only by what it holds.
  const bool forbidden = Forbids(standing.protection, change) ||
                         (change == EntryChange::kTree &&
                          judge.StandingOf(path + "/config").protection != Protection::kNone);
  if (!forbidden || IsHarmlessGitStep(standing.name, directory, change, act)) return std::nullopt;
  return PathJudge::DenialOfProtected();
}

Verdict JudgeFile(const PathJudge& judge, Node& node, const std::string& path,
                  std::string_view operation) {
  const bool directory = node.is_directory();
  // A folder on the way to a writable path may be made and removed, but not altered.
  if (Verdict denial = judge.Change(path, directory && operation.empty())) return denial;
  const PathJudge::Standing standing = judge.StandingOf(path);
  if (!Forbids(standing.protection,
               directory ? EntryChange::kEmptyDirectory : EntryChange::kFile)) {
    return std::nullopt;
  }
  // That is how `git init` learns whether the file system keeps modes.
  if (operation == "chmod" && IsInOwnRepository(policy::GitFileOf(standing.name), *node.parent())) {
    return std::nullopt;
  }
  return PathJudge::DenialOfProtected();
}

std::string_view NameOf(EntryAct act) {
  if (act == EntryAct::kMake || act == EntryAct::kOpenNew) return "create";
  if (act == EntryAct::kLink) return "link";
  return act == EntryAct::kRemove ? "remove" : "rename";
}

// Looks only into the directories where a rule could tell the two places apart.
Result<Verdict> JudgeCarried(const PathJudge& judge, View& view, const NodePtr& top,
                             const FileUse& move) {
  bool settled = false;
  if (Verdict denial = judge.Carry(move.path, move.new_path, settled); denial || settled) {
    return denial;
  }
  // The host may yet put there what a rule is to cover.
  if (top->has_mounts()) return Verdict(PathJudge::DenialOfPinned());
  size_t seen = 0;
  for (std::vector<NodePtr> left = {top}; !left.empty();) {
    const NodePtr directory = std::move(left.back());
    left.pop_back();
    const std::string below = directory->PathFrom(top.get());
    for (const DirectoryEntry& entry : TRY(View::List(*directory))) {
      if (++seen > kMaxCarried || below.size() > PATH_MAX) {
        return Verdict(policy::PathDenial{"", "it holds too much to check against the path rules",
                                          "move it in parts"});
      }
      const std::string name = Cat(below, "/", entry.name);
      if (Verdict denial = judge.Carry(move.path + name, move.new_path + name, settled))
        return denial;
      if (settled || entry.type == DT_REG) continue;
      NodePtr child = TRY(view.Child(directory, entry.name));
      if (child->is_symlink()) {
        if (Verdict denial = judge.PutSymlink(move.new_path + name)) return denial;
      }
      if (child->is_directory()) left.push_back(std::move(child));
    }
  }
  return Verdict();
}

bool IsStored(const Node& node) {
  const Mount& mount = node.mount();
  return node.parent() && (mount.type == "picket" || mount.type == "hostfs");
}

void Tell(bool writes, std::string_view operation, const Node& node, std::string new_path = {}) {
  if (!TheState().witness || !IsStored(node)) return;
  TheState().witness({writes, operation, PathOf(node), std::move(new_path)}, nullptr);
}

}  // namespace

void EnforcePathRules(const PathJudge* judge, FileWitness witness) {
  TheState() = {.judge = judge, .witness = std::move(witness)};
}

bool IsHidden(const Node& node) {
  const PathJudge* judge = JudgeOf(node);
  return judge != nullptr && judge->hides() && judge->Read(PathOf(node));
}

Result<> CheckVisible(const Node& node) {
  const PathJudge* judge = JudgeOf(node);
  if (judge == nullptr || !judge->hides()) return Ok{};
  const FileUse use{false, "open", PathOf(node)};
  return Enforce(judge->Read(use.path), use);
}

Result<> CheckRulesOnFile(Node& node, std::string_view operation) {
  const PathJudge* judge = JudgeOf(node);
  if (judge == nullptr) return Ok{};
  const FileUse use{true, operation, PathOf(node)};
  return Enforce(JudgeFile(*judge, node, use.path, operation), use);
}

Result<> CheckRulesOnEntry(Node& directory, const std::string& name, EntryChange change,
                           EntryAct act) {
  const PathJudge* judge = TheState().judge;
  if (judge == nullptr) return Ok{};
  const FileUse use{true, NameOf(act), PathOf(directory, name)};
  return Enforce(JudgeEntry(*judge, directory, use.path, change, act), use);
}

Result<> CheckRulesBeneath(View& view, const NodePtr& moved, const Node& to,
                           const std::string& name) {
  const PathJudge* judge = JudgeOf(*moved);
  if (judge == nullptr || (!moved->is_directory() && !moved->is_symlink())) return Ok{};
  const FileUse use{true, "rename", PathOf(*moved), PathOf(to, name)};
  if (moved->is_symlink()) return Enforce(judge->PutSymlink(use.new_path), use);
  TRY(Enforce(judge->MoveDirectory(use.path), use));
  TRY(Enforce(judge->MoveDirectory(use.new_path), use));
  return Enforce(TRY(JudgeCarried(*judge, view, moved, use)), use);
}

void NoteRead(const Node& file) {
  if (!file.mount().public_only) Tell(false, "open", file);
}

void NoteChange(std::string_view operation, const Node& node) { Tell(true, operation, node); }

void NoteNewName(std::string_view operation, const Node& node, const Node& directory,
                 const std::string& name) {
  if (TheState().witness) Tell(true, operation, node, PathOf(directory, name));
}

void NoteMade(Node& node) {
  NoteChange("create", node);
  State& state = TheState();
  if (state.judge == nullptr || !node.is_directory()) return;
  if (node.parent()->name() == "worktrees") {
    const std::string common = state.judge->StandingOf(PathOf(node, "commondir")).name;
    if (policy::GitFileOf(common) == GitFile::kCommonDirectory) state.new_worktree = PathOf(node);
  }
  if (node.name() != ".git" || state.own_repositories.size() >= kMaxOwnRepositories) return;
  if (const Result<Attributes> attributes = node.Stat(); attributes.ok()) {
    state.own_repositories.insert(attributes->key());
  }
}

void NoteRemoved(Node& node) {
  NoteChange("remove", node);
  if (node.name() != ".git") return;
  // Its number may next be given to a repository of the user's.
  absl::flat_hash_set<FileKey>& own = TheState().own_repositories;
  const Result<Attributes> attributes = node.StatRecent();
  if (attributes.ok()) own.erase(attributes->key());
}

Result<> AfterOpenNew(OpenNode& made) {
  Node& node = *made.node;
  const PathJudge* judge = JudgeOf(node);
  if (judge == nullptr) return Ok{};
  const std::string& name = node.name();
  if (name != "config" && name != ".git" && name != "commondir") return Ok{};
  const GitFile file = policy::GitFileOf(judge->StandingOf(PathOf(node)).name);
  if (file == GitFile::kOther) return Ok{};
  if (file == GitFile::kConfig) {  // libgit2 begins with an empty one.
    made.fd = TRY(node.Open(O_RDONLY));
    return Ok{};
  }
  std::string& new_worktree = TheState().new_worktree;
  const std::string text = file == GitFile::kLink ? Cat("gitdir: ", new_worktree, "\n") : "../..\n";
  if (file == GitFile::kCommonDirectory) new_worktree.clear();
  TRY(WriteAll(made.fd.get(), text));
  OwnedFd scrap = TRY(MemoryFile(""));
  made = {std::make_shared<Scrap>(), std::move(scrap)};
  return Ok{};
}

std::optional<std::string> PlainGitConfig(Node& source, Node& directory, const std::string& name) {
  if (name != "config" || !source.is_regular() || TheState().own_repositories.empty() ||
      !IsOwnRepository(directory) ||
      TheState().judge->StandingOf(PathOf(directory, name)).protection == Protection::kNone) {
    return std::nullopt;
  }
  const Result<OwnedFd> file = source.Open(O_RDONLY);
  if (!file.ok()) return std::nullopt;
  Result<std::string> text = ReadAll(file->get(), kMaxGitConfig);
  if (!text.ok() || !policy::IsPlainGitConfig(*text)) return std::nullopt;
  return std::move(text).value();
}

}  // namespace picket::fs

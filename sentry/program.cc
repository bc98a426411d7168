#include "sentry/program.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cstring>

#include "absl/strings/str_split.h"
#include "base/strings.h"
#include "sentry/elf.h"
#include "sentry/kernel.h"
#include "sentry/lane/lane.h"

namespace picket::sentry {
namespace {

using platform::loader::Plan;

constexpr int kMaxScripts = 5;  // In a chain, as on Linux.

Result<fs::NodePtr> Find(Task& task, const std::string& path) {
  return fs::Walk(task.caller()).Resolve(task.context().directory, path, true);
}

Result<OwnedFd> OpenExecutable(Task& task, const fs::NodePtr& node) {
  if (node->is_symlink()) return Errno{ELOOP};
  if (!node->is_regular()) return Errno{EACCES};
  // What the guest can map, it can read.
  TRY(fs::CheckAccess(task.caller(), *node, X_OK | (node->mount().public_only ? R_OK : 0)));
  return node->Open(O_RDONLY);
}

// Adds a descriptor that the loader can map, and /proc can name. Returns its note, if it has one.
Result<OpenFile*> AddFile(Task& task, Exec& exec, const fs::NodePtr& node, OwnedFd fd) {
  struct statfs host {};
  TRY(Succeeded(fstatfs(fd.get(), &host)));
  if ((host.f_flags & ST_NOEXEC) != 0) {
    const OwnedFd copy = TRY(MemoryFile(""));
    TRY(CopyContent(fd.get(), copy.get()));
    fd = TRY(task.kernel().view().host().Reopen(copy.get(), O_RDONLY));
  }
  const int added = exec.files.emplace_back(std::move(fd)).get();
  return node->parent() ? task.kernel().open_files().Note(added, node)
                        : static_cast<OpenFile*>(nullptr);
}

// Once the interpreter has been added.
void AddLane(FastLane& lane, Exec& exec, const OpenFile& interpreter) {
  Result<OwnedFd> memory = lane.OfferLinker(interpreter, exec.files.back().get());
  if (!memory.ok()) return;
  exec.files.insert(exec.files.end() - 1, std::move(memory).value());
  exec.plan.has_lane = 1;
}

template <size_t kSize>
void CopyText(char (&into)[kSize], std::string_view text) {  // NOLINT(modernize-avoid-c-arrays)
  text.copy(into, kSize - 1);
}

Result<std::unique_ptr<Exec>> PlanElf(Task& task, const fs::NodePtr& node, OwnedFd fd) {
  const ElfFile elf = TRY(ReadElf(fd.get()));
  auto exec = std::make_unique<Exec>();
  exec->program = node;
  exec->plan.program = elf.image;
  exec->plan.executable_stack = elf.executable_stack ? 1 : 0;
  TRY(AddFile(task, *exec, node, std::move(fd)));
  if (elf.interpreter.empty()) return exec;

  const fs::NodePtr interpreter = TRY(Find(task, elf.interpreter));
  OwnedFd interpreter_fd = TRY(OpenExecutable(task, interpreter));
  const Result<ElfFile> interpreter_elf = ReadElf(interpreter_fd.get());
  if (!interpreter_elf.ok()) {
    return Errno{TRY(interpreter->Stat()).size < sizeof(Elf64_Ehdr) ? EIO : ELIBBAD};
  }
  exec->plan.interpreter = interpreter_elf->image;
  const OpenFile* noted = TRY(AddFile(task, *exec, interpreter, std::move(interpreter_fd)));
  // A debugger is to see every call, and the C library as it is.
  if (FastLane* lane = task.kernel().lane();
      lane != nullptr && noted != nullptr && !task.standing())
    AddLane(*lane, *exec, *noted);
  return exec;
}

// A script's own bits do not count, only its interpreter's.
Result<SetIds> SetIdsOf(fs::Node& program) {
  SetIds ids;
  if (program.mount().no_set_id) return ids;
  const fs::Attributes file = TRY(program.Stat());
  if ((file.mode & S_ISUID) != 0) ids.user = file.uid;
  if ((file.mode & S_ISGID) != 0 && (file.mode & S_IXGRP) != 0) ids.group = file.gid;
  return ids;
}

void Describe(Plan& plan, const Identity& identity, const ProgramName& name) {
  plan.uid = identity.users().real;
  plan.euid = identity.users().effective;
  plan.gid = identity.groups().real;
  plan.egid = identity.groups().effective;
  plan.secure = plan.uid != plan.euid || plan.gid != plan.egid ? 1 : 0;
  CopyText(plan.path, name.path);
  CopyText(plan.name,
           name.task_name.empty() ? name.path.substr(name.path.rfind('/') + 1) : name.task_name);
}

std::vector<std::string> Candidates(const std::string& command, const std::string& search_path) {
  if (command.empty() || command.find('/') != std::string::npos) return {command};
  std::vector<std::string> candidates;
  for (const absl::string_view folder : absl::StrSplit(search_path, ':')) {
    candidates.push_back(Cat(folder.empty() ? "." : folder, "/", command));
  }
  return candidates;
}

}  // namespace

Result<Program> PrepareProgram(Task& task, fs::NodePtr file, const ProgramName& name) {
  std::vector<std::string> prefix;
  std::vector<Program::File> files = {{name.path, file, 1}};
  for (int scripts = 0;; ++scripts) {
    OwnedFd fd = TRY(OpenExecutable(task, file));
    if (scripts > kMaxScripts) return Errno{ELOOP};
    const std::optional<ScriptLine> script = TRY(ReadScriptLine(fd.get()));
    if (!script) {
      std::unique_ptr<Exec> exec = TRY(PlanElf(task, file, std::move(fd)));
      exec->set_ids = task.Grantable(TRY(SetIdsOf(*file)));
      Identity after = task.identity();
      after.OnExec(exec->set_ids);
      Describe(exec->plan, after, name);
      return Program{std::move(exec), std::move(prefix), std::move(files)};
    }
    if (name.path_closes) return Errno{ENOENT};
    if (prefix.empty()) prefix.push_back(name.path);
    if (script->argument) prefix.insert(prefix.begin(), *script->argument);
    prefix.insert(prefix.begin(), script->interpreter);
    file = TRY(Find(task, script->interpreter));
    files.push_back({script->interpreter, file, prefix.size()});
  }
}

FoundCommand FindCommand(Task& task, const std::string& command, const std::string& search_path) {
  FoundCommand failure{.error = Errno{ENOENT}};
  for (const std::string& path : Candidates(command, search_path)) {
    const Result<fs::NodePtr> file = Find(task, path);
    if (file.Is(EMFILE) || file.Is(ENFILE) || file.Is(ENOMEM)) return {path, file.error()};
    // A folder of PATH that cannot be searched is passed over, like one that is missing.
    if (!file.ok() && (path != command || file.Is(ENOENT) || file.Is(ENOTDIR))) continue;
    const Result<Program> program = file.ok() ? PrepareProgram(task, *file, {path}) : file.error();
    if (program.ok()) return {path};
    failure = {path, program.error()};
    if (program.Is(ENOEXEC)) break;
  }
  return failure;
}

std::unique_ptr<Exec> PlanStart(const Task& task, Plan::Role role, const std::string& path) {
  auto exec = std::make_unique<Exec>();
  Describe(exec->plan, task.identity(), {path, "picket-init"});
  exec->plan.role = role;
  return exec;
}

}  // namespace picket::sentry

#include "sandbox/checkout.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <ctime>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/c_strings.h"
#include "base/status.h"
#include "base/strings.h"
#include "sandbox/child.h"
#include "sandbox/environment.h"
#include "sandbox/paths.h"
#include "sandbox/remove_tree.h"

namespace picket::sandbox {
namespace {

using Words = std::vector<std::string>;

constexpr size_t kMaxOutput = size_t{1} << 30;

absl::StatusOr<std::string> ReadBack(const OwnedFd& file) {
  lseek(file.get(), 0, SEEK_SET);
  return Explain(ReadAll(file.get(), kMaxOutput), "cannot read git's output");
}

// Returns its output. Git is not looked for in PATH, which may lead into the workspace.
absl::StatusOr<std::string> Git(const std::string& folder, Words arguments, Words environment) {
  const char* program = access("/usr/bin/git", X_OK) == 0 ? "/usr/bin/git" : "/usr/local/bin/git";
  if (access(program, X_OK) != 0) return absl::FailedPreconditionError("git is not installed");
  const std::string name = arguments.front();
  arguments.insert(arguments.begin(), {"git", "-C", folder, "-c", "core.fsmonitor=false"});
  // A partial clone would fetch what it lacks, with the programs that its configuration names.
  environment.insert(environment.end(),
                     {"GIT_ALLOW_PROTOCOL=", "GIT_NO_LAZY_FETCH=1", "PATH=/usr/bin:/bin"});
  const std::vector<char*> argv = CStrings(arguments);
  const std::vector<char*> envp = CStrings(environment);
  const OwnedFd output = TRY_STATUS(Explain(MemoryFile(""), "cannot run git"));
  const OwnedFd errors = TRY_STATUS(Explain(MemoryFile(""), "cannot run git"));
  Child child = TRY_STATUS(Child::Start([&] {
    if (dup2(output.get(), STDOUT_FILENO) >= 0 && dup2(errors.get(), STDERR_FILENO) >= 0) {
      execve(program, argv.data(), envp.data());
    }
    return 1;
  }));
  const int wait_status = TRY_STATUS(Explain(child.Reap(), "cannot wait for git"));
  if (wait_status == 0) return ReadBack(output);
  const std::string said = TRY_STATUS(ReadBack(errors));
  return absl::FailedPreconditionError(Cat("git ", name, " ", DescribeWaitStatus(wait_status), ": ",
                                           absl::StripAsciiWhitespace(said)));
}

struct Source {
  std::string git;  // The directory with the objects.
  std::string object_format;
  std::string commit;
  std::string branch;  // Empty if the ref is none.
};

absl::StatusOr<Source> Resolve(const std::string& workspace, const std::string& ref) {
  const auto ask = [&](Words question) -> absl::StatusOr<Words> {
    question.insert(question.begin(), "rev-parse");
    // The user's own configuration may say that the repository is safe to read.
    const Words home = {"HOME=" + ValueOf(CurrentEnvironment(), "HOME")};
    const std::string answer = TRY_STATUS(Git(workspace, question, home));
    Words lines = absl::StrSplit(answer, '\n', absl::SkipEmpty());
    return lines;
  };
  const Words facts = TRY_STATUS(ask(
      {"--path-format=absolute", "--show-toplevel", "--git-common-dir", "--show-object-format"}));
  if (facts.size() != 3 || facts[0] != workspace) {
    return absl::FailedPreconditionError("the workspace is not the top of a git work tree");
  }
  const Words commit = ask({"--verify", "--quiet", ref + "^{commit}"}).value_or(Words());
  if (commit.size() != 1 || !absl::ascii_isxdigit(commit[0][0])) {
    return absl::NotFoundError("the repository has no such branch, tag or commit");
  }
  Source source{facts[1], facts[2], commit[0]};
  constexpr std::string_view kBranches = "refs/heads/";
  const Words full = TRY_STATUS(ask({"--symbolic-full-name", ref}));
  if (full.size() == 1 && full[0].starts_with(kBranches))
    source.branch = full[0].substr(kBranches.size());
  return source;
}

absl::Status WriteFile(const std::string& path, const std::string& text) {
  const OwnedFd file = TRY_STATUS(Explain(OpenAt(AT_FDCWD, path, O_WRONLY | O_CREAT, 0644), path));
  return Explain(WriteAll(file.get(), text), path).status();
}

// Git reads a file again if it is as new as the index, and the guest's git cannot read a hidden
// one.
void Backdate(const std::string& folder, const std::string& names) {
  const timespec earlier{.tv_sec = time(nullptr) - 2};
  const std::array times = {earlier, earlier};
  for (const absl::string_view name : absl::StrSplit(names, '\0', absl::SkipEmpty())) {
    utimensat(AT_FDCWD, Cat(folder, "/", name).c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
  }
}

absl::StatusOr<std::string> CheckOut(const Source& source, const std::string& folder) {
  const auto git = [&](Words arguments) {
    return Git(folder, std::move(arguments), {"GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1"});
  };
  const OwnedFd parent = TRY_STATUS(Explain(OpenAt(AT_FDCWD, Parent(folder), O_DIRECTORY), folder));
  TRY_STATUS(Explain(RemoveTree(parent.get(), folder.substr(folder.rfind('/') + 1)), folder));
  TRY_STATUS(Explain(Succeeded(mkdir(folder.c_str(), 0755)), folder));
  TRY_STATUS(git({"init", "--quiet", "--template=", "--object-format=" + source.object_format}));
  const std::string alternates = Join(folder, ".git/objects/info/alternates");
  TRY_STATUS(WriteFile(alternates, Join(source.git, "objects\n")));
  if (const auto shallow = ReadFileAt(AT_FDCWD, Join(source.git, "shallow"), kMaxOutput);
      shallow.ok()) {
    TRY_STATUS(WriteFile(Join(folder, ".git/shallow"), *shallow));
  }
  const std::string head = source.branch.empty() ? "--detach" : "-B" + source.branch;
  TRY_STATUS(git({"checkout", "--quiet", head, source.commit, "--"}));
  TRY_STATUS(git({"repack", "-a", "-d", "-n", "--quiet"}));
  TRY_STATUS(Explain(Succeeded(unlink(alternates.c_str())), alternates));
  Backdate(folder, TRY_STATUS(git({"ls-files", "-z"})));
  TRY_STATUS(git({"update-index", "-q", "--refresh"}));
  return source.commit;
}

}  // namespace

absl::StatusOr<std::string> MakeCheckout(const std::string& workspace, const std::string& ref,
                                         const std::string& folder) {
  const absl::StatusOr<Source> source = Resolve(workspace, ref);
  absl::StatusOr<std::string> commit = source.ok() ? CheckOut(*source, folder) : source.status();
  if (commit.ok()) return commit;
  return absl::Status(commit.status().code(), Cat("workspace.repo_ref: cannot check out ", ref,
                                                  ": ", commit.status().message()));
}

}  // namespace picket::sandbox

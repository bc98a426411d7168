#include "sandbox/own_programs.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "base/c_strings.h"
#include "base/status.h"
#include "base/strings.h"
#include "policy/limits.h"
#include "sandbox/child.h"
#include "sandbox/environment.h"
#include "sandbox/paths.h"
#include "sandbox/pump.h"

namespace picket::sandbox {
namespace {

constexpr size_t kMaxSaid = size_t{16} * 1024;

std::string WhatWasSaid(int errors) {
  std::string text(kMaxSaid, '\0');
  text.resize(std::max<ssize_t>(pread(errors, text.data(), text.size(), 0), 0));
  return Cat(absl::StripAsciiWhitespace(absl::StrReplaceAll("\n" + text, {{"\npicket: ", "\n"}})));
}

}  // namespace

absl::StatusOr<std::string> FindBesideSelf(std::string_view name) {
  const std::string self = TRY_STATUS(Explain(ReadLinkAt(AT_FDCWD, "/proc/self/exe"),
                                              "Picket needs /proc mounted: /proc/self/exe"));
  std::string path = Join(Parent(self), name);
  TRY_STATUS(Explain(Succeeded(access(path.c_str(), X_OK)),
                     Cat(name, " must be installed beside ", self)));
  return path;
}

absl::StatusOr<std::string> RunOwnProgram(const OwnProgram& program) {
  const std::string what = "cannot run " + program.name;
  std::vector<std::string> words = program.arguments;
  words.insert(words.begin(), TRY_STATUS(FindBesideSelf(program.name)));
  Environment environment = CurrentEnvironment();
  environment["PICKET_STATE_DIR"] = program.state;
  std::vector<std::string> variables;
  for (const auto& [name, value] : environment) variables.push_back(Cat(name, "=", value));
  const std::vector<char*> argv = CStrings(words);
  const std::vector<char*> envp = CStrings(variables);
  const OwnedFd null = TRY_STATUS(Explain(OpenAt(AT_FDCWD, "/dev/null", O_RDWR), what));
  const OwnedFd errors = TRY_STATUS(Explain(MemoryFile(""), what));
  Child child = TRY_STATUS(Child::Start([&] {
    dup2(program.input < 0 ? null.get() : program.input, STDIN_FILENO);
    dup2(program.output < 0 ? null.get() : program.output, STDOUT_FILENO);
    dup2(errors.get(), STDERR_FILENO);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    if (program.max_file_size) {
      const rlimit size{*program.max_file_size, *program.max_file_size};
      setrlimit(RLIMIT_FSIZE, &size);
      const rlimit no_core{0, 0};
      setrlimit(RLIMIT_CORE, &no_core);
    }
    return execve(argv[0], argv.data(), envp.data());
  }));
  if (program.timeout && PollOne(child.exit_fd(), POLLIN, program.timeout->count()) == 0) {
    return absl::DeadlineExceededError(Cat(program.name, " ", words[1], " took too long"));
  }
  const int status = TRY_STATUS(Explain(child.Reap(), what));
  std::string said = WhatWasSaid(errors.get());
  if (status == 0) return said;
  if (program.max_file_size && WIFSIGNALED(status) && WTERMSIG(status) == SIGXFSZ) {
    return absl::OutOfRangeError("it is larger than " +
                                 policy::FormatBytes(*program.max_file_size));
  }
  return absl::UnknownError(said.empty() ? Cat(program.name, " ", DescribeWaitStatus(status))
                                         : said);
}

absl::Status BecomeOwnProgram(std::string_view name, const std::vector<std::string>& arguments) {
  std::vector<std::string> words = arguments;
  words.insert(words.begin(), TRY_STATUS(FindBesideSelf(name)));
  execv(words[0].c_str(), CStrings(words).data());
  const Errno error = LastErrno();
  return ErrnoStatus(error, "cannot run " + words[0]);
}

}  // namespace picket::sandbox

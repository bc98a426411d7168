#include "bench/meter.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstring>
#include <thread>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "base/strings.h"
#include "bench/processes.h"

namespace picket::bench {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kMaxOutput = size_t{1} << 20;
constexpr std::chrono::milliseconds kSettle{150};
constexpr std::chrono::milliseconds kWatch{250};

std::atomic<int> interruption = 0;
std::atomic<pid_t> running = 0;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

std::vector<char*> Pointers(Words& words) {
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

bool MakeBinds(const std::vector<Bind>& binds) {
  if (binds.empty()) return true;
  if (unshare(CLONE_NEWNS) != 0) return false;
  if (mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0) return false;
  return std::ranges::all_of(binds, [](const Bind& bind) {
    const char* target = bind.target.c_str();
    return mount(bind.source.c_str(), target, nullptr, MS_BIND, nullptr) == 0 &&
           mount(nullptr, target, nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY, nullptr) == 0;
  });
}

// Runs after a fork, so it does not allocate.
[[noreturn]] void Execute(const Command& command, char** argv, char** environment,
                          const std::array<int, 3>& streams) {
  for (int number = 0; number < 3; ++number) dup2(streams[number], number);
  if (MakeBinds(command.binds) && chdir(command.folder.c_str()) == 0) {
    execve(argv[0], argv, environment);
  }
  WriteAll(STDERR_FILENO, strerrordesc_np(errno)).IgnoreError();
  _exit(127);
}

// Returns the wait status of `child`, or of any child for -1, and adds what it used to `sample`.
Result<int> Reap(pid_t child, Sample& sample) {
  int status = 0;
  rusage usage{};
  const pid_t reaped = TEMP_FAILURE_RETRY(wait4(child, &status, 0, &usage));
  running = 0;
  TRY(Succeeded(reaped));
  for (const timeval& time : {usage.ru_utime, usage.ru_stime}) {
    sample.cpu_seconds += static_cast<double>(time.tv_sec * 1'000'000 + time.tv_usec) / 1e6;
  }
  sample.bytes = std::max(sample.bytes, static_cast<double>(usage.ru_maxrss) * 1024);
  return status;
}

void ReapTheRest(Sample& sample) {
  while (Reap(-1, sample).ok()) {
  }
}

Result<std::string> ReadBack(const OwnedFd& file) {
  TRY(Checked(lseek(file.get(), 0, SEEK_SET)));
  return ReadAll(file.get(), kMaxOutput);
}

absl::Status CheckExit(int status, const OwnedFd& errors) {
  if (status == 0) return absl::OkStatus();
  const std::string said = TRY_STATUS(Explain(ReadBack(errors), "its errors"));
  const int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return absl::InternalError(Cat("exit status ", code, ": ", absl::StripAsciiWhitespace(said)));
}

struct Pipe {
  static Result<Pipe> Open() {
    std::array<int, 2> ends{};
    TRY(Succeeded(pipe2(ends.data(), O_CLOEXEC)));
    return Pipe{OwnedFd(ends[0]), OwnedFd(ends[1])};
  }

  OwnedFd reader;
  OwnedFd writer;
};

// Begins once the command has answered.
absl::StatusOr<Sample> WatchDescendants(const OwnedFd& answers) {
  char answer = 0;
  if (TEMP_FAILURE_RETRY(read(answers.get(), &answer, 1)) != 1 || answer != '\n') {
    return absl::InternalError("it did not repeat its input");
  }
  std::this_thread::sleep_for(kSettle);
  const std::vector<pid_t> processes = Descendants();
  const double before = CpuSeconds(processes);
  const Clock::time_point start = Clock::now();
  std::this_thread::sleep_for(kWatch);
  Sample sample = {SecondsSince(start), std::max(0.0, CpuSeconds(processes) - before)};
  sample.bytes = TRY_STATUS(Explain(ProportionalBytes(processes), "cannot read its memory's size"));
  return sample;
}

}  // namespace

Meter::Meter() {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const std::optional<std::string> own = OwnCgroup();
  if (!own || access(Cat(*own, "/cgroup.procs").c_str(), W_OK) != 0) return;
  const std::string path = Cat(*own, "/picket-bench-meter-", getpid());
  if (mkdir(path.c_str(), 0755) != 0) return;
  cgroup_path_ = path;
  cgroup_ = OwnedFd(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // A container's seccomp filter may have no clone3.
  if (!Run({.argv = {"true"}, .folder = "/"}).ok()) cgroup_ = OwnedFd();
}

Meter::~Meter() {
  if (!cgroup_path_.empty()) rmdir(cgroup_path_.c_str());
}

absl::StatusOr<Meter::Finished> Meter::Run(const Command& command) const {
  const OwnedFd input = TRY_STATUS(Explain(OpenAt(AT_FDCWD, "/dev/null", O_RDONLY), "/dev/null"));
  const OwnedFd output = TRY_STATUS(Explain(MemoryFile(""), "memfd_create"));
  const OwnedFd errors = TRY_STATUS(Explain(MemoryFile(""), "memfd_create"));

  Sample sample;
  const double before = CgroupSeconds();
  const Clock::time_point start = Clock::now();
  const pid_t child = TRY_STATUS(Spawn(command, input.get(), output.get(), errors.get()));
  const int status = TRY_STATUS(Explain(Reap(child, sample), "wait4"));
  sample.seconds = SecondsSince(start);
  ReapTheRest(sample);
  // Each count can miss some processes, and neither has any too many.
  sample.cpu_seconds = std::max(sample.cpu_seconds, CgroupSeconds() - before);

  TRY_STATUS(CheckExit(status, errors));
  return Finished{TRY_STATUS(Explain(ReadBack(output), "its output")), sample};
}

absl::StatusOr<Sample> Meter::Watch(const Command& command) const {
  Pipe input = TRY_STATUS(Explain(Pipe::Open(), "pipe"));
  Pipe output = TRY_STATUS(Explain(Pipe::Open(), "pipe"));
  const OwnedFd errors = TRY_STATUS(Explain(MemoryFile(""), "memfd_create"));
  TRY_STATUS(Explain(WriteAll(input.writer.get(), "\n"), "its input"));
  const pid_t child =
      TRY_STATUS(Spawn(command, input.reader.get(), output.writer.get(), errors.get()));
  output.writer = OwnedFd();

  absl::StatusOr<Sample> watched = WatchDescendants(output.reader);
  input.writer = OwnedFd();
  Sample whole;
  const int status = TRY_STATUS(Explain(Reap(child, whole), "wait4"));
  ReapTheRest(whole);
  TRY_STATUS(CheckExit(status, errors));
  return watched;
}

absl::StatusOr<pid_t> Meter::Spawn(Command command, int input, int output, int errors) const {
  if (interruption != 0) return absl::CancelledError("interrupted");
  const std::optional<std::string> program =
      FindProgram(command.argv[0].starts_with("./") ? Cat(command.folder, "/", command.argv[0])
                                                    : command.argv[0],
                  kJobPath);
  if (!program) return absl::NotFoundError(Cat("cannot find ", command.argv[0]));
  command.argv[0] = *program;
  std::vector<char*> argv = Pointers(command.argv);
  std::vector<char*> environment = Pointers(command.environment);

  // Moving a process into a cgroup takes milliseconds. Starting it there does not.
  clone_args arguments = {.flags = CLONE_INTO_CGROUP,
                          .exit_signal = SIGCHLD,
                          .cgroup = static_cast<uint64_t>(cgroup_.get())};
  const pid_t child = cgroup_.valid() && !command.makes_cgroup
                          ? static_cast<pid_t>(syscall(SYS_clone3, &arguments, sizeof arguments))
                          : fork();
  if (child == 0) Execute(command, argv.data(), environment.data(), {input, output, errors});
  if (child < 0) return ErrnoStatus(LastErrno(), "cannot start a process");
  running = child;
  return child;
}

double Meter::CgroupSeconds() const {
  if (!cgroup_.valid()) return 0;
  const Result<std::string> statistics = ReadFileAt(cgroup_.get(), "cpu.stat", kMaxOutput);
  return statistics.ok() ? NumberAfter(*statistics, "usage_usec") / 1e6 : 0;
}

void CatchInterruptions() {
  for (const int number : {SIGHUP, SIGINT, SIGTERM}) {
    std::signal(number, [](int caught) {
      interruption = caught;
      if (const pid_t child = running; child > 0) kill(child, caught);
    });
  }
}

int Interruption() { return interruption; }

}  // namespace picket::bench

// Single calls, on Google Benchmark. Runs in a folder that holds the file a/b/file.

#include <benchmark/benchmark.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <string>

namespace {

constexpr const char* kFile = "a/b/file";
constexpr const char* kMissing = "a/b/missing";

// Each returns whether the call did what it should.

bool Getpid() { return syscall(SYS_getpid) > 0; }

bool Stat() {
  struct stat info {};
  return stat(kFile, &info) == 0 && S_ISREG(info.st_mode);
}

bool StatMissing() {
  struct stat info {};
  return stat(kMissing, &info) != 0 && errno == ENOENT;
}

bool Fstat() {
  static const int kFd = open(kFile, O_RDONLY | O_CLOEXEC);
  struct stat info {};
  return fstat(kFd, &info) == 0 && S_ISREG(info.st_mode);
}

bool OpenClose() { return close(open(kFile, O_RDONLY | O_CLOEXEC)) == 0; }

bool CreateUnlink() {
  return close(open(kMissing, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644)) == 0 &&
         unlink(kMissing) == 0;
}

bool Succeeds(pid_t child) {
  int status = -1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

bool Fork() {
  const pid_t child = fork();
  if (child == 0) _exit(0);
  return Succeeds(child);
}

bool Spawn() {
  std::string program = "/bin/true";
  const std::array<char*, 2> argv = {program.data(), nullptr};
  pid_t child = -1;
  return posix_spawn(&child, argv[0], nullptr, nullptr, argv.data(), environ) == 0 &&
         Succeeds(child);
}

struct Call {
  const char* name;
  bool (*run)();
};

constexpr auto kCalls = std::to_array<Call>({
    {"getpid", Getpid},
    {"stat", Stat},
    {"stat-missing", StatMissing},
    {"fstat", Fstat},
    {"open-close", OpenClose},
    {"create-unlink", CreateUnlink},
    {"fork", Fork},
    {"spawn", Spawn},
});

void Repeat(benchmark::State& state, const Call& call) {
  for ([[maybe_unused]] auto iteration : state) {
    if (call.run()) continue;
    state.SkipWithError(std::strerror(errno));
    break;
  }
}

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  for (const Call& call : kCalls) {
    // The sentry's work is not in this process's CPU time.
    benchmark::RegisterBenchmark(call.name, Repeat, call)->UseRealTime();
  }
  return benchmark::RunSpecifiedBenchmarks() > 0 ? 0 : 1;
}

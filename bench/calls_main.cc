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
#include <cstdlib>
#include <cstring>
#include <optional>
#include <string>

#include "bench/tcp.h"

namespace picket::bench {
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

Result<> TcpConnect() {
  static const Result<Listener> kListener = Listener::Open();
  if (!kListener.ok()) return kListener.error();
  const OwnedFd client = TRY(kListener->Connect());
  TRY(kListener->Accept());
  return Ok{};
}

template <size_t kBlock>
Result<> OverLoopback() {
  static std::optional<Answerer> answerer;
  static OwnedFd connection;
  if (!connection.valid()) {
    connection = TRY(answerer.emplace(TRY(Listener::Open()), kBlock).listener().Connect());
  }
  return Exchange(connection.get(), kBlock);
}

// picket-bench answers, and says where.
Result<> ToTheHost() {
  static OwnedFd connection;
  if (!connection.valid()) {
    const char* host = std::getenv("ANSWERER_HOST");
    const char* port = std::getenv("ANSWERER_PORT");
    if (host == nullptr || port == nullptr) return Errno{EDESTADDRREQ};
    connection = TRY(Connect(host, port));
  }
  return Exchange(connection.get(), kLargeBlock);
}

template <Result<> (*kRun)()>
bool Reporting() {
  const Result<> result = kRun();
  if (!result.ok()) errno = static_cast<int>(result.error());
  return result.ok();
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
    {"tcp-connect", Reporting<TcpConnect>},
    {"tcp-round-trip", Reporting<OverLoopback<1>>},
    {"tcp-throughput", Reporting<OverLoopback<kLargeBlock>>},
    {"gate-throughput", Reporting<ToTheHost>},
});

void Repeat(benchmark::State& state, const Call& call) {
  for ([[maybe_unused]] auto iteration : state) {
    if (call.run()) continue;
    state.SkipWithError(std::strerror(errno));
    break;
  }
}

}  // namespace

int Main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  for (const Call& call : kCalls) {
    // The sentry's work is not in this process's CPU time.
    benchmark::RegisterBenchmark(call.name, Repeat, call)->UseRealTime();
  }
  return benchmark::RunSpecifiedBenchmarks() > 0 ? 0 : 1;
}

}  // namespace picket::bench

int main(int argc, char** argv) { return picket::bench::Main(argc, argv); }

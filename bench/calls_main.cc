// Single calls, on Google Benchmark. Runs in the folder that jobs.cc prepares. An argument that
// is not Google Benchmark's is the number of processes for `tasks`.

#include <benchmark/benchmark.h>
#include <dirent.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "bench/tcp.h"

namespace picket::bench {
namespace {

constexpr const char* kFile = "a/b/file";
constexpr const char* kMissing = "a/b/missing";
constexpr const char* kFolder = "a/many";
constexpr int kEntries = 102;  // Of kFolder, with the dots.
constexpr ssize_t kPage = 4096;

std::array<char, kPage> page;
int task_count = 1;

// Each returns whether the call did what it should.

bool Getpid() { return syscall(SYS_getpid) > 0; }

bool Getuid() {
  static const uid_t kFirst = getuid();
  return getuid() == kFirst;
}

bool Read() {
  static const int kFd = open(kFile, O_RDONLY | O_CLOEXEC);
  return pread(kFd, page.data(), kPage, 0) == kPage;
}

bool Write() {
  static const int kFd = open(kMissing, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
  static const bool kRemoved = unlink(kMissing) == 0;
  return kRemoved && pwrite(kFd, page.data(), kPage, 0) == kPage;
}

bool Pipe() {
  static std::array<int, 2> ends;
  static const bool kMade = pipe2(ends.data(), O_CLOEXEC) == 0;
  return kMade && write(ends[1], page.data(), 1) == 1 && read(ends[0], page.data(), 1) == 1;
}

bool Futex() {
  static int word = 0;
  return syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1, nullptr, nullptr, 0) == 0;
}

bool Epoll() {
  static const int kFd = epoll_create1(EPOLL_CLOEXEC);
  epoll_event event = {.events = EPOLLIN};
  static const bool kAdded = epoll_ctl(kFd, EPOLL_CTL_ADD, eventfd(1, EFD_CLOEXEC), &event) == 0;
  return kAdded && epoll_wait(kFd, &event, 1, 0) == 1;
}

bool Mmap() {
  void* memory = mmap(nullptr, kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return false;
  *static_cast<volatile char*>(memory) = 1;
  return munmap(memory, kPage) == 0;
}

bool Signal() {
  static volatile std::sig_atomic_t handled = 0;
  static const bool kSet = std::signal(SIGUSR1, [](int) { handled = 1; }) != SIG_ERR;
  static const pid_t kSelf = getpid();
  handled = 0;
  return kSet && kill(kSelf, SIGUSR1) == 0 && handled == 1;
}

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

bool OpenMissing() { return open(kMissing, O_RDONLY | O_CLOEXEC) < 0 && errno == ENOENT; }

bool CreateUnlink() {
  return close(open(kMissing, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644)) == 0 &&
         unlink(kMissing) == 0;
}

bool Readdir() {
  DIR* folder = opendir(kFolder);
  if (folder == nullptr) return false;
  int entries = 0;
  while (readdir(folder) != nullptr) ++entries;
  return closedir(folder) == 0 && entries == kEntries;
}

bool Thread() {
  const auto echo = [](void* argument) { return argument; };
  pthread_t thread{};
  void* result = nullptr;
  errno = pthread_create(&thread, nullptr, echo, &page);
  return errno == 0 && pthread_join(thread, &result) == 0 && result == &page;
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

// All the processes are alive at once: each looks at a file, and waits for the pipe to close.
bool Tasks() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return false;
  std::vector<pid_t> children;
  while (std::ssize(children) < task_count) {
    const pid_t child = fork();
    if (child < 0) break;
    if (child == 0) _exit(close(ends[1]) == 0 && Stat() && read(ends[0], &page, 1) == 0 ? 0 : 1);
    children.push_back(child);
  }
  close(ends[0]);
  close(ends[1]);
  return std::ranges::count_if(children, Succeeds) == task_count;
}

Result<> TcpConnect() {
  static const Result<Listener> kListener = Listener::Open();
  if (!kListener.ok()) return kListener.error();
  const OwnedFd client = TRY(kListener->Connect());
  TRY(kListener->Accept());
  return Ok{};
}

template <Dialogue kDialogue>
Result<> OverLoopback() {
  static std::optional<Answerer> answerer;
  static OwnedFd connection;
  if (!connection.valid()) {
    connection = TRY(answerer.emplace(TRY(Listener::Open()), kDialogue).listener().Connect());
  }
  return Exchange(connection.get(), kDialogue);
}

// picket-bench answers, and says where.
template <Dialogue kDialogue>
Result<> ToTheHost() {
  static OwnedFd connection;
  if (!connection.valid()) {
    const char* host = std::getenv("ANSWERER_HOST");
    const char* port = std::getenv("ANSWERER_PORT");
    if (host == nullptr || port == nullptr) return Errno{EDESTADDRREQ};
    connection = TRY(Connect(host, port));
  }
  return Exchange(connection.get(), kDialogue);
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
    {"getuid", Getuid},
    {"read", Read},
    {"write", Write},
    {"pipe", Pipe},
    {"futex", Futex},
    {"epoll", Epoll},
    {"mmap", Mmap},
    {"signal", Signal},
    {"stat", Stat},
    {"stat-missing", StatMissing},
    {"fstat", Fstat},
    {"open-close", OpenClose},
    {"open-missing", OpenMissing},
    {"create-unlink", CreateUnlink},
    {"readdir", Readdir},
    {"thread", Thread},
    {"fork", Fork},
    {"spawn", Spawn},
    {"tasks", Tasks},
    {"tcp-connect", Reporting<TcpConnect>},
    {"tcp-round-trip", Reporting<OverLoopback<kRoundTrip>>},
    {"tcp-throughput", Reporting<OverLoopback<kUpload>>},
    {"gate-throughput", Reporting<ToTheHost<kUpload>>},
    {"veth-upload", Reporting<ToTheHost<kUpload>>},
    {"veth-download", Reporting<ToTheHost<kDownload>>},
    {"veth-round-trip", Reporting<ToTheHost<kRoundTrip>>},
});

void Repeat(benchmark::State& state, const Call& call) {
  // What a call sets up the first time is not to be timed.
  static const Call* warmed = nullptr;
  if (std::exchange(warmed, &call) != &call && !call.run())
    state.SkipWithError(std::strerror(errno));
  for ([[maybe_unused]] auto iteration : state) {
    if (call.run()) continue;
    state.SkipWithError(std::strerror(errno));
    break;
  }
}

}  // namespace

int Main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (argc == 2 && absl::SimpleAtoi(argv[1], &task_count)) --argc;
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  for (const Call& call : kCalls) {
    // The sentry's work is not in this process's CPU time.
    benchmark::RegisterBenchmark(call.name, Repeat, std::cref(call))->UseRealTime();
  }
  return benchmark::RunSpecifiedBenchmarks() > 0 ? 0 : 1;
}

}  // namespace picket::bench

int main(int argc, char** argv) { return picket::bench::Main(argc, argv); }

#include "bench/runner.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/fd.h"
#include "base/status.h"
#include "base/strings.h"
#include "bench/tcp.h"

namespace picket::bench {
namespace {

constexpr size_t kMaxOutput = size_t{1} << 20;

std::vector<char*> Pointers(Words& words) {
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Returns the wait status.
Result<int> SpawnAndWait(Words argv, Words environment, const std::string& folder, int output,
                         int errors) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const absl::Cleanup destroy = [&] { posix_spawn_file_actions_destroy(&actions); };
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
  posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  pid_t child = -1;
  const int error = posix_spawnp(&child, argv[0].c_str(), &actions, nullptr, Pointers(argv).data(),
                                 Pointers(environment).data());
  if (error != 0) return Errno{error};
  int status = 0;
  TRY(Succeeded(TEMP_FAILURE_RETRY(waitpid(child, &status, 0))));
  return status;
}

Result<std::string> ReadBack(const OwnedFd& file) {
  TRY(Checked(lseek(file.get(), 0, SEEK_SET)));
  return ReadAll(file.get(), kMaxOutput);
}

absl::StatusOr<double> SecondsPerCall(const std::string& report) {
  try {
    const nlohmann::json result = nlohmann::json::parse(report).at("benchmarks").at(0);
    if (result.contains("error_message")) {
      return absl::InternalError(result.at("error_message").get<std::string>());
    }
    return result.at("real_time").get<double>() / 1e9;
  } catch (const nlohmann::json::exception& error) {
    return absl::InternalError(Cat("no report from Google Benchmark: ", error.what()));
  }
}

}  // namespace

Runner::Runner(Setting setting, std::string scratch)
    : setting_(std::move(setting)), scratch_(std::move(scratch)) {}

absl::Status Runner::Prepare(const Job& job) const {
  // The sync keeps the writing of these files out of the timed rounds.
  const std::string script = Cat(R"(mkdir -p "$HOME" "$1"; cd "$1"; PROGRAMS=$2; )", job.prepare,
                                 "\nsync --file-system .");
  return Run({"sh", "-ec", script, "sh", FolderOf(job), setting_.programs}, scratch_).status();
}

absl::StatusOr<double> Runner::Time(const Job& job, const Peer& peer) const {
  Words argv = peer.prefix(setting_);
  std::optional<Answerer> answerer;
  if (job.calls_the_host) {
    answerer.emplace(TRY_STATUS(Explain(Listener::Open(), "cannot listen")), kLargeBlock);
    argv = TRY_STATUS(PrefixToReach(peer, answerer->listener().port));
  }
  argv.insert(argv.end(), job.command.begin(), job.command.end());
  const Finished finished = TRY_STATUS(Run(std::move(argv), FolderOf(job)));
  if (job.kind == Kind::kCall) return SecondsPerCall(finished.output);
  if (finished.output != job.output) {
    return absl::InternalError(Cat("printed \"", finished.output, "\", not \"", job.output, "\""));
  }
  return finished.seconds;
}

absl::StatusOr<Words> Runner::PrefixToReach(const Peer& peer, uint16_t port) const {
  constexpr const char* kName = "bench.example.com";
  const std::string policy = scratch_ + "/policy.yaml";
  const OwnedFd file =
      TRY_STATUS(Explain(OpenAt(AT_FDCWD, policy, O_WRONLY | O_CREAT | O_TRUNC, 0644), policy));
  TRY_STATUS(
      Explain(WriteAll(file.get(), Cat("network: {hosts: {", kName, ": 127.0.0.1}}\n")), policy));
  Setting setting = setting_;
  setting.options = {"--policy", policy, "--allow-host", Cat(kName, ":", port)};
  Words words = peer.prefix(setting);
  const char* host = words.empty() ? "127.0.0.1" : kName;
  words.insert(words.end(), {"env", Cat("ANSWERER_HOST=", host), Cat("ANSWERER_PORT=", port)});
  return words;
}

std::string Runner::FolderOf(const Job& job) const { return Cat(scratch_, "/jobs/", job.name); }

absl::StatusOr<Runner::Finished> Runner::Run(Words argv, const std::string& folder) const {
  const std::string program = argv[0];
  Words environment = {"PATH=/usr/bin:/bin", "LANG=C.UTF-8", Cat("HOME=", scratch_, "/home"),
                       Cat("PICKET_STATE_DIR=", scratch_, "/state")};
  const OwnedFd output = TRY_STATUS(Explain(MemoryFile(""), "memfd_create"));
  const OwnedFd errors = TRY_STATUS(Explain(MemoryFile(""), "memfd_create"));

  const auto start = std::chrono::steady_clock::now();
  const int status = TRY_STATUS(Explain(
      SpawnAndWait(std::move(argv), std::move(environment), folder, output.get(), errors.get()),
      program));
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

  if (status != 0) {
    const std::string said = TRY_STATUS(Explain(ReadBack(errors), "its errors"));
    const int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    return absl::InternalError(Cat("exit status ", code, ": ", said));
  }
  std::string printed = TRY_STATUS(Explain(ReadBack(output), "its output"));
  return Finished{std::move(printed), elapsed.count()};
}

}  // namespace picket::bench

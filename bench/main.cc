// picket-bench: the same jobs natively and under Picket, in turns. See docs/performance.md.

#include <sys/utsname.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <span>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "bench/jobs.h"
#include "bench/peers.h"
#include "bench/report.h"
#include "bench/runner.h"

namespace picket::bench {
namespace {

namespace files = std::filesystem;

struct Options {
  Words jobs;
  Words peers;
  int rounds = 5;
  std::string mode = "review";
  std::string runtime;
};

volatile std::sig_atomic_t interruption = 0;

template <typename T>
Words NamesOf(std::span<const T> table) {
  Words names;
  for (const T& row : table) names.emplace_back(row.name);
  return names;
}

// No names means all.
template <typename T>
std::vector<T> Pick(std::span<const T> table, const Words& names) {
  std::vector<T> picked;
  for (const T& row : table) {
    if (names.empty() || std::ranges::count(names, row.name) > 0) picked.push_back(row);
  }
  return picked;
}

std::string Machine() {
  std::string processor = "Unknown processor";
  std::ifstream cpuinfo("/proc/cpuinfo");
  for (std::string line; std::getline(cpuinfo, line);) {
    if (line.starts_with("model name")) processor = line.substr(line.find(':') + 2);
  }
  utsname system{};
  uname(&system);
  return Cat(processor, ", ", std::thread::hardware_concurrency(), " cores, Linux ",
             system.release);
}

// Round 0 only warms the caches. Each round starts with another peer, so that none always follows
// the same one. A peer that fails is reported and sits the other rounds out.
Row Measure(const Runner& runner, const Job& job, const std::vector<Peer>& peers, int rounds) {
  Row row = {job.name, job.kind, std::vector<Samples>(peers.size())};
  if (const absl::Status prepared = runner.Prepare(job); !prepared.ok()) {
    LogError(Cat("cannot prepare ", job.name, ": ", prepared.message()));
    return row;
  }
  std::vector<bool> failed(peers.size());
  for (int round = 0; round <= rounds; ++round) {
    for (size_t turn = 0; turn < peers.size() && interruption == 0; ++turn) {
      const size_t peer = (round + turn) % peers.size();
      if (failed[peer]) continue;
      const absl::StatusOr<double> seconds = runner.Time(job, peers[peer]);
      if (!seconds.ok()) {
        LogError(Cat(job.name, " under ", peers[peer].name, ": ", seconds.status().message()));
        failed[peer] = true;
        row.by_peer[peer].clear();
      } else if (round > 0) {
        row.by_peer[peer].push_back(*seconds);
      }
    }
  }
  return row;
}

int Compare(const Runner& runner, Options options) {
  if (!options.peers.empty()) options.peers.emplace_back(Peers().front().name);
  const bool containers = !options.runtime.empty();
  const std::vector<Peer> peers = Pick(containers ? Runtimes() : Peers(), options.peers);
  const std::vector<Job> jobs =
      containers ? std::vector{ContainerStart()} : Pick(Jobs(), options.jobs);

  std::vector<Row> rows;
  bool complete = true;
  for (const Job& job : jobs) {
    LogInfo(Cat("timing ", job.name, " (", rows.size() + 1, " of ", jobs.size(), ")"));
    rows.push_back(Measure(runner, job, peers, options.rounds));
    if (interruption != 0) return 128 + interruption;
    complete = complete && std::ranges::none_of(rows.back().by_peer, &Samples::empty);
  }
  std::cout << Machine() << ". Mode: " << options.mode << ". Rounds: " << options.rounds << ".\n\n"
            << FormatReport(NamesOf<Peer>(peers), rows);
  return complete ? 0 : 1;
}

int CompareInScratchFolder(const Options& options) {
  const char* parent = std::getenv("TMPDIR");
  std::string scratch =
      files::absolute(parent == nullptr ? "/tmp" : parent) / "picket-bench-XXXXXX";
  if (mkdtemp(scratch.data()) == nullptr) {
    const absl::Status failure = ErrnoStatus(LastErrno(), "cannot make a folder in $TMPDIR");
    LogError(Cat(failure.message()));
    return 1;
  }
  const absl::Cleanup remove = [&] {
    std::error_code error;
    files::remove_all(scratch, error);
    if (error) LogWarning(Cat("cannot remove ", scratch, ": ", error.message()));
  };
  for (const int number : {SIGHUP, SIGINT, SIGTERM}) {
    std::signal(number, [](int caught) { interruption = caught; });
  }
  const Setting setting = {.programs = files::read_symlink("/proc/self/exe").parent_path(),
                           .mode = options.mode,
                           .runtime = options.runtime};
  return Compare(Runner(setting, scratch), options);
}

int Main(int argc, char** argv) {
  Options options;
  CLI::App app("Times the same jobs natively and under Picket.", "picket-bench");
  app.add_option("JOB", options.jobs, "Only these jobs")->check(CLI::IsMember(NamesOf(Jobs())));
  app.add_option("--peer", options.peers, "Only this peer, beside native; may be repeated")
      ->allow_extra_args(false)
      ->check(CLI::IsMember(NamesOf(Peers())));
  app.add_option("--rounds", options.rounds, "How often each job is timed under each peer")
      ->capture_default_str()
      ->check(CLI::Range(1, 1000));
  app.add_option("--mode", options.mode, "Picket's mode")
      ->capture_default_str()
      ->check(CLI::IsMember({"review", "workspace-write"}));
  app.add_option("--oci", options.runtime,
                 "Instead, time a container's start under this OCI runtime and under picket-oci")
      ->excludes("JOB", "--peer", "--mode");
  CLI11_PARSE(app, argc, argv);
  return CompareInScratchFolder(options);
}

}  // namespace
}  // namespace picket::bench

int main(int argc, char** argv) { return picket::bench::Main(argc, argv); }

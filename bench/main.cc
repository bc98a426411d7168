// picket-bench: the same jobs natively, under other sandboxes and under Picket, in turns. See
// docs/performance.md.

#include <fcntl.h>
#include <sched.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "bench/comparison.h"
#include "bench/report.h"

namespace picket::bench {
namespace {

namespace files = std::filesystem;

struct Options {
  Words jobs;
  Words peers;
  int rounds = 0;
  bool veth = false;
  Sizes sizes;
  Setting setting;
  std::string json;
  std::string svg;
};

template <typename T>
Words NamesOf(const std::vector<T>& table) {
  Words names(table.size());
  std::ranges::transform(table, names.begin(), &T::name);
  return names;
}

// A job's size is no part of the name by which it is asked for.
bool IsAmong(const Words& names, const std::string& name) {
  return std::ranges::count(names, name.substr(0, name.find('/'))) > 0;
}

Plan MakePlan(const Options& options) {
  const Setting& setting = options.setting;
  if (!setting.runtime.empty()) return {Runtimes(setting), {ContainerStart()}, options.rounds};
  if (options.veth) return {VethPeers(setting), VethJobs(), options.rounds};
  Plan plan = {Peers(setting), Jobs(options.sizes), options.rounds};
  std::erase_if(plan.peers, [&](const Peer& peer) {
    if (peer.family == Family::kNative) return false;
    if (peer.name == "baseline") return setting.baseline.empty();
    return options.peers.empty() ? !IsDefault(peer) : !IsAmong(options.peers, peer.name);
  });
  std::erase_if(plan.jobs, [&](const Job& job) {
    return !options.jobs.empty() && !IsAmong(options.jobs, job.name);
  });
  return plan;
}

std::string Machine() {
  std::string processor = "Unknown processor";
  std::ifstream cpuinfo("/proc/cpuinfo");
  for (std::string line; std::getline(cpuinfo, line);) {
    if (line.starts_with("model name")) processor = line.substr(line.find(':') + 2);
  }
  utsname system{};
  uname(&system);
  const std::string_view release = system.release;
  return Cat(processor, ", ", std::thread::hardware_concurrency(), " cores, Linux ",
             release.substr(0, release.find('-')));
}

// A peer or a job may be absent only if it was not asked for by name.
bool IsComplete(const Results& results, const Options& options) {
  for (const Absence& absence : results.absent) {
    if (IsAmong(options.peers, absence.name) || IsAmong(options.jobs, absence.name)) return false;
  }
  return !results.rows.empty() && std::ranges::all_of(results.rows, [](const Row& row) {
    return std::ranges::all_of(row.by_peer, [](const Cell& cell) { return cell.error.empty(); });
  });
}

absl::StatusOr<Results> CompareInScratchFolder(const Options& options) {
  const char* parent = std::getenv("TMPDIR");
  std::string scratch = Cat(parent == nullptr ? "/tmp" : parent, "/picket-bench-XXXXXX");
  CatchInterruptions();
  if (mkdtemp(scratch.data()) == nullptr) {
    return ErrnoStatus(LastErrno(), "cannot make a folder in $TMPDIR");
  }
  scratch = files::canonical(scratch);
  const absl::Cleanup remove = [&] {
    std::error_code error;
    files::remove_all(scratch, error);
    if (error) LogWarning(Cat("cannot remove ", scratch, ": ", error.message()));
  };
  const Meter meter;
  if (!meter.counts_all_cpu()) {
    LogWarning("cannot make a cgroup, so CPU time leaves out processes that nobody waits for");
  }
  Results results = Compare(Runner(meter, options.setting.programs, scratch), MakePlan(options));
  results.machine = Machine();
  results.mode = options.setting.mode;
  return results;
}

// So that a wrong path is known before the work, and an old file is kept until after it.
absl::Status CheckWritable(const std::string& path) {
  if (path.empty() || path == "-") return absl::OkStatus();
  if (OpenAt(AT_FDCWD, path, O_WRONLY | O_CREAT | O_EXCL, 0666).ok()) {
    return Explain(Succeeded(unlink(path.c_str())), path).status();
  }
  return Explain(OpenAt(AT_FDCWD, path, O_WRONLY), path).status();
}

absl::Status Write(const std::string& path, const std::string& text) {
  if (path == "-") return Explain(WriteAll(STDOUT_FILENO, text), "standard output").status();
  const OwnedFd file =
      TRY_STATUS(Explain(OpenAt(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, 0666), path));
  return Explain(WriteAll(file.get(), text), path).status();
}

absl::Status EnterOwnNetwork() {
  return Explain(Succeeded(unshare(CLONE_NEWNET)), "--veth needs root, for a network namespace")
      .status();
}

// Returns the exit status.
absl::StatusOr<int> Run(const Options& options) {
  if (IsAmong(options.peers, "baseline") && options.setting.baseline.empty()) {
    return absl::InvalidArgumentError("the peer baseline needs --baseline");
  }
  if (options.veth) TRY_STATUS(EnterOwnNetwork());
  TRY_STATUS(CheckWritable(options.json));
  TRY_STATUS(CheckWritable(options.svg));
  const Results results = TRY_STATUS(CompareInScratchFolder(options));
  if (Interruption() != 0) return 128 + Interruption();
  if (options.json != "-" && options.svg != "-") TRY_STATUS(Write("-", FormatTables(results)));
  if (!options.json.empty()) TRY_STATUS(Write(options.json, FormatJson(results)));
  if (!options.svg.empty()) TRY_STATUS(Write(options.svg, FormatChart(results)));
  return IsComplete(results, options) ? 0 : 1;
}

void AddList(CLI::App& app, const char* name, std::vector<size_t>& sizes, int most,
             const char* description) {
  app.add_option(name, sizes, description)
      ->allow_extra_args(false)
      ->delimiter(',')
      ->capture_default_str()
      ->check(CLI::Range(1, most));
}

int Main(int argc, char** argv) {
  Options options;
  Setting& setting = options.setting;
  setting.programs = files::read_symlink("/proc/self/exe").parent_path();
  CLI::App app("Times the same jobs natively, under other sandboxes and under Picket.",
               "picket-bench");
  app.add_option("JOB", options.jobs, "Only these jobs")->check(CLI::IsMember(NamesOf(Jobs({}))));
  app.add_option("--peer", options.peers, "Only these peers, beside native: a list, or repeated")
      ->allow_extra_args(false)
      ->delimiter(',')
      ->check(CLI::IsMember(NamesOf(Peers({}))));
  app.add_option("--rounds", options.rounds,
                 "How often each job is timed under each peer. Otherwise 5, or 3 if it is slow")
      ->check(CLI::Range(1, 1000));
  app.add_option("--mode", setting.mode, "Picket's mode, for peers that are not themselves a mode")
      ->capture_default_str()
      ->check(CLI::IsMember({"review", "workspace-write"}));
  AddList(app, "--files", options.sizes.files, 1'000'000, "Files in the tree: one size or a list");
  AddList(app, "--tasks", options.sizes.tasks, 20'000, "Processes of the job `tasks`: the same");
  app.add_option("--baseline", setting.baseline, "Add another build's picket, as the peer baseline")
      ->check(CLI::ExistingFile);
  app.add_option("--runc", setting.runc, "The program runc, if it is not in PATH");
  app.add_option("--bwrap", setting.bwrap, "The program bwrap, if it is not in PATH");
  app.add_option("--runsc", setting.runsc, "gVisor's program runsc, if it is not in PATH");
  app.add_option("--json", options.json, "Also write JSON to this file; with -, instead of tables");
  app.add_option("--svg", options.svg, "Also write a chart to this file; with -, the same");
  app.add_option("--oci", setting.runtime,
                 "Instead, time a container's start under this OCI runtime and under picket-oci")
      ->excludes("JOB", "--peer", "--mode", "--files", "--tasks", "--baseline");
  app.add_flag("--veth", options.veth,
               "Instead, time TCP over a container's veth under runc, gVisor and both uplinks")
      ->excludes("JOB", "--peer", "--mode", "--files", "--tasks", "--baseline", "--oci");
  CLI11_PARSE(app, argc, argv);

  if (!setting.baseline.empty()) setting.baseline = files::absolute(setting.baseline);
  for (std::vector<size_t>* sizes : {&options.sizes.files, &options.sizes.tasks}) {
    std::ranges::sort(*sizes);
    sizes->erase(std::unique(sizes->begin(), sizes->end()), sizes->end());
  }
  const absl::StatusOr<int> status = Run(options);
  if (!status.ok()) LogError(Cat(status.status().message()));
  return status.value_or(1);
}

}  // namespace
}  // namespace picket::bench

int main(int argc, char** argv) { return picket::bench::Main(argc, argv); }

#include "bench/comparison.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <iostream>

#include "base/log.h"
#include "base/strings.h"
#include "bench/launch.h"

namespace picket::bench {
namespace {

constexpr int kFewestRounds = 3;
constexpr int kUsualRounds = 5;
constexpr std::chrono::seconds kSlowJob{10};

// A line of a terminal that lasts as long as this does.
class PassingLine {
 public:
  explicit PassingLine(const std::string& text) { Show(text); }
  ~PassingLine() { Show(""); }

 private:
  static void Show(const std::string& text) {
    if (isatty(STDERR_FILENO) != 0) std::cerr << Cat("\r\x1b[K", text);
  }
};

// Finds the peer's program. Returns why it is absent, if it is. When one of ours cannot run, that
// is no absence but a failure, which the jobs will show.
std::optional<std::string> Enlist(const Runner& runner, Peer& peer) {
  if (peer.family == Family::kNative) return std::nullopt;
  const char* path = std::getenv("PATH");
  const std::optional<std::string> program =
      FindProgram(peer.program, Cat(path == nullptr ? "" : path, ":/usr/sbin:/sbin"));
  if (program) peer.program = *program;
  if (peer.remedy.empty()) return std::nullopt;
  if (!program) return Cat("cannot find ", peer.program, "; ", peer.remedy);
  const absl::Status tried = runner.Measure(StartUp(), peer).status();
  if (tried.ok()) return std::nullopt;
  if (absl::IsPermissionDenied(tried)) return Cat(tried.message());
  const absl::string_view first_line = tried.message().substr(0, tried.message().find('\n'));
  return Cat(peer.program, " cannot run `true` (", first_line, "); ", peer.remedy);
}

std::optional<std::string> Obstacle(const Job& job) {
  for (const Need& need : job.needs) {
    if (FindProgram(need.program, kJobPath)) continue;
    return Cat("cannot find ", need.program, "; install the package ", need.package);
  }
  return std::nullopt;
}

// A peer that fails is reported, and sits the other rounds out.
void TakeTurn(const Runner& runner, const Job& job, const Peer& peer, int round, Cell& cell) {
  if (!cell.error.empty() || (job.with_host && !ReachesTheHost(peer))) return;
  const absl::StatusOr<Sample> sample = [&] {
    const PassingLine line(Cat(round == 0 ? "warming up" : Cat("round ", round), ": ", peer.name));
    return runner.Measure(job, peer);
  }();
  if (Interruption() != 0) return;
  if (!sample.ok()) {
    cell = {.error = Cat(sample.status().message())};
    LogError(Cat(job.name, " under ", peer.name, ": ", cell.error));
  } else if (round > 0) {
    cell.rounds.push_back(*sample);
  }
}

Row MeasureJob(const Runner& runner, const Job& job, const std::vector<Peer>& peers, int rounds) {
  Row row = {job.name, job.kind, std::vector<Cell>(peers.size()), job.items};
  const absl::Status prepared = [&] {
    const PassingLine line("preparing");
    return runner.Prepare(job);
  }();
  if (!prepared.ok()) {
    const std::string error = Cat("cannot prepare ", job.name, ": ", prepared.message());
    if (Interruption() == 0) LogError(error);
    std::ranges::fill(row.by_peer, Cell{.error = error});
    return row;
  }

  // Each run has a new sandbox, so only the host's caches can be warm: of a program's files, and of
  // each peer's own.
  const size_t cold = job.kind == Kind::kStartUp ? peers.size() : job.kind == Kind::kProgram;
  for (size_t peer = 0; peer < cold; ++peer) {
    TakeTurn(runner, job, peers[peer], 0, row.by_peer[peer]);
  }

  const auto slow = std::chrono::steady_clock::now() + kSlowJob;
  for (int round = 1; round <= (rounds > 0 ? rounds : kUsualRounds); ++round) {
    if (rounds == 0 && round > kFewestRounds && std::chrono::steady_clock::now() > slow) break;
    // Each round starts with another peer, and every other one runs backwards, so that none always
    // follows the same one.
    for (size_t turn = 0; turn < peers.size() && Interruption() == 0; ++turn) {
      const size_t peer = (round + (round % 2 == 0 ? peers.size() - turn : turn)) % peers.size();
      TakeTurn(runner, job, peers[peer], round, row.by_peer[peer]);
    }
  }
  return row;
}

}  // namespace

Results Compare(const Runner& runner, const Plan& plan) {
  Results results;
  const auto is_absent = [&](const std::string& name, const std::optional<std::string>& reason) {
    if (!reason || Interruption() != 0) return false;
    LogWarning(Cat(name, " is absent: ", *reason));
    results.absent.push_back({name, *reason});
    return true;
  };

  runner.Prepare(StartUp()).IgnoreError();  // Whatever fails here fails again, and is told then.
  std::vector<Peer> peers;
  for (Peer peer : plan.peers) {
    if (is_absent(peer.name, Enlist(runner, peer))) {
      if (peers.empty()) return results;  // The others have nothing to be compared with.
      continue;
    }
    results.peers.push_back(peer.name);
    peers.push_back(std::move(peer));
  }
  std::vector<Job> jobs;
  for (const Job& job : plan.jobs) {
    if (!is_absent(job.name, Obstacle(job))) jobs.push_back(job);
  }

  for (const Job& job : jobs) {
    if (Interruption() != 0) break;
    LogInfo(Cat("timing ", job.name, " (", results.rows.size() + 1, " of ", jobs.size(), ")"));
    results.rows.push_back(MeasureJob(runner, job, peers, plan.rounds));
  }
  return results;
}

}  // namespace picket::bench

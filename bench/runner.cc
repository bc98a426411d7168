#include "bench/runner.h"

#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "base/status.h"
#include "base/strings.h"
#include "bench/launch.h"
#include "bench/tcp.h"

namespace picket::bench {
namespace {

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

Runner::Runner(const Meter& meter, std::string programs, std::string scratch)
    : meter_(meter), programs_(std::move(programs)), scratch_(std::move(scratch)) {}

absl::Status Runner::Prepare(const Job& job) const {
  const uint16_t port =
      TRY_STATUS(Explain(Listener::Open(/*everywhere=*/true), "cannot listen")).port;
  // The sync keeps the writing of these files out of the timed rounds.
  const std::string script = Cat(R"(rm -rf peers; mkdir -p "$HOME" "$1"; cd "$1"; )",
                                 "PROGRAMS=$2 PORT=$3\n", job.prepare, "\nsync --file-system .");
  const Words argv = {"sh", "-ec", script, "sh", FolderOf(job), programs_, Cat(port)};
  return meter_.Run(Plain(argv, scratch_)).status();
}

absl::StatusOr<Sample> Runner::Measure(const Job& job, const Peer& peer) const {
  std::optional<Answerer> answerer;
  std::optional<uint16_t> port;
  if (job.with_host) {
    answerer.emplace(TRY_STATUS(Explain(Listener::Open(peer.on_veth), "cannot listen")),
                     *job.with_host);
    port = answerer->listener().port;
  }
  const Command command = TRY_STATUS(
      Under(peer, Plain(job.command, FolderOf(job)), Cat(scratch_, "/peers/", peer.name), port));
  if (job.kind == Kind::kIdle) return meter_.Watch(command);

  const Meter::Finished finished = TRY_STATUS(meter_.Run(command));
  if (job.kind == Kind::kCall) {
    return Sample{TRY_STATUS(SecondsPerCall(finished.output)), 0, finished.sample.bytes};
  }
  if (finished.output != job.output) {
    return absl::InternalError(Cat("printed \"", finished.output, "\", not \"", job.output, "\""));
  }
  return finished.sample;
}

Command Runner::Plain(Words argv, const std::string& folder) const {
  return {std::move(argv),
          {Cat("PATH=", kJobPath), "LANG=C.UTF-8", Cat("HOME=", scratch_, "/home")},
          folder};
}

std::string Runner::FolderOf(const Job& job) const { return Cat(scratch_, "/jobs/", job.folder); }

}  // namespace picket::bench

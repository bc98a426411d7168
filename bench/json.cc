#include <nlohmann/json.hpp>

#include "bench/figures.h"
#include "bench/report.h"

namespace picket::bench {
namespace {

using Json = nlohmann::json;

const char* NameOf(Kind kind) {
  switch (kind) {
    case Kind::kProgram:
      return "program";
    case Kind::kStartUp:
      return "start-up";
    case Kind::kCall:
      return "call";
    case Kind::kIdle:
      return "idle";
  }
  return "";
}

Json Describe(const std::optional<Figure>& figure) {
  if (!figure) return nullptr;
  return {{"median", figure->median},
          {"least", figure->least},
          {"most", figure->most},
          {"spread", figure->Spread()}};
}

Json Describe(const Cell& cell, Field field) {
  Json described = Describe(Absolute(cell, field));
  for (const Sample& sample : cell.rounds) described["rounds"].push_back(sample.*field);
  return described;
}

Json Describe(const Row& row, size_t peer) {
  const Cell& cell = row.by_peer[peer];
  if (!cell.error.empty()) return {{"error", cell.error}};
  if (cell.rounds.empty()) return nullptr;
  if (row.kind == Kind::kIdle) {
    return {{"pss_bytes", Describe(cell, &Sample::bytes)}, {"cores", Describe(Load(cell))}};
  }
  Json described = {{"seconds", Describe(cell, &Sample::seconds)},
                    {"ratio", Describe(Ratio(row, peer, &Sample::seconds))},
                    {"largest_process_bytes", Describe(cell, &Sample::bytes)}};
  if (row.kind != Kind::kCall) {
    described["cpu_seconds"] = Describe(cell, &Sample::cpu_seconds);
    described["cpu_ratio"] = Describe(Ratio(row, peer, &Sample::cpu_seconds));
  }
  if (row.items > 0) {
    described["seconds_per_item"] =
        Absolute(cell, &Sample::seconds)->median / static_cast<double>(row.items);
  }
  return described;
}

Json Means(const Results& results, Field field) {
  Json means = Json::object();
  for (size_t peer = 0; peer < results.peers.size(); ++peer) {
    const std::optional<double> mean = MeanRatio(results, peer, field);
    means[results.peers[peer]] = mean ? Json(*mean) : Json();
  }
  return means;
}

}  // namespace

std::string FormatJson(const Results& results) {
  Json all = {{"machine", results.machine},
              {"mode", results.mode},
              {"peers", results.peers},
              {"absent", Json::object()},
              {"jobs", Json::array()},
              {"mean_ratio", Means(results, &Sample::seconds)},
              {"mean_cpu_ratio", Means(results, &Sample::cpu_seconds)}};
  for (const Absence& absence : results.absent) all["absent"][absence.name] = absence.reason;
  for (const Row& row : results.rows) {
    Json job = {{"name", row.job}, {"kind", NameOf(row.kind)}};
    if (row.items > 0) job["items"] = row.items;
    for (size_t peer = 0; peer < results.peers.size(); ++peer) {
      job["peers"][results.peers[peer]] = Describe(row, peer);
    }
    all["jobs"].push_back(std::move(job));
  }
  // An error quotes whatever a job printed.
  return all.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace picket::bench

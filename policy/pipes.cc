#include "policy/pipes.h"

namespace picket::policy {

bool Pipes::Completes(const Stage& stage, size_t rule) const {
  const bool fed = Leads(stage.input, Kind::kBefore, Kind::kLeft, rule);
  if (fed && stage.right.contains(rule)) return true;
  return (fed || stage.left.contains(rule)) &&
         Leads(stage.output, Kind::kAfter, Kind::kRight, rule);
}

void Pipes::Add(const Stage& stage) {
  for (const size_t rule : stage.left) Put(stage.output, Kind::kLeft, rule);
  for (const size_t rule : stage.right) Put(stage.input, Kind::kRight, rule);
  if (stage.input == 0 || stage.output == 0) return;
  Put(stage.input, Kind::kAfter, stage.output);
  Put(stage.output, Kind::kBefore, stage.input);
}

bool Pipes::Leads(uint64_t pipe, Kind way, Kind side, size_t rule) const {
  std::set<uint64_t> seen = {pipe};
  for (std::vector<uint64_t> ahead = {pipe}; !ahead.empty();) {
    const uint64_t at = ahead.back();
    ahead.pop_back();
    if (marks_.contains({at, side, rule})) return true;
    const auto end = marks_.upper_bound({at, way, UINT64_MAX});
    for (auto mark = marks_.lower_bound({at, way, 0}); mark != end; ++mark) {
      if (seen.insert(std::get<2>(*mark)).second) ahead.push_back(std::get<2>(*mark));
    }
  }
  return false;
}

void Pipes::Put(uint64_t pipe, Kind kind, uint64_t what) {
  if (pipe == 0 || !marks_.emplace(pipe, kind, what).second) return;
  by_age_.emplace_back(pipe, kind, what);
  if (by_age_.size() <= kMaxMarks) return;
  marks_.erase(by_age_.front());
  by_age_.pop_front();
}

}  // namespace picket::policy

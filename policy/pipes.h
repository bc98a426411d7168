// Which commands are joined by which pipes, for rules such as `curl ... | sh`. Pure.
//
// The stages of a pipeline start in any order, and one may have ended before the next starts. So
// each leaves marks on its pipes, and the stage that would complete a rule's chain answers for it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <set>
#include <tuple>
#include <vector>

namespace picket::policy {

class Pipes {
 public:
  // Past this, the oldest is forgotten.
  static constexpr size_t kMaxMarks = 65536;

  struct Stage {
    uint64_t input = 0;  // As in Execution.
    uint64_t output = 0;
    // The rules, by number, whose left and right sides the command matches.
    std::set<size_t> left;
    std::set<size_t> right;
  };

  bool Completes(const Stage& stage, size_t rule) const;
  void Add(const Stage& stage);

 private:
  // What a pipe has: a rule's side writing or reading it, or another pipe before or after it.
  enum class Kind { kLeft, kRight, kBefore, kAfter };
  using Mark = std::tuple<uint64_t, Kind, uint64_t>;

  bool Leads(uint64_t pipe, Kind way, Kind side, size_t rule) const;
  void Put(uint64_t pipe, Kind kind, uint64_t what);

  std::set<Mark> marks_;
  std::deque<Mark> by_age_;
};

}  // namespace picket::policy

// Tells the agent why it was denied something, and what it may do instead.
//
// Belongs to the kernel's lock, and never waits.
#pragma once

#include <deque>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_set.h"
#include "absl/time/time.h"

namespace picket::wire {
class AuditEvent;
}  // namespace picket::wire

namespace picket::sentry {

class Task;

inline constexpr std::string_view kDenialsPath = "/run/picket/denials";

class Reasons {
 public:
  // `has_file`: the guest finds Text() at kDenialsPath.
  explicit Reasons(bool has_file) : has_file_(has_file) {}

  // `task` is null if it has gone.
  void Tell(Task* task, const wire::AuditEvent& event);
  // The latest denials, a line each.
  std::string Text() const;

 private:
  void Keep(const std::string& sentence);
  bool IsNews(Task& task, const std::string& sentence);

  bool has_file_;
  std::deque<std::string> kept_;
  absl::flat_hash_set<std::string> is_kept_;
  absl::flat_hash_set<size_t> told_;          // Hashes of a process and a sentence.
  absl::Time rested_ = absl::InfinitePast();  // When a whole burst may be told again.
};

}  // namespace picket::sentry

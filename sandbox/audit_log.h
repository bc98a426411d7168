// A sandbox's audit log: one JSON object a line, in ASCII, only ever appended to. Each line has its
// own `version`, since a named sandbox outlives the Picket that began its log. A reader must pass
// over fields and types that it does not know; the version rises only if a known one changes.
//
// Only the monitor writes it, in a place that neither the sentry nor the gate can reach. No event
// is ever dropped to make room: when one cannot be written, the sandbox must stop.
#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "base/fd.h"

namespace picket::wire {
class AuditEvent;
}  // namespace picket::wire

namespace picket::sandbox {

inline constexpr int kAuditVersion = 1;
inline constexpr uint64_t kMaxAuditLog = uint64_t{256} << 20;

enum class Reporter { kSentry, kGate };

class AuditLog {
 public:
  // The file is made at the first event. The caller holds the sandbox's exclusive lock.
  explicit AuditLog(std::string path, uint64_t limit = kMaxAuditLog)
      : path_(std::move(path)), limit_(limit) {}

  // Makes the file now, so that the path is not needed again. Its folder must exist.
  absl::Status Prepare();

  // `event` is hostile.
  absl::Status Record(Reporter reporter, const wire::AuditEvent& event);

  // One line on what this run was refused and how to allow it. Empty if there was nothing.
  std::string DescribeRefusals() const;
  // One line on the streams that were cut with data unsent. Empty if there were none.
  std::string DescribeLosses() const;

 private:
  Result<> Open();
  absl::Status Append(const std::string& line);
  void NoteRefusal(const wire::AuditEvent& event);

  std::string path_;
  uint64_t limit_;
  OwnedFd file_;
  uint64_t size_ = 0;

  std::set<std::string> refused_;  // Destinations, up to a bound.
  std::string example_;            // The first of them that has a remedy, else the first.
  bool has_remedy_ = false;
  std::string advice_;

  size_t cut_streams_ = 0;
  std::string first_cut_;  // Its destination.
};

}  // namespace picket::sandbox

// A sandbox's audit log: one JSON object a line, in ASCII, hash-chained (audit_chain.h), only ever
// appended to. Each line has its own `version`, since a named sandbox outlives the Picket that
// began its log. A reader must pass over fields and types that it does not know; the version rises
// only if a known one changes.
//
// Only the monitor writes it, in a place that neither the sentry nor the gate can reach. No event
// is ever dropped to make room: when one cannot be written, the sandbox must stop.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "base/fd.h"
#include "policy/masker.h"
#include "sandbox/audit_chain.h"
#include "sandbox/audit_line.h"

namespace picket::sandbox {

inline constexpr uint64_t kMaxAuditLog = uint64_t{256} << 20;

// NewLine and Write may be called from any thread, the rest from one.
class AuditLog {
 public:
  // The file is made at the first event. The caller holds the sandbox's exclusive lock.
  explicit AuditLog(std::string path, uint64_t limit = kMaxAuditLog);

  // These come before the first event.
  void MaskWith(policy::Masker masker) { masker_ = std::move(masker); }
  // `watch` sees each event that is recorded, as it came: hostile, and not masked.
  void Watch(std::function<void(const wire::AuditEvent&)> watch) { watch_ = std::move(watch); }
  // Makes the file now, so that the path is not needed again. Its folder must exist.
  absl::Status Prepare();

  // `event` is hostile, and so is `batch`, the sentry's serialised AuditBatch.
  absl::Status Record(Reporter reporter, const wire::AuditEvent& event);
  absl::Status RecordBatch(const std::string& batch);
  // For the monitor's own events.
  AuditLine NewLine(std::string_view type) const;
  absl::Status Write(const AuditLine& line) { return Append({&line, 1}); }

  const std::string& path() const { return path_; }
  // To read it by, once it is written: a guest may have renamed a folder on its path.
  int fd() const { return file_.get(); }
  const policy::Masker& masker() const { return masker_; }

  // One line on what this run was refused and how to allow it. Empty if there was nothing.
  std::string DescribeRefusals() const;
  // One line on the streams that were cut with data unsent. Empty if there were none.
  std::string DescribeLosses() const;

 private:
  absl::StatusOr<AuditLine> Admit(Reporter reporter, const wire::AuditEvent& event);
  absl::Status Open(std::string_view what);
  absl::Status Resume(std::string_view what);
  absl::Status Append(std::span<const AuditLine> lines);
  void NoteRefusal(const wire::AuditEvent& event);
  std::string Destination(const wire::AuditEvent& event) const;

  const std::string path_;
  const uint64_t limit_;
  const absl::Time opened_;
  policy::Masker masker_;
  std::function<void(const wire::AuditEvent&)> watch_;

  std::mutex mu_;  // For these three.
  OwnedFd file_;
  uint64_t size_ = 0;
  AuditChain chain_;

  std::set<std::string> refused_;  // Destinations, up to a bound.
  std::string example_;            // The first of them that has a remedy, else the first.
  bool has_remedy_ = false;
  std::string advice_;

  size_t cut_streams_ = 0;
  std::string first_cut_;  // Its destination.
};

}  // namespace picket::sandbox

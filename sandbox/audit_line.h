// One line of the audit log, as docs/audit.md describes it.
//
// Every text that goes into a line is hostile: it is masked, cut to a bound, and made printable and
// ASCII. The JSON is written by hand because a busy sandbox makes a line for every file it opens.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/time/time.h"

namespace picket::policy {
class Masker;
}
namespace picket::wire {
class AuditEvent;
}

namespace picket::sandbox {

inline constexpr int kAuditVersion = 1;

enum class Reporter { kSentry, kGate, kMonitor };

class AuditLine {
 public:
  static constexpr size_t kShortText = 512;
  static constexpr size_t kLongText = size_t{32} * 1024;

  // `masker` must outlive it.
  AuditLine(const policy::Masker& masker, absl::Time time, std::string_view type,
            Reporter reporter);

  AuditLine& Text(std::string_view key, std::string_view text, size_t limit = kShortText);
  AuditLine& TextIfAny(std::string_view key, std::string_view text, size_t limit = kShortText);
  AuditLine& Texts(std::string_view key, std::span<const std::string> texts,
                   size_t limit = kShortText);
  // For what has been masked and bounded already. It keeps its tabs and line ends.
  AuditLine& Output(std::string_view key, std::string_view text);
  AuditLine& Number(std::string_view key, uint64_t number);
  AuditLine& Time(std::string_view key, absl::Time time);

  // Without the closing brace.
  const std::string& json() const { return json_; }

 private:
  void Key(std::string_view key);

  const policy::Masker& masker_;
  std::string json_;
};

// Masked, cut and Printable.
std::string Clean(const policy::Masker& masker, std::string_view text,
                  size_t limit = AuditLine::kShortText);

// Whether each enumeration and number of `event` is one that can be.
bool IsUnderstood(const wire::AuditEvent& event);
// The event's own times count only if they lie between `earliest` and now.
AuditLine LineOf(const policy::Masker& masker, Reporter reporter, const wire::AuditEvent& event,
                 absl::Time earliest);

}  // namespace picket::sandbox

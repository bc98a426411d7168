// A sandbox's limits, as options and the policy file write them.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace picket::policy {

struct Limits {
  std::optional<std::chrono::nanoseconds> timeout;
  std::optional<int64_t> memory;  // Bytes.
  std::optional<double> cpus;
  std::optional<int64_t> pids;
  std::optional<int64_t> disk;        // Bytes.
  std::optional<int64_t> max_output;  // Bytes.

  bool operator==(const Limits&) const = default;
};

// The lower of each.
Limits Tighter(const Limits& one, const Limits& other);

// "512M", "512MB", "512MiB", "1.5g": all in powers of 1024. A bare number is bytes.
std::optional<int64_t> ParseBytes(const std::string& text);
// "512 MiB", "1.5 GiB".
std::string FormatBytes(int64_t bytes);

// An error says what was expected; the caller adds the option's or key's name.

// "30s", "1h30m", "250ms"; a bare number is seconds. Greater than zero.
absl::StatusOr<std::chrono::nanoseconds> ParseDuration(const std::string& text);
absl::StatusOr<int64_t> ParseMemory(const std::string& text);
absl::StatusOr<int64_t> ParseDisk(const std::string& text);
absl::StatusOr<int64_t> ParseSize(const std::string& text);
absl::StatusOr<double> ParseCpus(const std::string& text);
absl::StatusOr<int64_t> ParsePids(const std::string& text);

}  // namespace picket::policy

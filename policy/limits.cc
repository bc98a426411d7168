#include "policy/limits.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/time/time.h"
#include "base/strings.h"

namespace picket::policy {
namespace {

// Far from where adding it to the present would overflow.
constexpr absl::Duration kLongest = absl::Hours(100 * 365 * 24);
// Picket's own processes must fit, and "512" is more likely a forgotten unit.
constexpr int64_t kLeastMemory = int64_t{6} << 20;
constexpr int64_t kLeastDisk = int64_t{1} << 20;
// The kernel's least quota is a hundredth of the default period.
constexpr double kLeastCpus = 0.01;
constexpr double kMostCpus = 8192;
constexpr int64_t kMostPids = 4'000'000;

constexpr std::string_view kUnits = "KMGTP";

absl::Status Expected(std::string_view what, const std::string& text) {
  return absl::InvalidArgumentError(Cat("expected ", what, ", not '", text, "'"));
}

// Digits and a point: no sign, exponent or "inf".
std::optional<double> ParseDecimal(std::string_view text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() ||
      text.find_first_not_of("0123456789.") != std::string_view::npos) {
    return std::nullopt;
  }
  return number;
}

template <typename T>
std::optional<T> Lower(const std::optional<T>& one, const std::optional<T>& other) {
  if (one && other) return std::min(*one, *other);
  return one ? one : other;
}

}  // namespace

Limits Tighter(const Limits& one, const Limits& other) {
  return {Lower(one.timeout, other.timeout), Lower(one.memory, other.memory),
          Lower(one.cpus, other.cpus),       Lower(one.pids, other.pids),
          Lower(one.disk, other.disk),       Lower(one.max_output, other.max_output)};
}

std::optional<int64_t> ParseBytes(const std::string& text) {
  const size_t split = std::min(text.find_first_not_of("0123456789."), text.size());
  std::optional<double> bytes = ParseDecimal(text.substr(0, split));
  const std::string unit = absl::AsciiStrToUpper(absl::StripAsciiWhitespace(text.substr(split)));
  if (!bytes) return std::nullopt;
  if (!unit.empty() && unit != "B") {
    const size_t power = kUnits.find(unit[0]);
    const std::string rest = unit.substr(1);
    if (power == std::string_view::npos) return std::nullopt;
    if (!rest.empty() && rest != "B" && rest != "I" && rest != "IB") return std::nullopt;
    bytes = std::ldexp(*bytes, 10 * static_cast<int>(power + 1));
  }
  if (*bytes >= 0x1p62) return std::nullopt;
  return static_cast<int64_t>(*bytes);
}

std::string FormatBytes(int64_t bytes) {
  auto amount = static_cast<double>(bytes);
  size_t power = 0;
  for (; amount >= 1024 && power < kUnits.size(); ++power) amount /= 1024;
  return power == 0 ? Cat(bytes, " bytes") : Cat(amount, " ", kUnits.substr(power - 1, 1), "iB");
}

absl::StatusOr<std::chrono::nanoseconds> ParseDuration(const std::string& text) {
  const bool bare = text.find_first_not_of("0123456789.") == std::string::npos;
  absl::Duration duration;
  if (!absl::ParseDuration(bare ? text + "s" : text, &duration) ||
      duration < absl::Nanoseconds(1) || duration > kLongest) {
    return Expected("a positive duration such as 30s, 5m or 1h30m", text);
  }
  return absl::ToChronoNanoseconds(duration);
}

absl::StatusOr<int64_t> ParseMemory(const std::string& text) {
  const std::optional<int64_t> bytes = ParseBytes(text);
  if (bytes && *bytes >= kLeastMemory) return *bytes;
  return Expected("a size of at least 6M, such as 512M or 1.5G", text);
}

absl::StatusOr<int64_t> ParseDisk(const std::string& text) {
  const std::optional<int64_t> bytes = ParseBytes(text);
  if (bytes && *bytes >= kLeastDisk) return *bytes;
  return Expected("a size of at least 1M, such as 512M or 1.5G", text);
}

absl::StatusOr<int64_t> ParseSize(const std::string& text) {
  const std::optional<int64_t> bytes = ParseBytes(text);
  if (bytes && *bytes > 0) return *bytes;
  return Expected("a positive size, such as 10M or 1.5G", text);
}

absl::StatusOr<double> ParseCpus(const std::string& text) {
  const std::optional<double> cpus = ParseDecimal(text);
  if (cpus && *cpus >= kLeastCpus && *cpus <= kMostCpus) return *cpus;
  return Expected("a number of CPUs from 0.01 to 8192, such as 2 or 0.5", text);
}

absl::StatusOr<int64_t> ParsePids(const std::string& text) {
  int64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error == std::errc() && *end == '\0' && count >= 1 && count <= kMostPids) return count;
  return Expected("a number of processes and threads from 1 to 4000000", text);
}

}  // namespace picket::policy

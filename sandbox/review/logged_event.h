// A line of an audit log, read back, and put into words.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace picket::sandbox {

// The file may be anyone's, so its texts are hostile.
class LoggedEvent {
 public:
  // Nothing if the line is damaged.
  static std::optional<LoggedEvent> Parse(std::string_view line);

  uint64_t version() const { return version_; }
  // Empty if it is missing. A number comes as text.
  const std::string& operator[](std::string_view field) const;
  std::span<const std::string> List(std::string_view field) const;

  // What it is about: a command line, a path, a destination.
  std::string Subject() const;
  // Why it was judged so, or how it ended.
  std::string Detail() const;

 private:
  std::string PackageSubject() const;
  std::string PackageDetail() const;
  std::string Ending() const;
  std::string Grounds() const;

  uint64_t version_ = 0;
  std::map<std::string, std::string, std::less<>> texts_;
  std::map<std::string, std::vector<std::string>, std::less<>> lists_;
};

// Joined, and quoted as for a shell where that shows where each ends.
std::string CommandLine(std::span<const std::string> arguments);

}  // namespace picket::sandbox

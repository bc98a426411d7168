// Makes text from the sentry, which is hostile, fit for a person's terminal.
#pragma once

#include <cstddef>
#include <limits>
#include <string>
#include <string_view>

namespace picket::sandbox {

// A Pump's filter that gives whole, Printable lines, breaking up those that are very long.
class LineFilter {
 public:
  struct Options {
    std::string prefix;  // For each line that does not have it already.
    std::string newline = "\n";
    size_t limit = std::numeric_limits<size_t>::max();  // Bytes, after which the rest is dropped.
  };

  explicit LineFilter(Options options) : options_(std::move(options)) {}

  std::string operator()(std::string_view piece);

 private:
  std::string TakeLine();

  Options options_;
  std::string line_;
  size_t emitted_ = 0;
};

}  // namespace picket::sandbox

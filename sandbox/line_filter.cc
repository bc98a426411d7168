#include "sandbox/line_filter.h"

#include <utility>

#include "base/log.h"
#include "base/strings.h"

namespace picket::sandbox {
namespace {

constexpr size_t kMaxHeldLine = size_t{16} * 1024;

}  // namespace

std::string LineFilter::operator()(std::string_view piece) {
  if (piece.empty()) return line_.empty() ? "" : TakeLine();
  std::string lines;
  for (const char c : piece) {
    if (c != '\n') line_ += c;
    if (c == '\n' || line_.size() >= kMaxHeldLine) lines += TakeLine();
  }
  return lines;
}

std::string LineFilter::TakeLine() {
  const std::string line = std::exchange(line_, {});
  if (emitted_ >= options_.limit) return "";
  std::string text = Cat(line.starts_with(options_.prefix) ? "" : options_.prefix, Printable(line),
                         options_.newline);
  emitted_ += text.size();
  if (emitted_ >= options_.limit) {
    text += Cat(options_.prefix, "further messages are not shown", options_.newline);
  }
  return text;
}

}  // namespace picket::sandbox

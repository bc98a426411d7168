#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <array>
#include <bit>
#include <memory>

namespace picket {
namespace {

void Log(spdlog::level::level_enum level, std::string_view label, std::string_view message) {
  static spdlog::logger* const kLogger = [] {
    auto* made = new spdlog::logger("picket", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made->set_pattern("%n: %v", spdlog::pattern_time_type::utc);
    return made;
  }();
  kLogger->log(level, std::string(label) + Printable(message));
}

// Not the joiners and the common variation selectors, which emoji and some scripts need.
bool ReordersOrHides(char32_t code) {
  const auto within = [code](char32_t first, char32_t last) {
    return code >= first && code <= last;
  };
  return code == 0x61c || code == 0x200b || within(0x200e, 0x200f) || within(0x2028, 0x202e) ||
         within(0x2060, 0x206f) || code == 0xfeff || within(0xe0000, 0xe0fff);
}

// The length of the harmless character that starts `text`, or 0.
size_t HarmlessLength(std::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  if (first < 0x80) return first >= ' ' && first != 0x7f ? 1 : 0;
  const size_t length = std::countl_one(first);
  if (length < 2 || length > 4 || length > text.size()) return 0;
  char32_t code = first & (0x7fU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3f);
  }
  // Below these a form is overlong or, with two bytes, a C1 control.
  constexpr std::array<char32_t, 5> kLeast = {0, 0, 0xa0, 0x800, 0x10000};
  const bool invalid = code < kLeast[length] || code > 0x10ffff || (code >> 11) == 0xd800 >> 11;
  return invalid || ReordersOrHides(code) ? 0 : length;
}

}  // namespace

void LogInfo(std::string_view message) { Log(spdlog::level::info, "", message); }
void LogWarning(std::string_view message) { Log(spdlog::level::warn, "warning: ", message); }
void LogError(std::string_view message) { Log(spdlog::level::err, "", message); }

std::string Printable(std::string_view text) {
  std::string printable;
  while (!text.empty()) {
    const size_t length = HarmlessLength(text);
    printable += length > 0 ? std::string(text.substr(0, length))
                            : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return printable;
}

}  // namespace picket

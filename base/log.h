// Picket's own messages, on standard error as "picket: ...". Thread-safe.
#pragma once

#include <string>
#include <string_view>

namespace picket {

// Each prints one line, made Printable.
void LogInfo(std::string_view message);
void LogWarning(std::string_view message);
void LogError(std::string_view message);

// Escapes whatever could drive a terminal or pass for another line: control characters, bidi
// overrides and invalid UTF-8. Other text, non-ASCII included, stays as it is.
std::string Printable(std::string_view text);

}  // namespace picket

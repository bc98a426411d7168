// The http and https URLs of the user's settings: proxies and registries.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace picket::sandbox {

struct Url {
  static std::optional<Url> Parse(std::string_view text);

  uint16_t EffectivePort() const { return port != 0 ? port : scheme == "https" ? 443 : 80; }
  // Without the credentials, and without the query, where a token may be.
  std::string Public() const;

  std::string scheme;       // "http" or "https".
  std::string credentials;  // "user:password", percent-decoded.
  std::string host;         // One name or address, normalised and without brackets.
  uint16_t port = 0;        // 0 if none is written.
  std::string path;         // Printable ASCII, without quotes or backslashes.
};

std::string PercentDecoded(std::string_view text);

}  // namespace picket::sandbox

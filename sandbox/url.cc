#include "sandbox/url.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "base/strings.h"
#include "policy/network.h"

namespace picket::sandbox {
namespace {

// An '@' after a '/' may be the end of a password that has a '/' in it, unless it starts a segment.
bool IsPlainPath(std::string_view path) {
  for (size_t i = 0; i < path.size(); ++i) {
    if (!absl::ascii_isgraph(path[i]) || path[i] == '"' || path[i] == '\\') return false;
    if (path[i] == '@' && (i == 0 || path[i - 1] != '/')) return false;
  }
  return true;
}

}  // namespace

std::string PercentDecoded(std::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    const bool escape = text.size() >= 3 && text[0] == '%' && absl::ascii_isxdigit(text[1]) &&
                        absl::ascii_isxdigit(text[2]);
    decoded += escape ? absl::HexStringToBytes(Absl(text.substr(1, 2))) : std::string(1, text[0]);
    text.remove_prefix(escape ? 3 : 1);
  }
  return decoded;
}

std::optional<Url> Url::Parse(std::string_view text) {
  const size_t scheme_end = text.find("://");
  if (scheme_end == text.npos) return std::nullopt;
  Url url{.scheme = absl::AsciiStrToLower(Absl(text.substr(0, scheme_end)))};
  if (url.scheme != "http" && url.scheme != "https") return std::nullopt;
  text.remove_prefix(scheme_end + 3);

  std::string_view authority = text.substr(0, text.find_first_of("/?#"));
  text.remove_prefix(authority.size());
  url.path = text.substr(0, text.find_first_of("?#"));
  if (const size_t at = authority.rfind('@'); at != authority.npos) {
    url.credentials = PercentDecoded(authority.substr(0, at));
    authority.remove_prefix(at + 1);
  }
  const absl::StatusOr<policy::Target> target = policy::Target::Parse(authority);
  if (!target.ok() || target->name.starts_with('*') || !IsPlainPath(text)) return std::nullopt;
  const std::optional<policy::Cidr>& block = target->block;
  url.host = block ? block->ToString() : target->name;
  url.port = target->port;
  return url;
}

std::string Url::Public() const {
  const bool v6 = host.find(':') != std::string::npos;
  return Cat(scheme, "://", v6 ? Cat("[", host, "]") : host, port != 0 ? Cat(":", port) : "", path);
}

}  // namespace picket::sandbox

#include "cli/option_values.h"

#include <charconv>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

#include "base/status.h"
#include "base/strings.h"
#include "policy/network.h"

namespace picket::cli {
namespace {

absl::Status Expected(std::string_view what, const std::string& text) {
  return absl::InvalidArgumentError(Cat("expected ", what, ", not '", text, "'"));
}

std::optional<uint32_t> ParseId(std::string_view text) {
  uint32_t id = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), id);
  // To the kernel, -1 means "leave it unchanged".
  if (error != std::errc() || end != text.end() || id == std::numeric_limits<uint32_t>::max()) {
    return std::nullopt;
  }
  return id;
}

}  // namespace

absl::StatusOr<sandbox::Share> ParseShare(const std::string& text) {
  const size_t split = text.rfind(":/");
  if (text.empty() || split == 0) return Expected("HOST or HOST:/GUEST", text);
  if (split == std::string::npos) return sandbox::Share{.host = text};
  return sandbox::Share{.host = text.substr(0, split), .guest = text.substr(split + 1)};
}

absl::StatusOr<sandbox::UserIds> ParseUser(const std::string& text) {
  const size_t colon = text.find(':');
  const std::optional<uint32_t> uid = ParseId(text.substr(0, colon));
  const std::optional<uint32_t> gid =
      colon == std::string::npos ? uid : ParseId(text.substr(colon + 1));
  if (!uid || !gid) return Expected("UID or UID:GID, as numbers", text);
  return sandbox::UserIds{*uid, *gid};
}

absl::StatusOr<std::string> ParseAllowedHost(const std::string& text) {
  return TRY_STATUS(policy::Target::Parse(text)).ToString();
}

absl::StatusOr<sandbox::Registry> ParseRegistry(const std::string& text) {
  if (text == "npm") return sandbox::Registry::kNpm;
  if (text == "pip") return sandbox::Registry::kPip;
  if (text == "apt") return sandbox::Registry::kApt;
  if (text == "cargo") return sandbox::Registry::kCargo;
  if (text == "go") return sandbox::Registry::kGo;
  return Expected("one of npm, pip, apt, cargo, go", text);
}

absl::StatusOr<sandbox::PublishedPort> ParsePublishedPort(const std::string& text) {
  const size_t colon = text.find(':');
  const absl::StatusOr<uint16_t> host = policy::ParsePort(text.substr(0, colon));
  const absl::StatusOr<uint16_t> guest =
      colon == std::string::npos ? host : policy::ParsePort(text.substr(colon + 1));
  if (host.ok() && guest.ok()) return sandbox::PublishedPort{*host, *guest};
  return Expected("PORT or HOSTPORT:PORT, from 1 to 65535", text);
}

absl::StatusOr<std::string> ParseNameServer(const std::string& text) {
  const absl::StatusOr<policy::Target> server = policy::Target::Parse(text);
  if (server.ok() && server->name.empty() && text.find('/') == std::string::npos) {
    return server->ToString();
  }
  return Expected("an IP address, with an optional :PORT", text);
}

absl::Status AddVariable(const std::string& text, const sandbox::Environment& host,
                         sandbox::Environment& guest) {
  const size_t equals = text.find('=');
  const std::string name = text.substr(0, equals);
  // The text is not quoted: its value may be a secret.
  if (name.empty()) return absl::InvalidArgumentError("expected NAME or NAME=VALUE, with a name");
  if (equals != std::string::npos) {
    guest[name] = text.substr(equals + 1);
  } else if (const auto found = host.find(name); found != host.end()) {
    guest[name] = found->second;
  }
  return absl::OkStatus();
}

}  // namespace picket::cli

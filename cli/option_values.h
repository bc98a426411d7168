// The values that options take. An error says what was expected; the caller adds the option's name.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "sandbox/config.h"

namespace picket::cli {

// HOST[:GUEST]. GUEST is absolute, so the split is at the last ":/" and HOST may have colons.
absl::StatusOr<sandbox::Share> ParseShare(const std::string& text);

// UID[:GID]. The group defaults to the same number.
absl::StatusOr<sandbox::UserIds> ParseUser(const std::string& text);

// NAME, *.NAME, ADDRESS or CIDR, with an optional :PORT. Returns it normalised.
absl::StatusOr<std::string> ParseAllowedHost(const std::string& text);
absl::StatusOr<sandbox::Registry> ParseRegistry(const std::string& text);
// [HOSTPORT:]PORT.
absl::StatusOr<sandbox::PublishedPort> ParsePublishedPort(const std::string& text);
// ADDRESS[:PORT]. Returns it normalised.
absl::StatusOr<std::string> ParseNameServer(const std::string& text);

// NAME=VALUE, or NAME for its value in `host`; if it has none there, nothing is added.
absl::Status AddVariable(const std::string& text, const sandbox::Environment& host,
                         sandbox::Environment& guest);

}  // namespace picket::cli

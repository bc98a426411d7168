#include "sandbox/review/key_patterns.h"

#include <algorithm>

#include "absl/strings/ascii.h"

namespace picket::sandbox {
namespace {

// A word that starts with `prefix`, and goes on for at least `length` characters.
struct Pattern {
  std::string_view prefix;
  size_t length;
  std::string_view kind;
};

constexpr Pattern kPatterns[] = {
    {"AKIA", 16, "an AWS access key"},
    {"ASIA", 16, "an AWS access key"},
    {"ghp_", 36, "a GitHub token"},
    {"gho_", 36, "a GitHub token"},
    {"ghs_", 36, "a GitHub token"},
    {"ghu_", 36, "a GitHub token"},
    {"github_pat_", 40, "a GitHub token"},
    {"glpat-", 20, "a GitLab token"},
    {"xoxb-", 20, "a Slack token"},
    {"xoxp-", 20, "a Slack token"},
    {"AIza", 35, "a Google API key"},
    {"npm_", 36, "an npm token"},
    {"pypi-", 50, "a PyPI token"},
    {"sk_live_", 20, "a Stripe key"},
    {"sk-", 32, "an API key"},
};

bool IsOfWord(char byte) { return absl::ascii_isalnum(byte) || byte == '_' || byte == '-'; }

}  // namespace

std::optional<std::string_view> KeyKindIn(std::string_view line) {
  if (line.find("-----BEGIN ") != line.npos && line.find("PRIVATE KEY") != line.npos) {
    return "a private key";
  }
  while (!line.empty()) {
    const std::string_view word(line.begin(), std::ranges::find_if_not(line, IsOfWord));
    for (const auto& [prefix, length, kind] : kPatterns) {
      // A long name has only small letters, which a key all but never has.
      const auto is_unusual = [](char c) {
        return absl::ascii_isdigit(c) || absl::ascii_isupper(c);
      };
      if (word.size() >= prefix.size() + length && word.starts_with(prefix) &&
          std::ranges::any_of(word.substr(prefix.size()), is_unusual)) {
        return kind;
      }
    }
    line.remove_prefix(std::min(word.size() + 1, line.size()));
  }
  return std::nullopt;
}

}  // namespace picket::sandbox

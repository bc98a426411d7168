// The path of an HTTP request, and globs on it. Pure.
//
// Servers disagree on what a path means: on "%2F", on backslashes, on ";parameters" and on how
// often to decode. So a path is read in each of these ways. It is allowed only if every reading is,
// and denied if any is.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace picket::policy {

class UrlPath {
 public:
  // `path` has no query. An error says why it cannot be judged.
  static absl::StatusOr<UrlPath> Parse(std::string_view path);
  // In a glob, "*" is any part of one segment, and the segment "**" is any number of them.
  static absl::StatusOr<UrlPath> ParseGlob(std::string_view glob);

  // Without dot segments and doubled slashes, but encoded as it was. This is what must be sent.
  const std::string& text() const { return text_; }

  // A final slash makes no difference to these, nor case to the second.
  bool SurelyMatches(const UrlPath& glob) const;
  bool MayMatch(const UrlPath& glob) const;

 private:
  using Segments = std::vector<std::string>;

  const Segments& Reading(size_t way) const { return readings_[way % readings_.size()]; }

  std::string text_;
  std::vector<Segments> readings_;  // Only one, if nothing in it is open to doubt.
};

// "*" in `pattern` is any run of bytes.
bool MatchesStars(std::string_view pattern, std::string_view text, bool any_case = false);

}  // namespace picket::policy

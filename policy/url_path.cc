#include "policy/url_path.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/strings.h"

namespace picket::policy {
namespace {

constexpr size_t kMaxPath = 8192;

// A way to read a path is a set of these.
enum Habit : size_t {
  kDropsParametersFirst = 1,
  kDecodesTwice = 2,
  kSplitsAtEncodedSlash = 4,
  kSplitsAtBackslash = 8,
  kDropsParametersLast = 16,
};
constexpr size_t kWays = 32;

std::string Decode(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    uint8_t byte = 0;
    const char* digits = text.data() + at + 1;
    const bool escape = text[at] == '%' && at + 2 < text.size() &&
                        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    decoded += escape ? static_cast<char>(byte) : text[at];
    if (escape) at += 2;
  }
  return decoded;
}

std::string WithoutParameters(const std::string& segment) {
  return segment.substr(0, segment.find(';'));
}

std::vector<std::string> ReadAs(const std::vector<std::string>& written, size_t way) {
  std::vector<std::string> segments;
  for (const std::string& segment : written) {
    std::string text =
        Decode((way & kDropsParametersFirst) != 0 ? WithoutParameters(segment) : segment);
    if ((way & kDecodesTwice) != 0) text = Decode(text);
    const std::string separators = Cat((way & kSplitsAtEncodedSlash) != 0 ? "/" : "",
                                       (way & kSplitsAtBackslash) != 0 ? "\\" : "");
    for (size_t start = 0, end = 0; end != text.npos; start = end + 1) {
      end = text.find_first_of(separators, start);
      std::string part = text.substr(start, end - start);
      if ((way & kDropsParametersLast) != 0) part = WithoutParameters(part);
      if (!part.empty()) segments.push_back(std::move(part));
    }
  }
  return segments;
}

bool IsTreacherous(const std::string& segment) {
  return segment == "." || segment == ".." || std::ranges::any_of(segment, absl::ascii_iscntrl);
}

// Whether `items` fit `pattern`, in which a star stands for any run of them. Only the last star is
// ever gone back to, so this takes no more steps than the product of the lengths.
template <typename Sequence, typename IsStar, typename Fits>
bool FitsPattern(const Sequence& pattern, const Sequence& items, IsStar is_star, Fits fits) {
  size_t next = 0;
  size_t after_star = 0;
  size_t star_end = 0;
  for (size_t at = 0; at < items.size();) {
    if (next < pattern.size() && is_star(pattern[next])) {
      after_star = ++next;
      star_end = at;
    } else if (next < pattern.size() && fits(pattern[next], items[at])) {
      ++next;
      ++at;
    } else if (after_star > 0) {
      next = after_star;
      at = ++star_end;
    } else {
      return false;
    }
  }
  return std::all_of(pattern.begin() + next, pattern.end(), is_star);
}

bool MatchesGlob(const std::vector<std::string>& glob, const std::vector<std::string>& segments,
                 bool any_case) {
  return FitsPattern(
      glob, segments, [](const std::string& part) { return part == "**"; },
      [any_case](const std::string& part, const std::string& segment) {
        return MatchesStars(part, segment, any_case);
      });
}

}  // namespace

bool MatchesStars(std::string_view pattern, std::string_view text, bool any_case) {
  return FitsPattern(
      pattern, text, [](char c) { return c == '*'; },
      [any_case](char one, char other) {
        return any_case ? absl::ascii_tolower(one) == absl::ascii_tolower(other) : one == other;
      });
}

absl::StatusOr<UrlPath> UrlPath::Parse(std::string_view path) {
  if (!path.starts_with('/')) return absl::InvalidArgumentError("does not start with a slash");
  if (path.size() > kMaxPath) return absl::InvalidArgumentError("is too long");
  if (path.find('#') != path.npos) return absl::InvalidArgumentError("has a '#'");

  Segments written;
  bool final_slash = false;
  for (const absl::string_view part : absl::StrSplit(Absl(path), '/')) {
    const std::string plain = Decode({part.data(), part.size()});
    final_slash = plain.empty() || plain == "." || plain == "..";
    if (plain == ".." && !written.empty()) written.pop_back();
    if (!final_slash) written.emplace_back(part);
  }
  UrlPath parsed;
  parsed.text_ = Cat("/", absl::StrJoin(written, "/"), final_slash && !written.empty() ? "/" : "");
  const size_t ways = parsed.text_.find_first_of("%\\;") == std::string::npos ? 1 : kWays;
  for (size_t way = 0; way < ways; ++way) {
    if (std::ranges::any_of(parsed.readings_.emplace_back(ReadAs(written, way)), IsTreacherous)) {
      return absl::InvalidArgumentError("hides a dot segment or a control character");
    }
  }
  return parsed;
}

absl::StatusOr<UrlPath> UrlPath::ParseGlob(std::string_view glob) {
  const auto error = [glob](std::string_view problem) {
    return absl::InvalidArgumentError(Cat("'", glob, "' ", problem));
  };
  if (glob.find('?') != glob.npos) return error("has a '?', but a query is not judged");
  if (glob.find_first_of("{[") != glob.npos)
    return error("has a bracket; only * and ** are patterns");
  absl::StatusOr<UrlPath> parsed = Parse(glob);
  if (!parsed.ok()) return error(Cat(parsed.status().message()));
  const std::string decoded = Decode(Decode(glob));
  if (std::ranges::count(decoded, '*') != std::ranges::count(glob, '*')) {
    return error("has an encoded star");
  }
  for (const std::string& segment : parsed->Reading(0)) {
    if (segment != "**" && absl::StrContains(segment, "**")) {
      return error("has ** inside a segment; write it between slashes, as in /a/**");
    }
  }
  return parsed;
}

bool UrlPath::SurelyMatches(const UrlPath& glob) const {
  for (size_t way = 0; way < std::max(readings_.size(), glob.readings_.size()); ++way) {
    if (!MatchesGlob(glob.Reading(way), Reading(way), /*any_case=*/false)) return false;
  }
  return true;
}

bool UrlPath::MayMatch(const UrlPath& glob) const {
  for (size_t way = 0; way < std::max(readings_.size(), glob.readings_.size()); ++way) {
    if (MatchesGlob(glob.Reading(way), Reading(way), /*any_case=*/true)) return true;
  }
  return false;
}

}  // namespace picket::policy

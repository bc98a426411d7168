#include "policy/glob.h"

#include <fnmatch.h>

#include <algorithm>
#include <bit>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "base/strings.h"

namespace picket::policy {
namespace {

constexpr size_t kMaxNames = 63;
constexpr size_t kNone = std::string_view::npos;

// Empty at the end.
std::string_view TakeName(std::string_view& path) {
  path.remove_prefix(std::min(path.find_first_not_of('/'), path.size()));
  const std::string_view name = path.substr(0, path.find('/'));
  path.remove_prefix(name.size());
  return name;
}

size_t FindUnescaped(std::string_view text, std::string_view any) {
  for (size_t i = 0; i < text.size(); i += text[i] == '\\' ? 2 : 1) {
    if (any.find(text[i]) != kNone) return i;
  }
  return kNone;
}

bool HasWildcard(std::string_view text) { return FindUnescaped(text, "*?[") != kNone; }

std::string Unescape(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\' && i + 1 < text.size()) ++i;
    plain += text[i];
  }
  return plain;
}

}  // namespace

absl::StatusOr<Glob::Name> Glob::ParseName(std::string_view text) {
  if (text == "**") return Name{Name::Kind::kAnyDepth};
  const char* problem = nullptr;
  if (const size_t open = FindUnescaped(text, "["); open != kNone) {
    if (text.find(']', open + 2) == kNone) problem = "a [ has no ]; for the character, write \\[";
  }
  if (FindUnescaped(text, "{") != kNone) problem = "braces are not expanded; write a rule for each";
  if (const size_t star = FindUnescaped(text, "*"); star != kNone) {
    if (text.find("**", star) != kNone) problem = "** must be a whole name, as in **/*.pem";
  }
  if ((text.size() - 1 - text.find_last_not_of('\\')) % 2 != 0) problem = "a name ends with \\";
  if (problem != nullptr) return absl::InvalidArgumentError(problem);

  if (!HasWildcard(text)) return Name{Name::Kind::kLiteral, Unescape(text)};
  if (text.starts_with('*') && !HasWildcard(text.substr(1))) {
    return Name{Name::Kind::kSuffix, Unescape(text.substr(1))};
  }
  return Name{Name::Kind::kWild, std::string(text)};
}

absl::StatusOr<Glob> Glob::Parse(std::string_view pattern) {
  Glob glob;
  for (std::string_view text = TakeName(pattern); !text.empty(); text = TakeName(pattern)) {
    if (glob.names_.size() == kMaxNames) {
      return absl::InvalidArgumentError(Cat("a path has more than ", kMaxNames, " names"));
    }
    Name name = TRY_STATUS(ParseName(text));
    if (name.kind == Name::Kind::kAnyDepth) glob.any_depth_ |= Progress{1} << glob.names_.size();
    glob.names_.push_back(std::move(name));
  }
  return glob;
}

bool Glob::Name::Matches(std::string_view name) const {
  if (kind == Kind::kLiteral) return name == text;
  if (kind == Kind::kSuffix) return name.ends_with(text);
  return fnmatch(text.c_str(), std::string(name).c_str(), 0) == 0;
}

Glob::Progress Glob::SkipAnyDepth(Progress progress) const {
  while (true) {
    const Progress more = progress | (progress & any_depth_) << 1;
    if (more == progress) return progress;
    progress = more;
  }
}

Glob::Progress Glob::After(Progress progress, std::string_view path) const {
  while (progress != 0 && !IsComplete(progress)) {
    const std::string_view name = TakeName(path);
    if (name.empty()) break;
    Progress next = progress & any_depth_;
    for (Progress left = progress & ~any_depth_; left != 0; left &= left - 1) {
      const int at = std::countr_zero(left);
      if (names_[at].Matches(name)) next |= Progress{2} << at;
    }
    progress = SkipAnyDepth(next);
  }
  return IsComplete(progress) ? Progress{1} << names_.size() : progress;
}

bool Glob::LeadsThrough(std::string_view path) const {
  const Progress progress = After(path);
  // With `**` still open, the pattern's earlier names have matched something above `path`.
  return (progress & ~SkipAnyDepth(After(path.substr(0, path.rfind('/'))) & any_depth_)) != 0;
}

std::string EscapeGlob(std::string_view path) {
  return absl::StrReplaceAll(
      Absl(path), {{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}, {"{", "\\{"}});
}

std::pair<std::string, std::string> SplitAtWildcard(std::string_view pattern) {
  const size_t wildcard = FindUnescaped(pattern, "*?[");
  const size_t end = wildcard == kNone ? pattern.size() : pattern.rfind('/', wildcard);
  return {Unescape(pattern.substr(0, end)), std::string(pattern.substr(end))};
}

std::vector<std::string> RebaseGlob(std::string_view pattern, std::string_view from,
                                    std::string_view to) {
  const absl::StatusOr<Glob> glob = Glob::Parse(pattern);
  std::vector<std::string> patterns;
  for (Glob::Progress left = glob.ok() ? glob->After(from) : 0; left != 0; left >>= 1) {
    if ((left & 1) != 0) patterns.push_back(Cat(EscapeGlob(to), pattern));
    TakeName(pattern);
  }
  return patterns;
}

std::string FoldCase(std::string_view path) {
  std::string folded(path);
  absl::AsciiStrToLower(&folded);
  if (std::ranges::all_of(folded, absl::ascii_isascii)) return folded;
  // What Unicode folds to ASCII, and the invisible characters that HFS+ and others skip.
  return absl::StrReplaceAll(folded, {{"\u017f", "s"},
                                      {"\u212a", "k"},
                                      {"\u00df", "ss"},
                                      {"\u1e9e", "ss"},
                                      {"\ufb00", "ff"},
                                      {"\ufb01", "fi"},
                                      {"\ufb02", "fl"},
                                      {"\ufb03", "ffi"},
                                      {"\ufb04", "ffl"},
                                      {"\ufb05", "st"},
                                      {"\ufb06", "st"},
                                      {"\u00ad", ""},
                                      {"\u200b", ""},
                                      {"\u200c", ""},
                                      {"\u200d", ""},
                                      {"\u2060", ""},
                                      {"\ufeff", ""}});
}

}  // namespace picket::policy

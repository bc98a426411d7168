// Patterns for absolute paths. Pure.
//
// Within a name, `*`, `?` and `[...]` are the shell's, but also match a leading dot. `**` as a
// whole name matches any number of names. A pattern covers what it matches and all that is beneath
// that.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace picket::policy {

class Glob {
 public:
  // How far a path has got: bit N is set if it can have matched the pattern's first N names. Two
  // directories with the same progress have the same paths covered beneath them.
  using Progress = uint64_t;

  static absl::StatusOr<Glob> Parse(std::string_view pattern);

  // `path` is normalised.
  Progress After(std::string_view path) const { return After(SkipAnyDepth(1), path); }
  // The same, for the rest of a path that has got this far.
  Progress After(Progress progress, std::string_view path) const;
  bool IsComplete(Progress progress) const { return (progress >> names_.size()) != 0; }
  bool Covers(std::string_view path) const { return IsComplete(After(path)); }
  // Whether `path` is on the way to what is covered, and not merely because `**` matches anything.
  bool LeadsThrough(std::string_view path) const;

 private:
  struct Name {
    enum class Kind : uint8_t { kLiteral, kSuffix, kWild, kAnyDepth };

    bool Matches(std::string_view name) const;

    Kind kind = Kind::kLiteral;
    std::string text;
  };

  static absl::StatusOr<Name> ParseName(std::string_view text);
  Progress SkipAnyDepth(Progress progress) const;

  std::vector<Name> names_;
  Progress any_depth_ = 0;
};

// The pattern that matches just `path`.
std::string EscapeGlob(std::string_view path);

// The path before the first name with a wildcard, and the pattern's rest, from its slash on.
std::pair<std::string, std::string> SplitAtWildcard(std::string_view pattern);

// The patterns that cover in `to` what `pattern` covers in `from`. None if it is malformed.
std::vector<std::string> RebaseGlob(std::string_view pattern, std::string_view from,
                                    std::string_view to);

// One spelling for the names that a file system which ignores case takes for one ASCII name.
std::string FoldCase(std::string_view path);

}  // namespace picket::policy

// Judges the guest's paths by a run's path rules. Pure.
//
// Every path here is the guest's: absolute, normalised and without symlinks. Rules that refuse
// ignore case, as some file systems do; rules that allow do not.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "policy/glob.h"
#include "policy/protected_paths.h"
#include "policy/workspace.h"

namespace picket::policy {

struct PathRules {
  // A host file or folder that the guest can change, at once or through `picket apply`.
  struct Tree {
    std::string guest;
    bool protect =
        false;           // By protected_paths.h: the workspace by all of it, others by git's part.
    std::string in_git;  // If it lies in a git directory: its path from ".git" on.
  };

  // Adds a section's rules, with relative patterns from `workspace`, and "~" as `home`.
  void Add(const Workspace& section, std::string_view home, bool is_ceiling);

  // As a wire::PathRules.
  std::string Serialize() const;
  static absl::StatusOr<PathRules> Parse(const std::string& bytes);

  std::string workspace;
  std::vector<PathRule> rules;  // With absolute patterns.
  std::vector<Tree> trees;
  // Two places that show the same host file or folder.
  std::vector<std::pair<std::string, std::string>> aliases;
};

struct PathDenial {
  std::string rule;
  std::string reason;
  std::string instead;
};

class PathJudge {
 public:
  using Verdict = std::optional<PathDenial>;  // Nothing if it is allowed.

  // How protected_paths.h sees a path.
  struct Standing {
    Protection protection = Protection::kNone;
    std::string name;     // From its tree's root.
    bool in_git = false;  // Beneath a git directory.
  };

  static absl::StatusOr<PathJudge> Create(PathRules rules);

  bool hides() const { return hides_; }

  Verdict Read(std::string_view path) const;
  // By the rules alone: see also StandingOf. A directory on the way to a writable path may be made
  // and removed, which `empty_directory` asks about.
  Verdict Change(std::string_view path, bool empty_directory = false) const;
  Standing StandingOf(std::string_view path) const;
  static PathDenial DenialOfProtected();

  // Refuses a symlink on the way to what a rule covers: the host would find the guest's files
  // there.
  Verdict PutSymlink(std::string_view path) const;
  static PathDenial DenialOfPinned();
  // Refuses to move a directory at or above a place that the rules are tied to.
  Verdict MoveDirectory(std::string_view from) const;
  // For something that would get from one path to the other because a directory above it moves:
  // refuses if a rule covers only one of them. `settled` tells that nothing beneath can differ.
  Verdict Carry(std::string_view from, std::string_view to, bool& settled) const;

 private:
  struct Rule {
    PathRule::Kind kind;
    std::string text;
    Glob glob;
  };

  // How far each refusing rule has got in a directory, since the next path is often in it too.
  struct Bookmark {
    struct Place {
      Glob::Progress as_written;
      Glob::Progress folded;
    };

    std::string directory;
    std::vector<Place> places;
  };

  // `path` and the other paths of the same host file.
  std::vector<std::string> NamesOf(std::string_view path) const;
  // The same, each also with its case folded.
  std::vector<std::string> SpellingsOf(std::string_view path) const;
  const PathRules::Tree* TreeOf(std::string_view path) const;
  Verdict Refuse(std::string_view path, bool only_hidden) const;
  Verdict RefuseIn(std::string_view directory, std::string_view name, bool only_hidden) const;
  Verdict RefuseUnlisted(PathRule::Kind list, std::string_view path, bool empty_directory) const;

  PathRules given_;
  std::vector<Rule> refusing_;
  std::vector<Rule> allowing_;
  bool hides_ = false;
  mutable Bookmark bookmark_;  // So a judge is not thread-safe.
};

// Kept with a sandbox, whose runs may each show the workspace at another place.
struct ReviewRule {
  std::string workspace;
  std::string pattern;
  std::string text;

  friend bool operator==(const ReviewRule&, const ReviewRule&) = default;
};

// What `picket apply` asks for by name. These paths are relative to the workspace.
class ReviewPaths {
 public:
  static absl::StatusOr<ReviewPaths> Create(const std::vector<ReviewRule>& rules);

  // The text of a rule that covers `path`, or "".
  std::string RuleFor(std::string_view path) const;
  // The same for a symlink, which can also lead a covered path elsewhere.
  std::string RuleForSymlink(std::string_view path) const;

 private:
  std::vector<std::pair<ReviewRule, Glob>> rules_;
};

}  // namespace picket::policy

#include "policy/paths.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/strings.h"
#include "base/within.h"
#include "wire/paths.pb.h"

namespace picket::policy {
namespace {

using Kind = PathRule::Kind;

bool Allows(Kind kind) { return kind == Kind::kWritable || kind == Kind::kWritableUnderCeiling; }

std::string Anchor(std::string pattern, std::string_view workspace, std::string_view home) {
  if (pattern.starts_with('~')) {
    pattern.replace(0, 1, EscapeGlob(home));
  } else if (!pattern.starts_with('/')) {
    pattern = Cat(EscapeGlob(workspace), "/", pattern);
  }
  std::vector<absl::string_view> names;
  for (const absl::string_view name : absl::StrSplit(pattern, '/', absl::SkipEmpty())) {
    if (name == ".." && !names.empty()) names.pop_back();
    if (name != "." && name != "..") names.push_back(name);
  }
  return "/" + absl::StrJoin(names, "/");
}

absl::StatusOr<Glob> Compile(const std::string& pattern, const std::string& text) {
  absl::StatusOr<Glob> glob = Glob::Parse(pattern);
  if (!glob.ok()) return absl::InvalidArgumentError(Cat(text, ": ", glob.status().message()));
  return glob;
}

// Folding changes what `[!A-Z]` means and can empty a name, so a rule that ignores case is also
// tried as it was written, on the path as it is.
void AddSpellings(std::string text, std::vector<std::string>& spellings) {
  spellings.push_back(FoldCase(text));
  if (spellings.back() != text) spellings.push_back(std::move(text));
}

std::vector<std::string> PatternsIgnoringCase(const std::string& pattern) {
  if (SplitAtWildcard(pattern).second.empty()) return {FoldCase(pattern)};
  std::vector<std::string> patterns;
  AddSpellings(pattern, patterns);
  return patterns;
}

Glob::Progress After(const Glob& glob, const std::vector<std::string>& names) {
  Glob::Progress progress = 0;
  for (const std::string& name : names) progress |= glob.After(name);
  return progress;
}

PathDenial DenialBy(Kind kind, const std::string& text) {
  if (kind == Kind::kHidden) {
    return {text, "the path is hidden",
            "go on without it, or ask the user for what you need from it"};
  }
  if (kind == Kind::kReadOnly) {
    return {text, "the path is read-only", "leave it as it is, or ask the user to change it"};
  }
  PathDenial denial = PathJudge::DenialOfProtected();
  denial.rule = text;
  return denial;
}

}  // namespace

void PathRules::Add(const Workspace& section, std::string_view home, bool is_ceiling) {
  for (PathRule rule : section.rules) {
    if (is_ceiling && rule.kind == Kind::kWritable) rule.kind = Kind::kWritableUnderCeiling;
    rule.pattern = Anchor(std::move(rule.pattern), workspace, home);
    rules.push_back(std::move(rule));
  }
}

std::string PathRules::Serialize() const {
  wire::PathRules message;
  message.set_workspace(workspace);
  for (const PathRule& rule : rules) {
    wire::PathRules::Rule& added = *message.add_rules();
    added.set_kind(static_cast<wire::PathRules::Rule::Kind>(rule.kind));
    added.set_pattern(rule.pattern);
    added.set_text(rule.text);
  }
  for (const Tree& tree : trees) {
    wire::PathRules::Tree& added = *message.add_trees();
    added.set_guest(tree.guest);
    added.set_protect(tree.protect);
    added.set_in_git(tree.in_git);
  }
  for (const auto& [one, other] : aliases) {
    wire::PathRules::Alias& added = *message.add_aliases();
    added.set_one(one);
    added.set_other(other);
  }
  return message.SerializeAsString();
}

absl::StatusOr<PathRules> PathRules::Parse(const std::string& bytes) {
  wire::PathRules message;
  if (!message.ParseFromString(bytes)) return absl::InvalidArgumentError("malformed path rules");
  PathRules parsed{.workspace = message.workspace()};
  for (const auto& rule : message.rules()) {
    parsed.rules.push_back({static_cast<Kind>(rule.kind()), rule.pattern(), rule.text()});
  }
  for (const auto& tree : message.trees()) {
    parsed.trees.push_back({tree.guest(), tree.protect(), tree.in_git()});
  }
  for (const auto& alias : message.aliases())
    parsed.aliases.emplace_back(alias.one(), alias.other());
  return parsed;
}

absl::StatusOr<PathJudge> PathJudge::Create(PathRules rules) {
  PathJudge judge;
  for (const PathRule& rule : rules.rules) {
    if (rule.kind == Kind::kReview) continue;
    const bool allows = Allows(rule.kind);
    for (const std::string& pattern :
         allows ? std::vector{rule.pattern} : PatternsIgnoringCase(rule.pattern)) {
      Glob glob = TRY_STATUS(Compile(pattern, rule.text));
      (allows ? judge.allowing_ : judge.refusing_)
          .push_back({rule.kind, rule.text, std::move(glob)});
    }
    judge.hides_ |= rule.kind == Kind::kHidden;
  }
  judge.given_ = std::move(rules);
  return judge;
}

std::vector<std::string> PathJudge::NamesOf(std::string_view path) const {
  std::vector<std::string> names = {std::string(path)};
  for (const auto& [one, other] : given_.aliases) {
    const auto translate = [&](const std::string& from, const std::string& to) {
      const std::string folded = FoldCase(from);
      // Name by name, since folding can change a name's length.
      size_t end = 0;
      for (auto left = std::ranges::count(from, '/'); left > 0 && end < path.size(); --left) {
        end = std::min(path.find('/', end + 1), path.size());
      }
      if (FoldCase(path.substr(0, end)) == folded) names.push_back(Cat(to, path.substr(end)));
    };
    translate(one, other);
    translate(other, one);
  }
  return names;
}

std::vector<std::string> PathJudge::SpellingsOf(std::string_view path) const {
  std::vector<std::string> spellings;
  for (std::string& name : NamesOf(path)) AddSpellings(std::move(name), spellings);
  return spellings;
}

const PathRules::Tree* PathJudge::TreeOf(std::string_view path) const {
  const PathRules::Tree* innermost = nullptr;
  for (const PathRules::Tree& tree : given_.trees) {
    if (!IsWithin(path, tree.guest)) continue;
    if (innermost == nullptr || tree.guest.size() > innermost->guest.size()) innermost = &tree;
  }
  return innermost;
}

PathJudge::Verdict PathJudge::Refuse(std::string_view path, bool only_hidden) const {
  if (refusing_.empty()) return std::nullopt;
  if (given_.aliases.empty()) {
    const size_t name = path.rfind('/') + 1;
    return RefuseIn(path.substr(0, name), path.substr(name), only_hidden);
  }
  const std::vector<std::string> names = SpellingsOf(path);
  for (const Rule& rule : refusing_) {
    if (only_hidden && rule.kind != Kind::kHidden) continue;
    if (rule.glob.IsComplete(After(rule.glob, names))) return DenialBy(rule.kind, rule.text);
  }
  return std::nullopt;
}

PathJudge::Verdict PathJudge::RefuseIn(std::string_view directory, std::string_view name,
                                       bool only_hidden) const {
  if (bookmark_.places.empty() || bookmark_.directory != directory) {
    bookmark_ = {std::string(directory)};
    const std::string folded = FoldCase(directory);
    for (const Rule& rule : refusing_) {
      bookmark_.places.push_back({rule.glob.After(directory), rule.glob.After(folded)});
    }
  }
  const std::string folded = FoldCase(name);
  for (size_t i = 0; i < refusing_.size(); ++i) {
    const auto& [kind, text, glob] = refusing_[i];
    if (only_hidden && kind != Kind::kHidden) continue;
    const Bookmark::Place& place = bookmark_.places[i];
    const bool differs = place.as_written != place.folded || name != folded;
    if (glob.IsComplete(glob.After(place.folded, folded)) ||
        (differs && glob.IsComplete(glob.After(place.as_written, name)))) {
      return DenialBy(kind, text);
    }
  }
  return std::nullopt;
}

PathJudge::Verdict PathJudge::RefuseUnlisted(Kind list, std::string_view path,
                                             bool empty_directory) const {
  const Rule* first = nullptr;
  for (const Rule& rule : allowing_) {
    if (rule.kind != list) continue;
    if (first == nullptr) first = &rule;
    const Glob::Progress progress = rule.glob.After(path);
    if (empty_directory ? progress != 0 : rule.glob.IsComplete(progress)) return std::nullopt;
  }
  if (first == nullptr) return std::nullopt;
  return PathDenial{first->text, "the path is not among the writable ones",
                    "write within those or in /tmp, or ask the user to add it"};
}

PathJudge::Verdict PathJudge::Read(std::string_view path) const { return Refuse(path, true); }

PathJudge::Verdict PathJudge::Change(std::string_view path, bool empty_directory) const {
  if (Verdict denial = Refuse(path, false)) return denial;
  if (allowing_.empty()) return std::nullopt;
  for (const std::string& name : NamesOf(path)) {
    const PathRules::Tree* tree = TreeOf(name);
    if (tree == nullptr) continue;
    // An option adds to a policy's list, but not to the ceiling's.
    Verdict denial = RefuseUnlisted(Kind::kWritableUnderCeiling, name, empty_directory);
    if (!denial && tree->guest == given_.workspace) {
      denial = RefuseUnlisted(Kind::kWritable, name, empty_directory);
    }
    if (denial) return denial;
  }
  return std::nullopt;
}

PathJudge::Standing PathJudge::StandingOf(std::string_view path) const {
  Standing strongest;
  for (const std::string& name : NamesOf(path)) {
    const PathRules::Tree* tree = TreeOf(name);
    if (tree == nullptr || !tree->protect) continue;
    std::string relative = tree->in_git + name.substr(tree->guest.size());
    if (relative.starts_with('/')) relative.erase(0, 1);
    const Protection protection =
        tree->guest == given_.workspace ? ProtectionOf(relative) : GitProtectionOf(relative);
    strongest.in_git |= Cat("/", FoldCase(relative)).find("/.git/") != std::string::npos;
    if (protection > strongest.protection) {
      strongest = {protection, std::move(relative), strongest.in_git};
    }
  }
  return strongest;
}

PathDenial PathJudge::DenialOfProtected() {
  return {"protected by default", "the host would later run or trust what is written there",
          "go on without the change, or ask the user to make it"};
}

PathJudge::Verdict PathJudge::PutSymlink(std::string_view path) const {
  for (const std::string& name : SpellingsOf(path)) {
    for (const Rule& rule : refusing_) {
      if (!rule.glob.LeadsThrough(name)) continue;
      return PathDenial{rule.text,
                        Cat("a symlink at ", path, " would lead the rule's path elsewhere"),
                        "use a real folder there"};
    }
  }
  return std::nullopt;
}

PathDenial PathJudge::DenialOfPinned() {
  return {"", "path rules are tied to a shared folder beneath it", "leave it where it is"};
}

PathJudge::Verdict PathJudge::MoveDirectory(std::string_view from) const {
  const std::vector<std::string> names = SpellingsOf(from);
  const auto moves = [&](const std::string& place) {
    const std::string folded = FoldCase(place);
    return std::ranges::any_of(names, [&](const auto& name) { return IsWithin(folded, name); });
  };
  const auto moves_either = [&](const auto& two) { return moves(two.first) || moves(two.second); };
  if (std::ranges::none_of(given_.trees, moves, &PathRules::Tree::guest) &&
      std::ranges::none_of(given_.aliases, moves_either)) {
    return std::nullopt;
  }
  return DenialOfPinned();
}

PathJudge::Verdict PathJudge::Carry(std::string_view from, std::string_view to,
                                    bool& settled) const {
  settled = true;
  const std::vector<std::string> old_names = SpellingsOf(from);
  const std::vector<std::string> new_names = SpellingsOf(to);
  for (const Rule& rule : refusing_) {
    const Glob::Progress before = After(rule.glob, old_names);
    const Glob::Progress after = After(rule.glob, new_names);
    const bool covered = rule.glob.IsComplete(before);
    if (covered != rule.glob.IsComplete(after)) {
      return PathDenial{rule.text,
                        covered ? Cat("it would take ", from, " out of the rule's reach")
                                : Cat("it would make ", to, ", which the rule covers"),
                        "move the other files one by one"};
    }
    if (!covered && before != after) settled = false;
  }
  return std::nullopt;
}

absl::StatusOr<ReviewPaths> ReviewPaths::Create(const std::vector<ReviewRule>& rules) {
  ReviewPaths paths;
  for (const ReviewRule& rule : rules) {
    for (const std::string& pattern : PatternsIgnoringCase(rule.pattern)) {
      Glob glob = TRY_STATUS(Compile(pattern, rule.text));
      paths.rules_.emplace_back(rule, std::move(glob));
    }
  }
  return paths;
}

std::string ReviewPaths::RuleFor(std::string_view path) const {
  for (const auto& [rule, glob] : rules_) {
    const std::string whole = Cat(rule.workspace, "/", path);
    if (glob.Covers(whole) || glob.Covers(FoldCase(whole))) return rule.text;
  }
  return "";
}

std::string ReviewPaths::RuleForSymlink(std::string_view path) const {
  for (const auto& [rule, glob] : rules_) {
    const std::string whole = Cat(rule.workspace, "/", path);
    if (glob.LeadsThrough(whole) || glob.LeadsThrough(FoldCase(whole))) return rule.text;
  }
  return RuleFor(path);
}

}  // namespace picket::policy

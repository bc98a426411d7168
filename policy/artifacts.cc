#include "policy/artifacts.h"

#include <fnmatch.h>

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/strings.h"
#include "policy/document.h"

namespace picket::policy {
namespace {

absl::Status ReadEntry(const Value& item, Artifacts& artifacts) {
  const std::string text = TRY_STATUS(TextOf(item));
  if (text == "git diff" || text == "command-log.jsonl") return absl::OkStatus();
  if (text.starts_with("git ")) {
    return item.Error(Cat("'", text, "' cannot be captured: of commands, only `git diff` can"));
  }
  std::vector<std::string> names = absl::StrSplit(text, '/', absl::SkipEmpty());
  std::erase(names, ".");
  if (names.empty() || text.starts_with('/') || text.starts_with('~') ||
      std::ranges::count(names, "..") > 0 || text.find('\0') != std::string::npos) {
    return item.Error(
        Cat("'", text, "' is not a path within the workspace; write one such as test-results/"));
  }
  artifacts.paths.push_back(absl::StrJoin(names, "/"));
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadArtifacts(const Value& section, Artifacts& artifacts) {
  return ReadKeys(
      section,
      {{"capture", ListOf([&](const Value& item) { return ReadEntry(item, artifacts); })}});
}

bool Captures(const std::string& entry, const std::string& path) {
  const std::vector<std::string> names = absl::StrSplit(path, '/');
  // Whether the entry so far can stand for that many of the path's names.
  std::vector<bool> reaches(names.size() + 1);
  reaches[0] = true;
  for (const absl::string_view piece : absl::StrSplit(entry, '/')) {
    const std::string pattern(piece);
    std::vector<bool> next(reaches.size());
    for (size_t count = 0; count < next.size(); ++count) {
      if (pattern == "**") {
        next[count] = reaches[count] || (count > 0 && next[count - 1]);
      } else if (count > 0 && reaches[count - 1]) {
        next[count] = fnmatch(pattern.c_str(), names[count - 1].c_str(), 0) == 0;
      }
    }
    reaches = std::move(next);
  }
  return std::find(reaches.begin(), reaches.end(), true) != reaches.end();
}

}  // namespace picket::policy

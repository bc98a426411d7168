#include "cli/diff.h"

#include <unistd.h>

#include <map>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "cli/json.h"
#include "cli/output.h"
#include "cli/review.h"
#include "fs/changes/patch.h"
#include "fs/changes/selection.h"

namespace picket::cli {
namespace {

namespace changes = fs::changes;
using changes::Change;
using changes::Conflict;
using changes::Omission;

// Leaves the guest no control over a terminal but tabs and line ends.
absl::Status PrintHarmlessly(std::string_view text) {
  std::string harmless;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\t\n"), text.size());
    harmless.append(Printable(text.substr(0, end))).append(text.substr(end, 1));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return Print(harmless);
}

std::string_view StatusName(const Change& change) {
  if (!change.before) return "added";
  if (!change.after) return "deleted";
  return (change.old_mode() & S_IFMT) == (change.new_mode() & S_IFMT) ? "modified" : "replaced";
}

std::string_view TypeName(mode_t mode) {
  if (S_ISREG(mode)) return "file";
  if (S_ISDIR(mode)) return "directory";
  if (S_ISLNK(mode)) return "symlink";
  return S_ISFIFO(mode) ? "fifo" : "other";
}

std::string_view Describe(Omission omission) {
  switch (omission) {
    case Omission::kGitDirectory:
      return "what is in .git";
    case Omission::kEmptyDirectory:
      return "empty directories";
    case Omission::kSpecialFile:
      return "FIFOs and other special files";
    case Omission::kPermissions:
      break;
  }
  return "permissions other than a file's execute bit";
}

void NoteOmissions(const std::vector<Change>& found) {
  constexpr size_t kExamples = 3;
  std::map<Omission, std::vector<std::string_view>> omitted;
  for (const Change& change : found) {
    if (const auto omission = changes::OmissionOf(change))
      omitted[*omission].push_back(change.path);
  }
  for (const auto& [omission, paths] : omitted) {
    std::string list;
    for (size_t i = 0; i < std::min(paths.size(), kExamples); ++i) {
      list += Cat(i == 0 ? "" : ", ", changes::Shown(paths[i]));
    }
    if (paths.size() > kExamples) list += Cat(" and ", paths.size() - kExamples, " more");
    LogInfo(Cat("the patch leaves out ", Describe(omission), " (see --stat): ", list));
  }
}

absl::Status PrintPatch(const Review& review, const std::vector<Change>& found) {
  const auto sink = isatty(STDOUT_FILENO) != 0 ? PrintHarmlessly : Print;
  for (const Change& change : found) TRY_STATUS(WritePatch(review.workspace, change, *sink));
  NoteOmissions(found);
  return absl::OkStatus();
}

absl::Status PrintList(const Review& review, const std::vector<Change>& found) {
  for (const Change& change : found) {
    const bool directory = S_ISDIR(change.after ? change.new_mode() : change.old_mode());
    const bool for_review = !changes::ReviewRuleOf(change, review.review_paths).empty();
    TRY_STATUS(Print(absl::StrFormat("%-8s  %s%s%s\n", Absl(StatusName(change)),
                                     Printable(changes::Shown(change.path)), directory ? "/" : "",
                                     for_review ? "  (review)" : "")));
  }
  return absl::OkStatus();
}

// In ASCII, so that it is safe on a terminal too.
std::string Dump(const Json& value, Json::error_handler_t on_invalid_utf8) {
  return value.dump(-1, ' ', true, on_invalid_utf8);
}

Json VersionJson(mode_t mode) {
  if (mode == 0) return nullptr;
  return {{"type", TypeName(mode)}, {"mode", absl::StrFormat("%04o", mode & ALLPERMS)}};
}

std::string ChangeJson(const Review& review, const Change& change) {
  const std::string rule = changes::ReviewRuleOf(change, review.review_paths);
  Json object = {
      {"path", changes::Shown(change.path)},
      {"status", StatusName(change)},
      {"old", VersionJson(change.old_mode())},
      {"new", VersionJson(change.after ? changes::CarriedMode(change.new_mode()) : 0)},
      {"conflict",
       change.conflict == Conflict::kNone ? Json() : Json(ConflictName(change.conflict))},
      {"protected", changes::IsProtected(change) || !rule.empty()},
  };
  if (!rule.empty()) object["review"] = Printable(rule);
  try {
    return Dump(object, Json::error_handler_t::strict);
  } catch (const Json::type_error&) {
    object["path_base64"] = absl::Base64Escape(change.path);
    return Dump(object, Json::error_handler_t::replace);
  }
}

// One change at a time: there may be millions.
absl::Status PrintJsonList(const Review& review, const std::vector<Change>& found) {
  if (found.empty()) return Print("[]\n");
  for (const Change& change : found) {
    TRY_STATUS(Print(Cat(&change == found.data() ? "[\n  " : ",\n  ", ChangeJson(review, change))));
  }
  return Print("\n]\n");
}

}  // namespace

absl::StatusOr<int> Execute(const DiffOptions& options) {
  const Review review =
      TRY_STATUS(Review::Open(options.name, options.paths, fs::Layer::Access::kRead));
  std::vector<Change> found = TRY_STATUS(Compare(review.workspace)).changes;
  std::erase_if(found, [&](const Change& change) {
    return change.IsImplied() || !changes::IsNamed(change.path, review.paths);
  });
  review.WarnOfUnmatchedPaths(found);
  if (options.json) {
    TRY_STATUS(PrintJsonList(review, found));
    return 0;
  }
  TRY_STATUS(options.stat ? PrintList(review, found) : PrintPatch(review, found));
  for (const Change& change : found) {
    if (change.conflict == Conflict::kNone) continue;
    LogWarning(Cat(changes::Shown(change.path), " was ", ConflictName(change.conflict),
                   " on the host meanwhile, and this would undo that"));
  }
  return 0;
}

}  // namespace picket::cli

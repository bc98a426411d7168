// A bundle's patch, and what it shows: the diff, paths to review, and secrets.

#include <sys/stat.h>

#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/strings.h"
#include "fs/changes/patch.h"
#include "fs/changes/selection.h"
#include "sandbox/review/bundle.h"
#include "sandbox/review/key_patterns.h"
#include "sandbox/review/lock_files.h"

namespace picket::sandbox {
namespace {

// Of the files that the patch is made from.
constexpr uint64_t kMaxPatched = uint64_t{2} << 30;
// Of the hunks on the page. Each kind of file has its own room, so none can crowd out another.
constexpr size_t kMaxShownOfFile = size_t{128} * 1024;
constexpr size_t kRoomForOwn = size_t{2} << 20;
constexpr size_t kRoomForInstalled = size_t{256} * 1024;

std::string ModeNote(const ChangedFile& file) {
  if (S_ISLNK(file.new_mode)) return "A symlink, to this target.";
  const bool was = S_ISREG(file.old_mode) && (file.old_mode & S_IXUSR) != 0;
  const bool is = (file.new_mode & S_IXUSR) != 0;
  if (file.new_mode == 0 || was == is) return "";
  return is ? "Made executable." : "No longer executable.";
}

void AddNote(FileDiff& diff, std::string_view note) {
  diff.note += Cat(diff.note.empty() ? "" : " ", note);
}

class PatchWriter {
 public:
  PatchWriter(OwnedFd file, const BundlePlan& plan, const policy::Masker& masker, Dossier& dossier)
      : file_(std::move(file)), plan_(plan), masker_(masker), dossier_(dossier) {}

  absl::Status Add(const ChangedFile& file) {
    FileDiff diff{.path = masker_.Mask(file.path),
                  .status = file.old_mode == 0   ? "added"
                            : file.new_mode == 0 ? "deleted"
                                                 : "modified",
                  .note = ModeNote(file)};
    const std::string reason = plan_.review_reason(file);
    if (!reason.empty()) dossier_.review_paths.Add({diff.path, masker_.Mask(reason)});
    if (fs::changes::IsInGitDirectory(file.path)) {
      ++in_git_;
      return absl::OkStatus();
    }
    diff.for_review = !reason.empty();
    diff.installed = !diff.for_review && IsInstalledFile(file.path);
    const absl::StatusOr<std::string> patch = Make(file, diff);
    if (patch.ok()) {
      TRY_STATUS(Append(file_, *patch));
      Read(*patch, diff);
    } else {
      const std::string why =
          masker_.Mask(Cat("Not in the patch: ", patch.status().message(), "."));
      dossier_.omissions.Add({diff.path, why});
      AddNote(diff, why);
    }
    dossier_.files.push_back(std::move(diff));
    return absl::OkStatus();
  }

  size_t in_git() const { return in_git_; }

 private:
  // Contents are masked, not the patch: its counts stay right, and binary hunks are covered too.
  absl::StatusOr<std::string> Make(const ChangedFile& file, FileDiff& diff) {
    if (patched_ > kMaxPatched) return absl::ResourceExhaustedError("the patch is too large");
    const std::string before = TRY_STATUS(file.read_old());
    const std::string after = TRY_STATUS(file.read_new());
    patched_ += before.size() + after.size();
    for (const std::string& name : masker_.NamesIn(Cat(file.path, "\n", after))) {
      dossier_.secrets.Add({diff.path, Cat("holds the value of ", name, ", which is masked here")});
      diff.has_secret = true;
    }
    if (!masker_.NamesIn(before).empty()) {
      AddNote(diff, "A secret in it is masked, so the patch may not apply.");
    }
    // One such byte, in a comment, would keep all of a program's changes off the page.
    if (!before.empty() && before.find('\0') == before.npos && after.find('\0') != after.npos) {
      dossier_.omissions.Add({diff.path, "was text and is now binary, so no diff is shown"});
    }
    constexpr std::string_view kWhat = "cannot hold it";
    std::string patch;
    TRY_STATUS(fs::changes::WritePatch(
        diff.path, {file.old_mode, TRY_STATUS(Explain(MemoryFile(masker_.Mask(before)), kWhat))},
        {file.new_mode, TRY_STATUS(Explain(MemoryFile(masker_.Mask(after)), kWhat))},
        [&patch](std::string_view lines) {
          patch += lines;
          return absl::OkStatus();
        }));
    return patch;
  }

  void Read(const std::string& patch, FileDiff& diff) {
    size_t& room = diff.for_review ? review_room_ : diff.installed ? installed_room_ : own_room_;
    bool in_hunks = false;
    bool cut = false;
    long number = 0;  // Of the new file's line.
    for (const absl::string_view piece : absl::StrSplit(patch, '\n', absl::SkipEmpty())) {
      const std::string_view line(piece.data(), piece.size());
      // A line of a hunk starts with a mark, so none of a guest's can pass for these.
      if (line.starts_with("diff ")) in_hunks = false;
      if (line == "GIT binary patch") AddNote(diff, "Binary, or too large to compare.");
      if (line.starts_with("@@ ")) {
        in_hunks = true;
        number = std::strtol(&line[line.find('+')], nullptr, 10) - 1;
      }
      if (!in_hunks) continue;
      if (line[0] == '+' || line[0] == ' ') ++number;
      if (line[0] == '-') ++diff.removed;
      if (line[0] == '+') ++diff.added;
      if (const auto kind = line[0] == '+' ? KeyKindIn(line) : std::nullopt) {
        dossier_.secrets.Add({Cat(diff.path, ":", number), Cat("looks like ", *kind)});
        diff.has_secret = true;
      }
      cut = cut || diff.hunks.size() + line.size() >= std::min(room, kMaxShownOfFile);
      if (!cut) diff.hunks.append(line).push_back('\n');
    }
    room -= diff.hunks.size();
    if (cut) AddNote(diff, "Too long to show whole: see changes.patch.");
    if (cut && !diff.installed) dossier_.omissions.Add({diff.path, "whole only in changes.patch"});
  }

  OwnedFd file_;
  const BundlePlan& plan_;
  const policy::Masker& masker_;
  Dossier& dossier_;
  uint64_t patched_ = 0;
  size_t in_git_ = 0;
  size_t review_room_ = kRoomForOwn;
  size_t own_room_ = kRoomForOwn;
  size_t installed_room_ = kRoomForInstalled;
};

}  // namespace

absl::Status AddPatch(const BundleFolder& folder, const BundlePlan& plan,
                      const ChangedFiles& changed, const policy::Masker& masker, Dossier& dossier) {
  PatchWriter writer(TRY_STATUS(folder.Create("changes.patch")), plan, masker, dossier);
  for (const std::string& problem : changed.problems) {
    dossier.omissions.Add({masker.Mask(problem), "the patch may be incomplete or wrong"});
  }
  for (const ChangedFile& file : changed.files) TRY_STATUS(writer.Add(file));
  if (writer.in_git() > 0) {
    dossier.patch_source += Cat(" It leaves out the ", writer.in_git(), " changed in .git.");
  }
  return absl::OkStatus();
}

}  // namespace picket::sandbox

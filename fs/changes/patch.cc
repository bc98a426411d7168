#include "fs/changes/patch.h"

#include <string>

#include "base/status.h"
#include "base/strings.h"
#include "fs/changes/binary_hunk.h"
#include "fs/changes/content.h"
#include "fs/changes/libgit.h"
#include "fs/changes/selection.h"

namespace picket::fs::changes {
namespace {

// Comparing lines takes many times a file's size in memory, so larger ones go as binary.
constexpr uint64_t kMaxTextSize = uint64_t{8} << 20;

// One version of a file. A missing one is empty.
struct Side {
  std::string_view mode;  // As git writes it; empty if the file is missing.
  OwnedFd content;
  std::optional<std::string> text;

  bool exists() const { return !mode.empty(); }
};

std::string_view GitMode(mode_t mode) {
  if (S_ISLNK(mode)) return "120000";
  if (!S_ISREG(mode)) return "";
  return (mode & S_IXUSR) != 0 ? "100755" : "100644";
}

Result<Side> MakeSide(mode_t mode, OwnedFd content) {
  if (!content.valid()) content = TRY(MemoryFile(""));
  Side side{GitMode(mode), std::move(content)};
  const uint64_t size = TRY(SizeOf(side.content.get()));
  if (size > kMaxTextSize) return side;
  std::string bytes = TRY(ReadPiece(side.content.get(), 0, size));
  if (bytes.find('\0') == std::string::npos) side.text = std::move(bytes);
  return side;
}

// As git does: a C string, if the name has anything but plain ASCII.
std::string Quoted(const std::string& name) {
  std::string escaped;
  for (const unsigned char byte : name) {
    if (byte == '"' || byte == '\\') {
      escaped += {'\\', static_cast<char>(byte)};
    } else if (byte < ' ' || byte > '~') {
      escaped += Cat("\\", byte >> 6, (byte >> 3) & 7, byte & 7);
    } else {
      escaped += static_cast<char>(byte);
    }
  }
  return escaped == name ? name : Cat("\"", escaped, "\"");
}

// The tab tells where a name with spaces ends.
std::string Label(const Side& side, const std::string& name) {
  if (!side.exists()) return "/dev/null";
  return Cat(Quoted(name), name.find(' ') == std::string::npos ? "" : "\t");
}

absl::StatusOr<std::string> IdOf(const Side& side) {
  const std::string id = TRY_STATUS(BlobId(side.content.get()));
  return side.exists() ? id : std::string(id.size(), '0');
}

std::string ModeLines(const Side& before, const Side& after) {
  if (!before.exists()) return Cat("new file mode ", after.mode, "\n");
  if (!after.exists()) return Cat("deleted file mode ", before.mode, "\n");
  if (before.mode == after.mode) return "";
  return Cat("old mode ", before.mode, "\nnew mode ", after.mode, "\n");
}

absl::Status WriteFile(const std::string& path, const Side& before, const Side& after,
                       PatchSink sink) {
  const std::string old_id = TRY_STATUS(IdOf(before));
  const std::string new_id = TRY_STATUS(IdOf(after));
  if (old_id == new_id && before.mode == after.mode) return absl::OkStatus();
  const std::string old_name = "a/" + path;
  const std::string new_name = "b/" + path;
  TRY_STATUS(sink(
      Cat("diff --git ", Quoted(old_name), " ", Quoted(new_name), "\n", ModeLines(before, after))));
  if (old_id == new_id) return absl::OkStatus();
  const std::string kept_mode = before.mode == after.mode ? Cat(" ", after.mode) : "";
  TRY_STATUS(sink(Cat("index ", old_id, "..", new_id, kept_mode, "\n")));

  if (!before.text || !after.text) {
    TRY_STATUS(sink("GIT binary patch\n"));
    TRY_STATUS(WriteBinaryHunk(after.content.get(), sink));
    return WriteBinaryHunk(before.content.get(), sink);  // For `git apply --reverse`.
  }
  if (*before.text == *after.text) return absl::OkStatus();  // An empty file comes or goes.
  TRY_STATUS(sink(Cat("--- ", Label(before, old_name), "\n+++ ", Label(after, new_name), "\n")));
  return sink(TRY_STATUS(TextHunks(*before.text, *after.text)));
}

}  // namespace

std::optional<Omission> OmissionOf(const Change& change) {
  if (IsInGitDirectory(change.path)) return Omission::kGitDirectory;
  const mode_t before = change.old_mode();
  const mode_t after = change.new_mode();
  const auto is_special = [](mode_t mode) {
    return mode != 0 && !HasContent(mode) && !S_ISDIR(mode);
  };
  if (is_special(before) || is_special(after)) return Omission::kSpecialFile;
  if (S_ISDIR(before) && S_ISDIR(after)) return Omission::kPermissions;
  if ((S_ISDIR(before) || S_ISDIR(after)) && change.descendants == 0) {
    return Omission::kEmptyDirectory;
  }
  const bool only_other_bits = S_ISREG(before) && GitMode(before) == GitMode(after) &&
                               CarriedMode(before) != CarriedMode(after);
  return only_other_bits ? std::optional(Omission::kPermissions) : std::nullopt;
}

absl::Status WritePatch(const Workspace& workspace, const Change& change, PatchSink sink) {
  if (IsInGitDirectory(change.path)) return absl::OkStatus();
  OwnedFd old_content;
  OwnedFd new_content;
  if (HasContent(change.old_mode())) {
    old_content = TRY_STATUS(workspace.host.OpenContent(change.path, change.old_mode()));
  }
  if (HasContent(change.new_mode())) {
    new_content = TRY_STATUS(workspace.OpenContent(*change.after, change.path));
  }
  if (!old_content.valid() && !new_content.valid()) return absl::OkStatus();
  return WritePatch(change.path, {change.old_mode(), std::move(old_content)},
                    {change.new_mode(), std::move(new_content)}, sink);
}

absl::Status WritePatch(const std::string& path, Version old_version, Version new_version,
                        PatchSink sink) {
  const std::string failure = Cat("cannot read ", path);
  const Side before =
      TRY_STATUS(Explain(MakeSide(old_version.mode, std::move(old_version.content)), failure));
  const Side after =
      TRY_STATUS(Explain(MakeSide(new_version.mode, std::move(new_version.content)), failure));
  if (!before.exists() || !after.exists() ||
      S_ISLNK(old_version.mode) == S_ISLNK(new_version.mode)) {
    return WriteFile(path, before, after, sink);
  }
  // Git has no form for a change of type but a removal and an addition.
  const Side missing = TRY_STATUS(Explain(MakeSide(0, OwnedFd()), failure));
  TRY_STATUS(WriteFile(path, before, missing, sink));
  return WriteFile(path, missing, after, sink);
}

}  // namespace picket::fs::changes

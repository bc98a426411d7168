#include "sandbox/review/guest_patch.h"

#include <algorithm>

#include "base/status.h"
#include "base/strings.h"
#include "fs/changes/patch.h"
#include "fs/changes/selection.h"
#include "policy/paths.h"

namespace picket::sandbox {
namespace {

constexpr size_t kMaxGuestPatch = size_t{1} << 20;

absl::StatusOr<fs::changes::Version> MaskedVersion(mode_t mode, const ChangedFile::Reader& read,
                                                   const policy::Masker& masker) {
  if (mode == 0) return fs::changes::Version();
  return fs::changes::Version{
      mode, TRY_STATUS(Explain(MemoryFile(masker.Mask(TRY_STATUS(read()))), "cannot hold it"))};
}

absl::Status AddMaskedChange(const ChangedFile& file, const policy::Masker& masker,
                             std::string& patch) {
  return fs::changes::WritePatch(masker.Mask(file.path),
                                 TRY_STATUS(MaskedVersion(file.old_mode, file.read_old, masker)),
                                 TRY_STATUS(MaskedVersion(file.new_mode, file.read_new, masker)),
                                 [&patch](std::string_view lines) {
                                   if (patch.size() < 2 * kMaxGuestPatch) patch += lines;
                                   return absl::OkStatus();
                                 });
}

}  // namespace

absl::StatusOr<std::string> PatchForGuest(const ChangedFiles& changed, const std::string& rules,
                                          const policy::Masker& masker,
                                          const std::vector<std::string>& paths) {
  if (!changed.problems.empty()) return absl::UnknownError(masker.Mask(changed.problems.front()));
  const policy::PathRules parsed = TRY_STATUS(policy::PathRules::Parse(rules));
  const policy::PathJudge judge = TRY_STATUS(policy::PathJudge::Create(parsed));
  std::string patch;
  for (const ChangedFile& file : changed.files) {
    if (!fs::changes::IsNamed(file.path, paths) || fs::changes::IsInGitDirectory(file.path))
      continue;
    if (patch.size() > kMaxGuestPatch) return patch + "[more files have changed]\n";
    const absl::Status added = judge.Read(Cat(parsed.workspace, "/", file.path))
                                   ? absl::PermissionDeniedError("it is hidden")
                                   : AddMaskedChange(file, masker, patch);
    if (!added.ok())
      patch += masker.Mask(Cat("[", file.path, " has changed, but ", added.message(), "]\n"));
  }
  return patch;
}

}  // namespace picket::sandbox

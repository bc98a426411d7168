#include "sandbox/review/bundle.h"

#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "fs/changes/selection.h"
#include "sandbox/audit_line.h"
#include "sandbox/review/logged_event.h"

namespace picket::sandbox {
namespace {

constexpr uint64_t kMaxArtifactBytes = uint64_t{1} << 30;
constexpr size_t kMaxArtifacts = 10'000;

// Returns its size.
absl::StatusOr<size_t> CopyArtifact(const BundleFolder& folder, const ChangedFile& file,
                                    const std::string& name, const policy::Masker& masker) {
  if (!S_ISREG(file.new_mode)) return absl::InvalidArgumentError("it is a symlink");
  // With one, git would take the folder for a repository, and obey its settings.
  if (fs::changes::IsInGitDirectory(file.path)) return absl::InvalidArgumentError("it is in .git");
  const std::string content = masker.Mask(TRY_STATUS(file.read_new()));
  TRY_STATUS(folder.Write(name, content));
  return content.size();
}

// Returns the names of those that were copied.
std::vector<std::string> AddArtifacts(const BundleFolder& folder, const BundlePlan& plan,
                                      const ChangedFiles& changed, const policy::Masker& masker,
                                      Dossier& dossier) {
  std::vector<std::string> names;
  std::set<std::string> unmatched(plan.artifacts.paths.begin(), plan.artifacts.paths.end());
  uint64_t bytes = 0;
  for (const ChangedFile& file : changed.files) {
    const auto captures = [&](const std::string& entry) {
      return policy::Captures(entry, file.path);
    };
    if (file.new_mode == 0 || std::ranges::none_of(plan.artifacts.paths, captures)) continue;
    std::erase_if(unmatched, captures);
    const std::string name = "artifacts/" + Printable(masker.Mask(file.path));
    const absl::StatusOr<size_t> size =
        bytes < kMaxArtifactBytes && names.size() < kMaxArtifacts
            ? CopyArtifact(folder, file, name, masker)
            : absl::ResourceExhaustedError("the bundle has no more room for artifacts");
    if (!size.ok()) {
      dossier.omissions.Add({name, masker.Mask(Cat("not captured: ", size.status().message()))});
      continue;
    }
    bytes += *size;
    names.push_back(name);
    dossier.artifacts.Add({name, Cat(*size, " bytes")});
  }
  for (const std::string& entry : unmatched) {
    dossier.omissions.Add(
        {masker.Mask(entry), "not captured: the run made or changed no such file"});
  }
  return names;
}

std::string Manifest(const BundlePlan& plan, const Dossier& dossier,
                     std::span<const std::string> files, const policy::Masker& masker) {
  static_assert(kBundleVersion == kAuditVersion, "the manifest is written as a log's line is");
  AuditLine json(masker, absl::Now(), "bundle", Reporter::kMonitor);
  json.Text("sandbox", plan.sandbox).Text("mode", plan.mode);
  json.Texts("arguments", plan.command, AuditLine::kLongText).Texts("options", plan.options);
  json.Number("status", plan.exit_status).TextIfAny("base_commit", plan.base_commit);
  json.Text("patch_source", plan.patch_source).Number("changed_files", dossier.files.size());
  json.Number("secrets", dossier.secrets.size())
      .Number("review_paths", dossier.review_paths.size());
  json.Number("denials", dossier.denials.size())
      .Number("dependencies", dossier.dependencies.size());
  json.Number("install_scripts", dossier.install_scripts.size());
  json.Number("left_out", dossier.omissions.size());
  json.Number("log_lines", dossier.log_lines).Text("log_hash", dossier.log_hash);
  return json.Texts("files", files, AuditLine::kLongText).json() + "}\n";
}

}  // namespace

absl::Status WriteBundle(const BundleFolder& folder, const BundlePlan& plan,
                         const ChangedFiles& changed, const AuditLog& log) {
  const policy::Masker& masker = log.masker();
  TRY_STATUS(folder.Claim());
  std::vector<std::string> command = plan.command;
  for (std::string& argument : command) argument = Clean(masker, argument);
  Dossier dossier{.sandbox = plan.sandbox,
                  .task = masker.Mask(plan.task),
                  .command = CommandLine(command),
                  .options = masker.Mask(absl::StrJoin(plan.options, " ")),
                  .mode = plan.mode,
                  .exit_status = plan.exit_status,
                  .base_commit = plan.base_commit,
                  .patch_source = plan.patch_source};
  TRY_STATUS(AddPatch(folder, plan, changed, masker, dossier));
  TRY_STATUS(AddLogs(folder, log.fd(), dossier));
  std::vector<std::string> files = {"changes.patch", "audit.jsonl", "command-log.jsonl",
                                    "output.txt"};
  const auto add = [&](const char* name, std::string_view content) {
    files.emplace_back(name);
    return folder.Write(name, content);
  };
  const std::vector<std::string> artifacts = AddArtifacts(folder, plan, changed, masker, dossier);
  if (!plan.task.empty()) TRY_STATUS(add("task.txt", dossier.task + '\n'));
  if (plan.policy) TRY_STATUS(add("policy.yaml", masker.Mask(*plan.policy)));
  if (plan.ceiling) TRY_STATUS(add("ceiling.yaml", masker.Mask(*plan.ceiling)));
  TRY_STATUS(add("summary.md", RenderSummary(dossier)));
  TRY_STATUS(add("index.html", RenderPage(dossier)));
  files.insert(files.end(), artifacts.begin(), artifacts.end());
  return folder.Write("manifest.json", Manifest(plan, dossier, files, masker));
}

}  // namespace picket::sandbox

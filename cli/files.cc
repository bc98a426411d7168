#include "cli/files.h"

#include <fcntl.h>

#include <filesystem>

#include "absl/strings/str_join.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "cli/json.h"
#include "cli/start.h"
#include "policy/limits.h"
#include "sandbox/own_programs.h"
#include "sandbox/resident/helper_job.h"
#include "sandbox/resident/take_snapshot.h"
#include "sandbox/snapshots.h"
#include "transfer/tree_reader.h"
#include "transfer/tree_writer.h"

namespace picket::cli {
namespace {

using sandbox::HelperJob;

struct GuestPath {
  std::string sandbox;
  std::string path;
};

// A host's path with a colon is written with "./" before it.
std::optional<GuestPath> AsGuestPath(const std::string& text) {
  const size_t colon = text.find(':');
  if (colon == std::string::npos || !sandbox::ValidateName(text.substr(0, colon)).ok()) {
    return std::nullopt;
  }
  return GuestPath{text.substr(0, colon), colon + 1 == text.size() ? "." : text.substr(colon + 1)};
}

// What the copy is called in a directory. "." stands for the content alone.
std::string CopyName(std::string path) {
  while (path.size() > 1 && path.ends_with('/')) path.pop_back();
  const std::string name = path.substr(path.rfind('/') + 1);
  return name.empty() || name == ".." ? "." : name;
}

absl::Status CopyIn(const std::string& from, const sandbox::Address& address,
                    const std::string& to) {
  const auto job =
      TRY_STATUS(HelperJob::Start(address, {{"unpack", to, CopyName(from)}, {}, true}));
  TRY_STATUS(transfer::PackTree(from, {}, job->Input()));
  return job->Finish();
}

absl::Status CopyOut(const sandbox::Address& address, const std::string& from,
                     const std::filesystem::path& to) {
  std::error_code ignored;
  const bool into = is_directory(to, ignored) || !to.has_filename();
  // Such as /dev/stdout, which must not be replaced.
  if (const auto there = symlink_status(to, ignored);
      !into && exists(there) && !is_regular_file(there)) {
    return absl::InvalidArgumentError(
        Cat("cannot copy to ", to.native(), ": it is neither a regular file nor a folder"));
  }
  const OwnedFd folder = TRY_STATUS(
      Explain(OpenAt(AT_FDCWD, into ? to : to.parent_path() / ".", O_RDONLY | O_DIRECTORY),
              "cannot copy to " + to.native()));
  const auto job = TRY_STATUS(HelperJob::Start(address, {{"pack", from}}));
  transfer::EntryReader reader(job->Output());
  transfer::TreeWriter writer(folder.get(),
                              {.top = into ? CopyName(from) : to.filename().native()});
  TRY_STATUS(writer.AddAll(reader));
  return job->Finish();
}

absl::Status CheckNewSnapshotName(const std::string& name) {
  if (!name.starts_with(sandbox::kImagePrefix)) return sandbox::ValidateName(name, "snapshot");
  return absl::InvalidArgumentError(
      Cat("names that start with ", sandbox::kImagePrefix, " are kept for --image"));
}

absl::Status ListSnapshots(const sandbox::Snapshots& snapshots, bool json) {
  Json objects = Json::array();
  std::vector<Row> rows = {{"NAME", "CREATED", "SIZE", "FROM", "SECRETS"}};
  for (const std::string& name : snapshots.Names()) {
    const absl::StatusOr<sandbox::Snapshot> snapshot = snapshots.Open(name);
    if (!snapshot.ok()) {
      LogWarning(Cat(snapshot.status().message()));
      continue;
    }
    const sandbox::SnapshotInfo& info = snapshot->info;
    Json object = {{"name", name}};
    object.update(Json::parse(info.ToJson()));
    rows.push_back({name, object["created"], policy::FormatBytes(info.bytes),
                    info.sandbox.empty() ? info.image : info.sandbox,
                    info.secrets.empty() ? "-" : absl::StrJoin(info.secrets, ",")});
    objects.push_back(std::move(object));
  }
  return json ? PrintJson(objects) : Print(FormatTable(std::move(rows)));
}

}  // namespace

absl::StatusOr<int> Execute(const CopyOptions& options) {
  const std::optional<GuestPath> from = AsGuestPath(options.from);
  const std::optional<GuestPath> to = AsGuestPath(options.to);
  if (from.has_value() == to.has_value()) {
    return absl::InvalidArgumentError(
        "exactly one of the two paths must be a sandbox's, as in `picket cp notes.txt NAME:/tmp`");
  }
  const sandbox::Store store = TRY_STATUS(sandbox::Store::Open());
  const Visit visit = TRY_STATUS(Visit::Begin(store, from ? from->sandbox : to->sandbox));
  TRY_STATUS(from ? CopyOut(visit.address(), from->path, options.to)
                  : CopyIn(options.from, visit.address(), to->path));
  return 0;
}

absl::StatusOr<int> Execute(const SnapshotOptions& options) {
  TRY_STATUS(CheckNewSnapshotName(options.name));
  const sandbox::Store store = TRY_STATUS(sandbox::Store::Open());
  const Visit visit = TRY_STATUS(Visit::Begin(store, options.sandbox));
  TRY_STATUS(
      TakeSnapshot(store, options.sandbox, options.name, options.max_size.value_or(INT64_MAX)));
  return 0;
}

absl::StatusOr<int> Execute(const SnapshotsOptions& options) {
  using enum SnapshotsOptions::Action;
  if (options.action == kImport) TRY_STATUS(CheckNewSnapshotName(options.name));
  if (options.action == kExport || options.action == kImport) {
    return sandbox::BecomeOwnProgram(
        "picket-archive",
        {options.action == kExport ? "export" : "import", options.file, options.name});
  }
  const sandbox::Store store = TRY_STATUS(sandbox::Store::Open());
  const sandbox::Snapshots snapshots(store.path());
  TRY_STATUS(options.action == kList ? ListSnapshots(snapshots, options.json)
                                     : snapshots.Remove(options.name, store));
  return 0;
}

}  // namespace picket::cli

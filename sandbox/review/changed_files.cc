#include "sandbox/review/changed_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

#include "base/status.h"
#include "base/strings.h"
#include "fs/changes/changes.h"
#include "fs/changes/content.h"
#include "fs/changes/selection.h"
#include "sandbox/paths.h"

namespace picket::sandbox {
namespace {

namespace changes = fs::changes;

constexpr size_t kMaxSurveyed = size_t{2} << 20;
constexpr uint64_t kMaxBaseline = uint64_t{8} << 30;

absl::StatusOr<std::string> ReadWhole(const absl::StatusOr<OwnedFd>& file) {
  if (!file.ok()) return file.status();
  const uint64_t size = TRY_STATUS(Explain(changes::SizeOf(file->get()), "cannot read it"));
  if (size > kMaxReviewedFile) {
    return absl::ResourceExhaustedError(Cat("it is larger than ", kMaxReviewedFile >> 20, " MiB"));
  }
  return Explain(changes::ReadPiece(file->get(), 0, size), "cannot read it");
}

absl::StatusOr<std::string> Nothing() { return ""; }

mode_t IfContent(mode_t mode) { return changes::HasContent(mode) ? mode : 0; }

Result<OwnedFd> MakeNamelessFile(const std::string& folder) {
  std::string path = Join(folder, "baseline-XXXXXX");
  OwnedFd file = TRY(Own(mkostemp(path.data(), O_CLOEXEC)));
  TRY(Succeeded(unlink(path.c_str())));
  return file;
}

}  // namespace

absl::StatusOr<ChangedFiles> ChangesInLayer(const StoredSandbox& sandbox,
                                            const std::string& state) {
  ChangedFiles changed;
  OwnedFd layer = TRY_STATUS(sandbox.OpenLayer(LayerKind::kWorkspace));
  const auto workspace = std::make_shared<changes::Workspace>(TRY_STATUS(changes::Workspace::Open(
      std::move(layer), fs::Layer::Access::kRead, sandbox.LowerPath(), {state})));
  for (const changes::Change& change : TRY_STATUS(changes::Compare(*workspace)).changes) {
    ChangedFile file{change.path, IfContent(change.old_mode()), IfContent(change.new_mode()),
                     Nothing, Nothing};
    if (file.old_mode != 0) {
      file.read_old = [workspace, path = file.path, mode = file.old_mode] {
        return ReadWhole(workspace->host.OpenContent(path, mode));
      };
    }
    if (file.new_mode != 0) {
      file.read_new = [workspace, path = file.path, after = *change.after] {
        return ReadWhole(workspace->OpenContent(after, path));
      };
    }
    if (file.old_mode != 0 || file.new_mode != 0) changed.files.push_back(std::move(file));
  }
  return changed;
}

absl::StatusOr<std::unique_ptr<Baseline>> Baseline::Take(const std::string& workspace,
                                                         const std::string& state,
                                                         std::span<const std::string_view> only) {
  constexpr std::string_view kWhat = "cannot copy the workspace, to compare it after the run";
  std::unique_ptr<Baseline> baseline(
      new Baseline(TRY_STATUS(changes::HostTree::Open(workspace, {state})), only));
  std::vector<std::string> problems;  // They will come up again afterwards.
  uint64_t end = 0;
  for (const auto& [path, stamp] : baseline->Survey(problems)) {
    const absl::StatusOr<std::string> content = baseline->ReadNow(path, stamp.mode);
    if (!content.ok()) {
      baseline->copies_[path] = {stamp, content.status()};
      continue;
    }
    if (!baseline->pack_.valid()) {
      baseline->pack_ = TRY_STATUS(Explain(MakeNamelessFile(state), kWhat));
    }
    TRY_STATUS(Explain(WriteAll(baseline->pack_.get(), *content), kWhat));
    baseline->copies_[path] = {stamp, end, content->size()};
    end += content->size();
    if (end > kMaxBaseline) {
      return absl::ResourceExhaustedError(
          Cat(kWhat, ": it has more than ", kMaxBaseline >> 30, " GiB; review mode needs no copy"));
    }
  }
  return baseline;
}

std::map<std::string, fs::Stamp> Baseline::Survey(std::vector<std::string>& problems) const {
  std::map<std::string, fs::Stamp> found;
  std::vector<std::string> pending = only_;
  const auto enter = [&](const std::string& folder) -> absl::Status {
    for (const std::string& name : TRY_STATUS(tree_.List(folder))) {
      pending.push_back(changes::JoinPath(folder, name));
    }
    return absl::OkStatus();
  };
  absl::Status status = only_.empty() ? enter("") : absl::OkStatus();
  for (size_t seen = 0;; ++seen) {
    if (!status.ok()) problems.push_back(Cat(std::exchange(status, {}).message()));
    if (pending.empty()) return found;
    if (seen + pending.size() > kMaxSurveyed) break;
    const std::string path = std::move(pending.back());
    pending.pop_back();
    if (changes::IsInGitDirectory(path)) continue;
    const absl::StatusOr<std::optional<changes::HostFile>> file = tree_.Stat(path);
    status = file.status();
    if (!file.ok() || !*file) continue;
    const fs::Stamp& stamp = (*file)->stamp;
    if (changes::HasContent(stamp.mode)) found[path] = stamp;
    if (S_ISDIR(stamp.mode) && only_.empty()) status = enter(path);
  }
  problems.push_back(Cat("the workspace has more than ", kMaxSurveyed, " files"));
  return found;
}

absl::StatusOr<std::string> Baseline::ReadNow(const std::string& path, mode_t mode) const {
  return ReadWhole(tree_.OpenContent(path, mode));
}

absl::StatusOr<std::string> Baseline::ReadCopy(const std::string& path) const {
  const Copy& copy = copies_.at(path);
  if (!copy.offset.ok()) return copy.offset.status();
  return Explain(changes::ReadPiece(pack_.get(), *copy.offset, copy.size), "cannot read its copy");
}

// Times do not prove it: they move in ticks, and a mapping can write without moving them.
bool Baseline::IsUnchanged(const std::string& path, const fs::Stamp& now) const {
  const Copy& copy = copies_.at(path);
  if (!copy.offset.ok()) return copy.stamp == now;
  if (copy.stamp.mode != now.mode || copy.stamp.size != now.size) return false;
  const absl::StatusOr<std::string> before = ReadCopy(path);
  return before.ok() && before == ReadNow(path, now.mode);
}

ChangedFiles Baseline::Changes() const {
  ChangedFiles changed;
  std::map<std::string, fs::Stamp> paths = Survey(changed.problems);
  for (const auto& [path, copy] : copies_) paths.try_emplace(path);
  for (const auto& [path, now] : paths) {
    ChangedFile file{path, 0, now.mode, Nothing, Nothing};
    if (const auto copy = copies_.find(path); copy != copies_.end()) {
      if (IsUnchanged(path, now)) continue;
      file.old_mode = copy->second.stamp.mode;
      file.read_old = [this, name = file.path] { return ReadCopy(name); };
    }
    if (file.new_mode != 0) {
      file.read_new = [this, name = file.path, mode = file.new_mode] {
        return ReadNow(name, mode);
      };
    }
    changed.files.push_back(std::move(file));
  }
  return changed;
}

}  // namespace picket::sandbox

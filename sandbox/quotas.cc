#include "sandbox/quotas.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "absl/time/clock.h"
#include "base/fd.h"
#include "base/strings.h"
#include "policy/limits.h"

namespace picket::sandbox {
namespace {

constexpr absl::Duration kShortestPause = absl::Milliseconds(100);
// Of pause to measuring, so that a large tree takes a tenth of a CPU at most.
constexpr int kPauseRatio = 9;
// Each level holds a descriptor.
constexpr int kMaxDepth = 256;
constexpr int64_t kBlockSize = 512;

// The tree is hostile, and changes meanwhile. What cannot be read is not counted.
int64_t SizeBeneath(int parent, const std::string& name, int depth, std::set<ino_t>& linked) {
  const Result<OwnedFd> folder = OpenAt(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  if (!folder.ok()) return 0;
  const Result<std::vector<DirectoryEntry>> entries = ListDirectory(folder->get());
  if (!entries.ok()) return 0;
  int64_t size = 0;
  for (const DirectoryEntry& entry : *entries) {
    struct stat info {};
    if (fstatat(folder->get(), entry.name.c_str(), &info, AT_SYMLINK_NOFOLLOW) != 0) continue;
    const bool is_folder = S_ISDIR(info.st_mode);
    if (is_folder || info.st_nlink == 1 || linked.insert(info.st_ino).second) {
      size += info.st_blocks * kBlockSize;
    }
    if (is_folder && depth < kMaxDepth) {
      size += SizeBeneath(folder->get(), entry.name, depth + 1, linked);
    }
  }
  return size;
}

}  // namespace

std::string_view Quotas::Admit(std::string_view piece) {
  if (!plan_.output) return piece;
  const int64_t room = *plan_.output - output_.fetch_add(std::ssize(piece));
  if (std::ssize(piece) <= room) return piece;
  eventfd_write(alarm_, 1);
  return piece.substr(0, std::max<int64_t>(room, 0));
}

void Quotas::StartWatching() {
  if (plan_.disk) watcher_ = std::thread([this] { Watch(); });
}

void Quotas::StopWatching() {
  if (!watcher_.joinable()) return;
  stop_.Notify();
  watcher_.join();
}

void Quotas::Watch() {
  for (absl::Duration pause = kShortestPause; !stop_.WaitForNotificationWithTimeout(pause);) {
    const absl::Time start = absl::Now();
    if (MeasureDisk()) {
      eventfd_write(alarm_, 1);
      return;
    }
    pause = std::max(kShortestPause, kPauseRatio * (absl::Now() - start));
  }
}

bool Quotas::MeasureDisk() {
  std::set<ino_t> linked;
  int64_t size = 0;
  for (const std::string& layer : plan_.layers) size += SizeBeneath(AT_FDCWD, layer, 0, linked);
  past_disk_ = size > plan_.disk;
  return past_disk_;
}

std::string Quotas::Finish() {
  StopWatching();
  if (plan_.output && output_ > *plan_.output) {
    return Cat("the sandbox passed its output limit of ", policy::FormatBytes(*plan_.output));
  }
  // Once more, so that the status does not depend on when the last look was.
  if (plan_.disk && (past_disk_ || MeasureDisk())) {
    return Cat("the sandbox passed its disk limit of ", policy::FormatBytes(*plan_.disk));
  }
  return "";
}

}  // namespace picket::sandbox

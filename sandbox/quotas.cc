#include "sandbox/quotas.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "absl/time/clock.h"
#include "base/descendants.h"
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

// Of the folder `path`, which may change or go meanwhile.
std::vector<DirectoryEntry> EntriesOf(int parent, const std::string& path, OwnedFd& folder) {
  Result<OwnedFd> opened = OpenAt(parent, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  if (!opened.ok()) return {};
  folder = std::move(opened).value();
  Result<std::vector<DirectoryEntry>> entries = ListDirectory(folder.get());
  return entries.ok() ? std::move(entries).value() : std::vector<DirectoryEntry>();
}

// The tree is hostile. What cannot be read is not counted.
int64_t SizeBeneath(int parent, const std::string& name, int depth, std::set<ino_t>& seen) {
  OwnedFd folder;
  int64_t size = 0;
  for (const DirectoryEntry& entry : EntriesOf(parent, name, folder)) {
    struct stat info {};
    if (fstatat(folder.get(), entry.name.c_str(), &info, AT_SYMLINK_NOFOLLOW) != 0) continue;
    if (seen.insert(info.st_ino).second) size += info.st_blocks * kBlockSize;
    if (S_ISDIR(info.st_mode) && depth < kMaxDepth) {
      size += SizeBeneath(folder.get(), entry.name, depth + 1, seen);
    }
  }
  return size;
}

// Of the files on `device` that the sandbox holds open without a name, as temporary files often
// are.
int64_t SizeOfNameless(dev_t device, std::set<ino_t>& seen) {
  int64_t size = 0;
  for (const pid_t pid : DescendantsOf(getpid())) {
    OwnedFd folder;
    for (const DirectoryEntry& entry : EntriesOf(AT_FDCWD, Cat("/proc/", pid, "/fd"), folder)) {
      struct stat info {};
      if (fstatat(folder.get(), entry.name.c_str(), &info, 0) == 0 && info.st_dev == device &&
          info.st_nlink == 0 && seen.insert(info.st_ino).second) {
        size += info.st_blocks * kBlockSize;
      }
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
  std::set<ino_t> seen;
  int64_t size = 0;
  for (const std::string& layer : plan_.layers) size += SizeBeneath(AT_FDCWD, layer, 0, seen);
  struct stat info {};
  if (stat(plan_.layers.front().c_str(), &info) == 0) size += SizeOfNameless(info.st_dev, seen);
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

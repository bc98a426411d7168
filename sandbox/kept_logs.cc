#include "sandbox/kept_logs.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "absl/time/clock.h"
#include "base/fd.h"
#include "base/strings.h"
#include "sandbox/paths.h"

namespace picket::sandbox {
namespace {

constexpr std::string_view kSuffix = ".jsonl";
constexpr std::string_view kPruned = ".pruned";  // Its time says when.
constexpr time_t kPruneSeconds = 60;
constexpr off_t kLargeLog = off_t{1} << 20;

}  // namespace

KeptLogs::KeptLogs(std::string_view state_directory) : folder_(Join(state_directory, "logs")) {}

Result<> KeptLogs::Keep(const std::string& path, std::string_view name, uint64_t least_size) const {
  struct stat info {};
  if (lstat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode) ||
      static_cast<uint64_t>(info.st_size) < least_size) {
    return Ok{};
  }
  const std::string now = absl::FormatTime("%Y%m%dT%H%M%E6SZ", absl::Now(), absl::UTCTimeZone());
  const std::string kept = Join(folder_, Cat(name, "@", now, kSuffix));
  if (rename(path.c_str(), kept.c_str()) != 0) {
    if (mkdir(folder_.c_str(), S_IRWXU) != 0 && errno != EEXIST) return LastErrno();
    TRY(Succeeded(rename(path.c_str(), kept.c_str())));
  }
  if (info.st_size >= kLargeLog || IsPruningDue()) Prune();
  return Ok{};
}

bool KeptLogs::IsPruningDue() const {
  struct stat info {};
  return stat(Join(folder_, kPruned).c_str(), &info) != 0 ||
         std::abs(time(nullptr) - info.st_mtime) >= kPruneSeconds;
}

std::vector<KeptLog> KeptLogs::List() const {
  const Result<OwnedFd> folder = OpenAt(AT_FDCWD, folder_, O_PATH | O_DIRECTORY);
  if (!folder.ok()) return {};
  const Result<std::vector<DirectoryEntry>> entries = ListDirectory(folder->get());
  if (!entries.ok()) return {};
  std::vector<KeptLog> logs;
  for (const DirectoryEntry& entry : *entries) {
    const std::string& file = entry.name;
    const size_t at = file.find('@');
    struct stat info {};
    if (at == std::string::npos || !file.ends_with(kSuffix) ||
        fstatat(folder->get(), file.c_str(), &info, AT_SYMLINK_NOFOLLOW) != 0) {
      continue;
    }
    logs.push_back({.name = file.substr(0, at),
                    .time = file.substr(at + 1, file.size() - at - 1 - kSuffix.size()),
                    .path = Join(folder_, file),
                    .size = static_cast<uint64_t>(info.st_size)});
  }
  std::ranges::sort(logs, {}, &KeptLog::time);
  return logs;
}

void KeptLogs::Prune(size_t max_logs, uint64_t max_bytes) const {
  OpenAt(AT_FDCWD, Join(folder_, kPruned), O_WRONLY | O_CREAT | O_TRUNC, S_IRUSR | S_IWUSR)
      .IgnoreError();
  const std::vector<KeptLog> logs = List();
  uint64_t bytes = 0;
  for (size_t newer = 0; newer < logs.size(); ++newer) {
    const KeptLog& log = logs[logs.size() - 1 - newer];
    bytes += log.size;
    if (newer > 0 && (newer >= max_logs || bytes > max_bytes)) unlink(log.path.c_str());
  }
}

}  // namespace picket::sandbox

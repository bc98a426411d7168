#include "runsc-shim/shim/cgroup.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/cgroup_mounts.h"
#include "base/status.h"
#include "base/strings.h"
#include "base/within.h"
#include "runsc-shim/shim/host.h"

namespace picket::shim {
namespace {

using Words = std::vector<std::string>;

Words Split(std::string_view text, char separator) {
  return absl::StrSplit(Absl(text), separator, absl::SkipEmpty());
}

// Empty if no mount shows that cgroup.
std::string FolderOf(const std::vector<CgroupMount>& mounts, const std::string& controller,
                     const std::string& path) {
  for (const CgroupMount& mount : mounts) {
    if (mount.Serves(controller) && IsWithin(path, mount.root))
      return mount.point + path.substr(mount.root.size());
  }
  return "";
}

Counters ParseTable(std::string_view text) {
  Counters table;
  for (const std::string& line : Split(text, '\n')) {
    const Words words = Split(line, ' ');
    uint64_t value = 0;
    if (words.size() == 2 && absl::SimpleAtoi(words[1], &value)) table[words[0]] = value;
  }
  return table;
}

}  // namespace

absl::StatusOr<CgroupFiles> CgroupFiles::Of(pid_t pid) {
  const std::string path = Cat("/proc/", pid, "/cgroup");
  const std::string memberships = TRY_STATUS(Explain(ReadFile(path), "cannot read " + path));
  return Locate(memberships, TRY_STATUS(ReadMountTable()));
}

CgroupFiles CgroupFiles::Locate(std::string_view memberships, std::string_view mounts) {
  const std::vector<CgroupMount> hierarchies = CgroupMountsIn(mounts);
  CgroupFiles files;
  for (const std::string& line : Split(memberships, '\n')) {
    const Words fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    for (const std::string& controller : Words(absl::StrSplit(fields[1], ','))) {
      if (controller.starts_with("name=")) continue;
      std::string folder = FolderOf(hierarchies, controller, fields[2]);
      if (!folder.empty()) files.folders_[controller] = std::move(folder);
    }
  }
  return files;
}

bool CgroupFiles::Exists() const {
  return access(Path(is_v2() ? "cgroup.procs" : "memory.stat").c_str(), F_OK) == 0;
}

std::string CgroupFiles::Path(std::string_view file) const {
  const auto folder = folders_.find(is_v2() ? "" : file.substr(0, file.find('.')));
  return folder == folders_.end() ? "" : Cat(folder->second, "/", file);
}

std::string CgroupFiles::Text(std::string_view file) const {
  const Result<std::string> text = ReadFile(Path(file));
  return text.ok() ? *text : "";
}

uint64_t CgroupFiles::Number(std::string_view file) const {
  const std::string text = Text(file);
  if (text.starts_with("max")) return UINT64_MAX;
  uint64_t value = 0;
  return absl::SimpleAtoi(text, &value) ? value : 0;
}

Counters CgroupFiles::Table(std::string_view file) const { return ParseTable(Text(file)); }

absl::Status JoinCgroup(const std::string& path) {
  bool joined = false;
  for (const CgroupMount& mount : CgroupMountsIn(TRY_STATUS(ReadMountTable()))) {
    const std::string file = Cat(mount.point, "/", path, "/cgroup.procs");
    if (access(file.c_str(), F_OK) < 0) continue;
    TRY_STATUS(Explain(WriteFile(file, Cat(getpid())), "cannot join ShimCgroup by " + file));
    joined = true;
  }
  if (joined) return absl::OkStatus();
  return absl::InvalidArgumentError(Cat("ShimCgroup ", path, " does not exist"));
}

Result<OomWatch> OomWatch::Start(const CgroupFiles& cgroup) {
  OomWatch watch;
  watch.cgroup_ = cgroup;
  if (cgroup.is_v2()) {
    watch.fd_ = TRY(OpenAt(AT_FDCWD, cgroup.Path("memory.events"), O_RDONLY));
    watch.Take();
    return watch;
  }
  const std::string path = cgroup.Path("memory.oom_control");
  const OwnedFd control = TRY(OpenAt(AT_FDCWD, path, O_RDONLY));
  watch.fd_ = TRY(Own(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)));
  TRY(WriteFile(path.substr(0, path.rfind('/')) + "/cgroup.event_control",
                Cat(watch.fd(), " ", control.get())));
  return watch;
}

short OomWatch::events() const { return cgroup_.is_v2() ? POLLPRI : POLLIN; }

bool OomWatch::Take() {
  if (!cgroup_.is_v2()) {
    eventfd_t ignored = 0;
    return eventfd_read(fd(), &ignored) == 0 && cgroup_.Exists();  // Its removal rings too.
  }
  lseek(fd(), 0, SEEK_SET);
  const Result<std::string> text = ReadAll(fd(), 4096);
  if (!text.ok()) {
    fd_ = {};  // The cgroup has gone, and its file would poll as ready for ever.
    return false;
  }
  const uint64_t kills = ParseTable(*text)["oom_kill"];
  return kills > std::exchange(kills_, kills);
}

}  // namespace picket::shim

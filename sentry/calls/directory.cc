// The working and root directories, and listing directories.

#include <dirent.h>
#include <linux/capability.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "sentry/calls/calls.h"
#include "sentry/calls/paths.h"
#include "sentry/kernel.h"
#include "sentry/lane/publisher.h"

namespace picket::sentry {
namespace {

enum class DirentLayout : uint8_t { kOld, kLarge };

// Lists the directory afresh. A name keeps its offset, so that a reader in the middle of the old
// listing neither misses nor repeats one.
Result<> Relist(fs::Node& directory, Listing& listing) {
  std::vector<DirectoryEntry> entries = TRY(fs::View::List(directory));
  fs::Node& parent = directory.parent() ? *directory.parent() : directory;
  entries.insert(entries.begin(), {{".", TRY(directory.StatRecent()).inode, DT_DIR},
                                   {"..", TRY(parent.StatRecent()).inode, DT_DIR}});
  const auto old = std::exchange(listing.entries, {});
  absl::flat_hash_map<absl::string_view, uint64_t> offsets;
  for (const auto& [offset, entry] : old) offsets.emplace(entry.name, offset);
  for (DirectoryEntry& entry : entries) {
    const auto known = offsets.find(entry.name);
    listing.entries.emplace_back(known != offsets.end() ? known->second : listing.next_offset++,
                                 std::move(entry));
  }
  if (!old.empty()) std::ranges::sort(listing.entries, {}, [](const auto& at) { return at.first; });
  return Ok{};
}

std::string EncodeEntry(const DirectoryEntry& entry, uint64_t offset, DirentLayout layout) {
  // Both layouts start with the inode, the offset and the length. The old one has its type last.
  constexpr size_t kHeader = 18;
  const auto length = static_cast<uint16_t>((kHeader + entry.name.size() + 2 + 7) & ~size_t{7});
  std::string record(length, '\0');
  std::memcpy(record.data(), &entry.inode, 8);
  std::memcpy(&record[8], &offset, 8);
  std::memcpy(&record[16], &length, 2);
  const bool old = layout == DirentLayout::kOld;
  record[old ? length - 1 : kHeader] = static_cast<char>(entry.type);
  entry.name.copy(&record[old ? kHeader : kHeader + 1], entry.name.size());
  return record;
}

// The stand-in's own file offset is the cursor, so lseek, dup and fork need no trapping.
Result<int64_t> ReadDirectory(Task& task, GuestFd fd, GuestBuffer out, size_t size,
                              DirentLayout layout) {
  const Descriptor descriptor = TRY(task.Describe(fd));
  OpenFile* file = descriptor.file();
  if (file == nullptr || file->stand_in.empty()) return Errno{ENOTDIR};
  // EBADF for O_PATH.
  const auto cursor = static_cast<uint64_t>(TRY(Checked(lseek(descriptor.fd(), 0, SEEK_CUR))));
  if (file->node->removed()) return Errno{ENOENT};
  Listing& listing = file->listing;
  if (cursor == 0 || listing.entries.empty()) {
    TRY(Relist(*file->node, listing));
    task.kernel().open_files().Charge(listing.entries.size());
    if (Publisher* lane = task.lane()) lane->OnHeld(*file);
  }

  std::string records;
  uint64_t reached = cursor;
  for (auto at = std::ranges::upper_bound(listing.entries, cursor, {},
                                          [](const auto& entry) { return entry.first; });
       at != listing.entries.end(); ++at) {
    const std::string record = EncodeEntry(at->second, at->first, layout);
    if (records.size() + record.size() > size) {
      if (records.empty()) return Errno{EINVAL};
      break;
    }
    records += record;
    reached = at->first;
  }
  if (records.empty()) return int64_t{0};
  TRY(task.memory().WriteExact(out.address, std::as_bytes(std::span(records))));
  TRY(Checked(lseek(descriptor.fd(), static_cast<off_t>(reached), SEEK_SET)));
  return static_cast<int64_t>(records.size());
}

Result<> Enter(Task& task, const Target& directory) {
  if (!directory->is_directory()) return Errno{ENOTDIR};
  TRY(fs::CheckAccess(task.caller(), *directory, X_OK));
  task.context().directory = directory.node;
  task.context_changed = true;
  return Ok{};
}

std::string PathBeneath(const fs::Node& root, const fs::Node& directory) {
  if (&directory == &root) return "/";
  for (const fs::Node* at = &directory; at != nullptr; at = at->parent().get()) {
    if (at == &root) return directory.PathFrom(&root);
  }
  return "(unreachable)" + directory.DisplayPath();
}

}  // namespace

Result<int64_t> SysGetdents64(Task& task, GuestFd fd, GuestBuffer out, unsigned size) {
  return ReadDirectory(task, fd, out, size, DirentLayout::kLarge);
}

Result<int64_t> SysGetdents(Task& task, GuestFd fd, GuestBuffer out, unsigned size) {
  return ReadDirectory(task, fd, out, size, DirentLayout::kOld);
}

Result<int64_t> SysGetcwd(Task& task, GuestBuffer out, size_t size) {
  const fs::Node& directory = *task.context().directory;
  if (directory.removed()) return Errno{ENOENT};
  const std::string path = PathBeneath(*task.caller().root(), directory) + '\0';
  if (path.size() > PATH_MAX) return Errno{ENAMETOOLONG};
  if (path.size() > size) return Errno{ERANGE};
  TRY(task.memory().WriteExact(out.address, std::as_bytes(std::span(path))));
  return static_cast<int64_t>(path.size());
}

Result<> SysChdir(Task& task, GuestString path) {
  return Enter(task, TRY(Resolve(task, kWorkingDirectory, path)));
}

Result<> SysFchdir(Task& task, GuestFd fd) { return Enter(task, TRY(TargetOf(task, fd))); }

Result<> SysChroot(Task& task, GuestString path) {
  const Target directory = TRY(Resolve(task, kWorkingDirectory, path));
  if (!directory->is_directory()) return Errno{ENOTDIR};
  TRY(fs::CheckAccess(task.caller(), *directory, X_OK));
  if (!task.identity().Has(CAP_SYS_CHROOT)) return Errno{EPERM};
  task.context().root = directory.node;
  task.context_changed = true;
  return Ok{};
}

Result<int64_t> SysUmask(Task& task, Mode mask) {
  return int64_t{std::exchange(task.context().umask, mask.value & 0777)};
}

}  // namespace picket::sentry

#include "transfer/tree_writer.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/strings.h"

namespace picket::transfer {
namespace {

constexpr uint64_t kEntryCost = 4096;
constexpr int kResolveAttempts = 100;

std::array<timespec, 2> TimesOf(const wire::FileEntry& entry) {
  constexpr int64_t kBillion = 1'000'000'000;
  const int64_t rest = (entry.modified() % kBillion + kBillion) % kBillion;
  const timespec time{entry.modified() / kBillion - (entry.modified() % kBillion < 0 ? 1 : 0),
                      rest};
  return {time, time};
}

std::pair<std::string, std::string> SplitLastName(const std::string& path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string::npos) return {".", path};
  return {path.substr(0, slash), path.substr(slash + 1)};
}

Result<> Vacate(const TreeWriter::Place& place) {
  if (unlinkat(place.parent.get(), place.name.c_str(), 0) == 0 || errno == ENOENT) return Ok{};
  return LastErrno();
}

// Leaves a hole for zeros.
Result<> AppendSparsely(int file, std::string_view piece) {
  if (piece.find_first_not_of('\0') != std::string_view::npos) return WriteAll(file, piece);
  return Succeeded(lseek(file, std::ssize(piece), SEEK_CUR));
}

}  // namespace

absl::StatusOr<std::string> CleanPath(std::string_view path) {
  std::string clean;
  for (const absl::string_view name : absl::StrSplit(Absl(path), '/', absl::SkipEmpty())) {
    if (name == ".." || name.find('\0') != absl::string_view::npos) {
      return absl::InvalidArgumentError(Cat("the entry '", path, "' leads out of its folder"));
    }
    if (name != ".") clean += Cat(clean.empty() ? "" : "/", name);
  }
  return clean;
}

std::string TreeWriter::Shown(std::string_view path) const {
  const std::string whole =
      Cat(options_.top, options_.top.empty() || path.empty() ? "" : "/", path);
  return whole.empty() ? "." : whole;
}

Result<OwnedFd> TreeWriter::OpenFolder(const std::string& path, int flags) const {
  const open_how how{.flags = static_cast<uint64_t>(flags | O_DIRECTORY | O_CLOEXEC),
                     .resolve = options_.as_root ? uint64_t{RESOLVE_IN_ROOT}
                                                 : uint64_t{RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS}};
  // Any rename on the host can make the kernel unsure of a "..".
  for (int attempt = 1;; ++attempt) {
    Result<OwnedFd> folder = Own(syscall(SYS_openat2, folder_, path.c_str(), &how, sizeof how));
    if (!folder.Is(EAGAIN) || attempt == kResolveAttempts) return folder;
  }
}

Result<OwnedFd> TreeWriter::MakeFolders(const std::string& path) {
  Result<OwnedFd> folder = OpenFolder(path, O_PATH);
  if (!folder.Is(ENOENT) || path == ".") return folder;
  const auto [above, name] = SplitLastName(path);
  const OwnedFd parent = TRY(MakeFolders(above));
  if (!Count(kEntryCost).ok()) return Errno{EDQUOT};
  TRY(Succeeded(mkdirat(parent.get(), name.c_str(), 0755)));
  if (options_.as_root) TRY(Succeeded(fchmodat(parent.get(), name.c_str(), 0755, 0)));
  return OpenFolder(path, O_PATH);
}

absl::StatusOr<TreeWriter::Place> TreeWriter::Reach(std::string_view path) {
  const std::string whole = Shown(TRY_STATUS(CleanPath(path)));
  auto [above, name] = SplitLastName(whole);
  return Place{TRY_STATUS(Explain(MakeFolders(above), "cannot reach " + whole)), std::move(name)};
}

absl::Status TreeWriter::Count(uint64_t bytes) {
  if (bytes > options_.max_bytes - bytes_) {
    return absl::OutOfRangeError(
        Cat("the files take more than the limit of ", options_.max_bytes, " bytes"));
  }
  bytes_ += bytes;
  return absl::OkStatus();
}

Result<> TreeWriter::SetAttributes(int file, const wire::FileEntry& entry) const {
  mode_t mode = entry.mode() & (options_.as_root ? ALLPERMS : ACCESSPERMS | S_ISVTX);
  if (options_.as_root && geteuid() == 0) {
    // An owner that our user namespace does not have stays root.
    if (fchown(file, entry.uid(), entry.gid()) != 0 && errno != EINVAL) return LastErrno();
  } else if (options_.as_root) {
    mode |= S_ISDIR(entry.mode()) ? S_IRUSR | S_IXUSR : S_IRUSR;  // Or we could not export it.
  }
  TRY(Succeeded(fchmod(file, mode)));
  return Succeeded(futimens(file, TimesOf(entry).data()));
}

absl::Status TreeWriter::AddFile(const Place& place, const wire::FileEntry& entry,
                                 const Source& content) {
  const std::string what = "cannot write " + Shown(entry.path());
  TRY_STATUS(Count(entry.size()));
  // A file that is replaced stays whole until the new one is.
  struct stat old {};
  const int parent = place.parent.get();
  const bool replaces = fstatat(parent, place.name.c_str(), &old, AT_SYMLINK_NOFOLLOW) == 0;
  const std::string name = replaces ? Cat(".picket-copy-", getpid()) : place.name;
  const OwnedFd file =
      TRY_STATUS(Explain(OpenAt(parent, name, O_WRONLY | O_CREAT | O_EXCL, 0600), what));
  const auto fill = [&]() -> absl::Status {
    TRY_STATUS(Copy(content, [&](std::string_view piece) {
      return Explain(AppendSparsely(file.get(), piece), what).status();
    }));
    TRY_STATUS(Explain(Succeeded(ftruncate(file.get(), lseek(file.get(), 0, SEEK_CUR))), what));
    TRY_STATUS(Explain(SetAttributes(file.get(), entry), what));
    if (!replaces) return absl::OkStatus();
    return Explain(Succeeded(renameat(parent, name.c_str(), parent, place.name.c_str())), what)
        .status();
  };
  absl::Status filled = fill();
  if (!filled.ok()) unlinkat(parent, name.c_str(), 0);
  return filled;
}

Result<> TreeWriter::AddOther(const Place& place, const wire::FileEntry& entry) {
  const int parent = place.parent.get();
  const char* name = place.name.c_str();
  if (S_ISDIR(entry.mode())) {
    struct stat old {};
    const bool exists = fstatat(parent, name, &old, AT_SYMLINK_NOFOLLOW) == 0;
    if (!exists || !S_ISDIR(old.st_mode)) {
      if (exists && !options_.as_root) return Errno{ENOTDIR};
      TRY(Vacate(place));
      TRY(Succeeded(mkdirat(parent, name, S_IRWXU)));
    } else if (!options_.as_root) {
      return Ok{};  // As cp does, it is left as it is.
    }
    directories_[entry.path()] = entry;
    return Ok{};
  }
  if (!S_ISLNK(entry.mode()) && !S_ISFIFO(entry.mode())) return Ok{};
  TRY(Vacate(place));
  TRY(Succeeded(S_ISLNK(entry.mode()) ? symlinkat(entry.target().c_str(), parent, name)
                                      : mkfifoat(parent, name, entry.mode() & ACCESSPERMS)));
  if (options_.as_root) {
    std::ignore = fchownat(parent, name, entry.uid(), entry.gid(), AT_SYMLINK_NOFOLLOW);
  }
  return Succeeded(utimensat(parent, name, TimesOf(entry).data(), AT_SYMLINK_NOFOLLOW));
}

absl::Status TreeWriter::Add(const wire::FileEntry& entry, const Source& content) {
  TRY_STATUS(Count(kEntryCost));
  const Place place = TRY_STATUS(Reach(entry.path()));
  if (HasContent(entry)) return AddFile(place, entry, content);
  const std::string what = "cannot write " + Shown(entry.path());
  if (!entry.has_same_as()) return Explain(AddOther(place, entry), what).status();
  const Place first = TRY_STATUS(Reach(entry.same_as()));
  TRY_STATUS(Explain(Vacate(place), what));
  return Explain(Succeeded(linkat(first.parent.get(), first.name.c_str(), place.parent.get(),
                                  place.name.c_str(), 0)),
                 what)
      .status();
}

absl::Status TreeWriter::AddAll(EntryReader& reader) {
  while (const std::optional<wire::FileEntry> entry = TRY_STATUS(reader.Next())) {
    TRY_STATUS(Add(*entry, reader.Content(entry->size())));
  }
  return Finish();
}

absl::Status TreeWriter::Finish() {
  for (const auto& [path, entry] : std::exchange(directories_, {})) {
    const std::string whole = Shown(TRY_STATUS(CleanPath(path)));
    const Result<OwnedFd> folder = OpenFolder(whole, O_RDONLY | O_NOFOLLOW);
    if (folder.Is(ENOENT) || folder.Is(ENOTDIR) || folder.Is(ELOOP)) continue;  // Replaced since.
    TRY_STATUS(Explain(folder.ok() ? SetAttributes(folder->get(), entry) : folder.error(),
                       "cannot write " + whole));
  }
  return absl::OkStatus();
}

}  // namespace picket::transfer

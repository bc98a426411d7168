#include "transfer/tree_reader.h"

#include <fcntl.h>

#include <algorithm>
#include <map>

#include "base/fd.h"
#include "base/status.h"
#include "base/strings.h"

namespace picket::transfer {
namespace {

// Each level holds a descriptor.
constexpr int kDeepest = 512;

class Walker {
 public:
  Walker(const std::string& top, const WalkOptions& options, const Visitor& visit)
      : top_(top), options_(options), visit_(visit) {}

  absl::Status Step(int parent, const std::string& name, const std::string& path, int depth) {
    struct stat info {};
    if (fstatat(parent, name.c_str(), &info, AT_SYMLINK_NOFOLLOW) != 0) {
      return Missed(LastErrno(), path);
    }
    if (options_.skips && options_.skips(path, info)) return absl::OkStatus();
    wire::FileEntry entry = EntryOf(path, info);
    if (S_ISLNK(info.st_mode)) {
      const Result<std::string> target = ReadLinkAt(parent, name);
      if (!target.ok()) return Missed(target.error(), path);
      entry.set_target(*target);
    }
    if (options_.content && S_ISREG(info.st_mode)) return VisitFile(parent, name, entry, info);
    if (options_.content && !S_ISDIR(info.st_mode) && !S_ISLNK(info.st_mode) &&
        !S_ISFIFO(info.st_mode)) {
      return absl::OkStatus();
    }
    TRY_STATUS(visit_(entry, {}));
    if (!S_ISDIR(info.st_mode) || depth == options_.depth) return absl::OkStatus();
    return Descend(parent, name, path, depth);
  }

 private:
  std::string Shown(const std::string& path) const {
    return Cat(top_, path.empty() || top_.ends_with('/') ? "" : "/", path);
  }

  absl::Status Missed(Errno error, const std::string& path) const {
    absl::Status status = ErrnoStatus(error, "cannot read " + Shown(path));
    if (path.empty()) return status;
    if (error == Errno{ENOENT}) return absl::OkStatus();  // Removed meanwhile.
    if (!absl::IsPermissionDenied(status) || !options_.on_denied) return status;
    options_.on_denied(status);
    return absl::OkStatus();
  }

  absl::Status VisitFile(int parent, const std::string& name, wire::FileEntry& entry,
                         const struct stat& info) {
    const Result<OwnedFd> file = OpenAt(parent, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    if (!file.ok()) return Missed(file.error(), entry.path());
    if (info.st_nlink > 1) {
      const auto [first, is_new] = linked_.try_emplace({info.st_dev, info.st_ino}, entry.path());
      if (!is_new) entry.set_same_as(first->second);
    }
    return visit_(entry, ContentOf(file->get(), entry.size(), Shown(entry.path())));
  }

  absl::Status Descend(int parent, const std::string& name, const std::string& path, int depth) {
    if (depth == kDeepest || path.size() >= PATH_MAX) return Missed(Errno{ENAMETOOLONG}, path);
    const Result<OwnedFd> folder = OpenAt(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    Result<std::vector<DirectoryEntry>> children =
        folder.ok() ? ListDirectory(folder->get()) : folder.error();
    if (!children.ok()) return Missed(children.error(), path);
    std::ranges::sort(*children, {}, &DirectoryEntry::name);
    for (const DirectoryEntry& child : *children) {
      TRY_STATUS(Step(folder->get(), child.name, Cat(path, path.empty() ? "" : "/", child.name),
                      depth + 1));
    }
    return absl::OkStatus();
  }

  const std::string& top_;
  const WalkOptions& options_;
  const Visitor& visit_;
  std::map<std::pair<dev_t, ino_t>, std::string> linked_;
};

}  // namespace

Source ContentOf(int file, uint64_t size, const std::string& name) {
  return [from = ReadFrom(file, name), left = size,
          name]() mutable -> absl::StatusOr<std::string_view> {
    if (left == 0) return std::string_view();
    const std::string_view piece = TRY_STATUS(from()).substr(0, left);
    if (piece.empty()) return absl::AbortedError(name + " shrank while it was being read");
    left -= piece.size();
    return piece;
  };
}

absl::Status WalkTree(const std::string& top, const WalkOptions& options, const Visitor& visit) {
  return Walker(top, options, visit).Step(AT_FDCWD, top, "", 0);
}

absl::Status PackTree(const std::string& top, const WalkOptions& options, const Sink& sink) {
  TRY_STATUS(WalkTree(top, options, [&](const wire::FileEntry& entry, const Source& content) {
    TRY_STATUS(WriteEntry(sink, entry));
    return options.content && HasContent(entry) ? Copy(content, sink) : absl::OkStatus();
  }));
  return WriteEnd(sink);
}

}  // namespace picket::transfer

#include "base/fd.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>

namespace picket {
namespace {

Result<> CopyRange(int from, int to, off_t offset, off_t end) {
  TRY(Checked(lseek(to, offset, SEEK_SET)));
  while (offset < end) {
    const auto wanted = static_cast<size_t>(end - offset);
    ssize_t copied = copy_file_range(from, &offset, to, nullptr, wanted, 0);
    // copy_file_range refuses to cross most file systems.
    if (copied < 0) copied = sendfile(to, from, &offset, wanted);
    if (TRY(Checked(copied)) == 0) break;  // The source shrank meanwhile.
  }
  return Ok{};
}

}  // namespace

OwnedFd::~OwnedFd() {
  if (fd_ < 0) return;
  const int saved = errno;
  ::close(fd_);  // No retry: Linux frees the number even on EINTR.
  errno = saved;
}

Result<OwnedFd> Own(long fd) {
  if (fd < 0) return LastErrno();
  return OwnedFd(static_cast<int>(fd));
}

Result<OwnedFd> OpenAt(int directory, const std::string& path, int flags, mode_t mode) {
  return Own(openat(directory, path.c_str(), flags | O_CLOEXEC, mode));
}

Result<OwnedFd> Duplicate(int fd) { return Own(fcntl(fd, F_DUPFD_CLOEXEC, 0)); }

Result<OwnedFd> MemoryFile(std::string_view content) {
  OwnedFd file = TRY(Own(memfd_create("picket", MFD_CLOEXEC)));
  TRY(WriteAll(file.get(), content));
  TRY(Checked(lseek(file.get(), 0, SEEK_SET)));
  return file;
}

Result<std::string> ReadAll(int fd, size_t limit) {
  std::string content;
  std::array<char, 16384> buffer;
  while (true) {
    const ssize_t size = TRY(Checked(TEMP_FAILURE_RETRY(read(fd, buffer.data(), buffer.size()))));
    if (size == 0) return content;
    content.append(buffer.data(), size);
    if (content.size() > limit) return Errno{EFBIG};
  }
}

Result<std::string> ReadFileAt(int directory, const std::string& path, size_t limit) {
  const OwnedFd file = TRY(OpenAt(directory, path, O_RDONLY));
  return ReadAll(file.get(), limit);
}

Result<std::string> ReadLinkAt(int directory, const std::string& path) {
  std::array<char, PATH_MAX> buffer;
  const ssize_t size =
      TRY(Checked(readlinkat(directory, path.c_str(), buffer.data(), buffer.size())));
  return std::string(buffer.data(), size);
}

Result<> WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    bytes.remove_prefix(TRY(Checked(TEMP_FAILURE_RETRY(write(fd, bytes.data(), bytes.size())))));
  }
  return Ok{};
}

Result<> CopyContent(int from, int to) {
  struct stat info {};
  TRY(Succeeded(fstat(from, &info)));
  for (off_t offset = 0; offset < info.st_size;) {
    const Result<off_t> data = Checked(lseek(from, offset, SEEK_DATA));
    if (data.Is(ENXIO)) break;  // Only a hole is left.
    const off_t start = TRY(data);
    offset = TRY(Checked(lseek(from, start, SEEK_HOLE)));
    TRY(CopyRange(from, to, start, offset));
  }
  return Succeeded(ftruncate(to, info.st_size));
}

Result<std::vector<DirectoryEntry>> ListDirectory(int fd) {
  const OwnedFd directory = TRY(OpenAt(fd, ".", O_RDONLY | O_DIRECTORY));
  std::vector<DirectoryEntry> entries;
  alignas(dirent64) std::array<char, 32768> buffer;
  while (true) {
    const ssize_t size = TRY(Checked(getdents64(directory.get(), buffer.data(), buffer.size())));
    if (size == 0) return entries;
    for (ssize_t offset = 0; offset < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&buffer[offset]);
      offset += entry->d_reclen;
      const std::string_view name = entry->d_name;
      if (name == "." || name == "..") continue;
      entries.push_back({std::string(name), entry->d_ino, entry->d_type});
    }
  }
}

}  // namespace picket

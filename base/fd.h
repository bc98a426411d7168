// Owned host descriptors, and the few calls on them that everyone needs.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/result.h"

namespace picket {

class OwnedFd {
 public:
  OwnedFd() = default;
  explicit OwnedFd(int fd) : fd_(fd) {}
  OwnedFd(OwnedFd&& from) noexcept : fd_(std::exchange(from.fd_, -1)) {}
  OwnedFd& operator=(OwnedFd&& from) noexcept {
    OwnedFd doomed(std::move(from));
    std::swap(fd_, doomed.fd_);
    return *this;
  }
  ~OwnedFd();

  // Borrows the number. There is deliberately no conversion to int.
  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }
  int Release() { return std::exchange(fd_, -1); }

 private:
  int fd_ = -1;
};

// Wraps the result of a host call that returns a descriptor.
Result<OwnedFd> Own(long fd);

// These add close-on-exec.
Result<OwnedFd> OpenAt(int directory, const std::string& path, int flags, mode_t mode = 0);
Result<OwnedFd> Duplicate(int fd);
Result<OwnedFd> MemoryFile(std::string_view content);

// Reads from the current offset to the end. EFBIG if there is more than `limit`.
Result<std::string> ReadAll(int fd, size_t limit);
Result<std::string> ReadFileAt(int directory, const std::string& path, size_t limit);
Result<std::string> ReadLinkAt(int directory, const std::string& path);
Result<> WriteAll(int fd, std::string_view bytes);

// Fills the empty file `to` with the bytes of `from`, sharing blocks where the file system can and
// keeping holes. Moves both offsets.
Result<> CopyContent(int from, int to);

struct DirectoryEntry {
  std::string name;
  uint64_t inode = 0;
  uint8_t type = 0;  // DT_*.
};

// Lists the directory that `fd` refers to (O_PATH will do) in the host's order, without the dots.
Result<std::vector<DirectoryEntry>> ListDirectory(int fd);

}  // namespace picket

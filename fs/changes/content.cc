#include "fs/changes/content.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

namespace picket::fs::changes {

Result<uint64_t> SizeOf(int fd) {
  struct stat info {};
  TRY(Succeeded(fstat(fd, &info)));
  return static_cast<uint64_t>(info.st_size);
}

Result<std::string> ReadPiece(int fd, uint64_t offset, size_t size) {
  std::string piece(size, '\0');
  size_t filled = 0;
  while (filled < size) {
    const ssize_t got = TRY(Checked(TEMP_FAILURE_RETRY(
        pread(fd, &piece[filled], size - filled, static_cast<off_t>(offset + filled)))));
    if (got == 0) break;
    filled += got;
  }
  piece.resize(filled);
  return piece;
}

Result<bool> SameContent(int a, int b) {
  const uint64_t size = TRY(SizeOf(a));
  if (size != TRY(SizeOf(b))) return false;
  for (uint64_t offset = 0; offset < size; offset += kPieceSize) {
    const size_t wanted = std::min<uint64_t>(size - offset, kPieceSize);
    const std::string piece = TRY(ReadPiece(a, offset, wanted));
    if (piece != TRY(ReadPiece(b, offset, wanted))) return false;
  }
  return true;
}

}  // namespace picket::fs::changes

// Reading regular files of any size, a piece at a time. Their offsets do not move.
#pragma once

#include <cstdint>
#include <string>

#include "base/result.h"

namespace picket::fs::changes {

inline constexpr size_t kPieceSize = size_t{64} << 10;

Result<uint64_t> SizeOf(int fd);
// Fewer than `size` bytes only at the end.
Result<std::string> ReadPiece(int fd, uint64_t offset, size_t size = kPieceSize);
Result<bool> SameContent(int a, int b);

}  // namespace picket::fs::changes

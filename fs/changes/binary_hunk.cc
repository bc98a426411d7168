#include "fs/changes/binary_hunk.h"

#define ZLIB_CONST
#include <zlib.h>

#include <array>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "base/status.h"
#include "base/strings.h"
#include "fs/changes/content.h"

namespace picket::fs::changes {
namespace {

constexpr size_t kBytesPerLine = 52;
constexpr std::string_view kLengths = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
constexpr std::string_view kDigits =
    "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

void AppendLine(std::string_view bytes, std::string& text) {
  text += kLengths[bytes.size() - 1];
  for (size_t start = 0; start < bytes.size(); start += 4) {
    uint32_t group = 0;
    for (size_t i = start; i < start + 4; ++i) {
      group = group << 8 | (i < bytes.size() ? static_cast<unsigned char>(bytes[i]) : 0);
    }
    std::array<char, 5> digits{};
    for (size_t i = digits.size(); i-- > 0; group /= 85) digits[i] = kDigits[group % 85];
    text.append(digits.data(), digits.size());
  }
  text += '\n';
}

// Encodes and removes the full lines of `bytes`; with `last`, the rest too.
std::string TakeLines(std::string& bytes, bool last) {
  std::string text;
  size_t start = 0;
  for (; start + (last ? 1 : kBytesPerLine) <= bytes.size(); start += kBytesPerLine) {
    AppendLine(std::string_view{bytes}.substr(start, kBytesPerLine), text);
  }
  bytes.erase(0, start);
  return text;
}

void Deflate(z_stream& stream, std::string_view input, bool last, std::string& output) {
  stream.next_in = reinterpret_cast<const Bytef*>(input.data());
  stream.avail_in = input.size();
  std::array<char, 16384> buffer;
  do {
    stream.next_out = reinterpret_cast<Bytef*>(buffer.data());
    stream.avail_out = buffer.size();
    deflate(&stream, last ? Z_FINISH : Z_NO_FLUSH);  // Cannot fail on a sound stream.
    output.append(buffer.data(), buffer.size() - stream.avail_out);
  } while (stream.avail_out == 0);
}

}  // namespace

absl::Status WriteBinaryHunk(int fd, PatchSink sink) {
  const uint64_t size = TRY_STATUS(Explain(SizeOf(fd), "cannot examine a file"));
  z_stream stream{};
  if (deflateInit(&stream, Z_BEST_SPEED) != Z_OK) return absl::InternalError("cannot start zlib");
  const absl::Cleanup end = [&] { deflateEnd(&stream); };

  TRY_STATUS(sink(Cat("literal ", size, "\n")));
  std::string deflated;
  for (bool last = false; !last;) {
    const std::string piece =
        TRY_STATUS(Explain(ReadPiece(fd, stream.total_in), "cannot read a file"));
    last = piece.size() < kPieceSize;
    Deflate(stream, piece, last, deflated);
    TRY_STATUS(sink(TakeLines(deflated, last)));
  }
  if (stream.total_in != size) return absl::AbortedError("a file changed while it was read");
  return sink("\n");
}

}  // namespace picket::fs::changes

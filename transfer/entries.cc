#include "transfer/entries.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/fd.h"
#include "base/status.h"
#include "base/strings.h"

namespace picket::transfer {
namespace {

constexpr size_t kPiece = size_t{64} * 1024;
constexpr uint32_t kMaxEntry = 32 * 1024;

}  // namespace

Source ReadFrom(int fd, std::string name) {
  return [fd, name = std::move(name),
          buffer = std::string(kPiece, '\0')]() mutable -> absl::StatusOr<std::string_view> {
    const ssize_t size = TEMP_FAILURE_RETRY(read(fd, buffer.data(), buffer.size()));
    if (size >= 0) return std::string_view(buffer.data(), size);
    const Errno error = LastErrno();
    return ErrnoStatus(error, "cannot read " + name);
  };
}

Sink WriteTo(int fd, std::string name) {
  return [fd, what = "cannot write " + std::move(name)](std::string_view bytes) {
    return Explain(WriteAll(fd, bytes), what).status();
  };
}

absl::Status Copy(const Source& from, const Sink& to) {
  for (std::string_view piece; !(piece = TRY_STATUS(from())).empty();) TRY_STATUS(to(piece));
  return absl::OkStatus();
}

wire::FileEntry EntryOf(std::string path, const struct stat& info) {
  constexpr int64_t kBillion = 1'000'000'000;
  constexpr int64_t kFarthest = INT64_MAX / kBillion - 1;
  wire::FileEntry entry;
  entry.set_path(std::move(path));
  entry.set_mode(info.st_mode);
  entry.set_uid(info.st_uid);
  entry.set_gid(info.st_gid);
  entry.set_size(info.st_size);
  entry.set_modified(std::clamp(info.st_mtim.tv_sec, -kFarthest, kFarthest) * kBillion +
                     info.st_mtim.tv_nsec);
  return entry;
}

bool HasContent(const wire::FileEntry& entry) {
  return S_ISREG(entry.mode()) && !entry.has_same_as();
}

absl::Status WriteEntry(const Sink& sink, const wire::FileEntry& entry) {
  const auto size = static_cast<uint32_t>(entry.ByteSizeLong());
  std::string bytes(reinterpret_cast<const char*>(&size), sizeof size);
  entry.AppendToString(&bytes);
  return sink(bytes);
}

absl::Status WriteEnd(const Sink& sink) {
  wire::FileEntry end;
  end.set_last(true);
  return WriteEntry(sink, end);
}

absl::StatusOr<std::string_view> EntryReader::Take(uint64_t most) {
  if (unread_.empty()) unread_ = TRY_STATUS(source_());
  if (unread_.empty()) return absl::DataLossError("the stream of files was cut short");
  const std::string_view taken = unread_.substr(0, most);
  unread_.remove_prefix(taken.size());
  return taken;
}

absl::StatusOr<std::string> EntryReader::TakeExactly(size_t size) {
  std::string bytes;
  while (bytes.size() < size) bytes += TRY_STATUS(Take(size - bytes.size()));
  return bytes;
}

absl::StatusOr<std::optional<wire::FileEntry>> EntryReader::Next() {
  uint32_t size = 0;
  std::memcpy(&size, TRY_STATUS(TakeExactly(sizeof size)).data(), sizeof size);
  wire::FileEntry entry;
  if (size > kMaxEntry || !entry.ParseFromString(TRY_STATUS(TakeExactly(size)))) {
    return absl::DataLossError("the stream of files is malformed");
  }
  if (entry.last()) return std::nullopt;
  return entry;
}

Source EntryReader::Content(uint64_t size) {
  return [this, left = size]() mutable -> absl::StatusOr<std::string_view> {
    if (left == 0) return std::string_view();
    const std::string_view piece = TRY_STATUS(Take(left));
    left -= piece.size();
    return piece;
  };
}

}  // namespace picket::transfer

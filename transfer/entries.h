// A stream of files, as it passes into and out of a sandbox. Each is a length of 32 bits, a
// wire::FileEntry and, in a stream with content, the bytes of a regular file in one run, so that
// masking finds a value wherever it lies. Whatever comes out of a sandbox is hostile.
#pragma once

#include <sys/stat.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "wire/files.pb.h"

namespace picket::transfer {

// Returns the next piece, which is empty only at the end, and good until the next call.
using Source = std::function<absl::StatusOr<std::string_view>()>;
using Sink = std::function<absl::Status(std::string_view)>;

// These borrow the descriptor. `name` is for errors.
Source ReadFrom(int fd, std::string name);
Sink WriteTo(int fd, std::string name);
absl::Status Copy(const Source& from, const Sink& to);

wire::FileEntry EntryOf(std::string path, const struct stat& info);
bool HasContent(const wire::FileEntry& entry);

absl::Status WriteEntry(const Sink& sink, const wire::FileEntry& entry);
absl::Status WriteEnd(const Sink& sink);

class EntryReader {
 public:
  explicit EntryReader(Source source) : source_(std::move(source)) {}

  // Nothing after the last.
  absl::StatusOr<std::optional<wire::FileEntry>> Next();
  // The `size` bytes that follow. Read them all before the next entry.
  Source Content(uint64_t size);

 private:
  absl::StatusOr<std::string_view> Take(uint64_t most);
  absl::StatusOr<std::string> TakeExactly(size_t size);

  Source source_;
  std::string_view unread_;
};

}  // namespace picket::transfer

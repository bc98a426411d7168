// Tar files as entries (transfer/entries.h), by libarchive.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "transfer/entries.h"

struct archive;

namespace picket::archives {

// Plain, or compressed by gzip, zstd, xz or bzip2. Hostile.
class TarReader {
 public:
  // Borrows `fd`. `name` is for errors.
  static absl::StatusOr<TarReader> Open(int fd, std::string name);

  // Its paths are clean, as by transfer::CleanPath. Nothing at the end.
  absl::StatusOr<std::optional<wire::FileEntry>> Next();
  // Of the last entry.
  transfer::Source Content();

 private:
  TarReader() = default;
  absl::Status Failure() const;

  std::shared_ptr<archive> archive_;
  std::string name_;
  std::string buffer_;
};

class TarWriter {
 public:
  static absl::StatusOr<TarWriter> Open(int fd, std::string name);

  absl::Status Add(const wire::FileEntry& entry, const transfer::Source& content);
  absl::Status AddText(const std::string& path, std::string_view text);
  absl::Status Finish();

 private:
  TarWriter() = default;
  absl::Status Failure() const;

  std::shared_ptr<archive> archive_;
  std::string name_;
};

}  // namespace picket::archives

#include "archive/tar.h"

#include <archive.h>
#include <archive_entry.h>

#include "base/status.h"
#include "base/strings.h"
#include "transfer/tree_writer.h"

namespace picket::archives {
namespace {

constexpr size_t kBlock = size_t{64} * 1024;
constexpr int64_t kBillion = 1'000'000'000;

std::string TextOf(const char* text) { return text == nullptr ? "" : text; }

std::string CauseIn(archive* handle) {
  const int error = archive_errno(handle);
  const bool is_hosts = error == ENOSPC || error == EDQUOT || error == EISDIR || error == EIO;
  return is_hosts ? strerrordesc_np(error) : TextOf(archive_error_string(handle));
}

}  // namespace

absl::StatusOr<TarReader> TarReader::Open(int fd, std::string name) {
  TarReader reader;
  reader.archive_.reset(archive_read_new(), archive_read_free);
  reader.name_ = std::move(name);
  reader.buffer_.resize(kBlock);
  // Not all filters: some run other programs.
  for (const auto support : {archive_read_support_format_tar, archive_read_support_format_empty,
                             archive_read_support_filter_gzip, archive_read_support_filter_zstd,
                             archive_read_support_filter_xz, archive_read_support_filter_bzip2}) {
    support(reader.archive_.get());
  }
  if (archive_read_open_fd(reader.archive_.get(), fd, kBlock) != ARCHIVE_OK)
    return reader.Failure();
  return reader;
}

absl::Status TarReader::Failure() const {
  return absl::InvalidArgumentError(
      Cat("cannot read ", name_, " as a tar file: ", CauseIn(archive_.get())));
}

absl::StatusOr<std::optional<wire::FileEntry>> TarReader::Next() {
  archive_entry* header = nullptr;
  const int result = archive_read_next_header(archive_.get(), &header);
  if (result == ARCHIVE_EOF) return std::nullopt;
  if (result != ARCHIVE_OK && result != ARCHIVE_WARN) return Failure();
  wire::FileEntry entry =
      transfer::EntryOf(TRY_STATUS(transfer::CleanPath(TextOf(archive_entry_pathname(header)))),
                        *archive_entry_stat(header));
  entry.set_target(TextOf(archive_entry_symlink(header)));
  if (const char* first = archive_entry_hardlink(header)) {
    entry.set_same_as(TRY_STATUS(transfer::CleanPath(first)));
  }
  return entry;
}

transfer::Source TarReader::Content() {
  return [this]() -> absl::StatusOr<std::string_view> {
    const ssize_t size = archive_read_data(archive_.get(), buffer_.data(), buffer_.size());
    if (size < 0) return Failure();
    return std::string_view(buffer_.data(), size);
  };
}

absl::StatusOr<TarWriter> TarWriter::Open(int fd, std::string name) {
  TarWriter writer;
  writer.archive_.reset(archive_write_new(), archive_write_free);
  writer.name_ = std::move(name);
  archive_write_set_format_pax(writer.archive_.get());
  if (archive_write_open_fd(writer.archive_.get(), fd) != ARCHIVE_OK) return writer.Failure();
  return writer;
}

absl::Status TarWriter::Failure() const {
  return absl::UnknownError(Cat("cannot write ", name_, ": ", CauseIn(archive_.get())));
}

absl::Status TarWriter::Add(const wire::FileEntry& entry, const transfer::Source& content) {
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> header(archive_entry_new(),
                                                                        archive_entry_free);
  archive_entry_copy_pathname(header.get(), entry.path().c_str());
  archive_entry_set_mode(header.get(), entry.mode());
  archive_entry_set_uid(header.get(), entry.uid());
  archive_entry_set_gid(header.get(), entry.gid());
  archive_entry_set_mtime(header.get(), entry.modified() / kBillion, entry.modified() % kBillion);
  archive_entry_set_size(header.get(), transfer::HasContent(entry) ? entry.size() : 0);
  if (S_ISLNK(entry.mode())) archive_entry_copy_symlink(header.get(), entry.target().c_str());
  if (entry.has_same_as()) archive_entry_copy_hardlink(header.get(), entry.same_as().c_str());
  // It warns of a name that is not UTF-8, and keeps its bytes.
  if (archive_write_header(archive_.get(), header.get()) < ARCHIVE_WARN) return Failure();
  if (!transfer::HasContent(entry)) return absl::OkStatus();
  return transfer::Copy(content, [this](std::string_view piece) {
    const ssize_t size = archive_write_data(archive_.get(), piece.data(), piece.size());
    return size == std::ssize(piece) ? absl::OkStatus() : Failure();
  });
}

absl::Status TarWriter::AddText(const std::string& path, std::string_view text) {
  wire::FileEntry entry;
  entry.set_path(path);
  entry.set_mode(S_IFREG | 0644);
  entry.set_size(text.size());
  return Add(entry, [&text] { return std::exchange(text, {}); });
}

absl::Status TarWriter::Finish() {
  return archive_write_close(archive_.get()) == ARCHIVE_OK ? absl::OkStatus() : Failure();
}

}  // namespace picket::archives

#include "fs/layer_journal.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstring>
#include <optional>
#include <string>

#include "base/status.h"
#include "base/strings.h"

namespace picket::fs {
namespace {

constexpr const char* kName = "journal";
constexpr const char* kNewName = "journal.new";
constexpr std::string_view kMagic = "PICKETLJ";
constexpr uint32_t kVersion = 1;
constexpr size_t kFileHeaderSize = 12;
constexpr size_t kRecordHeaderSize = 12;
constexpr size_t kReadSize = size_t{256} << 10;

static_assert(std::endian::native == std::endian::little);

void AppendNumber(std::string& bytes, uint32_t number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

uint32_t NumberAt(std::string_view bytes, size_t offset) {
  uint32_t number = 0;
  std::memcpy(&number, &bytes[offset], sizeof number);
  return number;
}

uint32_t Checksum(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

// Reads the first `size` bytes of a file, whatever a writer adds meanwhile.
class Reader {
 public:
  Reader(int fd, uint64_t size) : fd_(fd), unread_(size) {}

  // Fewer than `size` bytes only at the end. Valid until the next call.
  absl::StatusOr<std::string_view> Take(size_t size) {
    while (buffer_.size() - taken_ < size && unread_ > 0) {
      TRY_STATUS(Explain(Fill(), "cannot read the layer's journal"));
    }
    const std::string_view bytes = std::string_view{buffer_}.substr(taken_, size);
    taken_ += bytes.size();
    return bytes;
  }

  absl::StatusOr<bool> OnlyZerosLeft() {
    while (true) {
      const std::string_view bytes = TRY_STATUS(Take(kReadSize));
      if (bytes.empty()) return true;
      if (bytes.find_first_not_of('\0') != std::string_view::npos) return false;
    }
  }

 private:
  Result<> Fill() {
    buffer_.erase(0, std::exchange(taken_, 0));
    const size_t kept = buffer_.size();
    buffer_.resize(kept + std::min<uint64_t>(unread_, kReadSize));
    const ssize_t size =
        TRY(Checked(TEMP_FAILURE_RETRY(read(fd_, &buffer_[kept], buffer_.size() - kept))));
    buffer_.resize(kept + size);
    unread_ = size == 0 ? 0 : unread_ - size;
    return Ok{};
  }

  int fd_;
  uint64_t unread_;
  std::string buffer_;
  size_t taken_ = 0;
};

// False if the very first write was torn.
absl::StatusOr<bool> ReadFileHeader(Reader& reader) {
  const std::string header(TRY_STATUS(reader.Take(kFileHeaderSize)));
  if (header.size() == kFileHeaderSize && header.starts_with(kMagic)) {
    const uint32_t version = NumberAt(header, kMagic.size());
    if (version == kVersion) return true;
    if (version != 0) {
      return absl::FailedPreconditionError(Cat("the layer has format version ", version,
                                               ", and this Picket reads only version ", kVersion));
    }
  }
  const std::string_view written =
      std::string_view{header}.substr(0, header.find_last_not_of('\0') + 1);
  if (kMagic.starts_with(written.substr(0, kMagic.size())) && TRY_STATUS(reader.OnlyZerosLeft())) {
    return false;
  }
  return absl::DataLossError("the layer's journal is not a Picket journal");
}

// Nothing at the end, torn or not. A crash leaves a short record; a power cut may leave zeros.
absl::StatusOr<std::optional<std::string_view>> ReadRecord(Reader& reader, uint64_t offset) {
  const std::string_view header = TRY_STATUS(reader.Take(kRecordHeaderSize));
  if (header.size() < kRecordHeaderSize) return std::nullopt;
  const uint32_t size = NumberAt(header, 0);
  const uint32_t checksum = NumberAt(header, 4);
  if (NumberAt(header, 8) == Checksum(header.substr(0, 8)) && size <= Journal::kMaxRecordSize) {
    const std::string_view payload = TRY_STATUS(reader.Take(size));
    if (payload.size() == size && Checksum(payload) == checksum) return payload;
  }
  if (TRY_STATUS(reader.OnlyZerosLeft())) return std::nullopt;
  return absl::DataLossError(Cat("the layer's journal is damaged at byte ", offset));
}

Result<> WriteAt(int fd, std::string_view bytes, uint64_t offset) {
  // After a short write, the next one tells why.
  while (!bytes.empty()) {
    const ssize_t size = TRY(Checked(
        TEMP_FAILURE_RETRY(pwrite(fd, bytes.data(), bytes.size(), static_cast<off_t>(offset)))));
    bytes.remove_prefix(size);
    offset += size;
  }
  return Ok{};
}

}  // namespace

Result<OwnedFd> OpenRegularAt(int directory, const std::string& name, int access) {
  Result<OwnedFd> file = OpenAt(directory, name, access | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
  if (file.Is(ELOOP) || file.Is(ENXIO) || file.Is(EISDIR)) return Errno{EINVAL};
  if (!file.ok()) return file;
  struct stat info {};
  TRY(Succeeded(fstat(file->get(), &info)));
  if (!S_ISREG(info.st_mode)) return Errno{EINVAL};
  return file;
}

absl::Status Journal::Replay(bool writable,
                             absl::FunctionRef<absl::Status(std::string_view)> visit) {
  Result<OwnedFd> file = OpenRegularAt(directory_, kName, writable ? O_RDWR : O_RDONLY);
  if (file.Is(ENOENT)) return absl::OkStatus();
  if (file.Is(EINVAL)) return absl::DataLossError("the layer's journal is not a regular file");
  file_ = TRY_STATUS(Explain(std::move(file), "cannot open the layer's journal"));
  struct stat info {};
  TRY_STATUS(Explain(Succeeded(fstat(fd(), &info)), "cannot examine the layer's journal"));
  const auto file_size = static_cast<uint64_t>(info.st_size);
  if (file_size > kMaxSize) return absl::DataLossError("the layer's journal is too large");

  Reader reader(fd(), file_size);
  if (TRY_STATUS(ReadFileHeader(reader))) {
    size_ = kFileHeaderSize;
    while (const std::optional<std::string_view> payload = TRY_STATUS(ReadRecord(reader, size_))) {
      TRY_STATUS(visit(*payload));
      size_ += kRecordHeaderSize + payload->size();
    }
  }
  if (!writable) return absl::OkStatus();
  unlinkat(directory_, kNewName, 0);  // Of an interrupted Rewrite.
  torn_ = size_ < file_size;
  return Explain(CutTail(), "cannot repair the layer's journal").status();
}

Result<> Journal::Append(std::string_view payload) {
  if (payload.size() > kMaxRecordSize) return Errno{ENOSPC};
  std::string bytes;
  bytes.reserve(kFileHeaderSize + kRecordHeaderSize + payload.size());
  if (size_ == 0) AppendNumber(bytes.append(kMagic), kVersion);
  AppendNumber(bytes, payload.size());
  AppendNumber(bytes, Checksum(payload));
  AppendNumber(bytes, Checksum(std::string_view{bytes}.substr(bytes.size() - 8)));
  bytes.append(payload);
  if (size_ + bytes.size() > kMaxSize) return Errno{ENOSPC};

  if (!file_.valid()) TRY(Create(kName));
  TRY(CutTail());
  const Result<> written = WriteAt(fd(), bytes, size_);
  if (written.ok()) {
    size_ += bytes.size();
  } else {
    torn_ = true;
    CutTail().IgnoreError();  // The next Append tries again.
  }
  return written;
}

Result<> Journal::Rewrite(absl::FunctionRef<Result<>(Journal&)> fill) {
  Journal fresh(directory_);
  const auto replace = [&]() -> Result<> {
    TRY(fresh.Create(kNewName));
    TRY(fill(fresh));
    TRY(Succeeded(fsync(fresh.fd())));
    return Succeeded(renameat(directory_, kNewName, directory_, kName));
  };
  const Result<> replaced = replace();
  if (replaced.ok()) {
    *this = std::move(fresh);
  } else {
    unlinkat(directory_, kNewName, 0);
  }
  return replaced;
}

Result<> Journal::Create(const char* name) {
  file_ = TRY(OpenAt(directory_, name, O_RDWR | O_CREAT | O_EXCL | O_NOFOLLOW, 0600));
  return Ok{};
}

Result<> Journal::CutTail() {
  if (torn_) TRY(Succeeded(ftruncate(fd(), static_cast<off_t>(size_))));
  torn_ = false;
  return Ok{};
}

}  // namespace picket::fs

// The file `journal` of a layer: checksummed records, whose content means nothing here.
//
//   file   = "PICKETLJ" version record*
//   record = size crc32(payload) crc32(the eight bytes before) payload
//
// Numbers are 32 bits, little-endian. The size has a checksum of its own, so that a damaged size
// cannot pass for a torn tail and take the later records with it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "base/fd.h"
#include "base/result.h"

namespace picket::fs {

class Journal {
 public:
  static constexpr size_t kMaxRecordSize = size_t{4} << 20;
  static constexpr uint64_t kMaxSize = uint64_t{8} << 30;

  // Borrows the layer's directory.
  explicit Journal(int directory) : directory_(directory) {}

  // Hands over each whole record of the file, if there is one. Call it once, before all else.
  absl::Status Replay(bool writable, absl::FunctionRef<absl::Status(std::string_view)> visit);
  // One write, which makes the file if need be. After a failure the journal is as it was.
  Result<> Append(std::string_view payload);
  // Replaces the file, atomically and durably, with what `fill` appends to a new one.
  Result<> Rewrite(absl::FunctionRef<Result<>(Journal&)> fill);

  uint64_t size() const { return size_; }
  int fd() const { return file_.get(); }

 private:
  Result<> Create(const char* name);
  Result<> CutTail();

  int directory_;
  OwnedFd file_;
  uint64_t size_ = 0;  // Where the last whole record ends.
  bool torn_ = false;  // The file may be longer than that.
};

// Opens an existing regular file in a directory whose content is hostile: follows no symlink and
// waits for no FIFO. EINVAL if it is something else.
Result<OwnedFd> OpenRegularAt(int directory, const std::string& name, int access);

}  // namespace picket::fs

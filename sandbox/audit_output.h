// Puts the command's output into the audit log: its start as it comes, and if there is too much,
// its end when the run is over.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "base/fd.h"
#include "policy/masker.h"
#include "sandbox/audit_log.h"

namespace picket::sandbox {

class OutputCapture {
 public:
  // Of the log, for the start of all streams together.
  static constexpr int64_t kHeadRoom = int64_t{2} << 20;
  // Of each stream's end.
  static constexpr size_t kTail = size_t{128} * 1024;

  // `pid` tells the commands of one sandbox apart.
  static Result<std::unique_ptr<OutputCapture>> Create(AuditLog& audit, uint32_t pid = 0);

  // Returns what takes the stream's pieces, on any one thread, until Finish.
  std::function<void(std::string_view)> AddStream(std::string_view name);
  // Readable once a piece could not be written: the sandbox must stop, and Finish says why.
  int failure_fd() const { return failure_.get(); }
  absl::Status Finish();

 private:
  struct Stream {
    std::string_view name;
    policy::MaskingStream masking;
    std::string unwritten;  // Half a character, or the tail.
    uint64_t left_out = 0;
    absl::Status status;
  };

  OutputCapture(AuditLog& audit, uint32_t pid, OwnedFd failure)
      : audit_(audit), pid_(pid), failure_(std::move(failure)) {}

  void Take(Stream& stream, std::string_view piece);
  // Writes one event's worth of `unwritten`. False if there is none.
  bool WriteSome(Stream& stream, bool at_end);

  AuditLog& audit_;
  uint32_t pid_;
  OwnedFd failure_;
  std::list<Stream> streams_;
  std::atomic<int64_t> room_ = kHeadRoom;
};

}  // namespace picket::sandbox

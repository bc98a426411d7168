// The hash chain of an audit log, and the reading of its lines.
//
// Each line moves the chain's head on to the SHA-256, in hexadecimal, of the head so far (empty at
// first) followed by the line, without its end and without its final `,"hash":"..."}`. That field
// states the result. A line that lacks it, being torn or from before there was a chain, is covered
// by the next that has it.
#pragma once

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace picket::sandbox {

std::string Sha256Hex(std::string_view first, std::string_view second = {});

class AuditChain {
 public:
  enum class Link { kSound, kBroken, kUnstated };

  // Goes on from the last line of `file`, which must be whole.
  static absl::StatusOr<AuditChain> AtEndOf(int file);

  // Appends a whole line to `lines`. `open_object` is a JSON object without its closing brace.
  void Seal(std::string_view open_object, std::string& lines);
  // After a broken link, it goes on from what the line states.
  Link Follow(std::string_view line);

  const std::string& head() const { return head_; }

 private:
  std::string head_;
};

// Gives each line of `file` without its end, cut if it is far longer than any that Picket writes. A
// last line that has no end is still being written, and is left out.
absl::Status ForEachLine(int file, absl::FunctionRef<absl::Status(std::string_view)> take);

}  // namespace picket::sandbox

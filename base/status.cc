#include "base/status.h"

#include <cerrno>
#include <string>

namespace picket {

absl::Status ErrnoStatus(Errno error, std::string_view what) {
  // libc's words for it speak of splicing.
  if (static_cast<int>(error) == ETOOMANYREFS) {
    return absl::ResourceExhaustedError(
        std::string(what) + ": this user has more descriptors in flight than `ulimit -n` allows");
  }
  return absl::ErrnoToStatus(static_cast<int>(error), std::string(what));
}

}  // namespace picket

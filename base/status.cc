#include "base/status.h"

#include <string>

namespace picket {

absl::Status ErrnoStatus(Errno error, std::string_view what) {
  return absl::ErrnoToStatus(static_cast<int>(error), std::string(what));
}

}  // namespace picket

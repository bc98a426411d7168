// What the watchers of one protocol have in common. See inspector.h.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "base/strings.h"

namespace picket::gate {

// What a connection was made for. The name is normal (policy::NormalName).
struct NamedPort {
  std::string name;
  uint16_t port = 0;
};

class Watcher {
 public:
  virtual ~Watcher() = default;

  // Appends to `cleared` the bytes that may go out, and holds back a bounded number that it cannot
  // judge yet. After an error, whose message is the reason, neither those nor any more may go out.
  virtual absl::Status FromGuest(std::string_view bytes, std::string& cleared) = 0;
  virtual void FromServer(std::string_view bytes) = 0;
  // It holds nothing back, and there is nothing more to see.
  virtual bool finished() const = 0;
};

template <typename... Pieces>
absl::Status Refusal(const Pieces&... pieces) {
  return absl::PermissionDeniedError(Cat(pieces...));
}

// Removes and returns up to `count` bytes from the front.
inline std::string_view TakeFront(std::string_view& bytes, size_t count) {
  const std::string_view front = bytes.substr(0, count);
  bytes.remove_prefix(front.size());
  return front;
}

}  // namespace picket::gate

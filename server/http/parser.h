// One HTTP/1 request, parsed by Boost.Beast.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace picket::server {

struct RequestHead {
  // Empty if there is none. `name` is in small letters.
  std::string Header(std::string_view name) const;

  std::string method;
  std::string target;
  std::vector<std::pair<std::string, std::string>> headers;
  std::optional<uint64_t> length;  // Nothing if the body comes in chunks.
  bool keep_alive = false;
};

class RequestParser {
 public:
  static constexpr uint32_t kMaxHead = 32 * 1024;

  RequestParser();
  ~RequestParser();

  // Returns how much it has used: nothing if it needs more. Stops after the head.
  absl::StatusOr<size_t> Put(std::string_view bytes);
  bool has_head() const;
  bool done() const;
  const RequestHead& head() const;
  std::string TakeBody();  // What has come since the last call.

 private:
  class Beast;
  std::unique_ptr<Beast> beast_;
};

}  // namespace picket::server

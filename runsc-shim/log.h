// Where `picket-oci` says what went wrong: standard error, and the file that an engine reads.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/fd.h"

namespace picket::oci {

class EngineLog {
 public:
  EngineLog() = default;
  // With an empty `path` there is only standard error.
  static absl::StatusOr<EngineLog> Open(const std::string& path, bool json);

  void Error(std::string_view message) const;
  void Warning(std::string_view message) const;
  // Only for the file.
  void Info(std::string_view message) const { Append("info", message); }

 private:
  void Append(std::string_view level, std::string_view message) const;

  OwnedFd file_;
  bool json_ = false;
};

// Now, in RFC 3339's form.
std::string Timestamp();

}  // namespace picket::oci

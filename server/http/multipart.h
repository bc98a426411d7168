// The parts of a multipart/form-data body, as they come.
#pragma once

#include <optional>
#include <string>

#include "transfer/entries.h"

namespace picket::server {

class MultipartReader {
 public:
  // `type` is the request's Content-Type.
  static absl::StatusOr<MultipartReader> Open(std::string_view type, transfer::Source body);

  // The next part's file name, which may be empty. Nothing after the last.
  absl::StatusOr<std::optional<std::string>> Next();
  transfer::Source Content();

 private:
  MultipartReader() = default;
  absl::Status Fill();

  transfer::Source body_;
  std::string delimiter_;
  std::string unread_ = "\r\n";  // The first delimiter has no line before it.
  std::string piece_;
};

}  // namespace picket::server

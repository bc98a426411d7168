#include "server/http/multipart.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "base/strings.h"

namespace picket::server {
namespace {

constexpr size_t kMaxPartHead = size_t{16} * 1024;

// Of `name=VALUE` or `name="VALUE"`, after a semicolon.
std::string HeaderParameter(std::string_view headers, std::string_view name) {
  const std::string lower = absl::AsciiStrToLower(Absl(headers));
  const size_t at = std::min(lower.find(Cat("; ", name, "=")), lower.find(Cat(";", name, "=")));
  if (at == std::string::npos) return "";
  const std::string_view value = headers.substr(lower.find('=', at) + 1);
  if (value.starts_with('"')) return Cat(value.substr(1, value.find('"', 1) - 1));
  return Cat(value.substr(0, value.find_first_of("; \r")));
}

}  // namespace

absl::StatusOr<MultipartReader> MultipartReader::Open(std::string_view type,
                                                      transfer::Source body) {
  const std::string boundary = HeaderParameter(type, "boundary");
  if (boundary.empty()) return absl::InvalidArgumentError("the multipart body has no boundary");
  MultipartReader reader;
  reader.body_ = std::move(body);
  reader.delimiter_ = "\r\n--" + boundary;
  return reader;
}

absl::Status MultipartReader::Fill() {
  const std::string_view more = TRY_STATUS(body_());
  unread_ += more;
  return more.empty() ? absl::InvalidArgumentError("the multipart body was cut short")
                      : absl::OkStatus();
}

transfer::Source MultipartReader::Content() {
  return [this]() -> absl::StatusOr<std::string_view> {
    size_t end = 0;
    while ((end = unread_.find(delimiter_)) == std::string::npos &&
           unread_.size() <= delimiter_.size()) {
      TRY_STATUS(Fill());
    }
    piece_ = unread_.substr(0, end != std::string::npos ? end : unread_.size() - delimiter_.size());
    unread_.erase(0, piece_.size());
    return piece_;
  };
}

absl::StatusOr<std::optional<std::string>> MultipartReader::Next() {
  const transfer::Sink drop = [](std::string_view) { return absl::OkStatus(); };
  TRY_STATUS(transfer::Copy(Content(), drop));
  unread_.erase(0, delimiter_.size());
  size_t end = 0;
  while (!unread_.starts_with("--") && (end = unread_.find("\r\n\r\n")) == std::string::npos) {
    if (unread_.size() > kMaxPartHead)
      return absl::InvalidArgumentError("a part's headers are too long");
    TRY_STATUS(Fill());
  }
  if (unread_.starts_with("--")) {
    TRY_STATUS(transfer::Copy(body_, drop));
    return std::nullopt;
  }
  const std::string name = HeaderParameter(unread_.substr(0, end), "filename");
  unread_.erase(0, end + 4);
  // As the HTML standard escapes it.
  return absl::StrReplaceAll(name, {{"%22", "\""}, {"%0A", "\n"}, {"%0D", "\r"}});
}

}  // namespace picket::server

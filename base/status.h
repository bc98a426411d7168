// Errors that a person reads: start-up, configuration and control requests.
#pragma once

#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/result.h"

namespace picket {

// "`what`: No such file or directory".
absl::Status ErrnoStatus(Errno error, std::string_view what);

// Gives a bare errno its context.
template <typename T>
absl::StatusOr<T> Explain(Result<T> result, std::string_view what) {
  if (!result.ok()) return ErrnoStatus(result.error(), what);
  return std::move(result).value();
}

namespace internal {
// NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): the macros pass a variable.
inline const absl::Status& StatusOf(const absl::Status& status) { return status; }
template <typename T>
const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}
inline void ValueOf(absl::Status&&) {}
template <typename T>
T ValueOf(absl::StatusOr<T>&& result) {
  return *std::move(result);
}
}  // namespace internal

}  // namespace picket

#define PICKET_TRY_STATUS_(name, ...)                          \
  __extension__({                                              \
    auto name = (__VA_ARGS__);                                 \
    if (!name.ok()) return ::picket::internal::StatusOf(name); \
    ::picket::internal::ValueOf(std::move(name));              \
  })

// TRY for absl::Status and absl::StatusOr.
#define TRY_STATUS(...) PICKET_TRY_STATUS_(PICKET_JOIN(status_, __COUNTER__), __VA_ARGS__)

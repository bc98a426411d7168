// Errors as cheap values, for the system call path. Use absl::Status (base/status.h) where a
// person reads the message.
#pragma once

#include <cerrno>
#include <concepts>
#include <utility>
#include <variant>

namespace picket {

enum class Errno : int {};

// The value of a Result<> that succeeded.
using Ok = std::monostate;

template <typename T = Ok>
class [[nodiscard]] Result {
 public:
  // Exactly T, so a handler cannot `return EBADF;` as a success.
  template <std::same_as<T> Value>
  Result(Value value) : state_(std::in_place_index<0>, std::move(value)) {}
  Result(Errno error) : state_(error) {}

  bool ok() const { return state_.index() == 0; }
  Errno error() const { return std::get<Errno>(state_); }
  bool Is(int error_number) const { return !ok() && error() == Errno{error_number}; }

  T value() && { return std::get<0>(std::move(state_)); }
  T& operator*() { return std::get<0>(state_); }
  const T& operator*() const { return std::get<0>(state_); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }

  // Marks a failure that the caller can do nothing about.
  void IgnoreError() const {}

 private:
  std::variant<T, Errno> state_;
};

inline Errno LastErrno() { return Errno{errno}; }

// Wraps the result of a host call that reports failure as -1 and errno.
template <std::signed_integral T>
Result<T> Checked(T result) {
  if (result < 0) return LastErrno();
  return result;
}

// The same, for a call whose only result is success.
inline Result<> Succeeded(long result) {
  if (result < 0) return LastErrno();
  return Ok{};
}

}  // namespace picket

#define PICKET_JOIN_(a, b) a##b
#define PICKET_JOIN(a, b) PICKET_JOIN_(a, b)
#define PICKET_TRY_(name, ...)           \
  __extension__({                        \
    auto name = (__VA_ARGS__);           \
    if (!name.ok()) return name.error(); \
    std::move(name).value();             \
  })

// Yields a Result's value, or returns its error from the enclosing function.
#define TRY(...) PICKET_TRY_(PICKET_JOIN(outcome_, __COUNTER__), __VA_ARGS__)

// Turns a typed function into a table row's Handler. The trace's signature comes from the same
// parameter types, so the two cannot disagree.
#pragma once

#include <array>
#include <concepts>
#include <type_traits>
#include <utility>

#include "sentry/arguments.h"
#include "sentry/table/table.h"

namespace picket::sentry {
namespace binding {

template <typename T>
T Decode(uint64_t raw) {
  if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    return static_cast<T>(raw);
  } else if constexpr (requires { T::value; }) {
    return T{static_cast<decltype(T::value)>(raw)};
  } else {
    T pointer;
    pointer.address = raw;
    return pointer;
  }
}

template <typename T>
constexpr char Letter() {
  if (std::same_as<T, GuestFd>) return 'f';
  if (std::derived_from<T, GuestString>) return 's';
  if (std::same_as<T, GuestStrings>) return 'v';
  if (std::same_as<T, GuestBytes>) return 'b';
  if (std::same_as<T, Mode>) return 'm';
  if (std::same_as<T, OpenFlags>) return 'O';
  if (std::same_as<T, AtFlags>) return 'A';
  if (std::same_as<T, Bits>) return 'x';
  if (std::is_integral_v<T>) return sizeof(T) == sizeof(int) ? 'i' : 'l';
  return 'p';
}

inline Outcome Encode(Outcome outcome) { return outcome; }
inline Outcome Encode(Result<int64_t> result) { return platform::Return{TRY(result)}; }
inline Outcome Encode(Result<> result) {
  TRY(result);
  return platform::Return{0};
}

template <auto kFunction>
struct Bound;

template <typename Returned, typename... Arguments, Returned (*kFunction)(Task&, Arguments...)>
struct Bound<kFunction> {
  static constexpr std::array<char, sizeof...(Arguments) + 1> kSignature = {Letter<Arguments>()...};

  static Outcome Invoke(Task& task, const platform::Call& call) {
    return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return Encode(kFunction(task, Decode<Arguments>(call.args[kIndex])...));
    }
    (std::index_sequence_for<Arguments...>());
  }
};

}  // namespace binding

template <auto kFunction>
constexpr Handler Bind() {
  using Bound = binding::Bound<kFunction>;
  return {Bound::Invoke, Bound::kSignature.data()};
}

}  // namespace picket::sentry

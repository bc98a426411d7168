// For the steps that only set a test up: a failure throws, which GoogleTest reports.
#pragma once

#include <string>
#include <system_error>
#include <utility>

#include "base/result.h"

namespace picket::test {

template <typename T>
T Must(Result<T> result, const std::string& what = "a test's own step") {
  if (!result.ok()) {
    throw std::system_error(static_cast<int>(result.error()), std::generic_category(), what);
  }
  return std::move(result).value();
}

}  // namespace picket::test

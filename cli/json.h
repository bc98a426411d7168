// `--json`. Only the commands that have it include this: the library is slow to compile.
#pragma once

#include <nlohmann/json.hpp>

#include "cli/output.h"

namespace picket::cli {

using Json = nlohmann::ordered_json;

// As ASCII, so that it cannot drive a terminal. Bytes that are not UTF-8 become U+FFFD.
inline absl::Status PrintJson(const Json& value) {
  return Print(value.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n');
}

}  // namespace picket::cli

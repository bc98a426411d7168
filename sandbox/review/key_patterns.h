// Recognises common kinds of keys and tokens by their form. Pure.
#pragma once

#include <optional>
#include <string_view>

namespace picket::sandbox {

// The kind of the first that `line` holds, as in "a GitHub token".
std::optional<std::string_view> KeyKindIn(std::string_view line);

}  // namespace picket::sandbox

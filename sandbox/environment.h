// Environment variables as a value, so that what depends on them can be given other ones.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace picket::sandbox {

using Environment = std::map<std::string, std::string, std::less<>>;

Environment CurrentEnvironment();

// Empty if the variable is not set.
std::string ValueOf(const Environment& environment, std::string_view name);

}  // namespace picket::sandbox

// Absolute paths as text, for building a view. Confinement never rests on these comparisons.
#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

namespace picket::sandbox {

// The host path, absolute and without symlinks.
Result<std::string> RealPath(const std::string& path);

// Drops ".", ".." and repeated or trailing slashes from an absolute path, without asking the host.
std::string Normalize(std::string_view path);

// These take normalised paths. The parent of "/" is "/".
std::string Parent(std::string_view path);
std::string Join(std::string_view directory, std::string_view relative);

}  // namespace picket::sandbox

// A folder's content as a value, so that tests can compare two folders, or one before and after.
#pragma once

#include <map>
#include <string>

namespace picket::test {

// By relative path: the type, the mode and a symlink's target or a file's bytes (a digest, if there
// are many). Times and owners are left out.
using Tree = std::map<std::string, std::string>;

Tree ReadTree(const std::string& folder);

}  // namespace picket::test

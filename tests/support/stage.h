// Where tests find what the build made. The checkout may lie in a folder that only its owner can
// enter, so programs run from copies that any user can reach. The copies last as long as the test
// process.
#pragma once

#include <string>
#include <string_view>

namespace picket::test {

// The originals. `name` is relative to the checkout, or to the build folder.
std::string SourcePath(std::string_view name);
std::string BuildPath(std::string_view name);

// A copy of a file or folder of the build folder, such as "tests/probes/lseek".
std::string Staged(std::string_view name);

// A copy of `picket`, with the rest of build/bin beside it.
std::string PicketPath();

}  // namespace picket::test

#pragma once

#include <string>

namespace picket::sandbox {

// The commit at HEAD in the git repository that holds `folder`, or empty. It reads git's files
// itself: running git there would act on settings that an earlier guest may have written.
std::string BaseCommit(std::string folder);

}  // namespace picket::sandbox

#include "base/descendants.h"

#include <fcntl.h>

#include <sstream>

#include "base/fd.h"
#include "base/strings.h"

namespace picket {

std::vector<pid_t> DescendantsOf(pid_t root) {
  constexpr size_t kMost = 65536;
  std::vector<pid_t> found = {root};
  for (size_t i = 0; i < found.size() && found.size() <= kMost; ++i) {
    const Result<OwnedFd> tasks =
        OpenAt(AT_FDCWD, Cat("/proc/", found[i], "/task"), O_PATH | O_DIRECTORY);
    const Result<std::vector<DirectoryEntry>> threads =
        tasks.ok() ? ListDirectory(tasks->get()) : tasks.error();
    if (!threads.ok()) continue;
    for (const DirectoryEntry& thread : *threads) {
      const Result<std::string> list =
          ReadFileAt(tasks->get(), thread.name + "/children", 8 * kMost);
      std::istringstream children(list.ok() ? *list : "");
      for (pid_t child = 0; children >> child;) found.push_back(child);
    }
  }
  found.erase(found.begin());
  return found;
}

}  // namespace picket

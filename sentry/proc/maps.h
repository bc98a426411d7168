// A task's memory map, which the host describes in its own paths.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/result.h"

namespace picket::sentry {

class Task;

// The host inode numbers of the files that it maps.
std::vector<uint64_t> MappedInodes(const Task& task);

struct Region {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t offset = 0;
  std::string permissions;     // As maps has them.
  std::string name;            // As GuestMaps has it.
  bool has_own_pages = false;  // That no file holds.
  bool excluded_from_dumps = false;
};

Result<std::vector<Region>> RegionsOf(Task& task);

// /proc/PID/maps or smaps, with every file named as the guest knows it, or not at all.
Result<std::string> GuestMaps(Task& task, const std::string& file);

}  // namespace picket::sentry

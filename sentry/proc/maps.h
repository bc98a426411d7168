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

// /proc/PID/maps or smaps, with every file named as the guest knows it, or not at all.
Result<std::string> GuestMaps(Task& task, const std::string& file);

}  // namespace picket::sentry

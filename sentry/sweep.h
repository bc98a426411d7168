#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/container/flat_hash_map.h"

namespace picket::sentry {

class Kernel;

// Finds which files the guest still holds or maps, and has OpenFiles forget the rest. Returns
// how many descriptors and mappings it looked at.
size_t SweepOpenFiles(Kernel& kernel);

// The bytes that wait in each socket that the guest holds, by inode.
absl::flat_hash_map<uint64_t, uint32_t> CountUnreadBytes(Kernel& kernel);

}  // namespace picket::sentry

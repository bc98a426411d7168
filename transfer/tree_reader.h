// Walks a tree, parents first and in the order of names. Follows no symlink.
#pragma once

#include <climits>
#include <functional>
#include <string>

#include "transfer/entries.h"

namespace picket::transfer {

struct WalkOptions {
  int depth = INT_MAX;  // 0 is the top alone.
  // Opens regular files, notes hard links, and leaves out devices and sockets.
  bool content = true;
  // Whether to leave out this path, which is from the top, and all beneath it.
  std::function<bool(const std::string&, const struct stat&)> skips;
  // Hears of what may not be read, which is then left out. Without this, that is an error.
  std::function<void(const absl::Status&)> on_denied;
};

// `content` gives exactly the entry's size.
using Visitor = std::function<absl::Status(const wire::FileEntry& entry, const Source& content)>;

absl::Status WalkTree(const std::string& top, const WalkOptions& options, const Visitor& visit);
// The same, into a stream of entries.
absl::Status PackTree(const std::string& top, const WalkOptions& options, const Sink& sink);

// The first `size` bytes of the open file. It is an error if it has shrunk.
Source ContentOf(int file, uint64_t size, const std::string& name);

}  // namespace picket::transfer

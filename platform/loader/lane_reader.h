// One look at the lane's memory. Nothing that it finds counts unless it is Undisturbed afterwards.
#pragma once

#include <string_view>

#include "platform/loader/lane.h"

namespace picket::platform::loader {

class LaneReader {
 public:
  struct Found {
    long error = kNoAnswer;                  // 0, or a negated errno.
    const wire::lane::Name* name = nullptr;  // Null for a directory.
    const wire::lane::Knowledge* known = nullptr;
  };

  explicit LaneReader(const Lane& lane);
  bool Undisturbed() const;

  // As fs::Walk does. A relative path starts at the directory with this serial.
  Found Resolve(uint64_t start, std::string_view path, bool follow) const;

  // These are null for what is unknown or too old.
  const wire::lane::Directory* DirectoryOf(uint64_t serial) const;
  const wire::lane::Status* StatusOf(wire::lane::Ticket ticket) const;
  const wire::lane::Opened* OpenedAs(const struct stat& real) const;

 private:
  // What an ordinary name leads to. A directory is given by its Name.
  Found Child(const wire::lane::Directory& directory, std::string_view name) const;

  const wire::lane::Memory& memory_;
  uint64_t sequence_;
  wire::lane::Nanoseconds oldest_;
};

}  // namespace picket::platform::loader

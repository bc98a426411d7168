// The mounts of a view while it is being put together.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "sandbox/config.h"
#include "wire/control.pb.h"

namespace picket::sandbox {

// Guest paths are absolute and normalised; host paths also have no symlinks. There is one mount
// for a guest path: the last that was put there.
class MountPlan {
 public:
  enum class Readers { kGuest, kEveryone };  // kEveryone: Mount.Host.public_only.

  // An empty mount, to be filled in.
  wire::Mount& Put(const std::string& guest);
  void PutReadOnly(const std::string& guest, const std::string& host, Readers readers);
  void PutDirectory(const std::string& guest, mode_t mode, UserIds owner);
  void PutFile(const std::string& guest, const std::string& content);
  void PutSymlink(const std::string& guest, const std::string& target);

  // Drops the mounts at and beneath `guest`.
  void Clear(std::string_view guest);

  // The innermost mount at or above `guest`, or null.
  const wire::Mount* Covering(std::string_view guest) const;
  // Whether `guest` is a place in the root's own layer, with no other mount at or above it.
  bool IsVacant(std::string_view guest) const;

  // Parents come first, as a path sorts after every prefix of itself.
  const std::map<std::string, wire::Mount, std::less<>>& mounts() const { return mounts_; }

 private:
  std::map<std::string, wire::Mount, std::less<>> mounts_;
};

}  // namespace picket::sandbox

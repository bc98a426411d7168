// A file system of a fixed size that holds a sandbox's layers for one run, so that the kernel
// itself refuses writes past the disk limit. It is ext4 on a loop device, which only the host's
// root can have.
//
// In the sandbox's folder (store.h):
//
//   volume.new    the image while it is being filled; worthless if it is left behind
//   volume.image  the same once it is whole. While this exists, it has the layers, and the folders
//                 beside it count for nothing. So any step can be repeated after a kill
//   volume/       where it is mounted, in a mount namespace of this process's own
//
// The loop device holds a lock on the image until its last user has gone, so it is never mounted
// twice.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fd.h"

namespace picket::sandbox {

class Volume {
 public:
  using Layers = std::vector<std::string>;  // The names of their folders.

  // Moves the layers of the sandbox in `folder` into a volume with room for `limit` bytes. Moves
  // the calling thread to a new mount namespace. kUnimplemented, with the reason, if this host or
  // user cannot have one; the layers then stay where they are. With `reserve`, all of its room is
  // taken from the host now, so that a full disk there cannot cost it a write.
  static absl::StatusOr<std::unique_ptr<Volume>> Pack(const std::string& folder,
                                                      const Layers& layers, int64_t limit,
                                                      bool reserve);
  // Unpacks the volume that a killed run left, if there is one. Needs either lock on the sandbox.
  static absl::Status Recover(const std::string& folder, const Layers& layers);
  ~Volume();

  // The folder that has the layers.
  std::string path() const;
  // Moves them back and removes the image. Nothing may be writing to them.
  absl::Status Unpack(const Layers& layers);

 private:
  Volume(std::string folder, OwnedFd mount)
      : folder_(std::move(folder)), mount_(std::move(mount)) {}

  Result<> Attach();
  absl::Status Fill(const Layers& layers, int64_t limit);

  const std::string folder_;
  const OwnedFd mount_;
  bool attached_ = false;
};

}  // namespace picket::sandbox

// A workspace, a layer over it, and a guest that writes that layer as the sentry does. Whatever the
// guest does is also done natively to a mirror of the workspace, so Linux says what to expect.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "fs/changes/apply.h"
#include "fs/changes/changes.h"
#include "tests/support/must.h"
#include "tests/support/scratch.h"

namespace picket::test {

template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

OwnedFd OpenFolder(const std::string& path);

// Each path beneath a folder, with its type, mode and content.
using Listing = std::map<std::string, std::string>;
Listing ListTree(const std::string& folder);

class LayerBed {
 public:
  // Fills the workspace, and again its mirror.
  using Fill = std::function<void(const Scratch&)>;
  explicit LayerBed(const Fill& fill);

  const Scratch& host() const { return host_; }
  const Scratch& mirror() const { return mirror_; }
  const std::string& layer_path() const { return layer_path_; }
  void UseLayerAt(const std::string& path) { layer_path_ = path; }

  // What the guest does. Each must be something that Linux allows.
  void Write(const std::string& path, const std::string& content);
  void Make(const std::string& path, mode_t mode);  // A directory, FIFO or socket.
  void Symlink(const std::string& path, const std::string& target);
  void Chmod(const std::string& path, mode_t mode);
  void Lock(const std::string& path);
  void Link(const std::string& from, const std::string& to);
  void Rename(const std::string& from, const std::string& to);
  void Remove(const std::string& path);  // With all that is in it.

  fs::changes::Workspace Open(fs::Layer::Access access = fs::Layer::Access::kRead) const;
  // Such as "A new", "D old" and "M both !", where "!" marks a conflict.
  std::vector<std::string> Changes() const;
  std::string Patch() const;
  fs::changes::ApplyOutcome Apply(const fs::changes::ApplyRequest& request = {}) const;
  // Whether the layer has let go of everything.
  bool LayerIsEmpty() const;

 private:
  Scratch host_;
  Scratch mirror_;
  Scratch layer_;
  std::string layer_path_ = layer_.path();
};

}  // namespace picket::test

// From the Spec's mounts and the granted trees to the guest's view.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "fs/synthetic.h"
#include "fs/view.h"
#include "sandbox/sentry/container_view.h"
#include "sandbox/sentry/host_mounts.h"
#include "wire/control.pb.h"

namespace picket::sentry {
class Kernel;
}

namespace picket::sandbox {

// For a name that is in the view only because something is shown at it or beneath it.
inline const fs::MountOptions kFiller{.type = "tmpfs", .read_only = true, .hidden = true};

// The view refers to this, so it lives as long as the process.
class ViewBuilder {
 public:
  ViewBuilder(const wire::Spec& spec, HostMounts& mounts, fs::Host& host);

  // The view with only its root, since /proc needs a kernel and the kernel a view.
  absl::StatusOr<fs::View*> MakeRoot();
  absl::Status AddMounts(sentry::Kernel& kernel);

 private:
  Result<> AddKernelFileSystems(sentry::Kernel& kernel);
  Result<> AddDevices(sentry::Kernel& kernel);
  absl::Status Add(const wire::Mount& mount, GrantedTree& granted);
  absl::StatusOr<fs::NodePtr> MakeTree(const wire::Mount& mount, GrantedTree& granted);
  Result<fs::NodePtr> MakeHostTree(OwnedFd tree, bool writable);
  // Finds the directory at `path`, following symlinks, and makes what is missing of it.
  Result<fs::NodePtr> ReachDirectory(const std::string& path, const fs::NewFile& last);
  Result<> Attach(const std::string& path, fs::NodePtr root, const fs::MountOptions& options);

  const wire::Spec& spec_;
  HostMounts& mounts_;
  fs::Host& host_;
  uint64_t devices_made_ = 0;
  SyntheticFileSystems synthetic_;
  std::unique_ptr<fs::View> view_;
};

}  // namespace picket::sandbox

// The mounts that the sentry keeps when it gives up the host's file system. Each is detached: it is
// reached only through its descriptor, and ".." from its root leads nowhere.
#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "wire/control.pb.h"

namespace picket::sandbox {

inline constexpr std::array kPlainDevices = {"null", "full", "random", "urandom", "zero"};

// For one wire::Mount.
struct GrantedTree {
  OwnedFd tree;  // The host tree, or a layer's lower one. Read-only unless the guest may write it.
  OwnedFd layer;
};

struct HostMounts {
  std::vector<GrantedTree> trees;          // In the order of the Spec's mounts, or its view's.
  std::map<std::string, OwnedFd> devices;  // By their names in /dev.
  OwnedFd terminals;                       // A devpts of the sandbox's own.
  std::map<std::string, OwnedFd> terminal_files;  // Under Landlock, in its place: by their names.
  OwnedFd scratch;                                // A tmpfs, for /dev/shm and FIFOs.
  OwnedFd stand_ins;                              // Another, for sentry::OpenFiles.
  OwnedFd proc;                                   // Of the sentry's PID namespace; processes only.
};

absl::StatusOr<HostMounts> GrantMounts(const wire::Spec& spec);

Result<> WriteLoader(int folder);

// A procfs of the caller's PID namespace, with processes only.
absl::StatusOr<OwnedFd> MountProcesses();

// Leaves this mount namespace with a read-only root that holds nothing but the loader, and makes
// `proc` the working directory.
absl::Status EnterEmptyRoot(const wire::Spec& spec, const HostMounts& mounts);

}  // namespace picket::sandbox

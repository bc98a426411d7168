// From a call's descriptor and path arguments to nodes.
#pragma once

#include <optional>
#include <string>

#include "fs/walk.h"
#include "sentry/task.h"

namespace picket::sentry {

// The file that a call is about. Keep it whole while the node is used: an open file that has no
// name is reached through the descriptor.
struct Target {
  fs::NodePtr node;
  std::optional<Descriptor> descriptor;

  fs::Node& operator*() const { return *node; }
  fs::Node* operator->() const { return node.get(); }
};

Result<std::string> CopyPath(const Task& task, GuestString path);

// Where `path` starts, if it is relative.
Result<fs::NodePtr> StartOf(const Task& task, const fs::Caller& caller, GuestFd directory,
                            const std::string& path);

// Honours AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH.
Result<Target> Resolve(const Task& task, const fs::Caller& caller, GuestFd directory,
                       const std::string& path, AtFlags flags);
Result<Target> Resolve(const Task& task, GuestFd directory, GuestString path, AtFlags flags = {});

Result<fs::Parent> ResolveParent(const Task& task, GuestFd directory, GuestString path);

// For the calls that take a descriptor in place of a path. Most refuse O_PATH.
Result<Target> TargetOf(const Task& task, GuestFd fd);
Result<Target> OpenTargetOf(const Task& task, GuestFd fd);

}  // namespace picket::sentry

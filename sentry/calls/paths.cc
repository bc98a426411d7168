#include "sentry/calls/paths.h"

#include <fcntl.h>

#include <climits>

#include "sentry/lane/publisher.h"

namespace picket::sentry {
namespace {

Result<Target> WithNode(const Task& task, Descriptor descriptor) {
  fs::NodePtr node = TRY(descriptor.Node(task.identity().ForFiles()));
  return Target{std::move(node), std::move(descriptor)};
}

}  // namespace

Result<std::string> CopyPath(const Task& task, GuestString path) {
  return task.memory().ReadString(path.address, PATH_MAX);
}

Result<Target> TargetOf(const Task& task, GuestFd fd) {
  return WithNode(task, TRY(task.Describe(fd)));
}

Result<Target> OpenTargetOf(const Task& task, GuestFd fd) {
  return WithNode(task, TRY(task.DescribeOpen(fd)));
}

Result<fs::NodePtr> StartOf(const Task& task, const fs::Caller& caller, GuestFd directory,
                            const std::string& path) {
  if (path.empty()) return Errno{ENOENT};
  if (directory == kWorkingDirectory || path.front() == '/') return task.context().directory;
  const Descriptor descriptor = TRY(task.Describe(directory));
  if (descriptor.file() == nullptr) return Errno{ENOTDIR};
  const OpenFile& file = *descriptor.file();
  if (caller.onlooker != nullptr && file.node->is_directory()) task.lane()->OnHeld(file);
  return file.node;
}

Result<Target> Resolve(const Task& task, const fs::Caller& caller, GuestFd directory,
                       const std::string& path, AtFlags flags) {
  if (path.empty() && flags.Has(AT_EMPTY_PATH)) {
    if (directory == kWorkingDirectory) return Target{task.context().directory};
    return TargetOf(task, directory);
  }
  fs::NodePtr start = TRY(StartOf(task, caller, directory, path));
  return Target{
      TRY(fs::Walk(caller).Resolve(std::move(start), path, !flags.Has(AT_SYMLINK_NOFOLLOW)))};
}

Result<Target> Resolve(const Task& task, GuestFd directory, GuestString path, AtFlags flags) {
  return Resolve(task, task.caller(), directory, TRY(CopyPath(task, path)), flags);
}

Result<fs::Parent> ResolveParent(const Task& task, GuestFd directory, GuestString path) {
  const std::string name = TRY(CopyPath(task, path));
  const fs::Caller caller = task.caller();
  return fs::Walk(caller).ResolveParent(TRY(StartOf(task, caller, directory, name)), name);
}

}  // namespace picket::sentry

// Child processes, and the namespaces that a sentry starts in.
#pragma once

#include <sys/types.h>

#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/fd.h"
#include "sandbox/id_maps.h"

namespace picket::sandbox {

// A child that cannot outlive this object, nor the thread that started it.
//
// It runs `body` and exits with the result. Other threads may have held locks when it was copied,
// so `body` may make system calls and little else: no allocation.
class Child {
 public:
  enum class Network { kOwn, kHost };
  using Body = absl::FunctionRef<int()>;

  static absl::StatusOr<Child> Start(Body body);
  // For one that ends its descendants, and then itself, at SIGTERM. It gets that for SIGKILL.
  static absl::StatusOr<Child> StartKeeper(Body body);
  // As process 1, user 0 and group 0 of the namespaces that wire/launch.h lists.
  static absl::StatusOr<Child> StartInNamespaces(const IdMaps& maps, Body body,
                                                 Network network = Network::kOwn);

  Child(Child&&) = default;
  ~Child();

  // Readable once the child has ended. For process 1 that is after all of its namespace.
  int exit_fd() const { return pidfd_.get(); }
  void Kill() const;
  // For one that Kill has not ended: it may be waiting for a lock of the kernel's that they hold.
  void KillDescendants() const;
  // Waits for the end, and returns the status as waitpid does. Call it once.
  Result<int> Reap();

 private:
  Child(pid_t pid, OwnedFd pidfd) : pid_(pid), pidfd_(std::move(pidfd)) {}
  static absl::StatusOr<Child> Clone(const IdMaps* maps, unsigned long namespaces, Body body);

  pid_t pid_;
  OwnedFd pidfd_;  // Until it is reaped.
  bool keeper_ = false;
};

// What to change on this host so that a user namespace can be made and used.
std::string UserNamespaceRemedy();

// "exited with status 1" or "was killed by SIGSEGV".
std::string DescribeWaitStatus(int wait_status);

}  // namespace picket::sandbox

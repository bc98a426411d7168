// containerd's task service, for the containers of one pod.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "runsc-shim/shim/container.h"
#include "runsc-shim/shim/ttrpc.h"

namespace picket::shim {

// Thread-safe. Its lock is never held with a container's.
class Service {
 public:
  explicit Service(Context context) : context_(std::move(context)) {}

  void Handle(const Call& call, const Reply& reply);
  // Returns once Shutdown has been answered with no container left.
  void AwaitShutdown();

 private:
  Answer Dispatch(const Call& call);
  Answer DispatchTo(Container& container, const std::string& exec_id, const Call& call);
  absl::StatusOr<std::shared_ptr<Container>> Find(const std::string& id);

  Answer Create(const api::CreateRequest& request);
  Answer Delete(const api::Target& target);
  Answer Connect(const api::Target& target);
  absl::Status Wait(const Call& call, const Reply& reply);
  void Shutdown(const Reply& reply);

  const Context context_;
  absl::Mutex mu_;
  // Null while it is being created.
  std::map<std::string, std::shared_ptr<Container>> containers_ ABSL_GUARDED_BY(mu_);
  bool closing_ ABSL_GUARDED_BY(mu_) = false;  // No more containers.
  bool closed_ ABSL_GUARDED_BY(mu_) = false;   // And containerd has been told.
};

}  // namespace picket::shim

#include "runsc-shim/shim/service.h"

#include <unistd.h>

#include "base/status.h"
#include "base/strings.h"

namespace picket::shim {
namespace {

// The two have the same methods and messages.
bool IsTaskService(const std::string& name) {
  return name == "containerd.task.v2.Task" || name == "containerd.task.v3.Task";
}

template <typename Request>
absl::StatusOr<Request> Parse(const Call& call) {
  if (Request request; request.ParseFromString(call.payload)) return request;
  return absl::InvalidArgumentError(Cat("malformed ", call.method, " request"));
}

Answer Encode(const absl::Status& status) {
  if (!status.ok()) return status;
  return std::string();
}

template <typename Response>
Answer Encode(const absl::StatusOr<Response>& response) {
  if (!response.ok()) return response.status();
  return response->SerializeAsString();
}

}  // namespace

void Service::Handle(const Call& call, const Reply& reply) {
  if (!IsTaskService(call.service)) {
    reply(absl::UnimplementedError("there is no service " + call.service));
  } else if (call.method == "Shutdown") {
    Shutdown(reply);
  } else if (call.method == "Wait") {
    if (const absl::Status waiting = Wait(call, reply); !waiting.ok()) reply(waiting);
  } else {
    reply(Dispatch(call));
  }
}

Answer Service::Dispatch(const Call& call) {
  const std::string& method = call.method;
  if (method == "Create") return Create(TRY_STATUS(Parse<api::CreateRequest>(call)));
  if (method == "Checkpoint")
    return absl::UnimplementedError("Picket cannot checkpoint a container");
  if (method == "Update") {
    const auto request = TRY_STATUS(Parse<api::UpdateRequest>(call));
    return Encode(TRY_STATUS(Find(request.id()))->Update(request.resources().value()));
  }
  // Every other request begins as a Target does.
  const auto target = TRY_STATUS(Parse<api::Target>(call));
  if (method == "Connect") return Connect(target);
  if (method == "Delete") return Delete(target);
  const std::shared_ptr<Container> container = TRY_STATUS(Find(target.id()));
  return DispatchTo(*container, target.exec_id(), call);
}

Answer Service::DispatchTo(Container& container, const std::string& exec_id, const Call& call) {
  const std::string& method = call.method;
  if (method == "Start") return Encode(container.Start(exec_id));
  if (method == "State") return Encode(container.State(exec_id));
  if (method == "Pids") return Encode(container.Pids());
  if (method == "Stats") return Encode(container.Stats());
  if (method == "Pause") return Encode(container.SetPaused(true));
  if (method == "Resume") return Encode(container.SetPaused(false));
  if (method == "Exec") return Encode(container.Exec(TRY_STATUS(Parse<api::ExecRequest>(call))));
  if (method == "Kill") return Encode(container.Kill(TRY_STATUS(Parse<api::KillRequest>(call))));
  if (method == "ResizePty") {
    return Encode(container.Resize(TRY_STATUS(Parse<api::ResizeRequest>(call))));
  }
  if (method == "CloseIO") {
    const bool input = TRY_STATUS(Parse<api::CloseRequest>(call)).input();
    return Encode(input ? container.CloseInput(exec_id) : absl::OkStatus());
  }
  return absl::UnimplementedError("there is no method " + method);
}

absl::StatusOr<std::shared_ptr<Container>> Service::Find(const std::string& id) {
  // A client that gives up on Create sends Delete at once, which must not miss the container.
  const auto settled = [&] { return !containers_.contains(id) || containers_.at(id) != nullptr; };
  const absl::MutexLock lock(&mu_, absl::Condition(&settled));
  if (containers_.contains(id)) return containers_.at(id);
  return absl::NotFoundError(Cat("container ", id, " does not exist"));
}

Answer Service::Create(const api::CreateRequest& request) {
  {
    const absl::MutexLock lock(&mu_);
    if (closing_) return absl::UnavailableError("the shim is shutting down");
    if (!containers_.emplace(request.id(), nullptr).second) {
      return absl::AlreadyExistsError("container " + request.id());
    }
  }
  const absl::StatusOr<std::shared_ptr<Container>> made = Container::Create(context_, request);
  const absl::MutexLock lock(&mu_);
  if (!made.ok()) {
    containers_.erase(request.id());
    return made.status();
  }
  containers_[request.id()] = *made;
  api::PidResponse response;
  response.set_pid((*made)->pid());
  return response.SerializeAsString();
}

Answer Service::Delete(const api::Target& target) {
  const std::shared_ptr<Container> container = TRY_STATUS(Find(target.id()));
  const api::DeleteResponse response = TRY_STATUS(container->Delete(target.exec_id()));
  const absl::MutexLock lock(&mu_);
  if (target.exec_id().empty()) containers_.erase(target.id());
  return response.SerializeAsString();
}

Answer Service::Connect(const api::Target& target) {
  api::ConnectResponse response;
  response.set_shim_pid(getpid());
  response.set_version(PICKET_VERSION);
  const absl::StatusOr<std::shared_ptr<Container>> container = Find(target.id());
  if (container.ok()) response.set_task_pid((*container)->pid());
  return response.SerializeAsString();
}

absl::Status Service::Wait(const Call& call, const Reply& reply) {
  const auto target = TRY_STATUS(Parse<api::Target>(call));
  const std::shared_ptr<Container> container = TRY_STATUS(Find(target.id()));
  return container->Wait(target.exec_id(), [reply](const api::WaitResponse& response) {
    reply(response.SerializeAsString());
  });
}

// containerd asks after each container of a pod.
void Service::Shutdown(const Reply& reply) {
  mu_.Lock();
  const bool last = closing_ = containers_.empty();
  mu_.Unlock();
  reply(std::string());
  const absl::MutexLock lock(&mu_);
  if (last) closed_ = true;
}

void Service::AwaitShutdown() { const absl::MutexLock lock(&mu_, absl::Condition(&closed_)); }

}  // namespace picket::shim

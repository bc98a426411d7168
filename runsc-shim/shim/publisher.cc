#include "runsc-shim/shim/publisher.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "base/log.h"
#include "base/status.h"
#include "base/strings.h"
#include "base/thread.h"
#include "runsc-shim/shim/host.h"

namespace picket::shim {
namespace {

constexpr size_t kMaxWaiting = 4096;
constexpr absl::Duration kFirstDelay = absl::Milliseconds(20);
constexpr absl::Duration kLongestDelay = absl::Seconds(1);
constexpr absl::Duration kPatienceForAnswer = absl::Seconds(30);

}  // namespace

api::Time ToMessage(absl::Time time) {
  const timespec parts = absl::ToTimespec(time);
  api::Time message;
  message.set_seconds(parts.tv_sec);
  message.set_nanos(parts.tv_nsec);
  return message;
}

absl::StatusOr<std::unique_ptr<Publisher>> Publisher::Start(std::string socket_path,
                                                            std::string name_space) {
  std::unique_ptr<Publisher> publisher(
      new Publisher(std::move(socket_path), std::move(name_space)));
  publisher->thread_ = TRY_STATUS(
      Explain(StartThread([self = publisher.get()] { self->Run(); }), "cannot start a thread"));
  return publisher;
}

Publisher::~Publisher() {
  mu_.Lock();
  stopping_ = true;
  mu_.Unlock();
  if (thread_) pthread_join(*thread_, nullptr);
}

void Publisher::Publish(const EventKind& kind, const google::protobuf::MessageLite& event) {
  api::ForwardRequest request;
  api::ForwardRequest::Envelope& envelope = *request.mutable_envelope();
  *envelope.mutable_time() = ToMessage(absl::Now());
  envelope.set_name_space(name_space_);
  envelope.set_topic(Cat("/tasks/", kind.topic));
  envelope.mutable_event()->set_type(Cat("containerd.events.", kind.type));
  envelope.mutable_event()->set_value(event.SerializeAsString());

  const absl::MutexLock lock(&mu_);
  if (waiting_.size() == kMaxWaiting) {
    LogWarning("containerd is taking no events; dropping an old one");
    waiting_.erase(waiting_.begin() + 1);
  }
  waiting_.push_back(request.SerializeAsString());
}

bool Publisher::Flush(absl::Duration patience) {
  const absl::MutexLock lock(&mu_);
  const auto sent = [this] { return waiting_.empty(); };
  return mu_.AwaitWithTimeout(absl::Condition(&sent), patience);
}

void Publisher::Run() {
  const auto has_work = [this] { return stopping_ || !waiting_.empty(); };
  const absl::MutexLock lock(&mu_);
  for (absl::Duration delay = kFirstDelay;;) {
    mu_.Await(absl::Condition(&has_work));
    if (stopping_) return;
    const std::string request = waiting_.front();
    mu_.Unlock();
    const Result<Answer> answer = Send(request);
    mu_.Lock();
    if (!answer.ok()) {
      mu_.AwaitWithTimeout(absl::Condition(&stopping_), delay);
      delay = std::min(2 * delay, kLongestDelay);
      continue;
    }
    // It would be refused again.
    if (!answer->ok()) LogWarning(Cat("containerd refused an event: ", answer->status().message()));
    waiting_.pop_front();
    delay = kFirstDelay;
  }
}

// Events are rare, and a connection of its own for each is never a stale one.
Result<Answer> Publisher::Send(const std::string& request) const {
  const OwnedFd socket = TRY(Dial(socket_path_, kPatienceForAnswer));
  return CallPeer(socket.get(), 1,
                  {"containerd.services.events.ttrpc.v1.Events", "Forward", request});
}

}  // namespace picket::shim

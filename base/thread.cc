#include "base/thread.h"

#include <memory>

namespace picket {

Result<pthread_t> StartThread(absl::AnyInvocable<void()> body) {
  using Body = absl::AnyInvocable<void()>;
  const auto run = [](void* argument) -> void* {
    (*std::unique_ptr<Body>(static_cast<Body*>(argument)))();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, size_t{1} << 20);
  auto* argument = new Body(std::move(body));
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, run, argument);
  pthread_attr_destroy(&attributes);
  if (error == 0) return thread;
  delete argument;
  return Errno{error};
}

}  // namespace picket

#include "server/tenant.h"

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "base/strings.h"

namespace picket::server {
namespace {

constexpr int kMaxUnderWay = 512;

}  // namespace

absl::StatusOr<std::shared_ptr<void>> Throttle::Admit() {
  const std::lock_guard lock(mu_);
  const auto before = std::exchange(filled_, std::chrono::steady_clock::now());
  tokens_ = std::min(
      per_second_, tokens_ + per_second_ * std::chrono::duration<double>(filled_ - before).count());
  if (tokens_ < 1) {
    return absl::ResourceExhaustedError(Cat("the quota is ", per_second_, " requests a second"));
  }
  if (under_way_ == kMaxUnderWay) {
    return absl::ResourceExhaustedError(
        Cat("the tenant has ", kMaxUnderWay, " requests under way"));
  }
  --tokens_;
  ++under_way_;
  return std::shared_ptr<void>(this, [](Throttle* self) {
    const std::lock_guard leaving(self->mu_);
    --self->under_way_;
  });
}

absl::StatusOr<std::string> Tenant::Picket(sandbox::OwnProgram program) const {
  program.state = store.path();
  absl::StatusOr<std::string> said = RunOwnProgram(program);
  if (said.ok()) return said;
  return absl::Status(said.status().code(),
                      absl::StrReplaceAll(said.status().message(), {{store.path(), "STATE"}}));
}

}  // namespace picket::server

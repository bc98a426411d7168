// A container's seccomp profile, which narrows the table and never widens it.
//
// The kernel cannot enforce it, because the loader and the tracer make calls in the guest's threads
// that it may forbid. So the filter sends the sentry each call that the profile does not allow, and
// the sentry judges by the registers, unless the call is one of its own: see profile_guard.h.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "platform/call.h"
#include "platform/filter.h"
#include "wire/container.pb.h"

namespace picket::sentry {

class Profile {
 public:
  using Action = wire::SeccompProfile::Action;

  // `source` outlives it.
  explicit Profile(const wire::SeccompProfile& source);

  const Action& Judge(const platform::Call& call) const;
  bool AlwaysAllows(int number) const { return !rulings_.contains(number); }

  // The guest's filter: `table`, which is Trapping::GuestFilter compiled, behind the profile.
  platform::FilterProgram Narrow(std::span<const sock_filter> table) const;

 private:
  // For one call. The first rule that matches decides.
  struct Ruling {
    std::vector<const wire::SeccompProfile::Rule*> rules;
    const Action* otherwise = nullptr;
  };

  platform::FilterProgram Prefix(size_t room) const;

  std::map<int, Ruling> rulings_;  // By number, of the rows that it does not simply allow.
};

}  // namespace picket::sentry

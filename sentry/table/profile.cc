#include "sentry/table/profile.h"

#include <sys/syscall.h>

#include <algorithm>
#include <climits>

#include "absl/container/flat_hash_map.h"
#include "platform/loader/protocol.h"
#include "sentry/table/table.h"

namespace picket::sentry {
namespace {

using Rule = wire::SeccompProfile::Rule;
using Test = wire::SeccompProfile::Test;

bool Holds(const Test& test, const platform::Call& call) {
  const uint64_t argument = call.args.at(test.argument()) & test.mask();
  switch (test.comparison()) {
    case Test::NE:
      return argument != test.value();
    case Test::LT:
      return argument < test.value();
    case Test::LE:
      return argument <= test.value();
    case Test::GT:
      return argument > test.value();
    case Test::GE:
      return argument >= test.value();
    default:
      return argument == test.value();
  }
}

bool Same(const Profile::Action& one, const Profile::Action& other) {
  return one.kind() == other.kind() && one.error() == other.error();
}

const Profile::Action& NoSuchCall() {
  static const auto* const kAction = [] {
    auto* action = new Profile::Action;
    action->set_kind(Profile::Action::FAIL);
    action->set_error(ENOSYS);
    return action;
  }();
  return *kAction;
}

// Tracing causes restarts that the program would not otherwise make.
bool IsOurs(int number) {
  return number == SYS_restart_syscall || number >= platform::loader::kNextFileCall;
}

}  // namespace

Profile::Profile(const wire::SeccompProfile& source) {
  absl::flat_hash_map<std::string_view, std::vector<const Rule*>> rules_of;
  for (const Rule& rule : source.rules()) {
    for (const std::string& name : rule.names()) rules_of[name].push_back(&rule);
  }
  int newest = INT_MAX;
  for (const SyscallRow& row : SyscallTable()) {
    if (rules_of.contains(row.name)) newest = row.number;
  }
  for (const SyscallRow& row : SyscallTable()) {
    Ruling ruling{std::move(rules_of[row.name]), &source.otherwise()};
    // As under runc, so that libc falls back from a call that is newer than the profile.
    if (row.number > newest && ruling.otherwise->kind() != Action::ALLOW) {
      ruling.otherwise = &NoSuchCall();
    }
    // As in libseccomp: a rule that repeats the default is dropped, and one without tests wins.
    std::erase_if(ruling.rules,
                  [&](const Rule* rule) { return Same(rule->action(), source.otherwise()); });
    const auto untested =
        std::ranges::find_if(ruling.rules, [](const Rule* rule) { return rule->all_of().empty(); });
    if (untested != ruling.rules.end()) ruling = {{}, &(*untested)->action()};
    const bool allowed = ruling.rules.empty() && ruling.otherwise->kind() == Action::ALLOW;
    if (!allowed && !IsOurs(row.number)) rulings_[row.number] = std::move(ruling);
  }
}

const Profile::Action& Profile::Judge(const platform::Call& call) const {
  const auto ruling = rulings_.find(call.number);
  if (ruling == rulings_.end()) return Action::default_instance();
  for (const Rule* rule : ruling->second.rules) {
    const auto holds = [&call](const Test& test) { return Holds(test, call); };
    if (std::ranges::all_of(rule->all_of(), holds)) return rule->action();
  }
  return *ruling->second.otherwise;
}

}  // namespace picket::sentry

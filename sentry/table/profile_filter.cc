// The part of the guest's filter that a profile adds. It is written by hand, since libseccomp takes
// milliseconds at every start and cannot go on into another program.
//
// It never allows a call: it ends the call, stops it for the sentry, or leaves it to the table's
// filter. A mistake here can therefore weaken the profile, but not the table.

#include <linux/audit.h>
#include <linux/seccomp.h>

#include <cstddef>

#include "platform/loader/protocol.h"
#include "platform/penalty.h"
#include "sentry/table/profile.h"
#include "sentry/table/table.h"

namespace picket::sentry {
namespace {

using platform::FilterProgram;
using Test = wire::SeccompProfile::Test;

sock_filter Load(size_t offset) {
  return {BPF_LD | BPF_W | BPF_ABS, 0, 0, static_cast<uint32_t>(offset)};
}
sock_filter And(uint32_t mask) { return {BPF_ALU | BPF_AND | BPF_K, 0, 0, mask}; }
sock_filter If(uint16_t comparison, uint32_t value, uint8_t then_skip, uint8_t else_skip) {
  return {static_cast<uint16_t>(BPF_JMP | comparison | BPF_K), then_skip, else_skip, value};
}
sock_filter Skip(size_t count) { return {BPF_JMP | BPF_JA, 0, 0, static_cast<uint32_t>(count)}; }
sock_filter Return(uint32_t action) { return {BPF_RET | BPF_K, 0, 0, action}; }

// Stands for a jump to the table's filter, until the distance is known.
sock_filter ToTable() { return Return(SECCOMP_RET_ALLOW); }

void Append(FilterProgram& program, const FilterProgram& more) {
  program.insert(program.end(), more.begin(), more.end());
}

// `then`, behind a test that skips it unless it holds. Classic BPF compares 32 bits at a time.
FilterProgram Guarded(const Test& test, const FilterProgram& then) {
  const Test::Operator wanted = test.comparison();
  // The distance from the last comparison, for each way that the argument may lie.
  const uint8_t below = wanted == Test::NE || wanted == Test::LT || wanted == Test::LE ? 1 : 0;
  const uint8_t equal = wanted == Test::EQ || wanted == Test::LE || wanted == Test::GE ? 1 : 0;
  const uint8_t above = wanted == Test::NE || wanted == Test::GT || wanted == Test::GE ? 1 : 0;
  const size_t low = offsetof(seccomp_data, args) + sizeof(uint64_t) * test.argument();
  FilterProgram program = {
      Load(low + sizeof(uint32_t)),
      And(test.mask() >> 32),
      If(BPF_JGT, test.value() >> 32, above + 5, 0),
      If(BPF_JEQ, test.value() >> 32, 0, below + 4),
      Load(low),
      And(test.mask()),
      If(BPF_JGT, test.value(), above + 1, 0),
      If(BPF_JEQ, test.value(), equal, below),
      Skip(then.size()),
  };
  Append(program, then);
  return program;
}

sock_filter Verdict(const Profile::Action& action) {
  return action.kind() == Profile::Action::ALLOW ? ToTable() : Return(SECCOMP_RET_TRACE);
}

// `block` never runs off its end, so the number stays loaded for the next.
void AddCase(FilterProgram& program, int number, const FilterProgram& block) {
  if (block.size() <= UINT8_MAX) {
    program.push_back(If(BPF_JEQ, number, 0, block.size()));
  } else {
    Append(program, {If(BPF_JEQ, number, 1, 0), Skip(block.size())});
  }
  Append(program, block);
}

FilterProgram Preamble() {
  FilterProgram program = {
      Load(offsetof(seccomp_data, arch)),
      If(BPF_JEQ, AUDIT_ARCH_X86_64, 1, 0),
      ToTable(),
      Load(offsetof(seccomp_data, nr)),
      If(BPF_JGE, 2 * platform::kFirstTrapCall, 2, 0),
      If(BPF_JGE, platform::kFirstTrapCall, 0, 1),
      Return(SECCOMP_RET_TRAP),
  };
  AddCase(program, platform::kKillThreadCall, {Return(SECCOMP_RET_KILL_THREAD)});
  AddCase(program, platform::kKillProcessCall, {Return(SECCOMP_RET_KILL_PROCESS)});
  AddCase(program, platform::loader::kLoadedCall, {Return(SECCOMP_RET_TRACE)});
  return program;
}

}  // namespace

// Tests of arguments take at most `room` instructions. Past that, the sentry makes them.
FilterProgram Profile::Prefix(size_t room) const {
  FilterProgram program = Preamble();
  for (const auto& [number, ruling] : rulings_) {
    if (FindRow(number)->route == Route::kEmulate) continue;  // It reaches the sentry anyway.
    FilterProgram block;
    for (const wire::SeccompProfile::Rule* rule : ruling.rules) {
      FilterProgram tested = {Verdict(rule->action())};
      for (const Test& test : rule->all_of()) tested = Guarded(test, tested);
      Append(block, tested);
    }
    if (block.size() <= room) {
      room -= block.size();
      block.push_back(Verdict(*ruling.otherwise));
    } else {
      block = {Return(SECCOMP_RET_TRACE)};
    }
    AddCase(program, number, block);
  }
  return program;
}

FilterProgram Profile::Narrow(std::span<const sock_filter> table) const {
  FilterProgram program =
      Prefix(BPF_MAXINSNS - table.size() - Preamble().size() - 3 * rulings_.size());
  for (size_t at = 0; at < program.size(); ++at) {
    if (program[at].code == ToTable().code && program[at].k == ToTable().k) {
      program[at] = Skip(program.size() - at - 1);
    }
  }
  program.insert(program.end(), table.begin(), table.end());
  return program;
}

}  // namespace picket::sentry

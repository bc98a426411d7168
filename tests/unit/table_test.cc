// The syscall table, and what is made from it.

#include "sentry/table/table.h"

#include <gtest/gtest.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "platform/loader/protocol.h"
#include "sentry/table/docs.h"
#include "sentry/table/guest_filter.h"
#include "tests/support/scratch.h"
#include "tests/support/stage.h"

namespace picket::sentry {
namespace {

using platform::Call;

constexpr int kLastCall = 469;
constexpr int kFirstUnused = 335;  // Up to the numbers that all architectures share.
constexpr int kFirstShared = 424;

// Runs a filter as the kernel would.
uint32_t Verdict(const platform::FilterProgram& program, const Call& call,
                 uint32_t architecture = AUDIT_ARCH_X86_64) {
  seccomp_data data{.nr = call.number, .arch = architecture};
  std::ranges::copy(call.args, data.args);
  uint32_t value = 0;
  for (size_t at = 0;; ++at) {
    const sock_filter& step = program.at(at);
    const auto branch = [&](bool taken) { at += taken ? step.jt : step.jf; };
    switch (step.code) {
      case BPF_LD | BPF_W | BPF_ABS:
        std::memcpy(&value, reinterpret_cast<const char*>(&data) + step.k, sizeof value);
        break;
      case BPF_ALU | BPF_AND | BPF_K:
        value &= step.k;
        break;
      case BPF_JMP | BPF_JA:
        at += step.k;
        break;
      case BPF_JMP | BPF_JEQ | BPF_K:
        branch(value == step.k);
        break;
      case BPF_JMP | BPF_JGT | BPF_K:
        branch(value > step.k);
        break;
      case BPF_JMP | BPF_JGE | BPF_K:
        branch(value >= step.k);
        break;
      default:
        EXPECT_EQ(step.code, BPF_RET | BPF_K);
        return step.k;
    }
  }
}

// Each listed form, and each with one bit of its arguments changed.
std::vector<Call> SamplesOf(int number) {
  std::vector<Call> samples = {{number}};
  std::vector<Allowed> forms;
  for (const Rows rows : {Rows::kStandard, Rows::kStrict, Rows::kLandlock}) {
    if (const SyscallRow* row = FindRow(number, rows))
      forms.insert(forms.end(), row->direct_if.begin(), row->direct_if.end());
  }
  for (const Allowed& form : forms) {
    Call call{number};
    call.args[form.second.index] = form.second.value;
    call.args[form.first.index] = form.first.value;
    samples.push_back(call);
    for (const unsigned index : {form.first.index, form.second.index}) {
      for (int bit = 0; bit < 64; ++bit)
        samples.emplace_back(call).args[index] ^= uint64_t{1} << bit;
    }
  }
  return samples;
}

uint32_t ExpectedVerdict(const Trapping& trapping, const Call& call) {
  const SyscallRow* row = FindRow(call.number, trapping.rows());
  if (trapping.Notifies(call.number)) return SECCOMP_RET_USER_NOTIF;
  if (call.number == platform::loader::kLoadedCall) return SECCOMP_RET_ERRNO | ENOSYS;
  if (row == nullptr || trapping.all) return SECCOMP_RET_TRACE;
  if (row->IsDirect(call)) return SECCOMP_RET_ALLOW;
  if (row->route == Route::kRefuse) return SECCOMP_RET_ERRNO | static_cast<int>(row->error);
  return SECCOMP_RET_TRACE;
}

TEST(TableTest, RulesOnEveryCall) {
  for (int number = 0; number <= kLastCall; ++number) {
    EXPECT_EQ(FindRow(number) == nullptr, number >= kFirstUnused && number < kFirstShared)
        << number;
  }
}

TEST(TableTest, EveryRefusalHasAReasonAndEveryEmulatedCallAHandler) {
  for (const SyscallRow& row : SyscallTable()) {
    EXPECT_TRUE(row.route != Route::kRefuse || !row.note.empty()) << row.name;
    EXPECT_TRUE(row.route != Route::kEmulate || row.handler.invoke != nullptr) << row.name;
  }
}

TEST(TableTest, NoCallThatTakesAPathIsDirect) {
  for (const SyscallRow& row : SyscallTable()) {
    if (row.route != Route::kDirect || row.number == SYS_memfd_create) continue;  // Only a label.
    EXPECT_EQ(row.handler.signature.find('s'), std::string_view::npos) << row.name;
  }
}

TEST(TableTest, DangerousFormsAreNotDirectAndTheirTwinsAre) {
  const auto direct = [](const Call& call) { return FindRow(call.number)->IsDirect(call); };
  EXPECT_TRUE(direct({SYS_ioctl, {0, TIOCGWINSZ}}));
  EXPECT_FALSE(direct({SYS_ioctl, {0, TIOCSTI}}));
  EXPECT_FALSE(direct({SYS_ioctl, {0, uint64_t{1} << 32 | TIOCSTI}}));
  EXPECT_TRUE(direct({SYS_clone, {CLONE_VM | CLONE_VFORK}}));
  EXPECT_FALSE(direct({SYS_clone, {CLONE_NEWUSER}}));
  EXPECT_FALSE(direct({SYS_clone, {CLONE_UNTRACED}}));
  EXPECT_TRUE(direct({SYS_socketpair, {AF_UNIX}}));
  EXPECT_FALSE(direct({SYS_socketpair, {AF_TIPC}}));
}

void ExpectOnlyNarrower(std::span<const SyscallRow> rows, Rows narrow, Rows wide) {
  for (const SyscallRow& row : rows) {
    const SyscallRow& replaced = *FindRow(row.number, wide);
    EXPECT_EQ(FindRow(row.number, narrow), &row) << row.name;
    EXPECT_TRUE(!row.ReachesHost() || replaced.ReachesHost()) << row.name;
    for (const Call& call : SamplesOf(row.number)) {
      if (!row.IsDirect(call)) continue;
      EXPECT_TRUE(replaced.IsDirect(call)) << row.name;
      // The filter knows only the direct forms.
      EXPECT_TRUE(row.only_if == nullptr || row.only_if->Matches(call)) << row.name;
    }
  }
}

TEST(TableTest, TheStrictProfileAndLandlockOnlyNarrow) {
  ExpectOnlyNarrower(StrictRows(), Rows::kStrict, Rows::kStandard);
  ExpectOnlyNarrower(LandlockRows(), Rows::kLandlock, Rows::kStrict);
}

TEST(TableTest, TheCompiledFilterDoesWhatTheTableSays) {
  for (int bits = 0; bits < 12; ++bits) {
    const Trapping trapping{.notify = (bits & 1) != 0,
                            .all = (bits & 2) != 0,
                            .strict = bits >= 4,
                            .landlock = bits >= 8};
    const auto program = platform::CompileFilter(trapping.GuestFilter());
    ASSERT_TRUE(program.ok()) << program.status();
    for (int number = 0; number < 1100; ++number) {
      for (const Call& call : SamplesOf(number)) {
        ASSERT_EQ(Verdict(*program, call), ExpectedVerdict(trapping, call))
            << number << ": " << testing::PrintToString(call.args);
      }
      ASSERT_EQ(Verdict(*program, {number}, AUDIT_ARCH_I386), SECCOMP_RET_ERRNO | ENOSYS);
      ASSERT_EQ(Verdict(*program, {number | __X32_SYSCALL_BIT}), SECCOMP_RET_ERRNO | ENOSYS);
    }
  }
}

TEST(TableTest, TheDocsPageIsCurrent) {
  EXPECT_TRUE(test::ReadFile(test::SourcePath("docs/syscalls.md")) == SyscallsPage())
      << "Run: build/tools/picket-syscall-docs > docs/syscalls.md";
}

}  // namespace
}  // namespace picket::sentry

// Each seccomp filter is what tests/filters/ says, and as large as docs/security.md says.

#include <gmock/gmock.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <set>

#include "base/strings.h"
#include "netstack/gate/confinement.h"
#include "sandbox/sentry/confinement.h"
#include "sentry/table/guest_filter.h"
#include "tests/support/scratch.h"
#include "tests/support/stage.h"
#include "tests/unit/filter_dump.h"

namespace picket::sentry {
namespace {

void ExpectGolden(const std::string& name, const platform::Filter& filter) {
  const std::string path = test::SourcePath(Cat("tests/filters/", name, ".txt"));
  if (std::getenv("PICKET_UPDATE_FILTERS") != nullptr) std::ofstream(path) << DumpFilter(filter);
  EXPECT_EQ(test::ReadFile(path), DumpFilter(filter))
      << "If this is meant, run: PICKET_UPDATE_FILTERS=1 ctest --test-dir build -R FiltersTest";
}

TEST(FiltersTest, TheGuestsAreAsCommitted) {
  for (const std::string rows : {"standard", "strict", "landlock"}) {
    for (const bool notify : {false, true}) {
      const std::string name = Cat("guest-", rows, notify ? "-notify-" : "-ptrace-");
      Trapping trapping{
          .notify = notify, .strict = rows == "strict", .landlock = rows == "landlock"};
      ExpectGolden(name + "names", trapping.GuestFilter());
      trapping.see_refused = true;
      ExpectGolden(name + "names-traced", trapping.GuestFilter());
      trapping.all = true;
      ExpectGolden(name + "all", trapping.GuestFilter());
      const std::string traced = DumpFilter(trapping.GuestFilter());
      trapping.see_refused = false;
      EXPECT_EQ(DumpFilter(trapping.GuestFilter()), traced);
    }
  }
}

TEST(FiltersTest, TheSentrysAreAsCommitted) {
  ExpectGolden("sentry", sandbox::SentryFilter(false));
  ExpectGolden("sentry-container", sandbox::SentryFilter(true));
}

TEST(FiltersTest, TheGatesAreAsCommitted) {
  for (const std::string form : {"gate", "gate-container", "gate-container-open"}) {
    wire::GateSpec spec;
    spec.set_container(form != "gate");
    spec.set_open(form.ends_with("open"));
    ExpectGolden(form, gate::GateFilter(spec));
    spec.set_may_get_interface(true);
    ExpectGolden(form + "-packet", gate::GateFilter(spec));
  }
}

TEST(FiltersTest, TheSecurityPageCountsTheHostCalls) {
  const std::string page = test::ReadFile(test::SourcePath("docs/security.md"));
  const auto expect = [&page](const char* who, size_t count) {
    const std::string row = Cat("| ", who, " | ", count, " |");
    EXPECT_TRUE(page.find(row) != std::string::npos) << "docs/security.md lacks " << row;
  };
  expect("Picket's guest, standard profile",
         std::ranges::count_if(SyscallTable(Rows::kStandard), &SyscallRow::ReachesHost));
  expect("Picket's guest, strict profile",
         std::ranges::count_if(SyscallTable(Rows::kStrict), &SyscallRow::ReachesHost));
  for (const bool container : {false, true}) {
    std::set<int> allowed;
    for (const platform::FilterRule& rule : sandbox::SentryFilter(container).rules) {
      if (rule.action == platform::FilterAction::kAllow) allowed.insert(rule.number);
    }
    expect("Picket's sentry", allowed.size());
    for (const SyscallRow& row : SyscallTable(Rows::kStrict)) {
      if (row.ReachesHost()) allowed.insert(row.number);
    }
    expect("Picket's strict guest and sentry together", allowed.size());
  }
}

}  // namespace
}  // namespace picket::sentry

#include "tests/unit/filter_dump.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/strings.h"
#include "sentry/table/table.h"

namespace picket::sentry {
namespace {

using platform::ArgumentTest;

std::string ActionText(platform::FilterAction action, int error = ENOSYS) {
  using enum platform::FilterAction;
  switch (action) {
    case kAllow:
      return "allow";
    case kNotify:
      return "notify";
    case kTrace:
      return "trace";
    case kFail:
      return Cat("fail ", strerrorname_np(error));
    case kKill:
      break;
  }
  return "kill";
}

std::string TestText(const ArgumentTest& test) {
  const std::string mask = test.mask == ~uint64_t{0} ? "" : Cat(" & 0x", absl::Hex(test.mask));
  return Cat("arg", test.index, mask, test.negated ? " != 0x" : " == 0x", absl::Hex(test.value));
}

// What the table calls the form that has this test, if it has one.
std::string FormName(int number, const ArgumentTest& test) {
  for (const Rows rows : {Rows::kStandard, Rows::kStrict}) {
    const SyscallRow* row = FindRow(number, rows);
    if (row == nullptr) continue;
    for (const Allowed& form : row->direct_if) {
      if (TestText(form.first) == TestText(test)) return Cat("  # ", form.name);
    }
  }
  return "";
}

std::string RuleText(const platform::FilterRule& rule) {
  const SyscallRow* row = FindRow(rule.number);
  std::string text = Cat(row != nullptr ? Cat(row->name) : Cat(rule.number), ": ",
                         ActionText(rule.action, rule.error));
  const char* joint = " if ";
  for (const ArgumentTest& test : rule.all_of)
    text += Cat(std::exchange(joint, " and "), TestText(test));
  return rule.all_of.empty() ? text : text + FormName(rule.number, rule.all_of[0]);
}

}  // namespace

std::string DumpFilter(const platform::Filter& filter) {
  std::vector<std::string> lines;
  for (const platform::FilterRule& rule : filter.rules) {
    if (rule.action != filter.otherwise) lines.push_back(RuleText(rule) + '\n');
  }
  std::ranges::sort(lines);
  return Cat("another ABI: ", ActionText(filter.foreign_abi),
             "\nany other call: ", ActionText(filter.otherwise), "\n\n", absl::StrJoin(lines, ""));
}

}  // namespace picket::sentry
